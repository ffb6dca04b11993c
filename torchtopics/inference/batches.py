"""The minibatch of each step, on the training device."""

import numpy as np
import torch

from torchtopics.inference.documents import Documents
from torchtopics.inference.schedule import Schedule
from torchtopics.ops import Counts

_KEPT_FROM_DISK = 1 << 22  # non-zeros


class Minibatches:
    """One fixed division of the documents. Each pass visits the minibatches in a new order.

    With several ranks, each takes every `n_ranks`-th row of a minibatch, from row `rank`.
    """

    def __init__(
        self, documents: Documents, schedule: Schedule, seed: int, device: torch.device, rank: int = 0, n_ranks: int = 1
    ) -> None:
        self.documents, self.n_batches, self.seed, self.device = documents, schedule.n_batches, seed, device
        self.share = slice(rank, None, n_ranks)
        # A kept minibatch keeps its transpose too. A large store is read again, so that memory does not grow with it.
        in_memory = documents.counts.data.flags.writeable or documents.counts.nnz <= _KEPT_FROM_DISK
        self.keep = in_memory and schedule.n_steps >= 2 * schedule.n_batches
        self._kept: dict[int, Counts] = {}
        self._order: tuple[int, np.ndarray] = (-1, np.zeros(0))

    def at(self, step: int) -> Counts:
        """The minibatch of a step, which depends on the seed and on nothing that came before."""
        epoch, place = divmod(step, self.n_batches)
        if self._order[0] != epoch:
            self._order = epoch, np.random.default_rng([self.seed, epoch]).permutation(self.n_batches)
        index = int(self._order[1][place])
        if index in self._kept:
            return self._kept[index]
        batch = Counts.of(self.documents.read(self.documents.part(index, self.n_batches, self.seed)[self.share])).to(
            self.device
        )
        if self.keep:
            self._kept[index] = batch
        return batch
