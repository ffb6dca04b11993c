"""Minibatches are the same wherever they are cut."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from torchtopics.inference import memory
from torchtopics.inference.batches import Minibatches, Resident, Streamed
from torchtopics.inference.documents import Documents
from torchtopics.inference.schedule import Schedule
from torchtopics.ops import Counts
from torchtopics.ops.counts import PIECE

CPU = torch.device("cpu")


def same(one, other):
    return one.shape == other.shape and all(
        torch.equal(getattr(one, part).cpu(), getattr(other, part).cpu()) for part in ("offsets", "columns", "values")
    )


@pytest.fixture
def plan(ragged):
    documents = Documents(ragged(np.arange(200) % 30, 40), "log", np.array([3, 77]))
    return documents, replace(Schedule.plan(198, 40, documents.n_tokens, 4, 1), n_steps=25, n_batches=9)


@pytest.mark.parametrize("name", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("source", [Resident, Streamed])
@pytest.mark.parametrize("keep", [False, True])
def test_every_source_gives_the_hosts_minibatches(plan, name, source, keep):
    documents, device = plan[0], torch.device(name)
    expected, batches = (Minibatches(*plan, 5, CPU, 1, 2) for _ in range(2))
    rows = map(batches._rows, range(9)) if source is Resident else batches._rows
    batches.source, batches.keep = source(documents, rows, device), keep
    for step in [*range(25), 7, 3]:
        assert batches.at(step).values.device == device
        assert same(batches.at(step), expected.at(step))
        assert same(batches.at(step).transposed, expected.at(step).transposed)


@pytest.mark.parametrize(
    ("spare", "n_steps", "source", "keep"),
    [(1e9, 25, Resident, True), (50_000, 25, Resident, False), (0, 25, Streamed, False), (1e9, 8, Streamed, False)],
)
def test_free_memory_decides_where_the_corpus_lives(plan, monkeypatch, spare, n_steps, source, keep):
    documents, schedule, meta = plan[0], replace(plan[1], n_steps=n_steps), torch.device("meta")
    needed = memory.training_bytes(documents.counts, schedule.n_batches, 4, meta)
    monkeypatch.setattr(memory, "available_bytes", lambda device: needed + spare)
    batches = Minibatches(documents, schedule, 0, meta, n_topics=4)
    assert (type(batches.source), batches.keep) == (source, keep)
    assert batches.at(0).values.shape == Minibatches(documents, schedule, 0, CPU).at(0).values.shape


@pytest.mark.parametrize("name", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_words_are_counted_where_the_corpus_is(plan, name, monkeypatch):
    monkeypatch.setattr("torchtopics.inference.documents._CHUNK", 50)
    uploaded = replace(plan[0])
    uploaded.upload(torch.device(name))
    monkeypatch.setattr(uploaded, "read", None)
    np.testing.assert_allclose(uploaded.frequencies, plan[0].frequencies, rtol=1e-12)


def test_a_corpus_too_large_to_read_whole_is_sampled_for_its_frequencies(planted, monkeypatch):
    monkeypatch.setattr("torchtopics.inference.documents._CHUNK", 1000)
    monkeypatch.setattr("torchtopics.inference.documents._READ_WHOLE", 100_000)
    counts, rows = planted(n_docs=8000).counts, []
    documents, read = Documents(counts, "counts", np.zeros(0, int)), Documents.read
    monkeypatch.setattr(Documents, "read", lambda self, own: rows.extend(own) or read(self, own))
    assert np.abs(documents.frequencies - counts.sum(0).A1).sum() < 0.1 * counts.sum()
    assert documents.n_tokens == pytest.approx(counts.sum(), 0.03) and len(rows) < 600


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([0, 1, 5, PIECE - 1, PIECE, PIECE + 1, 2 * PIECE, 700]), min_size=1, max_size=6))
def test_counts_agree_with_scipy_and_give_each_piece_a_slot(ragged, sizes):
    matrix = ragged(sizes, 700)
    counts, rows = Counts.of(matrix), np.arange(len(sizes))[::-2].copy()
    assert same(counts.take(torch.from_numpy(rows), matrix[rows].nnz), Counts.of(matrix[rows]))
    dense = Counts.of(torch.from_numpy(matrix.toarray()).double())  # float64 takes the path of a card
    assert (dense.transposed.to_scipy() != matrix.T).nnz == 0
    slots = [
        (start // PIECE, row)
        for row in range(len(sizes))
        for start in range(matrix.indptr[row] + PIECE, matrix.indptr[row + 1], PIECE)
    ]
    assert len(dict(slots)) == len(slots)
    assert all(counts.slot_owners[slot] == row for slot, row in slots)
