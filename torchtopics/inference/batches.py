"""The minibatch of each step, on the training device. Free memory decides where it comes from, never what it holds.

Threads upload the corpus from pinned memory. The card checks it, hashes its rows and counts its words. A run reads
only a sample of a corpus of over 268M non-zeros for its word frequencies. `transform` reads its coming blocks in
threads. A minibatch is never split, since the schedule already limits its size.

With about 25 spare bytes a non-zero, minibatches are cut and transposed on the card once, and with about 8 at every
step. With less, or in a run of under one pass, threads read them into pinned memory and a second stream copies them.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from torchtopics.inference import memory
from torchtopics.inference.documents import Documents
from torchtopics.inference.ranks import Ranks
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.uploading import may_send, received
from torchtopics.ops import Counts
from torchtopics.ops.threads import side_by_side

_CARDS = ("cuda",)
_KEPT_FROM_DISK = 1 << 22  # non-zeros
_SPARE_USED = 0.8  # of a card's memory; the rest is left for fragments and for other programs
_READ_AHEAD = 6  # minibatches, each in a thread, since the host takes longer to read one than a card to use it


def _room(documents: Documents, n_batches: int, n_topics: int, device: torch.device) -> tuple[float, float]:
    """The bytes that uploading the corpus would take, and those that a card has beside the steps."""
    counts = documents.counts
    whole = 8 * int(counts.indptr[-1]) + counts.shape[0] * (16 + 4 * documents.n_covariates)
    spare = _SPARE_USED * (memory.available_bytes(device) - memory.training_bytes(counts, n_batches, n_topics, device))
    return whole * (documents.resident is None), spare


def uploads_early(documents: Documents, n_topics: int, effort: float, device: torch.device) -> bool:
    """Whether a card gets the corpus before its words are counted: if it has ample room, and the run reads it all."""
    counts = documents.counts
    if device.type not in _CARDS or not documents.is_read_whole or documents.ranks.size > 1:
        return False
    plan = Schedule.plan(counts.shape[0], counts.shape[1], max(1, int(counts.indptr[-1])), n_topics, 1)
    whole, spare = _room(documents, plan.n_batches, n_topics, device)
    return 4 * whole <= spare and plan.passes_after_search(effort) >= 1


def on_card(data: Any, n_topics: int, effort: float, device: torch.device, ranks: Ranks) -> Any:
    """A corpus or a sparse matrix as the card has `received` it, if it `uploads_early`. Anything else as it is."""
    if device.type not in _CARDS or not may_send(data):
        return data
    bare = Documents(getattr(data, "counts", data), "given", np.zeros(0, np.int64), ranks)
    return received(data, device) if uploads_early(bare, n_topics, effort, device) else data


class Minibatches:
    """One fixed division of the documents. Each pass visits the minibatches in a new order.

    With several ranks, each takes every `n_ranks`-th row of a minibatch, from row `rank`. On a card, `n_topics` tells
    how much of its memory to leave for the steps.

    Attributes:
        keep: Whether a minibatch, and with it its transpose, stays on the device for the later passes.
        source: Where a card's minibatches come from. On the CPU it is None.
    """

    def __init__(
        self,
        documents: Documents,
        schedule: Schedule,
        seed: int,
        device: torch.device,
        rank: int = 0,
        n_ranks: int = 1,
        n_topics: int = 1,
    ) -> None:
        self.n_batches, self.n_steps, self.seed = schedule.n_batches, schedule.n_steps, seed
        self.documents, self.device = documents, device
        self._kept: dict[int, Counts] = {}
        self._orders: dict[int, np.ndarray] = {}
        self._rows = lambda index: documents.part(index, schedule.n_batches, seed)[rank::n_ranks]
        self.source: Resident | Streamed | None = None
        n_documents, n_words = documents.counts.shape
        n_entries, n_passes = int(documents.counts.indptr[-1]), schedule.n_steps / schedule.n_batches
        n_covariates = n_documents * documents.n_covariates
        if device.type == "cpu":
            # A large store is read again, so that memory does not grow with it.
            room = n_entries * documents.counts.data.flags.writeable + _KEPT_FROM_DISK
            self.keep = n_passes >= 2 and max(n_entries, n_covariates // 4) <= room
            return
        whole, spare = _room(documents, schedule.n_batches, n_topics, device)
        kept = (17 * n_entries + 4 * n_covariates) / n_ranks + 16 * n_documents + 8 * n_words * schedule.n_batches
        # A run of less than one pass would upload documents that it never uses.
        resident = documents.resident is not None or (n_passes >= 1 and whole <= spare)
        self.keep = n_passes > 1 and whole + kept <= spare
        if resident:
            self.source = Resident(documents, map(self._rows, range(schedule.n_batches)), device)
        else:
            self.source = Streamed(documents, self._rows, device)

    def at(self, step: int) -> Counts:
        """The minibatch of a step, which depends on the seed and on nothing that came before."""
        index = self._index(step)
        if self.keep and self.source is None and not self._kept:
            self._kept = dict(enumerate(side_by_side(self._read_both_ways, range(self.n_batches))))
        if index in self._kept:
            return self._kept[index]
        if self.source is None:
            batch = self.documents.batch(self._rows(index))
        elif isinstance(self.source, Resident):
            batch = self.source.cut(index)
        else:
            later = map(self._index, range(step + 1, min(step + 1 + _READ_AHEAD, self.n_steps)))
            batch = self.source.fetch(index, (coming for coming in later if coming not in self._kept))
        if self.keep:
            self._kept[index] = batch
        return batch

    def at_hand(self, step: int) -> Counts | None:
        """That minibatch, if the run has such a step and it is kept."""
        return self._kept.get(self._index(step)) if step < self.n_steps else None

    def _read_both_ways(self, index: int) -> Counts:
        batch = self.documents.batch(self._rows(index))
        _ = batch.transposed
        return batch

    def _index(self, step: int) -> int:
        epoch, place = divmod(step, self.n_batches)
        if epoch not in self._orders:
            self._orders.pop(epoch - 2, None)
            self._orders[epoch] = np.random.default_rng([self.seed, epoch]).permutation(self.n_batches)
        return int(self._orders[epoch][place])


class Resident:
    """The whole corpus on a device, with the rows of each of its `parts`, so that a step needs nothing of the host."""

    def __init__(self, documents: Documents, parts: Iterable[np.ndarray], device: torch.device) -> None:
        offsets, rows = documents.counts.indptr.astype(np.int64), list(parts)
        self.sizes = [int((offsets[part + 1] - offsets[part]).sum()) for part in rows]
        self.rows = torch.from_numpy(np.concatenate(rows)).to(device).split([len(part) for part in rows])
        self.counts = documents.upload(device)

    def cut(self, index: int) -> Counts:
        return self.counts.take(self.rows[index], self.sizes[index])


class Streamed:
    """Threads read the coming minibatches into pinned memory, and a stream of their own copies them to the card."""

    def __init__(self, documents: Documents, rows: Callable[[int], np.ndarray], device: torch.device) -> None:
        self.documents, self.rows, self.device = documents, rows, device
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self.readers = ThreadPoolExecutor(_READ_AHEAD, "torchtopics-reader")  # its threads end when it is collected
        self.reading: dict[int, Future[Counts]] = {}

    def fetch(self, index: int, coming: Iterable[int]) -> Counts:
        """One minibatch, on the device. Those that are `coming` are read meanwhile."""
        wanted = dict.fromkeys([index, *coming])
        self.reading = {i: self.reading.get(i) or self.readers.submit(self._read, i) for i in wanted}
        batch = self.reading.pop(index).result()
        if self.stream is None:
            return batch.to(self.device)
        working = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(self.stream):
            batch = batch.to(self.device)
        working.wait_stream(self.stream)
        for part in (batch.offsets, batch.columns, batch.values, batch.covariates):
            if part is not None:
                part.record_stream(working)  # or the next copy could take its memory while the step still reads it
        return batch

    def _read(self, index: int) -> Counts:
        return self.documents.batch(self.rows(index)).pinned(self.device)
