"""Corpora that are read in pieces, and models that grow."""

import tracemalloc
from copy import deepcopy

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from torchtopics import LDA, Corpus, DataWarning, GammaPoisson, InputError
from torchtopics.cli.commands.embed import write_embeddings
from torchtopics.inference.documents import Documents
from torchtopics.inference.schedule import Schedule


def stored(counts, folder, vocabulary=None):
    Corpus(scipy.sparse.csr_matrix(counts, dtype=np.float32), vocabulary).save(folder)
    return Corpus.read(folder)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 300_000), st.integers(1, 100), st.integers(0, 2**31 - 1))
def test_the_parts_hold_each_training_row_once_and_span_the_corpus(n_rows, n_parts, seed):
    held_out = np.arange(0, n_rows, 997)[1:]
    documents = Documents(scipy.sparse.csr_matrix((n_rows, 1)), "counts", held_out)
    parts = [documents.part(index, n_parts, seed) for index in range(n_parts)]
    np.testing.assert_array_equal(np.sort(np.concatenate(parts)), np.delete(np.arange(n_rows), held_out))
    if n_rows > 100 * n_parts:
        assert all(np.mean(part < n_rows / 2) == pytest.approx(0.5, abs=0.03) for part in parts)


def test_a_large_corpus_is_read_in_stretches():
    part = Documents(scipy.sparse.csr_matrix((1_000_000, 1)), "counts", np.zeros(0, int)).part(3, 100, 0)
    assert 1024 <= np.count_nonzero(np.diff(part) > 1) < len(part) / 8


def test_larger_corpora_take_fewer_passes_down_to_less_than_one():
    plans = [Schedule.plan(tokens // 200, 50_000, tokens, 50, 1) for tokens in (10**7, 10**8, 10**9, 10**10)]
    passes = [plan.n_steps / plan.n_batches for plan in plans]
    assert passes == sorted(passes, reverse=True) and passes[-1] < 1


def test_a_sorted_store_fits_as_well_as_a_shuffled_matrix(corpus, tmp_path):
    order = np.argsort(corpus.doc_topics[:300].argmax(1))
    scores = [
        LDA(4, random_state=0, effort=0.5).fit(data).perplexity(corpus.counts[300:])
        for data in (corpus.counts[:300], stored(corpus.counts[order], tmp_path / "store"))
    ]
    assert scores[1] == pytest.approx(scores[0], rel=0.01)


def test_a_store_in_other_columns_is_embedded_and_scored_without_a_copy(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("torchtopics.inference.documents._CHUNK", 5_000)  # threads read a few of these ahead
    words = [f"w{column}" for column in range(corpus.counts.shape[1])]
    model = LDA(4, effort=0.04, device="cpu", random_state=0).fit(stored(corpus.counts, tmp_path / "small", words))
    large = stored(
        scipy.sparse.vstack([corpus.counts[:, ::-1].sorted_indices()] * 100), tmp_path / "large", words[::-1]
    )
    model.score(corpus.counts)
    tracemalloc.start()
    write_embeddings(model, large, tmp_path / "values.npy")
    model.score(large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * large.counts.nnz / 3
    np.testing.assert_allclose(np.load(tmp_path / "values.npy")[-400:], model.transform(corpus.counts), atol=1e-6)


@pytest.mark.parametrize("kind", [LDA, GammaPoisson])
def test_partial_fit_adds_the_other_half_and_keeps_the_numbers(kind, corpus):
    def model():
        return kind(4, random_state=0, effort=0.5)

    counts = corpus.counts
    grown = model().partial_fit(counts[:100])
    order, before = corpus.match(grown.components_)
    grown.topic_names = names = list("abcd")
    # The topic that was smallest becomes the largest.
    new = 100 + np.argsort(-corpus.doc_topics[100:300, order.argmax()])[:120]
    grown.partial_fit(counts[new])
    assert grown.token_shares_[3] > grown.token_shares_[0] and grown.topic_names == names
    new_order, after = corpus.match(grown.components_)
    assert new_order.tolist() == order.tolist() and after.mean() < before.mean()
    topics = grown.module_.topics
    assert float((topics.pseudo_counts - topics.full_prior()).sum()) == pytest.approx(220 * 60, rel=0.02)
    whole = model().fit(counts[np.r_[:100, new]])
    assert grown.perplexity(counts[300:]) == pytest.approx(whole.perplexity(counts[300:]), rel=0.02)
    assert (
        grown.history_.index.is_monotonic_increasing
        and grown.history_.index[-1] == model().fit(counts[:100]).history_.index[-1] + 240
    )


def test_one_document_barely_moves_a_model_and_bad_ones_not_at_all(corpus):
    old = LDA(4, random_state=0, effort=0.2).fit(corpus.counts)
    new = deepcopy(old)
    for bad in (corpus.counts[:3] * 0, corpus.counts[:3, :7], corpus.counts[:3] / 7):
        with pytest.raises(InputError):
            new.partial_fit(bad)
    np.testing.assert_array_equal(new.transform(corpus.counts), old.transform(corpus.counts))
    new.partial_fit(corpus.counts[:1])
    assert np.abs(new.components_ - old.components_).sum(1).max() < 0.01
    np.testing.assert_allclose(new.doc_topic_prior_, old.doc_topic_prior_, rtol=0.02)


def test_partial_fit_reports_the_tokens_outside_its_vocabulary():
    model = LDA(2, effort=0.04, max_df=1.0).fit(["red green blue", "cat dog blue"] * 3)
    with pytest.warns(DataWarning, match="2 of 5 tokens"):
        model.partial_fit(["red cat zebra", "the zebra dog"], new_words=False)
    assert model.unknown_tokens_ == 2 and "zebra" not in model.vocabulary_
