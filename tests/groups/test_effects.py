from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.multitest import multipletests

from torchtopics import DataWarning, InputError
from torchtopics.analysis.effects import Study
from torchtopics.analysis.regression import Outcomes
from torchtopics.analysis.response import Response
from torchtopics.analysis.terms import Terms
from torchtopics.data.variables import Units


def test_a_planted_difference_is_found(news):
    row = news.model.topic_effects(news.frame, "desk").iloc[0]
    assert (row["name"], row["level"], row["reference"], row["significant"]) == ("economy", "b", "a", True)
    assert row["estimate"] == pytest.approx(0.05, abs=0.02) and row["low"] < 0.05 < row["high"]
    turned = news.model.topic_effects(news.corpus, "desk", reference={"desk": "b"}).iloc[0]
    assert turned["estimate"] == pytest.approx(-row["estimate"])


def test_equal_groups_get_the_t_test_and_holms_correction(news):
    labels = np.arange(1000) % 2 == 0
    table = news.model.topic_effects(news.corpus, labels, as_fitted=True)
    p_values = stats.ttest_ind(news.fitted[labels], news.fitted[~labels]).pvalue
    assert table["p_value"].to_numpy() == pytest.approx(p_values, abs=1e-3)
    holm = np.maximum.accumulate(np.sort(p_values) * [4, 3, 2, 1]).clip(max=1)
    assert np.sort(table["p_adjusted"]) == pytest.approx(holm, abs=4e-3)


@pytest.mark.parametrize("correction", ["holm", "bonferroni", "fdr_bh", "fdr_by"])
def test_corrections_run_over_all_topics_and_levels(news, correction):
    table = news.model.topic_effects(
        news.corpus, (np.arange(1000) // 250).astype(str).astype(object) + "q", correction=correction
    )
    assert table["p_adjusted"].to_numpy() == pytest.approx(multipletests(table["p_value"], method=correction)[1])


def test_slopes_agree_with_statsmodels_also_from_text_and_dates(news):
    frame, sources = news.frame, np.arange(1000) // 4
    years = (pd.to_datetime(frame["date"]) - pd.Timestamp("2023-01-01")).dt.days / 365.25
    design = sm.add_constant(np.c_[frame["age"], years, frame["desk"] == "b"])
    fit = sm.WLS(news.fitted[:, 1], design, news.corpus.counts.sum(1).A1).fit(
        cov_type="cluster", cov_kwds={"groups": sources}
    )
    columns = frame[["age", "date", "desk"]].astype(str)
    table = news.model.topic_effects(news.corpus, columns, sources, weight="tokens", as_fitted=True)
    assert table.query("topic == 1")["estimate"].to_numpy() == pytest.approx(fit.params[1:], rel=1e-3)
    assert table.query("topic == 1")["std_error"].to_numpy() == pytest.approx(fit.bse[1:], rel=0.05)


def simulated(values, labels, sources=None, formula=None):
    table, (size, n_topics) = pd.DataFrame({"x": labels if formula else pd.Categorical(labels)}), values.shape
    units, names = Units(np.arange(size), table, np.ones(size), sources), list(map(str, range(n_topics)))
    outcomes = Outcomes(values, np.zeros(size, int), Response(np.zeros(n_topics)))
    return Study(Terms.of(table, formula, {}), units, lambda: outcomes, names, 0.95, "none").effects()


@pytest.mark.parametrize(("n_labelled", "most_passages"), [(150, 1), (30, 1), (150, 8), (60, 8)])
def test_random_labels_are_rejected_one_time_in_twenty(n_labelled, most_passages):
    """Each column is a rare topic in a trial of its own."""
    rng = np.random.default_rng(0)
    sources = np.arange(300).repeat(rng.integers(most_passages, size=300) + 1)
    values = 0.8 * rng.beta(0.1, 0.9, (300, 1500))[sources] + 0.2 * rng.beta(0.1, 0.9, (len(sources), 1500))
    assert 0.03 < (simulated(values, sources < n_labelled, sources)["p_value"] < 0.05).mean() < 0.07


@pytest.mark.parametrize("formula", [None, "bs(x, df=6)"])
def test_a_random_factor_or_spline_is_rejected_one_time_in_twenty(formula):
    rng = np.random.default_rng(0)
    table = simulated(
        rng.beta(0.1, 0.9, (400, 1000)),
        rng.geometric(0.1 if formula else 0.4, 400).clip(max=20 if formula else 6),
        formula=formula,
    )
    assert 0.03 < (table["p_joint"] < 0.05).mean() < 0.07


def test_the_interval_covers_a_small_group_that_is_rich_in_a_topic():
    rng = np.random.default_rng(0)
    table = simulated(np.r_[rng.beta(0.02, 1.98, (500, 500)), rng.beta(1, 1, (40, 500))], np.arange(540) >= 500)
    assert ((table["low"] < 0.49) & (table["high"] > 0.49)).mean() > 0.91


def test_documents_with_one_id_are_one_cluster(news):
    effects = partial(news.model.topic_effects, covariates="desk", as_fitted=True)
    once, copies = effects(news.corpus), news.corpus[np.arange(1000).repeat(4)]
    table = effects(copies)
    assert (table.attrs["documents"], table.attrs["clusters"]) == (4000, 1000)
    assert table["std_error"].to_numpy() == pytest.approx(once["std_error"])
    independent = effects(copies, cluster=False)
    assert independent["std_error"].to_numpy() == pytest.approx(once["std_error"] / 2, rel=0.02)


def test_a_group_of_one_has_no_test(news):
    with pytest.warns(DataWarning, match="'c' of 'desk'"):
        table = news.model.topic_effects(news.corpus, {"desk": [*news.frame["desk"][1:], "c"]})
    assert table["p_adjusted"].isna().tolist() == [False] * 4 + [True] * 4
    assert table["p_joint"][:4].to_numpy() == pytest.approx(table["p_value"][:4], abs=0.03)


@pytest.mark.filterwarnings("ignore::torchtopics.DataWarning")
@pytest.mark.parametrize(
    ("covariates", "options", "cause"),
    [
        ({"x": np.ones(1000)}, {}, "same for every document"),
        ({"x": np.arange(1000), "y": 2 * np.arange(1000) + 1}, {}, "follows from the others"),
        ({"x": ["many", *map(str, range(999))]}, {}, "numbers, but also 'many'"),
        ("id", {}, "1,000 different values"),
        ("desk", {"cluster": "desk"}, "2 clusters"),
        ("desk", {"reference": {"desk": "c"}}, "no group 'c'"),
        ("desk", {"reference": {"dusk": "a"}}, "reference must map"),
        ("desk + height", {}, "no column 'height'"),
        ("desk + open('x')", {}, "may hold only"),
        ("age + bs(age, df=4)", {}, "follows from the others"),
        ("desk", {"over": "age"}, "over must name covariates"),
        ("age", {"over": {"age": [40, 400]}}, "tell nothing of 400"),
        ("age", {"over": {"age": []}}, "No value"),
        ("desk", {"over": "desk", "contrast": "desk"}, "cannot be in over too"),
        ("desk", {"contrast": {"desk": ["a", "a"]}}, "two different values"),
        ("desk", {"correction": "magic"}, "correction must be"),
    ],
)
def test_what_cannot_be_tested_is_refused(news, covariates, options, cause):
    with pytest.raises(InputError, match=cause):
        news.model.topic_effects(news.corpus, covariates, **options)
