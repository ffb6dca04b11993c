"""The training documents and their statistics."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import scipy.sparse

from torchtopics.data import weigh
from torchtopics.data.matrices import scramble, take_rows

_CHUNK = 1 << 21  # non-zeros read at a time


def weighted_blocks(
    counts: scipy.sparse.csr_matrix, weighting: str, max_rows: int
) -> Iterator[scipy.sparse.csr_matrix]:
    """The rows in order, in blocks of at most `max_rows` rows and of a bounded number of non-zeros."""
    first, n_rows = 0, counts.shape[0]
    while first < n_rows:
        offsets = counts.indptr[first : first + max_rows + 1]
        size = max(1, int(np.searchsorted(offsets - offsets[0], _CHUNK, "right")) - 1)
        yield weigh(counts if size == n_rows else take_rows(counts, range(first, first + size)), weighting)
        first += size


class Documents:
    """The rows of `counts`, which may be memory-mapped, less those that are `held_out`, under a weighting."""

    def __init__(self, counts: scipy.sparse.csr_matrix, weighting: str, held_out: np.ndarray) -> None:
        self.counts, self.weighting, self.held_out = counts, weighting, held_out

    def __len__(self) -> int:
        return self.counts.shape[0] - len(self.held_out)

    @cached_property
    def frequencies(self) -> np.ndarray:
        """(V,) each word's total."""
        totals = np.zeros(self.counts.shape[1])
        for block in weighted_blocks(self.counts, self.weighting, _CHUNK):
            totals += block.T @ np.ones(block.shape[0])
        return np.maximum(totals - self.read(self.held_out).T @ np.ones(len(self.held_out)), 0)

    @cached_property
    def n_tokens(self) -> float:
        return float(self.frequencies.sum())

    def read(self, rows: range | np.ndarray) -> scipy.sparse.csr_matrix:
        return weigh(take_rows(self.counts, rows), self.weighting)

    def part(self, index: int, n_parts: int, seed: int) -> np.ndarray:
        """The rows of one of `n_parts` random parts.

        Each run of `n_parts` rows gives one row to every part. So a corpus that is sorted by label or date is spread
        evenly, and no permutation of all the rows is ever held.
        """
        runs = np.arange(-(-self.counts.shape[0] // n_parts))
        turns = scramble(runs.astype(np.uint64) + np.uint64(seed << 32)) % np.uint64(n_parts)
        rows = runs * n_parts + (turns.astype(np.int64) + index) % n_parts
        return rows[(rows < self.counts.shape[0]) & ~np.isin(rows, self.held_out)]

    def sample(self, size: int, seed: int) -> scipy.sparse.csr_matrix:
        """About `size` random documents, or all of them if they are few."""
        return self.read(self.part(0, max(1, round(len(self) / size)), seed))
