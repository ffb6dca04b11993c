"""The plain records that the readers return, and what a fitted model tells them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from scipy import sparse

from torchtopics.formats.options import BATCH_CHARACTERS, BATCH_DOCUMENTS

Batch = dict[str, list[Any] | pa.Array]
Sample = dict[Any, list[Any]]


@dataclass
class Counts:
    """Documents x words, with the words if they are known and a table with a row a document."""

    matrix: sparse.csr_matrix
    vocabulary: list[str] | None = None
    table: pd.DataFrame | None = None
    id_column: str = "id"
    item_kind: str = "words"
    weighting: str = "counts"


class Texts(NamedTuple):
    """Batches of columns, of which one holds the documents."""

    batches: Iterator[Batch]
    text_column: str
    id_column: str | None


class Known(NamedTuple):
    """What a fitted model knows of its data, which settles what new data leaves open."""

    text_column: str | None = None
    n_words: int | None = None
    vocabulary: Sequence[str] | None = None
    id_column: str | None = None


def groups(rows: Iterable[Any]) -> Iterator[list[Any]]:
    """Consecutive rows, which are lists or records, in groups of bounded size."""
    group, size = [], 0
    for row in rows:
        group.append(row)
        for value in row.values() if isinstance(row, dict) else row:
            size += len(value) + 8 if isinstance(value, str) else 8 * len(value) if isinstance(value, list) else 8
        if size >= BATCH_CHARACTERS or len(group) >= BATCH_DOCUMENTS:
            yield group
            group, size = [], 0
    if group:
        yield group


def sample_of(batch: Batch | pd.DataFrame) -> Sample:
    """Up to 200 values of each column, in runs of ten from all over it, and fewer from a very wide table."""
    n_rows = len(batch) if isinstance(batch, pd.DataFrame) else len(next(iter(batch.values()), ()))
    n_runs = max(1, min(20, 20_000 // (len(batch.keys()) + 1)))
    starts = range(0, n_rows, max(10, -(-n_rows // n_runs)))
    rows = [row for start in starts for row in range(start, min(start + 10, n_rows))]
    if isinstance(batch, pd.DataFrame):
        return {name: values.tolist() for name, values in batch.iloc[rows].items()}
    places = pa.array(rows, pa.int64())
    return {
        name: [values[row] for row in rows] if isinstance(values, list) else values.take(places).to_pylist()
        for name, values in batch.items()
    }


def as_list(values: list[Any] | pa.Array) -> list[Any]:
    if isinstance(values, list):
        return values
    return values.to_numpy(zero_copy_only=False).tolist() if pa.types.is_string(values.type) else values.to_pylist()
