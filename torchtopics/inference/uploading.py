"""Sending a corpus to a card before anything is known of it, so that the host reads its counts only once.

Threads copy blocks of rows into pinned memory while the card takes the last ones. The card then checks the counts and
hashes their rows. A matrix that it finds fault with goes back to the host, which mends it or names the fault.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from torchtopics.data import Corpus
from torchtopics.formats.matrices import SCRAMBLING, row_blocks, wrap
from torchtopics.formats.options import MAX_WORDS
from torchtopics.formats.threads import in_threads
from torchtopics.ops import Counts

_CHECKED = 1 << 24  # non-zeros at a time


class Uploaded(NamedTuple):
    counts: Counts
    is_whole: bool


def send(matrix: Any, read: Callable[[range], Any], device: torch.device) -> Counts:
    """All the rows of a CSR `matrix` on a device. `read` gives the `data` and `indices` of some of them."""
    offsets, blocks = matrix.indptr.astype(np.int64), list(row_blocks(matrix))
    columns, values = (torch.empty(offsets[-1], dtype=kind, device=device) for kind in (torch.int32, torch.float32))
    for rows, block in zip(blocks, in_threads(lambda rows: Counts.of(read(rows)).pinned(device), blocks), strict=True):
        columns[offsets[rows.start] : offsets[rows.stop]].copy_(block.columns, non_blocking=True)
        values[offsets[rows.start] : offsets[rows.stop]].copy_(block.values, non_blocking=True)
    longest = int(np.diff(offsets).max(initial=0))
    return Counts(torch.from_numpy(offsets).to(device), columns, values, matrix.shape[1], None, longest)


def may_send(data: Any) -> bool:
    """Whether it is a corpus that is not yet sent, or a matrix whose rows can be read before they are checked."""
    if isinstance(data, Corpus):
        return data.uploaded is None
    return bool(
        scipy.sparse.issparse(data)
        and (data.format, data.ndim) == ("csr", 2)
        and data.dtype.kind in "biuf"
        and data.indices.dtype == data.indptr.dtype == np.int32
        and data.data.flags.c_contiguous
        and data.indices.flags.c_contiguous
        and data.shape[1] <= MAX_WORDS
        and data.indptr[0] == 0 < data.indptr[-1] == len(data.data) == len(data.indices)
        and (np.diff(data.indptr) >= 0).all()
    )


def received(data: Any, device: torch.device) -> Any:
    """What `may_send`, as a corpus with its `hashes`, and `uploaded`. If it is at fault, it as it was."""
    given = data.counts if isinstance(data, Corpus) else data
    values = given.data if given.dtype == np.float32 else np.empty(len(given.data), np.float32)

    def read(rows: range) -> scipy.sparse.csr_matrix:
        edges = given.indptr[rows.start : rows.stop + 1]
        entries = slice(edges[0], edges[-1])
        if values is not given.data:
            with np.errstate(over="ignore"):
                values[entries] = given.data[entries]
        return wrap(values[entries], given.indices[entries], edges - edges[0], given.shape[1])

    counts = send(given, read, device)
    found = [_inspected(counts, rows, given.indptr) for rows in row_blocks(given, _CHECKED)]
    is_in_form, is_whole = torch.stack([verdicts for verdicts, _ in found]).all(0).tolist()
    if not is_in_form:
        return data
    corpus = (
        copy(data) if isinstance(data, Corpus) else Corpus(wrap(values, given.indices, given.indptr, given.shape[1]))
    )
    corpus.hashes = torch.cat([hashes for _, hashes in found]).numpy(force=True).view(np.uint64)
    corpus.uploaded = Uploaded(counts, is_whole)
    return corpus


def _inspected(counts: Counts, rows: range, indptr: np.ndarray) -> tuple[Tensor, Tensor]:
    """Whether some rows are as `as_counts` would leave them, and whether they are whole; and their `row_hashes`."""
    entries = slice(int(indptr[rows.start]), int(indptr[rows.stop]))
    columns, values = counts.columns[entries], counts.values[entries]
    edges = counts.offsets[rows.start : rows.stop + 1] - entries.start
    rises = torch.nn.functional.pad(columns[1:] > columns[:-1], (1, 1)).index_fill_(0, edges, True)
    is_sound = (columns >= 0) & (columns < counts.n_columns) & (values > 0) & (values < torch.inf)
    verdicts = torch.stack([(is_sound & rises[: len(values)]).all(), (values == values.round()).all()])
    keys = columns.long() << 32 | values.view(torch.int32)
    for shift, factor in SCRAMBLING:  # as uint64 has it, for which torch has no arithmetic
        keys = (keys ^ (keys >> shift & (1 << 64 - shift) - 1)) * int(np.uint64(factor).view(np.int64))
    return verdicts, torch.nn.functional.pad(keys.cumsum(0), (1, 0))[edges].diff() | (edges.diff() > 0)
