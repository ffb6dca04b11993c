import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from torchtopics.data import Corpus, Lexicon, as_corpus, integrity, prepare, store
from torchtopics.errors import InputError
from torchtopics.formats import found
from torchtopics.formats.writing import write_embeddings, write_table

FIXTURE = Path(__file__).parents[1] / "fixtures" / "store-v1"


@pytest.fixture
def source(tmp_path, monkeypatch):
    """Records that are read three at a time, and whose columns change between batches."""
    monkeypatch.setattr(found, "BATCH_DOCUMENTS", 3)
    rows = [{"id": f"{n:03}", "text": f"The word{n % 7}x and word{n // 2}x", "year": n or None} for n in range(10)]
    rows[4] |= {"text": None, "tags": ["late"]}
    rows[9] |= {"year": "unknown"}
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "a.jsonl"


def test_a_store_equals_the_corpus_in_memory(source, tmp_path):
    direct = Corpus.read(source)
    direct.save(tmp_path / "saved")
    for stored in (prepare(source, tmp_path / "prepared"), Corpus.read(tmp_path / "saved")):
        np.testing.assert_array_equal(stored.counts.toarray(), direct.counts.toarray())
        pd.testing.assert_frame_equal(stored.columns, direct.columns)
        pd.testing.assert_frame_equal(stored.removed_words, direct.removed_words)
        assert (stored.summary(), stored.notes, list(stored.texts)) == (direct.summary(), direct.notes, direct.texts)
        assert (stored.fingerprint(), Lexicon.of(stored)) == (direct.fingerprint(), Lexicon.of(direct))
        assert stored.validation_rows(3, 1).tolist() == direct.validation_rows(3, 1).tolist()
        assert isinstance(stored.counts.data.base, np.memmap)
        part = pickle.loads(pickle.dumps(stored[[9, 1, 4, 1]]))
        assert (part.ids.tolist(), part.texts[0]) == (["009", "001", "004", "001"], direct.texts[9])
        assert [len(piece.columns) for piece in stored.chunks(4)] == [4, 4, 2]
        assert len(stored[[]].columns) == 0
    assert direct.columns["year"].tolist()[8:] == ["8", "unknown"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", "prepared", "saved"]


def test_a_store_keeps_the_kind_of_item_and_knows_its_copies(tmp_path):
    corpus = as_corpus([[1, 2], [0, 0], [0, 3], [1, 2], [0, 0], [1, 2]])
    replace(corpus, item_kind="genes", deduplicate=True).save(tmp_path / "s")
    stored = Corpus.read(tmp_path / "s")
    assert (stored.item_kind, stored.deduplicate, stored.copies().tolist()) == ("genes", True, [3, 5])
    assert stored.column("ID").tolist() == corpus.column("id").tolist() == [0, 1, 2, 3, 4, 5]


def test_a_store_too_large_for_narrow_pointers(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "INT32_MAX", 2)
    as_corpus([[1, 2], [0, 3]]).save(tmp_path / "s")
    corpus = Corpus.read(tmp_path / "s")
    assert (corpus.counts.indptr.dtype, corpus.counts.indices.dtype) == (np.int64, np.int32)
    assert corpus[[1, 0]].counts.toarray().tolist() == [[0, 3], [1, 2]]


def test_a_store_never_overwrites_and_a_failure_leaves_nothing(source, tmp_path):
    with pytest.raises(InputError, match="never overwrites"):
        prepare(source, tmp_path)
    source.write_text(source.read_text() + "\n{")
    with pytest.raises(InputError, match="line 11"):
        prepare(source, tmp_path / "s")
    assert list(tmp_path.iterdir()) == [source]


def test_version_1_still_reads():
    corpus = Corpus.read(FIXTURE)
    assert corpus.vocabulary == ["WHO", "apples", "café", "pears"]
    assert corpus.counts.toarray().tolist() == [[0, 2, 0, 1], [0, 0, 0, 0], [1, 0, 1, 0]]
    assert corpus.columns.to_dict("list") == {"id": ["007", "008", "009"], "year": [2020, 2021, 2022]}
    assert corpus.fingerprint() == corpus[:].fingerprint()
    assert Lexicon.of(corpus).corpus(list(corpus.texts)).fingerprint() == corpus.fingerprint()


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURE.iterdir()))
def test_a_truncated_store_is_refused(tmp_path, name):
    path = shutil.copytree(FIXTURE, tmp_path / "s") / name
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="damaged"):
        Corpus.read(tmp_path / "s")


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("name", ["data.bin", "indices.bin", "indptr.bin", "hashes.bin"])
def test_every_flipped_bit_in_the_counts_is_caught(tmp_path, monkeypatch, name, is_large):
    monkeypatch.setattr(integrity, "_ENTRIES", 2)
    monkeypatch.setattr(integrity, "_ROWS", 2)
    monkeypatch.setattr(store, "_CHECKED_ON_OPENING", 0 if is_large else 1000)
    path = shutil.copytree(FIXTURE, tmp_path / "s") / name
    content = np.fromfile(path, np.uint8)
    for place in range(len(content)):
        flipped = content.copy()
        flipped[place] ^= 1 << (place * 3 % 8)
        flipped.tofile(path)
        with pytest.raises(InputError, match="damaged"):
            Corpus.read(tmp_path / "s").counts.indices.max()


