"""The training documents and their statistics."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import scipy.sparse
import torch

from torchtopics.formats.matrices import scramble, take_rows, weigh
from torchtopics.inference.ranks import ALONE, Ranks

_CHUNK = 1 << 21  # non-zeros read at a time
_STRETCHES = 1024  # the least number of places in a large corpus that a part is read from
_LARGE = 64  # parts


def row_blocks(counts: scipy.sparse.csr_matrix, max_rows: int) -> Iterator[range]:
    """The rows in order, in blocks of at most `max_rows` rows and of a bounded number of non-zeros."""
    first = 0
    while first < counts.shape[0]:
        offsets = counts.indptr[first : first + max_rows + 1]
        end = offsets.dtype.type(min(int(offsets[0]) + _CHUNK, int(offsets[-1])))
        size = max(1, int(np.searchsorted(offsets, end, "right")) - 1)
        yield range(first, first + size)
        first += size


def weighted_blocks(
    counts: scipy.sparse.csr_matrix, weighting: str, max_rows: int, ranks: Ranks = ALONE
) -> Iterator[scipy.sparse.csr_matrix]:
    """The counts of `row_blocks`, weighted. Several `ranks` take turns."""
    for rows in islice(row_blocks(counts, max_rows), ranks.rank, None, ranks.size):
        yield weigh(counts if len(rows) == counts.shape[0] else take_rows(counts, rows), weighting)


class Documents:
    """The rows of `counts`, which may be memory-mapped, less those that are `held_out`, under a weighting.

    All the `ranks` can read every row, and each reads only its share.
    """

    def __init__(
        self, counts: scipy.sparse.csr_matrix, weighting: str, held_out: np.ndarray, ranks: Ranks = ALONE
    ) -> None:
        self.counts, self.weighting, self.held_out, self.ranks = counts, weighting, held_out, ranks

    def __len__(self) -> int:
        return self.counts.shape[0] - len(self.held_out)

    @cached_property
    def frequencies(self) -> np.ndarray:
        """(V,) each word's total."""
        totals = np.zeros(self.counts.shape[1])
        for block in weighted_blocks(self.counts, self.weighting, _CHUNK, self.ranks):
            totals += block.T @ np.ones(block.shape[0])
        self.ranks.add(torch.from_numpy(totals))
        return np.maximum(totals - self.read(self.held_out).T @ np.ones(len(self.held_out)), 0)

    @cached_property
    def n_tokens(self) -> float:
        return float(self.frequencies.sum())

    def read(self, rows: range | np.ndarray) -> scipy.sparse.csr_matrix:
        return weigh(take_rows(self.counts, rows), self.weighting)

    def part(self, index: int, n_parts: int, seed: int) -> np.ndarray:
        """The rows of one of `n_parts` random parts.

        A disk reads whole pages and more, so a part of a large corpus is made of short stretches of rows.
        """
        length = max(1, self.counts.shape[0] // (n_parts * _STRETCHES)) if n_parts >= _LARGE else 1
        return self._stretches(index, n_parts, seed, length)

    def sample(self, size: int, seed: int) -> scipy.sparse.csr_matrix:
        """About `size` random documents, or all of them if they are few."""
        return self.read(self._stretches(0, max(1, round(len(self) / size)), seed, 1))

    def _stretches(self, index: int, n_parts: int, seed: int, length: int) -> np.ndarray:
        """Each run of `n_parts` stretches of `length` rows gives one to every part.

        So a corpus that is sorted by label or date is spread evenly, and no permutation of all the rows is ever held.
        """
        runs = np.arange(-(-self.counts.shape[0] // (n_parts * length)))
        turns = scramble(runs.astype(np.uint64) + np.uint64(seed << 32)) % np.uint64(n_parts)
        stretches = runs * n_parts + (turns.astype(np.int64) + index) % n_parts
        rows = (stretches[:, None] * length + np.arange(length)).ravel()
        return rows[(rows < self.counts.shape[0]) & ~np.isin(rows, self.held_out)]
