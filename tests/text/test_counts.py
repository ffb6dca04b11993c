"""Word options on data that is counted already."""

import tracemalloc
from contextvars import ContextVar

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from torchtopics import LDA, Corpus, DataWarning, InputError, load
from torchtopics.data import Lexicon, TextOptions, as_corpus, prepare, scratch
from torchtopics.formats import threads

WORDS = ["The", "garden", "soil", "new_york", "rare", "US"]
COUNTS = np.array([[1, 2, 0, 1, 0, 1], [3, 1, 1, 0, 0, 0], [1, 0, 2, 1, 4, 1], [2, 0, 0, 0, 0, 0]])
FRAME = pd.DataFrame(COUNTS, columns=WORDS)
TEXTS = ["apple pear plum", "apple pear figs", "apple fig white house", "apple kiwi white house"]


def limited(data, **options):
    return as_corpus(data, TextOptions(**options))


@pytest.mark.parametrize(
    ("options", "removed"),
    [
        ({}, []),
        ({"stop_words": ["Garden", "new york", "absent"]}, ["garden", "new_york"]),
        ({"language": "en"}, ["The"]),
        ({"min_df": 2}, ["rare"]),
        ({"min_df": 0.5, "keep_words": ["RARE"], "max_df": 0.75}, ["The"]),
        ({"max_df": 0.5, "min_df": 0.5}, ["The", "rare"]),
        ({"max_words": 2}, ["soil", "new_york", "rare", "US"]),
    ],
)
def test_options_remove_columns_once(options, removed, tmp_path):
    corpus = limited(FRAME, **options)
    assert corpus.vocabulary == [word for word in WORDS if word not in removed]
    assert corpus.counts.toarray().tolist() == FRAME.drop(columns=removed).to_numpy().tolist()
    assert sorted(corpus.removed_words["word"]) == sorted(removed)
    assert limited(corpus, **options) is corpus
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    for read in (Corpus.read(tmp_path / "a.csv", **options), prepare(tmp_path / "a.csv", tmp_path / "s", **options)):
        assert read.fingerprint() == corpus.fingerprint()
        assert limited(read, **options) is read


def test_a_model_of_fewer_columns_takes_the_original_matrix(tmp_path):
    LDA(1, stop_words=["garden"], min_df=2, effort=0.1).fit(FRAME).save(tmp_path / "named")
    LDA(1, stop_words=[1], min_df=2, effort=0.1).fit(COUNTS).save(tmp_path / "bare")
    named, bare = load(tmp_path / "named"), load(tmp_path / "bare")
    assert (named.vocabulary_, bare.vocabulary_) == (["The", "soil", "new_york", "US"], ["0", "2", "3", "5"])
    left = COUNTS[:, [0, 2, 3, 5]]
    for model, data in [
        (named, FRAME),
        (named, COUNTS),
        (bare, COUNTS),
        (bare, FRAME),
        (bare, left),
        (bare, sparse.csr_array(COUNTS)),
    ]:
        assert model.lexicon_.corpus(data).counts.toarray().tolist() == left.tolist()
        assert model.transform(data).shape == (4, 1)
    assert named.lexicon_.corpus(["soil in new_york"]).counts.toarray().tolist() == [[0, 1, 1, 0]]
    with pytest.raises(InputError, match=r"X has 5 features, but .* is expecting 6"):
        bare.transform(COUNTS[:, :5])
    with pytest.raises(InputError, match="no vocabulary"):
        bare.transform(["2 soil"])


def test_columns_that_are_removed_in_two_steps_keep_their_numbers():
    corpus = limited(limited(COUNTS, max_df=3), min_df=2)
    assert corpus.vocabulary == ["1", "2", "3", "5"]
    assert Lexicon.of(corpus).corpus(COUNTS).counts.toarray().tolist() == COUNTS[:, [1, 2, 3, 5]].tolist()


def test_copies_of_counts_count_once():
    corpus = limited(FRAME.iloc[[0, 1, 2, 2, 2]], min_df=2, deduplicate=True)
    assert ("rare" in corpus.vocabulary, corpus.deduplicate, corpus.copies().tolist()) == (False, True, [3, 4])
    assert limited(FRAME, deduplicate=True).deduplicate


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (COUNTS, {"stop_words": ["garden"]}, "no vocabulary, so 'garden'"),
        (FRAME, {"lemmas": True}, "lemmas changes how texts are cut"),
        (FRAME, {"phrases": ["white house"]}, "phrases changes how texts are cut"),
        (FRAME, {"min_df": 9}, "every word was removed"),
        (FRAME, {"language": "cy"}, "no stop list for the language 'cy'"),
    ],
)
def test_what_counts_cannot_do_is_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        limited(data, **options)


@pytest.mark.parametrize(
    "options",
    [{"lemmas": True}, {"phrases": ["white house"]}, {"min_df": 1}, {"max_df": 0.6}, {"tokenizer": str.split}],
)
def test_texts_in_memory_are_counted_again_under_both_sets_of_options(options):
    first = limited(TEXTS, stop_words=["pear"], min_df=2)
    again = limited(first, **options)
    assert again.fingerprint() == limited(TEXTS, **{"stop_words": ["pear"], "min_df": 2} | options).fingerprint()
    assert limited(again, **options) is again
    assert first.vocabulary == ["apple", "house", "white"]


def test_a_store_loses_columns_and_names_what_it_cannot_do(tmp_path):
    limited(TEXTS, min_df=0.5, lemmas=True).save(tmp_path / "s")
    store = Corpus.read(tmp_path / "s")
    assert limited(store, min_df=0.5, lemmas=True, language="English") is store
    corpus = limited(store, stop_words=["Figs"], max_df=3)
    assert corpus.vocabulary == ["house", "pear", "white"]
    assert Lexicon.of(corpus).corpus(store).fingerprint() == Lexicon.of(corpus).corpus(TEXTS).fingerprint()
    for options in ({"min_df": 1}, {"keep_words": ["Kiwi"]}, {"stop_words": ["white house"]}, {"word_rules": 1}):
        with pytest.warns(DataWarning, match="Give it where|give the options where"):
            assert limited(store, **options).vocabulary == store.vocabulary
    with pytest.raises(InputError, match="lemmas changes"):
        limited(store, lemmas=False)


def test_a_large_store_loses_columns_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "_BLOCK_ENTRIES", 4_000)
    monkeypatch.setattr(threads, "allowed", ContextVar("allowed", default=2))  # each has a few blocks under way
    monkeypatch.setattr(scratch, "_ENTRIES_IN_MEMORY", 10_000)
    counts = np.random.default_rng(0).poisson(2, (2_000, 500))
    counts[5:, 7] = 0
    as_corpus(counts).save(tmp_path / "s")
    store = Corpus.read(tmp_path / "s")
    tracemalloc.start()
    corpus = limited(store, min_df=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < store.counts.data.nbytes / 2
    np.testing.assert_array_equal(corpus.counts.toarray(), np.delete(counts, 7, axis=1))
