"""Steps on the CPU that touch only their minibatch's words and the next one's.

A word that a minibatch lacks only fades toward its prior, and joins the running average. Both can wait until the word
is needed. Its row then takes what it missed one move after another, in registers, so the result has the same bits
whenever that happens.

Memory gives rows in order far faster than scattered ones. So this pays only where a minibatch has under a third of the
words, as when rare ones were kept. Other steps pass over the whole table, and bring the average along. A card's do too.
"""

import numpy as np
from torch import Tensor

from torchtopics.ops import cpu
from torchtopics.ops.counts import Counts
from torchtopics.ops.division import Step

_MOST_COVERAGE = 1 / 3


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
        is_whole, kept = counts.coverage > _MOST_COVERAGE, totals.numpy()
        if self.taken.any() and (is_whole or self.ready not in (None, counts)):
            self.catch_up()
        self.ready = None if is_whole else coming
        self.moves += [] if is_whole else [(settings.size, 0)]
        behind = self._behind(0 if is_whole else None)
        found, sums = cpu.lagging_step(counts, self.table, totals, settings, seed, behind, self.average)
        if is_whole:
            kept[:], self.moves = sums, []
        else:
            kept += np.float32(settings.size) * (self.prior_total - kept) + sums
        return found

    def join(self, average: Tensor, weight: float) -> None:
        """Move an `average`, which must always be the same tensor, by a `weight` toward the table as it now is."""
        self.average = average
        self.moves.append((0, weight))

    def catch_up(self) -> None:
        if self.taken.min() < len(self.moves):
            self.ready = None
            cpu.catch_up(self.table, self.word_prior, self.n_topics, self._behind(), self.average)
        self.taken[:], self.moves = 0, []

    def _behind(self, n_words: int | None = None) -> tuple[np.ndarray, ...]:
        coming = np.zeros(0, np.int64) if self.ready is None else self.ready.transposed.offsets.numpy()
        return self.taken[:n_words], np.array(self.moves, np.float32).reshape(-1, 2), coming
