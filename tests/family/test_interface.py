"""What all four models promise alike."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import torch
from pyro import poutine
from pyro.infer import Trace_ELBO
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import torchtopics
from torchtopics import DataWarning
from torchtopics.inference.trainer import Stopped
from torchtopics.models.randomness import seeded


def test_topics_and_embeddings_are_distributions(fitted, labelled):
    np.testing.assert_allclose(fitted.components_.sum(1), 1, atol=1e-4)
    for refine in (False, True):
        embeddings = fitted.transform(labelled.counts, refine=refine)
        assert embeddings.dtype == np.float32
        np.testing.assert_allclose(embeddings.sum(1), 1, atol=1e-5)
    assert fitted.token_shares_.sum() == pytest.approx(1, abs=1e-5)


def test_an_embedding_does_not_depend_on_its_batch(fitted, labelled):
    np.testing.assert_allclose(fitted.transform(labelled.counts[7]), fitted.transform(labelled.counts)[[7]], atol=1e-5)


def test_an_empty_document_is_embedded(fitted):
    with pytest.warns(DataWarning):
        assert fitted.transform(np.zeros((1, 60))).sum() == pytest.approx(1, abs=1e-5)


def test_it_predicts_better_than_one_topic(kind, fitted, labelled):
    one = kind(1, effort=0.05, random_state=0).fit(labelled.counts, ["all"] * 200)
    frequencies = np.asarray(labelled.counts.sum(0)).ravel() / labelled.counts.sum()
    assert np.abs(one.components_[0] - frequencies).sum() < 0.1
    assert fitted.perplexity(labelled.counts) < 0.85 * one.perplexity(labelled.counts)


def test_saved_and_pickled_models_are_the_same(fitted, labelled, tmp_path):
    fitted.save(tmp_path)
    for copy in torchtopics.load(tmp_path, "cpu"), pickle.loads(pickle.dumps(fitted)):
        assert type(copy) is type(fitted)
        assert copy.topic_names == fitted.topic_names
        np.testing.assert_array_equal(copy.transform(labelled.counts), fitted.transform(labelled.counts))
        assert (copy.simulate(5, 9, random_state=0).counts != fitted.simulate(5, 9, random_state=0).counts).nnz == 0


def test_a_clone_gives_the_same_fit(fitted, labelled):
    copy = clone(fitted)
    with pytest.raises(NotFittedError):
        copy.transform(labelled.counts)
    np.testing.assert_array_equal(copy.fit(labelled.counts, labelled.labels).components_, fitted.components_)


def test_a_resumed_fit_ends_as_an_unbroken_one(kind, labelled, tmp_path):
    labels = np.where(np.arange(200) % 2, labelled.labels, "")
    model, path = kind(4, effort=0.2, random_state=0, validation_docs=10), tmp_path / "checkpoint"

    def stop(trainer, _):
        if trainer.step == 4 * trainer.schedule.n_steps // 5:  # Pachinko has not yet grouped its topics
            trainer.stop()

    with pytest.raises(Stopped):
        clone(model).fit(labelled.counts, labels, callbacks=[stop], checkpoint=path)
    resumed = clone(model).fit(labelled.counts, labels, checkpoint=path)
    unbroken = model.fit(labelled.counts, labels)
    np.testing.assert_array_equal(resumed.transform(labelled.counts), unbroken.transform(labelled.counts))
    assert np.isfinite(unbroken.history_["perplexity/validation"]).all()


def test_partial_fit_keeps_the_topics_in_place(fitted, labelled):
    model = pickle.loads(pickle.dumps(fitted)).partial_fit(labelled.counts[:50], labelled.labels[:50])
    assert np.abs(model.components_ - fitted.components_).sum(1).max() < 0.3
    grown = float(model.module_.topics.totals.sum() - fitted.module_.topics.totals.sum())
    assert grown == pytest.approx(50 * 40, rel=0.05)


def test_pyro_runs_the_model_and_the_guide(fitted, labelled):
    counts = torch.tensor(labelled.counts[:8].toarray())
    hidden = (poutine.block(part, hide=["topics"]) for part in (fitted.pyro_guide, fitted.pyro_model))
    guide, model = hidden
    with seeded(0, torch.device("cpu")):
        assert np.isfinite(Trace_ELBO().loss(model, guide, counts))


def test_simulated_documents_follow_their_topics(fitted):
    corpus = fitted.simulate(300, 200, random_state=0)
    counts, truth = corpus.counts.toarray(), corpus.columns[fitted.topic_names].to_numpy()
    assert (counts.sum(1) == 200).all()
    assert np.corrcoef(counts.ravel(), (truth @ fitted.components_).ravel())[0, 1] > 0.95


def test_the_plain_torch_back_end_agrees(fitted, labelled):
    counts = torch.tensor(labelled.counts[:20].toarray())
    doubled = pickle.loads(pickle.dumps(fitted)).encoder.double()
    np.testing.assert_allclose(doubled(counts).detach(), fitted.transform(counts), atol=1e-3)


@pytest.mark.parametrize("weighting", ["counts", "given"])
def test_a_tiny_corpus_with_empty_rows_and_columns(kind, weighting):
    counts = np.array([[3, 0, 0, 1], [0, 0, 0, 0], [0, 2, 0, 0]]) * (1 if weighting == "counts" else 0.1)
    model = kind(5, effort=0.05, weighting=weighting, random_state=0).fit(scipy.sparse.csr_matrix(counts), [0, 1, None])
    assert np.isfinite(model.components_).all()
    assert np.isfinite(model.transform(np.eye(4))).all()
