import numpy as np
import pytest
import scipy.sparse
from gensim.corpora import Dictionary
from gensim.models import CoherenceModel
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from torchtopics.data import Lexicon
from torchtopics.evaluation import coherence, windows, words
from torchtopics.evaluation.coherence import Cooccurrence, npmi

MEASURES = {"c_npmi": Cooccurrence.npmi, "u_mass": Cooccurrence.umass, "c_v": Cooccurrence.c_v}
VOCABULARY = [f"word{number}" for number in range(30)]
TOP = np.array([[0, 1, 2, 3], [9, 3, 7, 20], [29, 15, 11, 4]])


def windowed(documents, size):
    texts, pairs = [" ".join(VOCABULARY[v] for v in document) for document in documents], Cooccurrence(TOP)
    for block in windows.sliding_windows(texts, Lexicon(30, VOCABULARY), TOP, size):
        pairs.add(block)
    return pairs


def by_gensim(documents, measure, window):
    dictionary = Dictionary()
    dictionary.token2id = {word: column for column, word in enumerate(VOCABULARY)}
    texts, topics = ([[VOCABULARY[v] for v in row] for row in rows] for rows in (documents, TOP))
    peer = CoherenceModel(
        topics=topics, texts=texts, dictionary=dictionary, coherence=measure, window_size=window, processes=1
    )
    return peer.get_coherence_per_topic()


@pytest.mark.parametrize("measure", MEASURES)
def test_documents_agree_with_gensim(measure, monkeypatch):
    monkeypatch.setattr(coherence, "_CELLS", 1)  # several blocks
    rng = np.random.default_rng(0)
    documents = [rng.integers(number % 3 * 8, 14 + number % 3 * 8, number % 11) for number in range(150)]
    counts = scipy.sparse.csr_matrix([np.bincount(document, minlength=30) for document in documents])
    ours = MEASURES[measure](Cooccurrence(TOP).add(counts))
    np.testing.assert_allclose(ours, by_gensim(documents, measure, 100), atol=1e-8)


@pytest.mark.parametrize("measure", ["c_npmi", "c_v"])
def test_windows_agree_with_gensim_where_no_word_repeats(measure):
    rng = np.random.default_rng(0)
    documents = [rng.permutation(30)[: number % 25] for number in range(60)]
    np.testing.assert_allclose(MEASURES[measure](windowed(documents, 6)), by_gensim(documents, measure, 6), atol=1e-8)


def test_a_window_holds_a_word_while_any_copy_is_inside(monkeypatch):
    monkeypatch.setattr(windows, "_CELLS", 16)  # long texts are cut into stretches
    documents = [np.random.default_rng(size).integers(0, 10, size) for size in (0, 3, 5, 40)]
    runs = [set(d[first : first + 5]) for d in documents for first in range(max(1, len(d) - 4))]
    expected = [[[sum({i, j} <= run for run in runs) for j in topic] for i in topic] for topic in TOP]
    pairs = windowed(documents, 5)
    assert pairs.pairs.tolist() == expected
    assert pairs.n_documents == len(runs)


def test_npmi_at_its_landmarks():
    # Always together, in every document, independent, and never together.
    counts = scipy.sparse.csr_matrix([[1, 2, 1, 1, 1, 0], [1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1], [0, 0, 1, 1, 0, 1]])
    scores = npmi(np.array([[0, 1], [2, 3], [0, 4], [0, 5]]), counts)
    np.testing.assert_allclose(scores, [1, 1, 0, -0.95], atol=1e-3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(arrays(np.float32, st.tuples(st.integers(0, 70), st.just(30)), elements=st.sampled_from([0, 0, 1, 3])))
def test_scores_are_finite_and_in_range_though_words_are_missing(counts):
    pairs = Cooccurrence(TOP).add(scipy.sparse.csr_matrix(counts))
    present = (counts > 0).astype(int)
    assert pairs.pairs.tolist() == [(present[:, topic].T @ present[:, topic]).tolist() for topic in TOP]
    assert (np.abs(pairs.npmi()) <= 1).all()
    assert (np.abs(pairs.c_v()) <= 1 + 1e-9).all()
    assert ((pairs.umass() <= 1e-9) & (pairs.umass() > -28)).all()


def test_word_scores_by_hand():
    topics = np.array([[0.5, 0.3, 0.2, 0.0], [0.5, 0.1, 0.0, 0.4]])
    top = words.top_columns(topics, 2)
    assert top.tolist() == [[0, 1], [0, 3]]
    assert words.diversity(top) == 0.75
    np.testing.assert_allclose(words.exclusivity(top, topics), [(0.5 + 0.75) / 2, (0.5 + 1) / 2])
    relevance = words.relevance(topics, np.array([0.25, 0.75]), 0.6)
    assert relevance[0, 1] == pytest.approx(0.6 * np.log(0.3) + 0.4 * np.log(0.3 / 0.15))
    assert words.frex(topics, 0.7)[0, 2] == pytest.approx(1 / (0.7 / 1 + 0.3 / 0.5))
    np.testing.assert_allclose(
        words.word_topics(np.array([1, 3]), topics, np.array([1, 0])), [[0.5, 0.5], [0.25, 0.75]]
    )


def test_a_word_of_no_topic_is_never_relevant():
    topics = np.array([[0.7, 0.3, 0.0], [0.2, 0.8, 0.0]], np.float32)
    assert words.top_columns(words.relevance(topics, np.array([0.5, 0.5]), 0), 3)[:, -1].tolist() == [2, 2]
