"""Effects on short documents, and the fit's own uncertainty."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from torchtopics import LDA, PLSA, Corpus, GammaPoisson


def plant(lengths, seed=0):
    """Five topics. The first has 10% of the even documents and 25% of the odd ones."""
    rng, groups = np.random.default_rng(seed), np.arange(len(lengths)) % 2
    topics = rng.dirichlet(np.full(200, 0.05), 5)
    shares = rng.gamma(2 * np.array([[s, *[(1 - s) / 4] * 4] for s in (0.10, 0.25)])[groups])
    shares /= shares.sum(1, keepdims=True)
    counts = scipy.sparse.csr_matrix(rng.multinomial(lengths, shares @ topics))
    gap = shares[1::2, 0].mean() - shares[::2, 0].mean()
    return SimpleNamespace(counts=counts, groups=groups, topic=topics[0], gap=gap, lengths=lengths)


def effect(model, data, rows=slice(None), **options):
    table = model.topic_effects(data.counts[rows], data.groups[rows], correction="none", **options)
    return table.iloc[(model.components_ @ data.topic).argmax()]


@pytest.mark.parametrize("kind", [LDA, GammaPoisson])
def test_a_gap_on_short_documents_is_not_understated(kind):
    data = plant(np.full(2000, 8))
    model = kind(5, random_state=0, effort=0.3).fit(data.counts)
    assert effect(model, data)["estimate"] == pytest.approx(data.gap, abs=0.015)
    assert effect(model, data, as_fitted=True)["estimate"] < data.gap - 0.025


def test_a_column_in_the_prior_does_not_vouch_for_itself():
    data = plant(np.full(1000, 8))
    rng = np.random.default_rng(1)
    columns = pd.DataFrame({"group": data.groups, **{f"coin{i}": rng.integers(2, size=1000) for i in range(12)}})
    corpus, formula = Corpus.from_counts(data.counts, columns=columns), " + ".join(columns)
    model = LDA(5, prevalence=formula, random_state=0, effort=0.3).fit(corpus)
    table = model.topic_effects(corpus, formula)
    assert table["estimate"][(model.components_ @ data.topic).argmax()] == pytest.approx(data.gap, abs=0.02)
    assert 0.7 < (table["estimate"] / table["std_error"])[5:].std() < 1.2


def test_a_difference_in_length_is_no_effect():
    """The short documents are drawn toward the whole corpus, so they seem to differ from long ones of their kind."""
    data = plant(np.where(np.arange(3000) % 4 == 1, 4, 40))
    model, corpus = LDA(5, random_state=0, effort=0.3).fit(data.counts), data.counts
    columns = {"short": np.where(data.groups, data.lengths < 10, np.nan)}
    with pytest.warns(UserWarning, match="Left out"):
        plain, restored = (model.topic_effects(corpus, columns, as_fitted=given) for given in (True, False))
    first = (model.components_ @ data.topic).argmax()
    assert restored["estimate"][first] > plain["estimate"][first] + 0.015
    assert restored["low"][first] < 0 < restored["high"][first]


def test_uncertain_topics_widen_the_interval_of_a_real_effect():
    data = plant(np.full(200, 8))
    errors = []
    for seed in range(4):
        model = LDA(5, random_state=seed, effort=0.3).fit(data.counts)
        rich = model.transform(data.counts)[:, 0]
        errors.append(
            [model.topic_effects(data.counts, rich, as_fitted=given)["std_error"][0] for given in (True, False)]
        )
    plain, restored = np.mean(errors, 0)
    assert plain < 1e-4 and restored > 0.05
    order = np.random.default_rng(0).permutation(200)
    assert effect(model, data, order)["estimate"] == pytest.approx(effect(model, data)["estimate"], abs=1e-5)


def test_a_model_with_no_prior_is_taken_as_fitted():
    data = plant(np.full(100, 20))
    model = PLSA(5, random_state=0, effort=0.2).fit(data.counts)
    assert effect(model, data).equals(effect(model, data, as_fitted=True))


def test_a_group_of_pure_documents_keeps_its_shares_within_the_whole():
    data = plant(np.full(1500, 8))
    pure = scipy.sparse.csr_matrix(np.random.default_rng(0).multinomial(8, data.topic == data.topic.max(), 12))
    counts, groups = scipy.sparse.vstack([data.counts, pure]), {"kind": ["mixed"] * 1500 + ["pure"] * 12}
    model = LDA(5, random_state=0, effort=0.3).fit(data.counts)
    effects, contrasts, shares = (
        model.topic_effects(counts, groups, **asked) for asked in ({}, {"contrast": "kind"}, {"over": "kind"})
    )
    mixed, own = shares["share"].to_numpy().reshape(2, 5)
    assert own.min() == 0 and own.max() > 0.9 and [mixed.sum(), own.sum()] == pytest.approx([1, 1], abs=1e-5)
    for table in effects, contrasts:
        np.testing.assert_allclose(table["estimate"], own - mixed, atol=1e-6)
        assert table["estimate"].between(table["low"], table["high"]).all() and table["high"].max() <= 1


def test_a_line_that_leaves_the_possible_shares_is_cut_and_said_to():
    rng = np.random.default_rng(0)
    x, topics = rng.uniform(size=1500), rng.dirichlet(np.full(100, 0.05), 3)
    shares = rng.gamma(np.column_stack([np.where(x > 0.8, 5, 0.01), np.full((1500, 2), 0.5)]))
    corpus = Corpus.from_counts(rng.multinomial(20, shares / shares.sum(1)[:, None] @ topics), columns={"x": x})
    model = LDA(3, random_state=0, effort=0.3).fit(corpus)
    with pytest.warns(UserWarning, match="1 of 6 shares to lie well outside"):
        curve = model.topic_effects(corpus, "x", over={"x": [0.01, 0.9]})
    assert curve["share"][curve["low"].isna()].tolist() == [0]
    slopes, contrast = (model.topic_effects(corpus, "x", **asked) for asked in ({}, {"contrast": {"x": (0.51, 0.01)}}))
    np.testing.assert_allclose(contrast["estimate"], slopes["estimate"] / 2)
