"""Formulas, predicted shares and contrasts, set beside statsmodels, and their plots."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.collections import LineCollection, PolyCollection

from torchtopics import DataWarning, InputError


@pytest.fixture(scope="module")
def frame(news):
    """`hour` is later where the second topic is large."""
    rng = np.random.default_rng(1)
    hour = np.round(rng.uniform(0, 20, 1000) + 3 * news.fitted[:, 1], 1)
    return news.frame.assign(hour=hour, town=rng.choice(["x", "y:z", "w"], 1000), y=news.fitted[:, 1])


@pytest.fixture(scope="module")
def effects(news, frame):
    return partial(news.model.topic_effects, news.model.lexicon_.corpus(frame), as_fitted=True, correction="none")


def test_a_formula_of_plain_columns_is_their_list(effects):
    listed = effects(["desk", "date", "town"], reference={"town": "x"})
    pd.testing.assert_frame_equal(effects("desk + date + C(town)", reference={"town": "x"}), listed, rtol=1e-6)
    assert listed["level"].tolist()[8::4] == ["w", "y:z"]


def test_a_spline_and_a_factor_each_get_one_test(effects, frame):
    table = effects("town + bs(hour, df=5)").query("topic == 1")
    tests = smf.ols("y ~ town + bs(hour, df=5)", frame).fit().wald_test_terms(scalar=True).table["pvalue"]
    assert table["estimate"].isna().tolist() == [False, False, True]
    assert table["p_joint"].iloc[:2].tolist() == pytest.approx([tests["town"]] * 2, abs=0.02)
    assert table["p_value"].iloc[2] < 1e-4 > tests["bs(hour, df=5)"] and table["significant"].iloc[2]
    assert effects("cr(hour, df=5)")["p_value"][1] < 1e-4  # its columns add up to the constant


def test_predictions_and_contrasts_average_over_the_documents(effects, frame):
    formula = "town * bs(hour, df=4) + age * desk"
    fit = smf.ols(f"y ~ {formula}", frame).fit(cov_type="HC1")

    def share(**values):
        return fit.predict(frame.assign(**values)).mean()

    curve = effects(formula, over=["hour", "town"]).query("topic == 1 and town == 'w'")
    assert len(curve) == 60 and curve["share"].iloc[30] == pytest.approx(share(hour=curve["hour"].iloc[30], town="w"))
    gap = effects(formula, contrast={"hour": (15, 5)}, over="town").query("topic == 1 and town == 'x'").iloc[0]
    assert (gap["level"], gap["reference"]) == ("15", "5")
    assert gap["estimate"] == pytest.approx(share(hour=15, town="x") - share(hour=5, town="x"), rel=1e-4)
    rows = effects(formula).query("topic == 1").set_index("level")["estimate"]
    assert rows["y:z"] == pytest.approx(share(town="y:z") - share(town="w"), rel=1e-4)
    assert rows["b"] == pytest.approx(share(desk="b") - share(desk="a"), rel=1e-4)


def test_a_predicted_share_has_the_interval_of_statsmodels(effects, frame):
    fit = smf.ols("y ~ bs(hour, df=4)", frame).fit(cov_type="HC1")
    expected = fit.get_prediction(pd.DataFrame({"hour": [5, 10]})).conf_int()
    table = effects("bs(hour, df=4)", over={"hour": [5, 10]}).query("topic == 1")
    assert table[["low", "high"]].to_numpy() == pytest.approx(expected, abs=0.002)


def test_dates_go_in_and_come_out_as_dates(effects):
    ends = effects("date", over="date").query("topic == 0").iloc[[0, -1]]
    assert ends["date"].astype(str).tolist() == ["2023-11-01", "2024-02-28"]
    gap = effects("date", contrast={"date": ("2024-02-28", pd.Timestamp("2023-11-01"))}).iloc[0]
    assert gap["level"] == "2024-02-28" and gap["estimate"] == pytest.approx(ends["share"].diff().iloc[1])


def test_a_combination_that_no_document_has_is_not_predicted(news, frame):
    corpus = news.model.lexicon_.corpus(frame.query("desk == 'a' or town != 'x'"))
    with pytest.warns(DataWarning, match="1 of 6 estimates are missing"):
        table = news.model.topic_effects(corpus, "desk * town", over=["desk", "town"], as_fitted=True)
    assert table[table["share"].isna()][["desk", "town"]].drop_duplicates().to_numpy().tolist() == [["b", "x"]]


def test_curves_are_drawn_with_their_bands(news, effects):
    for options, column, n_lines in (
        ({"over": ["hour", "desk"]}, "share", 2),
        ({"over": "hour", "contrast": "desk"}, "estimate", 1),
    ):
        table = effects("desk * bs(hour, df=4)", **options)
        figure = news.model.plot_topic_effects(table, [1])
        bands = [part for part in figure.axes[0].collections if isinstance(part, PolyCollection)]
        rows = table.query("topic == 1")
        assert len(bands) == n_lines and "95%" in figure.get_supxlabel()
        assert max(band.get_paths()[0].vertices[:, 1].max() for band in bands) == rows["high"].max()
        assert {y for line in figure.axes[0].lines for y in line.get_ydata()} >= set(rows[column])


def test_joint_tests_get_a_panel(news, effects):
    table = effects("town + bs(hour, df=4)")
    panels = news.model.plot_topic_effects(table).axes
    assert [axes.get_title("left").endswith("joint test") for axes in panels] == [False, False, True, True]
    assert panels[2].collections[0].get_offsets()[:, 0].tolist() == table["p_joint_adjusted"][:4].tolist()


def test_a_plot_promises_only_the_intervals_that_it_draws(news):
    years = np.array([1990, 1991, 1992, 1992, 1993, 1995])
    figure = news.model.plot_topic_shares(news.model.topic_shares(news.corpus[:6], {"year": years}), [0])
    bars = [part.get_segments() for part in figure.axes[0].collections if isinstance(part, LineCollection)]
    assert [bar[0, 0] for bar in bars[0]] == [1992] and "Of 5 points, 1 have 95%" in figure.get_supxlabel()
    figure = news.model.plot_topic_shares(news.model.topic_shares(news.corpus[:3], {"year": years[:3]}), [0])
    assert "no intervals" in figure.get_supxlabel() and "95%" not in figure.get_supxlabel()


def test_a_mean_never_takes_a_groups_spline_beyond_its_documents(news, frame):
    late = frame[(frame["town"] != "x") | (frame["hour"] > 5)]
    effects = partial(news.model.topic_effects, late, "town * bs(hour, df=4)", as_fitted=True)
    with pytest.warns(DataWarning, match="estimates are missing, since they would take a group's curve beyond"):
        shares, terms, gaps, curve = effects(over="town"), effects(), effects(contrast="town"), effects(over="hour")
        from_x = effects(reference={"town": "x"})
    assert (shares["share"].isna() == (shares["town"] == "x")).all()
    for table in terms[terms["covariate"] == "town"], gaps:
        assert (table["p_value"].isna() == (table["level"] == "x")).all()
    assert from_x.query("covariate == 'town'")[["estimate", "p_joint"]].isna().all(axis=None)
    assert curve.query("hour < 4")["share"].isna().all() and curve.query("5 < hour < 20")["share"].notna().all()
    coded = late.assign(town=(late["town"] == "x").astype(int))
    with pytest.warns(DataWarning, match="1 of 1 estimates are missing"):
        assert news.model.topic_effects(coded, "town * bs(hour, df=4)", as_fitted=True)["p_value"][:4].isna().all()
    assert news.model.topic_effects(late, "town * hour", over="town", as_fitted=True)["share"].notna().all()


def test_dates_to_predict_at_may_be_written_as_in_a_column(effects, frame):
    day = pd.to_datetime(frame["date"]).median()
    written = (f"{day:%Y-%m-%d}", f"{day.year}/{day.month}/{day.day}", f"{day.year}年{day.month}月{day.day}日")
    first, *others = (effects("date", over={"date": [one]}) for one in written)
    assert all(first.equals(table) for table in others)


def test_a_groups_own_curve_ends_with_its_documents(news, frame):
    early = frame[(frame["desk"] == "a") | (frame["hour"] < 10)]
    effects = partial(news.model.topic_effects, early, as_fitted=True)
    curves = effects("desk * bs(hour, df=4)", over=["hour", "desk"])
    gaps = effects("desk * bs(hour, df=4)", over="hour", contrast="desk")
    for table, column in (curves[curves["desk"] == "b"], "share"), (gaps, "estimate"):
        assert table[table["hour"].between(1, 10)][column].notna().all()
        assert table[table["hour"] > 11][[column, "low", "high"]].isna().all(axis=None)
    assert curves[curves["desk"] == "a"]["share"].notna().all()
    assert effects("desk + bs(hour, df=4)", over=["hour", "desk"])["share"].notna().all()
    lines = news.model.plot_topic_effects(curves, topics=[0]).axes[0].lines
    assert (
        min(np.nanmax(line.get_xdata()[np.isfinite(line.get_ydata())]) for line in lines if len(line.get_xdata()) > 9)
        < 11
    )


def test_a_stray_value_is_not_the_reference(news, frame):
    with pytest.warns(DataWarning, match="one document"):
        table = news.model.topic_effects(frame.assign(desk=["A stray", *frame["desk"][1:]]), "desk", as_fitted=True)
    assert set(table["reference"]) == {"a"} and table[table["level"] == "b"]["p_value"].notna().all()


def test_a_name_with_spaces_is_told_to_stand_in_backticks(news, frame):
    with pytest.raises(InputError, match="backticks: `Upload Date`"):
        news.model.topic_effects(frame.rename(columns={"date": "Upload Date"}), "desk * Upload Date")


@pytest.mark.parametrize(
    ("written", "days"),
    [
        (["2023年10月", "2023年2月"], ["2023-02-01", "2023-10-01"]),
        (["令和元年5月1日", "平成31年4月30日"], ["2019-04-30", "2019-05-01"]),
        (["令和２年１０月", "昭和64年1月"], ["1989-01-01", "2020-10-01"]),
    ],
)
def test_japanese_months_and_eras_are_dates(news, written, days):
    table = news.model.topic_shares(news.corpus, written * 500)
    assert table["group"].dt.strftime("%Y-%m-%d").unique().tolist() == days
