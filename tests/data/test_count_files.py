import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import io, sparse

from torchtopics.data import Corpus, Lexicon, prepare
from torchtopics.errors import InputError
from torchtopics.formats import countfiles, entries

COUNTS = np.array([[2, 0, 1], [0, 0, 0], [0, 3, 0]])
MARKET = "%%MatrixMarket matrix coordinate integer general\n"


def pairs(row, base):
    return " ".join(f"{column + base}:{float(row[column])}" for column in np.flatnonzero(row)[::-1])


def triples(counts):
    return "".join(f"{row + 1} {column + 1} {counts[row, column]}\n" for row, column in np.argwhere(counts))


WRITERS = {
    "a.ldac": lambda counts: "".join(f"{np.count_nonzero(row)} {pairs(row, 0)}\n" for row in counts),
    "a.svmlight": lambda counts: "".join(f"-1 qid:3 {pairs(row, 1)} # note\n" for row in counts),
    "a.uci": lambda counts: f"{len(counts)}\n{counts.shape[1]} \n{np.count_nonzero(counts)}\n{triples(counts)}",
    "a.mtx": lambda counts: f"{MARKET}% note\n{len(counts)} {counts.shape[1]} {(counts > 0).sum()}\n{triples(counts)}",
}


@pytest.mark.parametrize("name", WRITERS)
@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(arrays(int, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 3)), st.sampled_from(["\n", "\r\n"]))
def test_round_trip(tmp_path_factory, name, counts, line_end):
    folder, words = tmp_path_factory.mktemp("counts"), [f"w{-n}" for n in range(counts.shape[1])]
    (folder / f"{name}.gz").write_bytes(gzip.compress(WRITERS[name](counts).replace("\n", line_end).encode()))
    (folder / f"{name}.vocab").write_bytes(line_end.join(words).encode())
    options = {"first_index": 1} if name == "a.svmlight" else {}
    corpus = Corpus.read(folder / f"{name}.gz", **options)
    np.testing.assert_array_equal(corpus.counts.toarray(), counts)
    assert corpus.vocabulary == words
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(countfiles, "_BLOCK_CHARACTERS", 10)
        patch.setattr(entries, "_BAND_ROWS", 2)
        assert prepare(folder / f"{name}.gz", folder / "store", **options).fingerprint() == corpus.fingerprint()


@pytest.mark.parametrize("name", WRITERS)
def test_the_format_is_told_from_the_content(tmp_path, name):
    (tmp_path / "a.dat").write_text(WRITERS[name](COUNTS))
    np.testing.assert_array_equal(Corpus.read(tmp_path / "a.dat").counts.toarray(), COUNTS)


def test_files_that_libraries_write(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.csc_matrix(COUNTS))
    np.savez(tmp_path / "b.npz", counts=COUNTS, theta=[1.0], vocabulary=["x", "y", "z"])
    io.mmwrite(tmp_path / "c.mtx", COUNTS)
    io.mmwrite(tmp_path / "d.mtx", sparse.coo_matrix(COUNTS + COUNTS.T), symmetry="symmetric")
    for name, counts in {"a.npz": COUNTS, "b.npz": COUNTS, "c.mtx": COUNTS, "d.mtx": COUNTS + COUNTS.T}.items():
        np.testing.assert_array_equal(Corpus.read(tmp_path / name).counts.toarray(), counts)
    assert Corpus.read(tmp_path / "b.npz").vocabulary == ["x", "y", "z"]


def test_10x_is_transposed(tmp_path):
    (tmp_path / "matrix.mtx").write_text(WRITERS["a.mtx"](COUNTS[:2].T))
    (tmp_path / "features.tsv").write_text("E1\tACTB\tGene\nE2\tTBCE\tGene\nE3\tTBCE\tGene\n")
    (tmp_path / "barcodes.tsv").write_text("AA-1\nAC-1\n")
    corpus = Corpus.read(tmp_path)
    np.testing.assert_array_equal(corpus.counts.toarray(), COUNTS[:2])
    assert (corpus.vocabulary, corpus.ids.tolist()) == (["ACTB", "TBCE", "TBCE.2"], ["AA-1", "AC-1"])
    assert prepare(tmp_path, tmp_path / "store").fingerprint() == corpus.fingerprint()


