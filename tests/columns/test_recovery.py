"""Each option finds what was planted, and does no harm where nothing was."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from torchtopics import LDA, GammaPoisson

MODELS = pytest.mark.parametrize("kind", [LDA, GammaPoisson])
QUICK = {"effort": 0.2, "random_state": 0}


def distance(one, other):
    return np.abs(one - other).sum(-1).mean() / 2


def proportions(model, data):
    embeddings = model.transform(data)
    return embeddings / embeddings.sum(1, keepdims=True)


@MODELS
def test_content(draw_worded, kind):
    truth = draw_worded(content=0.5)
    model = kind(4, content="party", **QUICK).fit(truth.corpus)
    order = truth.order(model)
    for party, name in enumerate(["left", "right"]):
        found, true = model.components_for(name)[order], truth.topics(party, 0)
        assert distance(found, true) < min(0.04, distance(model.components_[order], true) / 3)
    left, right = truth.topics(0, 0)[0], truth.topics(1, 0)[0]
    leads = (left - right) * np.abs(np.log(left / right))
    words = model.contrast_words("left", "right", 1, topics=int(order[0]))
    assert words[["favours", "word"]].to_numpy().tolist() == [
        ["left", f"w{leads.argmax()}"],
        ["right", f"w{leads.argmin()}"],
    ]


@MODELS
def test_time(draw_worded, kind):
    truth = draw_worded(time=0.35)
    model = kind(4, time="year", **QUICK).fit(truth.corpus)
    order = truth.order(model)
    for year in 0, 5:
        found, true = model.components_for(2000 + year)[order], truth.topics(0, year)
        assert distance(found, true) < min(0.07, distance(model.components_[order], true) / 2)
    np.testing.assert_array_equal(model.components_for(2050), model.components_for(2005))
    table = model.top_words_by(n=3)
    assert table["year"].tolist() == [*range(2000, 2006)] * 4 and table["documents"][:6].sum() == len(truth.corpus)
    assert table["words"][5] == [f"w{v}" for v in model.components_for(2005)[0].argsort()[::-1][:3]]


@MODELS
def test_batch_is_left_out_of_the_embeddings(draw_worded, kind):
    truth = draw_worded(batch=0.8)
    plain, model = (kind(4, batch=batch, **QUICK).fit(truth.corpus) for batch in (None, "lab"))

    def lean(model):
        """How much more of a topic one lab's documents seem to have than the other's, beyond the truth."""
        errors = proportions(model, truth.corpus)[:, truth.order(model)] - truth.doc_topics
        return np.abs(errors[truth.lab == 0].mean(0) - errors[truth.lab == 1].mean(0)).max()

    assert lean(model) < lean(plain) / 3
    assert model.perplexity(truth.corpus) < 0.92 * plain.perplexity(truth.corpus)


def test_the_options_combine(draw_worded):
    truth = draw_worded(content=0.4, time=0.25, batch=0.3, gap=0.15, n_docs=2500)
    train, test = truth.corpus[:2000], truth.corpus[2000:]
    options, last = {}, LDA(4, **QUICK).fit(train).perplexity(test)
    for more in {"batch": "lab"}, {"content": "party"}, {"time": "year", "prevalence": "party", "correlated": True}:
        options |= more
        model = LDA(4, **options, **QUICK).fit(train)
        before, last = last, model.perplexity(test)
        assert last < 0.99 * before
    found = model.components_for({"party": "right", "year": 2005})[truth.order(model)]
    assert distance(found, truth.topics(1, 5)) < 0.6 * distance(
        model.components_[truth.order(model)], truth.topics(1, 5)
    )


@pytest.mark.parametrize("length", [8, 80])
def test_noise_costs_nothing(draw_worded, length):
    corpus = draw_worded(n_docs=4000, length=length).corpus
    train, test = corpus[:2000], corpus[2000:]
    plain = LDA(4, **QUICK).fit(train).perplexity(test)
    for options in (
        {"prevalence": "C(noise) + bs(year, df=4)"},
        {"correlated": True},
        {"content": "noise"},
        {"time": "noise"},
        {"batch": "noise"},
    ):
        assert LDA(4, **options, **QUICK).fit(train).perplexity(test) < 1.005 * plain, options


@MODELS
def test_prevalence_on_short_documents(draw_worded, kind):
    truth = draw_worded(gap=0.15, n_docs=6000, length=8)
    model = kind(4, prevalence="party", random_state=0).fit(truth.corpus)
    found = proportions(model, truth.corpus)[:, truth.order(model)[0]]
    assert found[truth.party == 1].mean() - found[truth.party == 0].mean() == pytest.approx(0.15, abs=0.02)


@MODELS
def test_predict_is_nearly_bayes_rule(draw_worded, kind):
    truth = draw_worded(gap=0.4, n_docs=2500, length=200)
    model = kind(4, prevalence="party", **QUICK).fit(truth.corpus[:2000])
    counts, labels = truth.corpus.counts[2000:], truth.corpus.column("party")[2000:]
    chances, logs = model.predict_proba(counts), np.log(truth.doc_topics[2000:] + 1e-300)
    best = (logs @ [1, -1 / 3, -1 / 3, -1 / 3] > np.median(logs @ [1, -1 / 3, -1 / 3, -1 / 3])) == truth.party[2000:]
    accuracy = np.mean(model.predict(counts) == labels)
    assert model.classes_.tolist() == ["left", "right"] and np.allclose(chances.sum(1), 1)
    assert accuracy > best.mean() - 0.06 > 0.75
    assert chances.max(1).mean() == pytest.approx(accuracy, abs=0.05)
    assert not hasattr(kind(), "predict")


@MODELS
def test_correlations(kind):
    rng = np.random.default_rng(0)
    topics, blocks = rng.dirichlet(np.full(300, 0.05), 9), np.arange(9) // 3
    shares = np.exp(1.2 * rng.normal(size=(2000, 3))[:, blocks] + 0.8 * rng.normal(size=(2000, 9)))
    shares /= shares.sum(1, keepdims=True)
    model = kind(9, correlated=True, **QUICK).fit(
        rng.multinomial(rng.poisson(rng.gamma(10, 10, 2000)), shares @ topics)
    )
    order = linear_sum_assignment(-np.sqrt(topics) @ np.sqrt(model.components_.T))[1]
    np.testing.assert_allclose(model.topic_correlations_[order][:, order], np.corrcoef(shares.T), atol=0.13)
    assert model.module_.structure.prevalence.output.abs().max() > 0.1  # the guide's network has learned
    assert not hasattr(kind(2, **QUICK).fit(np.eye(4)), "topic_correlations_")
