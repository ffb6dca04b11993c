"""The training documents and their statistics."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import scipy.sparse
import torch

from torchtopics.data import Corpus, Lexicon
from torchtopics.formats.matrices import scramble, take_rows, weigh
from torchtopics.formats.threads import in_threads
from torchtopics.inference.ranks import ALONE, Ranks
from torchtopics.inference.uploading import Uploaded, send
from torchtopics.ops import Counts

_CHUNK = 1 << 21  # non-zeros read at a time
_READ_WHOLE = 1 << 28  # non-zeros. A default run reads fewer.
_STRETCHES = 1024  # the least number of places in a large corpus that a part is read from
_LARGE = 64  # parts


def row_blocks(counts: scipy.sparse.csr_matrix, max_rows: int, size: int = 0) -> Iterator[range]:
    """The rows in order, in blocks of at most `max_rows` rows and of a bounded number of non-zeros."""
    first = 0
    while first < counts.shape[0]:
        offsets = counts.indptr[first : first + max_rows + 1]
        end = offsets.dtype.type(min(int(offsets[0]) + (size or _CHUNK), int(offsets[-1])))
        n_rows = max(1, int(np.searchsorted(offsets, end, "right")) - 1)
        yield range(first, first + n_rows)
        first += n_rows


def pieces(lexicon: Lexicon, data: Any, max_rows: int) -> Iterator[Corpus]:
    """Any data in the model's columns. A `Corpus` is counted a piece at a time, since it may not fit in memory."""
    if not isinstance(data, Corpus) or not len(data):
        return iter([lexicon.corpus(data)])
    blocks = row_blocks(data.counts, max_rows)
    return (lexicon.corpus(data if len(rows) == len(data) else data[rows.start : rows.stop]) for rows in blocks)


def halve(batch: Counts, weighting: str, rng: np.random.Generator) -> tuple[Counts, Counts]:
    """Observed and held-out halves by a fair coin: for each token of counts, or for each non-zero of other weights."""
    block = batch.to_scipy()
    if weighting == "counts":
        tokens = np.ceil(block.data)  # counts that are levelled between batches are not whole
        seen = rng.binomial(tokens.astype(np.int64), 0.5) * (block.data / np.maximum(tokens, 1))
    else:
        seen = block.data * rng.integers(2, size=block.nnz)
    observed, held_out = block.copy(), block.copy()
    observed.data[:] = seen
    held_out.data -= observed.data
    observed.eliminate_zeros()
    held_out.eliminate_zeros()
    return Counts.of(observed, batch.covariates), Counts.of(held_out, batch.covariates)


def count_empty(counts: scipy.sparse.csr_matrix) -> int:
    return int(np.count_nonzero(counts.indptr[1:] == counts.indptr[:-1]))


def weighted_blocks(
    counts: scipy.sparse.csr_matrix, weighting: str, max_rows: int
) -> Iterator[scipy.sparse.csr_matrix]:
    """The counts of `row_blocks`, weighted."""
    return (_read(counts, rows, weighting) for rows in row_blocks(counts, max_rows))


def _read(counts: scipy.sparse.csr_matrix, rows: range | np.ndarray, weighting: str) -> scipy.sparse.csr_matrix:
    whole = isinstance(rows, range) and len(rows) == counts.shape[0]
    return weigh(counts if whole else take_rows(counts, rows), weighting)