@pytest.mark.parametrize("name", ["texts.arrow", "vocabulary.json"])
def test_a_changed_letter_in_a_store_is_caught(tmp_path, name):
    as_corpus(["apple pear", "plum"]).save(tmp_path / "s")
    (tmp_path / "s" / name).write_bytes((tmp_path / "s" / name).read_bytes().replace(b"plum", b"slum"))
    with pytest.raises(InputError, match="damaged"):
        Corpus.read(tmp_path / "s")


def test_a_large_store_is_scanned_once_and_only_when_its_counts_are_used(monkeypatch):
    scans = []
    monkeypatch.setattr(store, "_CHECKED_ON_OPENING", 0)
    monkeypatch.setattr(store, "check_counts", lambda *arguments: scans.append(arguments))
    corpus = Corpus.read(FIXTURE)
    assert (len(corpus), corpus.summary().tokens, corpus.ids[0], len(scans)) == (3, 5, "007", 0)
    assert (corpus.counts[[2]].sum(), corpus[:2].counts.sum(), len(scans)) == (2, 3, 1)
    assert type(corpus.counts) is sparse.csr_matrix
    assert pickle.loads(pickle.dumps(Corpus.read(FIXTURE).counts)).sum() == 5


def test_a_newer_store_is_refused(tmp_path):
    (tmp_path / "store.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        Corpus.read(tmp_path)


def test_csv_text_cannot_become_a_formula(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@猫", "-x", "007"], "n": [-1, 2, 3, 4]})
    write_table(tmp_path / "a.csv", [frame[:2], frame[2:]])
    assert (tmp_path / "a.csv").read_bytes().decode() == "\ufeff'=name,n\r\n'=1+1,-1\r\n'@猫,2\r\n'-x,3\r\n007,4\r\n"
    assert frame.iloc[0, 0] == "=1+1"


def test_embeddings_keep_every_column(tmp_path):
    values = np.array([[0.25, 0.75], [1, 0]], np.float32)
    pieces = [
        (pd.DataFrame({"id": ["=a"], "topic_0": [None]}), values[:1]),
        (pd.DataFrame({"id": ["007"], "topic_0": ["mine"]}, index=[5]), values[1:]),
    ]
    for name in ("a.parquet", "a.npy"):
        write_embeddings(tmp_path / name, iter(pieces), ["topic_0", "topic_1"], 2)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), values)
    assert pd.read_parquet(tmp_path / "a.parquet").fillna("").to_dict("list") == {
        "id": ["=a", "007"],
        "topic_0.2": ["", "mine"],
        "topic_0": [0.25, 1],
        "topic_1": [0.75, 0],
    }
    with pytest.raises(ValueError, match="Expected 3"):
        write_embeddings(tmp_path / "a.npy", iter(pieces[:1]), ["topic_0", "topic_1"], 3)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), values)
    with pytest.raises(InputError, match=r"\.csv, \.parquet, \.xlsx or \.npy"):
        write_embeddings(tmp_path / "a.txt", iter(pieces), ["topic_0", "topic_1"], 2)