def test_new_counts_are_matched_by_word_or_padded(tmp_path):
    lexicon = Lexicon(3, ["apple", "pear", "plum"])
    (tmp_path / "a.ldac").write_text("2 0:4 1:1\n")
    assert lexicon.read(tmp_path / "a.ldac").counts.toarray().tolist() == [[4, 1, 0]]
    (tmp_path / "vocab.txt").write_text("plum\napple\n")
    assert lexicon.read(tmp_path / "a.ldac").counts.toarray().tolist() == [[1, 0, 4]]


def test_long_and_wide_tables(tmp_path):
    (tmp_path / "a.csv").write_text("userID,artistID,weight\n007,x,2\n8,y,1\n007,x,3\n")
    corpus = Corpus.read(tmp_path / "a.csv")
    assert (corpus.counts.toarray().tolist(), corpus.ids.tolist()) == ([[5, 0], [0, 1]], ["007", "8"])
    assert (corpus.vocabulary, corpus.default_weighting) == (["x", "y"], "binary")
    (tmp_path / "b.csv").write_text("who,what\nann,x\nann,x\n")
    assert Corpus.read(tmp_path / "b.csv", user_column="who", item_column="what").counts.toarray().tolist() == [[2]]
    (tmp_path / "c.csv").write_text("site,oak,elm\nnorth,1,0\nsouth,2,5\n")
    corpus = Corpus.read(tmp_path / "c.csv")
    assert (corpus.counts.toarray().tolist(), corpus.vocabulary) == ([[1, 0], [2, 5]], ["oak", "elm"])
    assert corpus.ids.tolist() == ["north", "south"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.ldac", "1 0:1\n3 0:1 1:1\n", "a.ldac, line 2: it declares 3"),
        ("a.ldac", "1 0:1\n0\n1 3:1\n", "a.ldac, line 3: word 3 is outside the range 0 to 2"),
        ("a.ldac", "1 0:1\n1 1:\n", "a.ldac, line 2: expected word:count"),
        ("a.svm", "0 3:1\n0 0:1\n", "a.svm, line 1: word 3 is outside the range 0 to 2"),
        ("a.svm", "0 1:1\n0 2:-1\n", "a.svm, line 2: the count -1"),
        ("a.uci", "2\n3\n3\n1 1 1\n2 2 1\n", "a.uci, line 3: the header declares 3 entries, but 2"),
        ("a.uci", "2\n3\n2\n1 1 1\n3 2 1\n", "a.uci, line 5: row 3 is outside"),
        ("a.uci", "2\n3\n3\n1 1 1\n2 2\n2 3 1\n", "a.uci, line 5: expected a row"),
        ("a.uci", "2\n4\n1\n1 1 1\n", "vocab.txt has 3 names for the 4 columns"),
        ("a.mtx", MARKET + "999999999999 3 1\n1 1 1\n", "a.mtx, line 2: the declared shape"),
        ("a.npz", "PK", "a.npz is truncated"),
        ("a.csv", "user,item,count\na,x,1\nb,y,many\n", "a.csv, .* 'count' is 'many'"),
    ],
)
def test_faults_name_their_file_and_line(tmp_path, name, content, message):
    (tmp_path / "vocab.txt").write_text("x\ny\nz\n")
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        Corpus.read(tmp_path / name)


def test_an_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", counts=np.array([{}]))
    with pytest.raises(InputError, match="not a matrix"):
        Corpus.read(tmp_path / "a.npz")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [5, 6, 7, 40])
def test_triples_are_read_in_blocks_that_keep_their_line_numbers(tmp_path, monkeypatch, line_end, size):
    monkeypatch.setattr("torchtopics.formats.files._BLOCK_CHARACTERS", size)
    lines = ["20 3 20", *(f"{row} 2 {row}" for row in range(1, 19)), "% a remark", "", "19\t2  19", "20 2 20"]
    (tmp_path / "a.uci").write_bytes(line_end.join(lines).encode())
    assert Corpus.read(tmp_path / "a.uci").counts.toarray().tolist() == [[0, row, 0] for row in range(1, 21)]
    (tmp_path / "a.uci").write_bytes(line_end.join([*lines, "3 4 1"]).encode())
    with pytest.raises(InputError, match="line 24: word 4 is outside"):
        Corpus.read(tmp_path / "a.uci")
