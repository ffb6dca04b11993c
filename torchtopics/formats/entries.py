"""Collecting a matrix's entries in any order, in memory or on disk."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from torchtopics.formats.matrices import INT32_MAX, as_counts, take_rows, wrap

_ENTRY = np.dtype([("row", np.int32), ("column", np.int32), ("value", np.float32)])
_BAND_ROWS = 20_000


class Entries:
    """With a `scratch` folder, entries wait there in bands of rows, and the matrix is mapped from files there."""

    def __init__(self, scratch: Path | None = None, transpose: bool = False) -> None:
        self._scratch, self._transpose = scratch and Path(tempfile.mkdtemp(dir=scratch)), transpose
        self._blocks = [np.zeros(0, _ENTRY)]

    def add(self, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
        block = np.empty(len(values), _ENTRY)
        block["row"], block["column"] = (columns, rows) if self._transpose else (rows, columns)
        block["value"] = values
        if self._scratch is None:
            self._blocks.append(block)
            return
        block = block[np.argsort(block["row"] // _BAND_ROWS, kind="stable")]
        bands, starts = np.unique(block["row"] // _BAND_ROWS, return_index=True)
        for band, part in zip(bands, np.split(block, starts)[1:], strict=True):
            with (self._scratch / f"band{band}").open("ab") as file:
                file.write(part.tobytes())

    def matrix(self, n_rows: int, n_columns: int, first_column: int = 0) -> sparse.csr_matrix:
        """The counts. The shape is that of the entries as they were added, before any transposing."""
        if self._transpose:
            n_rows, n_columns = n_columns, n_rows
        if self._scratch is None:
            return _band(np.concatenate(self._blocks), range(n_rows), n_columns, first_column)
        indptr = np.zeros(n_rows + 1, np.int64)
        with (self._scratch / "data").open("wb") as data, (self._scratch / "indices").open("wb") as indices:
            for band, start in enumerate(range(0, n_rows, _BAND_ROWS)):
                path, rows = self._scratch / f"band{band}", range(start, min(start + _BAND_ROWS, n_rows))
                part = _band(
                    np.fromfile(path, _ENTRY) if path.exists() else self._blocks[0], rows, n_columns, first_column
                )
                path.unlink(missing_ok=True)
                data.write(part.data)
                indices.write(part.indices)
                indptr[rows.start : rows.stop + 1] = indptr[start] + part.indptr
        if indptr[-1] == 0:  # an empty file cannot be mapped
            return sparse.csr_matrix((n_rows, n_columns), dtype=np.float32)
        return wrap(
            np.memmap(self._scratch / "data", np.float32, "r"),
            np.memmap(self._scratch / "indices", np.int32, "r"),
            indptr.astype(np.int32) if indptr[-1] <= INT32_MAX else indptr,
            n_columns,
        )


def stack(
    parts: Sequence[tuple[sparse.csr_matrix, np.ndarray]], n_words: int, scratch: Path | None
) -> sparse.csr_matrix:
    """Matrices one under another. Each comes with the new place of each of its columns, or -1 to drop it."""
    entries, n_rows = Entries(scratch), 0
    for matrix, targets in parts:
        for start in range(0, matrix.shape[0], _BAND_ROWS):
            band = take_rows(matrix, range(start, min(start + _BAND_ROWS, matrix.shape[0]))).tocoo()
            kept = targets[band.col] >= 0
            entries.add(band.row[kept] + n_rows + start, targets[band.col[kept]], band.data[kept])
        n_rows += matrix.shape[0]
    return entries.matrix(n_rows, n_words)


def _band(entries: np.ndarray, rows: range, n_columns: int, first_column: int) -> sparse.csr_matrix:
    places = (entries["row"] - rows.start, entries["column"] - first_column)
    return as_counts(sparse.coo_matrix((entries["value"].copy(), places), shape=(len(rows), n_columns)))
