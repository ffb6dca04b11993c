"""Steps on the CPU that touch only their minibatch's words and the next one's.

A word that a minibatch lacks only fades toward its prior, and joins the running average. Both can wait until the word
is needed. Its row then takes what it missed one move after another, in registers, so the result has the same bits
whenever that happens.

Memory gives rows in order far faster than scattered ones. So this pays only where a minibatch has under a third of the
words, as when rare ones were kept. Other steps, and all on a card, pass over the whole table.
"""

import numpy as np
from torch import Tensor

from torchtopics.ops import cpu
from torchtopics.ops.counts import Counts
from torchtopics.ops.division import Step

MOST_COVERAGE = 1 / 3


class Lag:
    """The moves that some rows of a `table` have yet to take. Its totals are never behind."""

    def __init__(self, table: Tensor, word_prior: Tensor, n_topics: int) -> None:
        self.table, self.word_prior, self.prior_total = table, word_prior, word_prior.numpy().sum()
        self.n_topics, self.average = n_topics, table
        self.taken = np.zeros(len(table), np.int32)  # by each row
        self.moves: list[tuple[float, float]] = []  # a step's size, and the part of the average that it then becomes
        self.ready: Counts | None = None  # the minibatch whose words have taken all the steps, or None for all words

    def step(self, counts: Counts, totals: Tensor, settings: Step, seed: int, coming: Counts | None) -> Tensor:
        """`Backend.step`, with no extra prior. The `coming` minibatch's words are made ready, or with None all are."""
        if self.ready is not None and self.ready is not counts:
            self.catch_up()
        self.moves.append((settings.size, 0))
        self.ready = coming
        found, gained = cpu.lagging_step(counts, self.table, totals, settings, seed, self._behind(), self.average)
        kept = totals.numpy()
        kept += np.float32(settings.size) * (self.prior_total - kept) + gained
        return found

    def join(self, average: Tensor, weight: float) -> None:
        """Move an `average`, which must always be the same tensor, by a `weight` toward the table as it now is."""
        self.average = average
        self.moves.append((0, weight))

    def catch_up(self) -> None:
        if self.taken.min() < len(self.moves):
            self.ready = None
            cpu.catch_up(self.table, self.word_prior, self.n_topics, self._behind(), self.average)

    def _behind(self) -> tuple[np.ndarray, ...]:
        coming = np.zeros(0, np.int64) if self.ready is None else self.ready.transposed.offsets.numpy()
        return self.taken, np.array(self.moves, np.float32), coming
