import numpy as np
import pytest

import torchtopics
from torchtopics import LDA, GammaPoisson, InputError
from torchtopics.posterior import simulation as predictive


@pytest.mark.parametrize("name", torchtopics.MODELS.values())
def test_every_model_draws_words_from_its_topics(name, sampled, monkeypatch):
    monkeypatch.setattr(predictive, "_DENSE_FLOATS", 10_000)
    model = getattr(torchtopics, name)(3, random_state=0, device="cpu", effort=0.05)
    model.fit(sampled.corpus, sampled.doc_topics.argmax(1) if name == "NaiveBayes" else None)
    corpus = model.simulate(500, 50, random_state=0)
    assert corpus.vocabulary == sampled.corpus.vocabulary and corpus.ids.tolist() == list(range(500))
    scores, counts = corpus.columns[model.topic_names].to_numpy(), corpus.counts.toarray()
    assert counts.sum(1).mean() == pytest.approx(50, rel=0.1 if name == "GammaPoisson" else 0)
    expected = scores.T @ (scores @ model.components_) * (1 if name == "GammaPoisson" else 50)
    assert np.abs(scores.T @ counts - expected).sum() < 0.04 * expected.sum()
    assert (model.simulate(500, 50, random_state=0).counts != corpus.counts).nnz == 0
    assert model.predictive_check(sampled.corpus, replicates=2).notna().all(axis=None)


def test_lengths(sampled):
    assert sampled.model.simulate(3, [0, 7, 2]).counts.sum(1).ravel().tolist() == [[0, 7, 2]]
    model = GammaPoisson(2, doc_topic_prior=2, doc_topic_rate=0.1, random_state=0, device="cpu", effort=0.05)
    model.fit(sampled.counts)
    lengths = model.simulate(4000, random_state=0).counts.toarray().sum(1)
    assert (lengths.mean(), lengths.var()) == pytest.approx((40, 440), rel=0.08)  # negative binomial
    for length in None, -1, 2.5, [1, 2], "long", np.nan:
        with pytest.raises(InputError, match="length"):
            sampled.model.simulate(3, length)


def test_the_check_passes_planted_data_and_fails_bursty_data(sampled):
    check = sampled.model.predictive_check(sampled.corpus, sampled.posterior)
    assert check["p_value"].between(0.02, 0.98).all()
    assert check.loc["distinct words in a document", "observed"] == pytest.approx(sampled.counts.nnz / 60)
    bursty = sampled.counts * 4
    model = LDA(3, random_state=0, device="cpu", effort=0.1).fit(bursty)
    assert model.predictive_check(bursty, replicates=20).loc["distinct words in a document", "p_value"] == 1
    with pytest.raises(InputError, match="this model's"):
        model.predictive_check(bursty, sampled.posterior)


def test_replicates_that_are_drawn_together_keep_each_documents_length_and_wording(draw_worded, monkeypatch):
    monkeypatch.setattr(predictive, "_TOGETHER", 3)
    truth = draw_worded(content=0.6, n_docs=400)
    model = LDA(4, content="party", random_state=0, device="cpu", effort=0.2).fit(truth.corpus)
    lengths, batch = np.arange(100, 500), model.record.documents(truth.corpus).batch(np.arange(400))
    drawn = [counts.toarray() for counts in predictive._replicates(model.record, lengths, batch.covariates, None, 5, 0)]
    assert len({counts.tobytes() for counts in drawn}) == 5
    sides = np.where(truth.party, 1, -1) / np.bincount(truth.party)[truth.party]
    gap = (truth.topics(1, 0) - truth.topics(0, 0)).mean(0)
    for counts in drawn:
        assert (counts.sum(1) == lengths).all()
        assert np.corrcoef(sides @ (counts / lengths[:, None]), gap)[0, 1] > 0.7
