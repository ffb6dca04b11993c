"""A batch of sparse counts on a device."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

PIECE = 256  # the most non-zeros that one program of a GPU kernel walks
_BAGS_NEED_GRADIENT = torch.__version__ < "2.7"  # its `embedding_bag` fails if only the weights have one


@dataclass(frozen=True, eq=False)
class Counts:
    """Compressed sparse rows: row r holds `values[i]` at `columns[i]`, for `offsets[r] <= i < offsets[r + 1]`."""

    offsets: Tensor  # (rows + 1,) int64
    columns: Tensor  # (non-zeros,) int32
    values: Tensor  # (non-zeros,) floating point
    n_columns: int
    covariates: Tensor | None = None  # (rows, P) what else is known of each row
    longest: int | None = None  # no row has more non-zeros, if the host knows that

    @classmethod
    def of(cls, matrix: Any, covariates: Any = None) -> "Counts":
        """Take a SciPy CSR matrix, or a torch matrix of any layout, which stays on its device."""
        if covariates is not None:
            counts = cls.of(matrix)
            return replace(counts, covariates=torch.as_tensor(covariates).to(counts.values))
        if isinstance(matrix, Counts):
            return matrix
        if scipy.sparse.issparse(matrix):
            matrix = matrix.tocsr()
            parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float32)
            offsets, columns, values = (torch.from_numpy(np.require(part, kind, ["C", "W"])) for part, kind in parts)
            return cls(offsets, columns, values, matrix.shape[1], None, int(np.diff(matrix.indptr).max(initial=0)))
        cells = torch.as_tensor(matrix)
        kind = torch.float64 if cells.dtype == torch.float64 else torch.float32
        if cells.layout == torch.sparse_csr and not cells.is_cpu:  # as it stands, so that the host need not wait
            return cls(cells.crow_indices().long(), cells.col_indices().int(), cells.values().to(kind), cells.shape[1])
        if cells.layout == torch.strided:  # not every device has sparse tensors
            rows, columns = cells.nonzero(as_tuple=True)
            values = cells[rows, columns]
        else:
            cells = cells.to_sparse_coo().coalesce()
            (rows, columns), values = cells.indices(), cells.values()
        return cls._from_sorted(rows, columns, values.to(kind), *cells.shape)

    @classmethod
    def _from_sorted(cls, rows: Tensor, columns: Tensor, values: Tensor, n_rows: int, n_columns: int) -> "Counts":
        offsets = torch.searchsorted(rows.contiguous(), torch.arange(n_rows + 1, dtype=rows.dtype, device=rows.device))
        return cls(offsets, columns.int(), values, n_columns)

    def __len__(self) -> int:
        return self.offsets.shape[0] - 1

    @property
    def shape(self) -> torch.Size:
        return torch.Size((len(self), self.n_columns))

    def to(self, device: torch.device) -> "Counts":
        if device == self.values.device:
            return self
        if self.values.is_cpu and torch.device(device).type == "cuda":  # from pinned memory, the host need not wait
            return self.pinned(torch.device(device)).map(lambda part: part.to(device, non_blocking=True))
        return self.map(lambda part: part.to(device))

    def pinned(self, device: torch.device) -> "Counts":
        """Ready to be copied to a device. Any thread may do this."""
        if device.type != "cuda":
            return self
        with torch.cuda.device(device):  # a new thread would otherwise open a context on card 0
            return self.map(lambda part: part.contiguous().pin_memory())

    def map(self, move: Callable[[Tensor], Tensor]) -> "Counts":
        """The counts that `move` makes of each of the tensors."""
        covariates = None if self.covariates is None else move(self.covariates)
        return Counts(
            move(self.offsets), move(self.columns), move(self.values), self.n_columns, covariates, self.longest
        )

    def take(self, rows: Tensor, size: int) -> "Counts":
        """Some `rows`, which hold `size` non-zeros. The caller knows that, so the host need not wait to learn it."""
        starts = self.offsets[rows]
        sizes = self.offsets[rows + 1] - starts
        offsets = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))
        places = (starts - offsets[:-1]).repeat_interleave(sizes, output_size=size)
        places += torch.arange(size, device=places.device)
        covariates = None if self.covariates is None else self.covariates[rows]
        return Counts(offsets, self.columns[places], self.values[places], self.n_columns, covariates, self.longest)

    def to_scipy(self) -> scipy.sparse.csr_array:
        offsets = self.offsets.int() if len(self.values) < 2**31 else self.offsets
        parts = (part.cpu().numpy() for part in (self.values, self.columns, offsets))
        return scipy.sparse.csr_array(tuple(parts), shape=tuple(self.shape))

    @cached_property
    def rows(self) -> Tensor:
        """(non-zeros,) the row of each value."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.values))

    @cached_property
    def slot_owners(self) -> Tensor:
        """The row of every `PIECE`-th value, by which the GPU kernels share out long rows."""
        places = torch.arange(0, len(self.values), PIECE, device=self.offsets.device)
        return torch.searchsorted(self.offsets[1:], places, right=True)

    @cached_property
    def transposed(self) -> "Counts":
        """The same counts with a row for each word, so that sums over documents need no atomics."""
        if self.values.is_cpu and self.values.dtype == torch.float32:
            return Counts.of(self.to_scipy().T)  # a counting sort, several times as fast as torch's
        words, order = self.columns.sort(stable=True)
        rows = torch.searchsorted(self.offsets[1:], order, right=True, out_int32=True)
        return self._from_sorted(words, rows, self.values[order], self.n_columns, len(self))

    @cached_property
    def coverage(self) -> float:
        """The part of the columns that have a non-zero."""
        return int(self.transposed.offsets.diff().count_nonzero()) / max(1, self.n_columns)

    @cached_property
    def lengths(self) -> Tensor:
        """(rows,) the sum of each row."""
        return self.sum_rows(self.values)

    @cached_property
    def log_factorials(self) -> Tensor:
        """(rows,) the sum of log x! over each row."""
        return self.sum_rows(torch.lgamma(self.values + 1))

    def sum_rows(self, cells: Tensor) -> Tensor:
        """Add up one number for each non-zero, (non-zeros,), by row."""
        if cells.is_cuda and len(cells):  # there `embedding_bag` would leave a whole row to one thread
            return torch.segment_reduce(cells, "sum", offsets=self.offsets, unsafe=True)
        return self.weighted_sum(cells, cells.new_ones(self.n_columns, 1))[:, 0]

    def weighted_sum(self, cells: Tensor, table: Tensor) -> Tensor:
        """The product with `table` (columns, K) of this matrix with `cells` (non-zeros,) as its values: (rows, K)."""
        if _BAGS_NEED_GRADIENT and cells.requires_grad and not table.requires_grad:
            table = table.detach().requires_grad_()
        return torch.nn.functional.embedding_bag(
            self.columns.long(), table, self.offsets, mode="sum", per_sample_weights=cells, include_last_offset=True
        )
