"""Documents and counts that wait on disk, so that memory does not grow with the corpus."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from torchtopics.data.store import map_arrow
from torchtopics.formats.columns import StoredTexts
from torchtopics.formats.matrices import INT32_MAX, move_columns, row_blocks, stack, take_rows, wrap
from torchtopics.formats.threads import in_threads

_BLOCK_ENTRIES = 1 << 20
_ENTRIES_IN_MEMORY = 1 << 24


class SpilledDocuments(Sequence[Any]):
    """The documents of an Arrow file with one column of texts, less the batches of tokens, which are in JSON files.

    `batches` has a file for each of those, and the number of texts for each of the others. Only texts have an index.
    """

    def __init__(self, texts: Path, batches: list[int | Path]) -> None:
        self._path, self._batches = texts, batches

    def __len__(self) -> int:
        return sum(batch for batch in self._batches if isinstance(batch, int))

    def __getitem__(self, row: Any) -> Any:
        return self._texts[row]

    def close(self) -> None:
        """Unmap the file, which Windows would otherwise not move."""
        vars(self).pop("_texts", None)

    @cached_property
    def _texts(self) -> StoredTexts:
        """Mapped, for a few rows. To go through them all this way would fill the process with the file's pages."""
        return StoredTexts(map_arrow(self._path))

    def __iter__(self) -> Iterator[Any]:
        with pa.OSFile(str(self._path)) as file:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            texts = map(reader.get_batch, range(reader.num_record_batches))
            for batch in self._batches:
                yield from json.loads(batch.read_bytes()) if isinstance(batch, Path) else next(texts)[0].to_pylist()


class SpilledCounts:
    """A list of matrices in one file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._shapes: list[tuple[int, int]] = []

    def append(self, part: sparse.csr_matrix) -> None:
        with self._path.open("ab" if self._shapes else "wb") as file:
            for array in (part.data, part.indices, part.indptr):
                np.save(file, array)
        self._shapes.append(part.shape)

    def clear(self) -> None:
        self._shapes = []

    def __iter__(self) -> Iterator[sparse.csr_matrix]:
        with self._path.open("rb") as file:
            for shape in self._shapes:
                yield sparse.csr_matrix((np.load(file), np.load(file), np.load(file)), shape)


class Blocks:
    """A matrix in blocks of consecutive rows, each copied as it is reached."""

    def __init__(self, counts: sparse.csr_matrix) -> None:
        self._counts = counts

    def __iter__(self) -> Iterator[sparse.csr_matrix]:
        return (take_rows(self._counts, rows) for rows in row_blocks(self._counts, _BLOCK_ENTRIES))


def moved(counts: sparse.csr_matrix, targets: np.ndarray, n_words: int) -> sparse.csr_matrix:
    """`move_columns`, a block at a time. A large result is mapped from temporary files, which vanish with it."""
    parts = in_threads(lambda block: move_columns(block, targets, n_words), Blocks(counts))
    if counts.nnz <= _ENTRIES_IN_MEMORY:
        return stack(list(parts))
    with tempfile.TemporaryFile() as data, tempfile.TemporaryFile() as indices:
        lengths = [np.zeros(1, np.int32)]
        for part in parts:
            data.write(part.data.astype(np.float32, copy=False))
            indices.write(part.indices.astype(np.int32, copy=False))
            lengths.append(np.diff(part.indptr))
        indptr = np.cumsum(np.concatenate(lengths), dtype=np.int64)
        arrays = []
        for file, dtype in ((data, np.float32), (indices, np.int32)):
            file.write(bytes(4))  # an empty file cannot be mapped
            file.flush()
            arrays.append(np.asarray(np.memmap(file, dtype, "r"))[:-1])
    return wrap(arrays[0], arrays[1], indptr.astype(np.int32) if indptr[-1] <= INT32_MAX else indptr, n_words)