@dataclass(eq=False)
class Documents:
    """The rows of `counts`, which may be memory-mapped, under a weighting.

    Attributes:
        held_out: The validation rows, which are not trained on.
        ranks: All can read every row, and each reads only its share.
        covariates: Gives those of some rows, (rows, P).
        chosen: A mask of the rows to train on, if they are not all the others.
        resident: All the rows on a card, once they are uploaded.
    """

    counts: scipy.sparse.csr_matrix
    weighting: str
    held_out: np.ndarray
    ranks: Ranks = ALONE
    covariates: Callable[[range | np.ndarray], np.ndarray] | None = None
    chosen: np.ndarray | None = None
    resident: Counts | None = field(default=None, init=False)

    def __len__(self) -> int:
        if self.chosen is None:
            return self.counts.shape[0] - len(self.held_out)
        return int(np.count_nonzero(self.chosen) - np.count_nonzero(self.chosen[self.held_out]))

    @cached_property
    def frequencies(self) -> np.ndarray:
        """(V,) each word's total. In a corpus too large for a run to read whole, it is an estimate."""
        n_entries, totals = int(self.counts.indptr[-1]), np.zeros(self.counts.shape[1] + 1)
        if self.resident is not None and self.is_read_whole:
            return self._resident_frequencies(self.resident)
        blocks: Iterable[range | np.ndarray] = row_blocks(self.counts, _CHUNK)
        if not self.is_read_whole:
            blocks = (self.part(index, n_entries // _CHUNK, 0) for index in range(_READ_WHOLE // 8 // _CHUNK))

        def tally(rows: range | np.ndarray) -> np.ndarray:
            block = self.read(rows)
            return np.append(
                block.T
                @ self.trains_on(np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows).astype(float),
                block.nnz,
            )

        totals += sum(in_threads(tally, islice(blocks, self.ranks.rank, None, self.ranks.size)))
        self.ranks.add(torch.from_numpy(totals))
        return totals[:-1] * (1 if self.is_read_whole else n_entries / totals[-1])

    @property
    def is_read_whole(self) -> bool:
        return bool(self.counts.indptr[-1] <= _READ_WHOLE)

    def _resident_frequencies(self, counts: Counts) -> np.ndarray:
        device, offsets = counts.values.device, self.counts.indptr
        used = torch.from_numpy(self.trains_on(np.arange(len(counts)))).to(device)
        totals = torch.zeros(counts.n_columns, dtype=torch.float64, device=device)
        for rows in row_blocks(self.counts, len(counts), 8 * _CHUNK):
            cells, sizes = (
                slice(offsets[rows.start], offsets[rows.stop]),
                counts.offsets[rows.start : rows.stop + 1].diff(),
            )
            kept = used[rows.start : rows.stop].repeat_interleave(sizes, output_size=int(cells.stop - cells.start))
            totals.index_add_(0, counts.columns[cells], (counts.values[cells] * kept).double())
        return totals.numpy(force=True)

    def upload(self, device: torch.device, uploaded: Uploaded | None = None) -> Counts:
        """Make all the rows `resident`. They may be `uploaded` already, with no weighting."""
        if self.resident is None:
            serves = uploaded and (self.weighting == "given" or (self.weighting == "counts" and uploaded.is_whole))
            counts = uploaded.counts if uploaded and serves else send(self.counts, self.read, device)
            self.resident = Counts.of(counts, self.covariates and self.covariates(range(len(counts))))
        return self.resident

    @cached_property
    def n_tokens(self) -> float:
        return float(self.frequencies.sum())

    @cached_property
    def n_covariates(self) -> int:
        return 0 if self.covariates is None else self.covariates(range(0)).shape[1]

    @cached_property
    def repetition(self) -> float:
        """The part of rare words' tokens that repeat a word of their document: about 0.2 in text, and near 0 in LDA."""
        sample = self.read(self.sample(2048, 0))
        counts = sample.data[self.frequencies[sample.indices] < 0.02 * len(self)]
        return float(np.maximum(counts - 1, 0).sum() / max(counts.sum(), 1))

    @property
    def original(self) -> "Documents":
        """As they came, if these are changed for training."""
        return self

    @property
    def withheld(self) -> np.ndarray:
        """The validation rows that could have been trained on."""
        return self.held_out if self.chosen is None else self.held_out[self.chosen[self.held_out]]

    def trains_on(self, rows: np.ndarray) -> np.ndarray:
        return ~np.isin(rows, self.held_out) & (True if self.chosen is None else self.chosen[rows])

    def read(self, rows: range | np.ndarray) -> scipy.sparse.csr_matrix:
        return _read(self.counts, rows, self.weighting)

    def batch(self, rows: range | np.ndarray) -> Counts:
        return Counts.of(self.read(rows), self.covariates and self.covariates(rows))

    def part(self, index: int, n_parts: int, seed: int) -> np.ndarray:
        """The rows of one of `n_parts` random parts.

        A disk reads whole pages and more, so a part of a large corpus is made of short stretches of rows.
        """
        length = max(1, self.counts.shape[0] // (n_parts * _STRETCHES)) if n_parts >= _LARGE else 1
        return self._stretches(index, n_parts, seed, length)

    def sample(self, size: int, seed: int) -> np.ndarray:
        """About `size` random rows, or all of them if they are few."""
        return self._stretches(0, max(1, round(len(self) / size)), seed, 1)

    def spaced(self, size: int) -> Counts:
        """`size` evenly spaced rows that are not empty. They repeat if there are fewer."""
        filled = np.flatnonzero(np.diff(self.counts.indptr))
        return self.batch(filled[np.arange(size) * len(filled) // size])

    def _stretches(self, index: int, n_parts: int, seed: int, length: int) -> np.ndarray:
        """Each run of `n_parts` stretches of `length` rows gives one to every part.

        So a corpus that is sorted by label or date is spread evenly, and no permutation of all the rows is ever held.
        """
        runs = np.arange(-(-self.counts.shape[0] // (n_parts * length)))
        turns = scramble(runs.astype(np.uint64) + np.uint64(seed << 32)) % np.uint64(n_parts)
        stretches = runs * n_parts + (turns.astype(np.int64) + index) % n_parts
        rows = (stretches[:, None] * length + np.arange(length)).ravel()
        rows = rows[rows < self.counts.shape[0]]
        return rows[self.trains_on(rows)]
