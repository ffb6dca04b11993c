import json
import pickle
import subprocess
import sys
from contextvars import ContextVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy import sparse

from torchtopics.data import Corpus, Lexicon, TextOptions, as_corpus
from torchtopics.errors import InputError
from torchtopics.formats import matrices, threads
from torchtopics.formats.matrices import take_rows, weigh, wrap

COUNTS = np.array([[2, 0, 1], [0, 0, 0], [0, 3, 0]])
TEXTS = ["apple apple plum", None, "pear pear pear"]


@pytest.mark.parametrize(
    "data",
    [
        COUNTS,
        COUNTS.tolist(),
        COUNTS.astype(object),
        list(COUNTS),
        sparse.csc_array(COUNTS),
        sparse.lil_matrix(COUNTS),
        torch.tensor(COUNTS, dtype=torch.bfloat16, requires_grad=True),
        torch.tensor(COUNTS).to_sparse(),
        pd.DataFrame(COUNTS),
        pl.DataFrame(COUNTS, schema=["apple", "pear", "plum"], orient="row"),
        [[(0, 2), (2, 1.0)], [], [(1, 3)]],
        TEXTS,
        iter(TEXTS),
        np.array(TEXTS),
        np.array(TEXTS)[:, None],
        pd.Series(TEXTS),
        pl.Series(TEXTS),
        pd.DataFrame({"group": ["a", "b", "a"], "answer": TEXTS}),
        pl.DataFrame({"Text": TEXTS, "year": [1, 2, 3]}),
        [["apple", "plum", "apple"], [], ["pear"] * 3],
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_kind_of_data_gives_the_same_counts(data):
    counts = as_corpus(data).counts
    np.testing.assert_array_equal(counts.toarray(), COUNTS)
    assert (counts.dtype, counts.indices.dtype, counts.indices.tolist()) == (np.float32, np.int32, [0, 2, 1])


def test_a_long_frame_is_users_by_items():
    corpus = as_corpus(pd.DataFrame({"user_id": [7, 9, 7], "item_id": [30, 40, 40], "plays": [1, 2, 3]}))
    assert (corpus.counts.toarray().tolist(), corpus.ids.tolist()) == ([[1, 3], [0, 2]], [7, 9])
    assert (corpus.vocabulary, corpus.default_weighting) == (["30", "40"], "binary")


def test_an_untidy_matrix_is_tidied_in_a_copy():
    matrix = sparse.csr_matrix((np.array([1, 0, 2, 3], np.float32), [2, 1, 0, 2], [0, 4]), shape=(1, 3))
    counts = as_corpus(matrix).counts
    assert (counts.data.tolist(), counts.indices.tolist()) == ([2, 4], [0, 2])
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([1, 0, 2, 3], [2, 1, 0, 2])


def test_a_gensim_corpus_brings_its_words():
    class Bags(list):
        id2word = {0: "apple", 1: "pear", 2: "unused"}  # noqa: RUF012

    corpus = as_corpus(Bags([[(1, 2)], [(0, 1)]]))
    assert (corpus.vocabulary, corpus.counts.toarray().tolist()) == (
        ["apple", "pear", "unused"],
        [[0, 2, 0], [1, 0, 0]],
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("one text", "single string"),
        ([], "no documents"),
        (np.zeros((0, 3)), "0 sample"),
        (np.zeros((2, 3)), "Every document is empty"),
        (["the", "and"], r"vocabulary is empty.*stop word \(2\)"),
        ([None, ""], "no document has a word"),
        ([[1, 2], [0, -1]], "Negative values in data, first in row 1"),
        (sparse.csr_matrix([[1, np.nan]]), "NaN"),
        ([[np.inf, 1]], "inf"),
        (np.arange(3), "Reshape your data"),
        ([[1, 2], [1]], "a row a document"),
        ([["word", 3]], "Tokens must be strings"),
        ([b"bytes"], "bytes"),
        (sparse.csr_matrix(([1], [7], [0, 1]), shape=(1, 3)), "outside its 3 columns"),
        (sparse.csr_matrix((1, 10**9)), "over the limit"),
        (pd.DataFrame({"pro": ["good for us all"], "con": ["bad for us all"]}), "'pro', 'con' with --text-column"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(InputError, match=message):
        as_corpus(data)


@pytest.mark.parametrize("options", [{"stop_words": "english"}, {"min_df": -1}, {"max_df": 1.5}, {"max_words": 0}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        TextOptions(**options)


def test_weighting():
    counts = as_corpus([[0.5, 3]]).counts
    assert weigh(counts, "binary").data.tolist() == [1, 1]
    np.testing.assert_allclose(weigh(counts, "log").data, np.log([1.5, 4]), rtol=1e-6)
    assert weigh(counts, "given").data.tolist() == [0.5, 3]
    with pytest.raises(InputError, match=r'TF-IDF.*weighting="given"'):
        weigh(counts, "counts")


def test_rows_keep_their_ids_columns_and_texts():
    corpus = as_corpus(pd.DataFrame({"text": TEXTS, "year": [1, 2, 3]}, index=pd.Index(list("xyz"), name="key")))
    part = corpus[[2, 0]]
    assert part.columns.to_dict("list") == {"key": ["z", "x"], "year": [3, 1]}
    assert (part.ids.tolist(), part.texts) == (["z", "x"], [TEXTS[2], TEXTS[0]])
    assert [piece.ids.tolist() for piece in as_corpus(COUNTS).chunks(2)] == [[0, 1], [2]]
    assert as_corpus(COUNTS)[1:][np.array([False, True])].ids.tolist() == [2]
    assert len(corpus[[]]) == len(corpus[2:1]) == 0


def test_rows_are_taken_where_pointers_are_wider_than_indices():
    narrow = as_corpus(COUNTS).counts
    wide = wrap(narrow.data, narrow.indices, narrow.indptr.astype(np.int64), 3)
    np.testing.assert_array_equal(take_rows(wide, np.array([2, 1, 0, 2])).toarray(), COUNTS[[2, 1, 0, 2]])


def test_duplicates_are_counted_and_stay_on_one_side():
    distinct = np.column_stack([np.arange(1, 301), np.ones(300)])
    counts = np.vstack([distinct, distinct[:100], np.zeros((50, 2)), np.tile([0, 7], (200, 1))])
    corpus = as_corpus(counts)
    assert (corpus.summary().duplicates, corpus.summary().empty) == (299, 50)
    for seed in range(5):
        rows = corpus.validation_rows(60, seed)
        held, rest = ({*map(tuple, part)} for part in (counts[rows], np.delete(counts, rows, axis=0)))
        assert 60 <= len(rows) <= 61
        assert not held & (rest | {(0, 0), (0, 7)})
    assert corpus.validation_rows(60, 0).tolist() != rows.tolist()


def test_the_fingerprint_follows_counts_order_and_words():
    others = [COUNTS, COUNTS[::-1], COUNTS * 2, TEXTS]
    assert len({as_corpus(data).fingerprint() for data in others}) == 4
    assert as_corpus(sparse.coo_array(COUNTS)).fingerprint() == as_corpus(COUNTS).fingerprint()


def test_a_lexicon_counts_new_text_after_any_round_trip():
    lexicon = Lexicon.of(as_corpus(TEXTS, TextOptions(stop_words=["fig"])))
    lexicon.corpus(["warm up"])
    for copy in (Lexicon.from_json(json.loads(json.dumps(lexicon.to_json()))), pickle.loads(pickle.dumps(lexicon))):
        corpus = copy.corpus(["The PLUM, a fig and a kiwi kiwi", None, "<i>apple</i>"])
        assert (corpus.counts.toarray().tolist(), corpus.unknown_tokens) == ([[0, 0, 1], [0, 0, 0], [1, 0, 0]], 2)
    assert (lexicon.word_ids("Plum's"), lexicon.word_ids("kiwi")) == ([2], [])
    assert lexicon.tokens("A <b>Pear</b>!") == [("A <b>", -1), ("Pear", 1), ("</b>!", -1)]


def test_a_lexicon_matches_by_word_and_recounts_text():
    lexicon = Lexicon.of(as_corpus(TEXTS))
    matched = lexicon.corpus(pd.DataFrame({"plum": [1], "kiwi": [5], "apple": [2]}))
    assert (matched.counts.toarray().tolist(), matched.unknown_tokens) == ([[2, 0, 1]], 5)
    without_pears = as_corpus(["pear plum"], TextOptions(stop_words=["pear"]))
    assert lexicon.corpus(without_pears).counts.toarray().tolist() == [[0, 1, 1]]
    with pytest.raises(InputError, match=r"X has 2 features, but .* is expecting 3 features as input"):
        lexicon.corpus([[1, 2]])
    with pytest.raises(InputError, match="share no word"):
        lexicon.corpus(pd.DataFrame({"a": [1], "b": [1], "c": [1]}))
    with pytest.raises(InputError, match="no vocabulary"):
        Lexicon.of(as_corpus(COUNTS)).corpus(["apple"])


def test_a_tokenizer_is_not_saved_and_is_asked_for():
    state = Lexicon.of(as_corpus(["a b"], TextOptions(tokenizer=str.split))).to_json()
    assert Lexicon.from_json(state, str.split).corpus(["b b"]).counts.toarray().tolist() == [[0, 2]]
    assert Lexicon.from_json(state).corpus([["a"]]).counts.toarray().tolist() == [[1, 0]]
    with pytest.raises(InputError, match="your own tokenizer"):
        Lexicon.from_json(state).corpus(["b b"])


def test_a_misspelt_option_is_refused():
    with pytest.raises(InputError, match="Unknown option 'text_colum'"):
        Corpus.read("any.csv", text_colum="x")


def test_imports_stay_light_and_forked_workers_count():
    script = """
import multiprocessing, sys
from torchtopics.data import TextOptions
assert "numpy" not in sys.modules
from torchtopics.data import Lexicon
from torchtopics.data import as_corpus
texts = ["apple pear " * 60_000] * 2
lexicon = Lexicon.of(as_corpus(texts))
assert not {"torch", "polars", "sklearn"} & set(sys.modules)
def total(n):
    return int(lexicon.corpus(texts * n).counts.sum())
assert total(1) == 240_000
if "fork" in multiprocessing.get_all_start_methods():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(total, [2]) == [480_000]
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_a_large_matrix_is_checked_and_hashed_in_blocks(monkeypatch):
    dense = np.random.default_rng(0).poisson(0.3, (300, 40)) * (np.arange(300) % 7 > 0)[:, None]
    plain = as_corpus(dense).hashes
    monkeypatch.setattr(matrices.row_blocks, "__defaults__", (100,))
    monkeypatch.setattr(matrices, "_COMPILED_FROM_ENTRIES", 0)
    counts = sparse.csr_matrix(dense)
    last = slice(*counts.indptr[-2:])
    counts.indices[last], counts.data[last] = counts.indices[last][::-1], counts.data[last][::-1]
    assert as_corpus(counts).hashes.tolist() == plain.tolist()
    assert as_corpus(counts).counts.indices.tolist() == np.nonzero(dense)[1].tolist()
    counts.data[counts.indptr[250]] = -1
    with pytest.raises(InputError, match="Negative values in data, first in row 250"):
        as_corpus(counts)


def test_threads_keep_the_order_of_results_and_errors(monkeypatch):
    monkeypatch.setattr(threads, "allowed", ContextVar("allowed", default=4))
    nested = threads.in_threads(lambda n: sum(threads.in_threads(abs, range(n))), range(50))
    assert list(nested) == [n * (n - 1) // 2 for n in range(50)]
    with pytest.raises(ValueError, match="'a'"):
        list(threads.in_threads(int, [*"123456", *"abcdef"]))
