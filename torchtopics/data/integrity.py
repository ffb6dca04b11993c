"""Checking a store's counts before anything computes with them. The kernels do not check bounds.

In one pass, every index is checked against the shape, every row against its hash, and the hashes and the vocabulary
against the fingerprint. A store with up to 32 MB of counts gets that pass when it is opened, and a larger one when its
counts are first used. An Arrow file of up to 32 MB is checked against its CRC-32; of a larger one, only the structure
is checked.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from torchtopics.data.record import fingerprint_of
from torchtopics.errors import InputError
from torchtopics.formats.layout import printable
from torchtopics.formats.matrices import row_hashes, take_rows
from torchtopics.formats.threads import in_threads

_ARRAYS = ("data", "indices", "indptr")
_ROWS = 1 << 18
_ENTRIES = 1 << 19  # few enough to stay in the cache


@contextmanager
def damage_reported(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError, pa.ArrowException) as error:
        raise InputError(
            printable(f"The store {folder} is damaged ({error}). Run `torchtopics prepare` again.")
        ) from error


def check_counts(
    folder: Path, counts: sparse.csr_matrix, hashes: np.ndarray, vocabulary: list[str] | None, fingerprint: str
) -> None:
    """One pass, in which every row must match its hash, and the hashes and the words the fingerprint."""
    with damage_reported(folder):
        if fingerprint_of(counts.shape, vocabulary, hashes) != fingerprint:
            raise ValueError("its words or its rows do not match its fingerprint")
        for top in range(0, len(hashes), _ROWS):
            edges = counts.indptr[top : top + _ROWS + 1].astype(np.int64)
            if edges.min() < 0 or edges.max() > len(counts.data) or (np.diff(edges) < 0).any():
                raise ValueError("indptr.bin is out of order")
            cuts = np.searchsorted(edges, np.arange(edges[0], edges[-1], _ENTRIES)).tolist()
            blocks = (range(top + first, top + last) for first, last in pairwise(sorted({0, *cuts, len(edges) - 1})))
            list(in_threads(partial(_check_rows, counts, hashes), blocks))


def _check_rows(counts: sparse.csr_matrix, hashes: np.ndarray, rows: range) -> None:
    block = take_rows(counts, rows)
    if block.indices.view(np.uint32).max(initial=0) >= counts.shape[1]:
        raise ValueError("indices.bin has a column outside the vocabulary")
    if not 0 <= block.data.min(initial=0) <= block.data.max(initial=0) < np.inf:
        raise ValueError("data.bin has a count that is negative or not finite")
    if (wrong := row_hashes(block) != hashes[rows.start : rows.stop]).any():
        raise ValueError(f"row {rows[wrong.argmax()]} does not match its hash")


class CheckedOnUse(sparse.csr_matrix):
    """A matrix that has its shape at once, and gives up its arrays only after a check. It then becomes a plain one."""

    @classmethod
    def of(cls, counts: sparse.csr_matrix, check: Callable[[], None]) -> "CheckedOnUse":
        matrix: Any = cls.__new__(cls)
        vars(matrix).update({name: value for name, value in vars(counts).items() if name not in _ARRAYS})
        matrix._held_back = counts, check
        return matrix

    def __getattr__(self, name: str) -> Any:
        if name not in _ARRAYS or "_held_back" not in vars(self):
            raise AttributeError(name)
        return getattr(_release(self), name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _release(self).__reduce_ex__(protocol) if "_held_back" in vars(self) else super().__reduce_ex__(protocol)


def _release(matrix: Any) -> sparse.csr_matrix:
    if held_back := vars(matrix).get("_held_back"):
        counts, check = held_back
        check()
        vars(matrix).update({name: getattr(counts, name) for name in _ARRAYS})
        vars(matrix).pop("_held_back", None)
        matrix.__class__ = sparse.csr_matrix
    return matrix
