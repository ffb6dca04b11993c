"""Writing tables and embeddings piece by piece, in formats that other programs open safely."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from torchtopics.formats.columns import as_text, common_schema, conform, to_table, unique_names
from torchtopics.formats.files import staged
from torchtopics.formats.outputs import EMBEDDING_SUFFIXES, TABLE_SUFFIXES, check_suffix

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "＝", "＋", "－", "＠")

Frames: TypeAlias = Iterable[pd.DataFrame] | pd.DataFrame
"""A table, or its pieces one after another."""


def write_table(path: str | PathLike[str], frames: Frames, sheet: str = "table") -> None:
    """Write a table as .csv, as .parquet, or as a `sheet` of .xlsx. The file appears only when whole.

    In a CSV file, text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    path = Path(path)
    check_suffix(path, TABLE_SUFFIXES)
    if path.suffix.lower() == ".xlsx":
        write_workbook(path, {sheet: frames})
        return
    with staged(path) as stage:
        (_write_csv if path.suffix.lower() == ".csv" else _write_parquet)(stage, _pieces(frames))


def write_workbook(path: Path, sheets: Mapping[str, Frames]) -> None:
    """Write tables as the sheets of one .xlsx file."""
    from torchtopics.formats.workbooks import write_sheets

    with staged(path) as stage:
        write_sheets(stage, {name: _pieces(frames) for name, frames in sheets.items()})


def _pieces(frames: Frames) -> Iterable[pd.DataFrame]:
    return [frames] if isinstance(frames, pd.DataFrame) else frames


def write_embeddings(
    path: str | PathLike[str], pieces: Iterable[tuple[pd.DataFrame, np.ndarray]], names: Sequence[str], n_rows: int
) -> None:
    """Write pieces of (columns, documents x K values) as a table, or the values alone as .npy.

    `names` are the K topics' columns. A user's column named like one, `topic_0`, becomes `topic_0.2`.
    """
    path = Path(path)
    check_suffix(path, EMBEDDING_SUFFIXES)
    pieces = _counted(pieces, n_rows)
    if path.suffix.lower() != ".npy":
        write_table(path, (_side_by_side(columns, values, names) for columns, values in pieces), "embeddings")
        return
    with staged(path) as stage, stage.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (int(n_rows), len(names))}
        np.lib.format.write_array_header_1_0(file, header)
        for _, values in pieces:
            file.write(np.ascontiguousarray(values, "<f4").data)


def _counted(pieces: Iterable[tuple[pd.DataFrame, np.ndarray]], n_rows: int) -> Iterator[tuple[Any, np.ndarray]]:
    seen = 0
    for columns, values in pieces:
        seen += len(values)
        yield columns, values
    if seen != n_rows:
        raise ValueError(f"Expected {n_rows} embeddings, but got {seen}.")


def _side_by_side(columns: pd.DataFrame, values: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
    columns = columns.set_axis(unique_names(list(columns.columns), names), axis=1).reset_index(drop=True)
    return pd.concat([columns, pd.DataFrame(values, columns=list(names))], axis=1)


def _write_csv(path: Path, frames: Iterable[pd.DataFrame]) -> None:
    # Without a byte-order mark, Excel reads the file in the system's legacy encoding.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        for number, frame in enumerate(frames):
            safe = frame.set_axis(range(frame.shape[1]), axis=1)
            for place, values in list(safe.items()):
                if values.dtype.kind not in "biufcmM":
                    safe[place] = pd.Series(list(map(_escape, values)), index=values.index, dtype=object)
            header = [_escape(str(name)) for name in frame.columns] if number == 0 else False
            safe.to_csv(file, header=header, index=False, lineterminator="\r\n")


def _escape(value: Any) -> Any:
    if isinstance(value, np.ndarray):  # printing an array would cut a long one short
        return value.tolist()
    if isinstance(value, dict):
        return as_text(value)
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS) else value


@contextmanager
def arrow_writer(path: Path, schema: pa.Schema) -> Iterator[Any]:
    """Given a name, `new_file` would leave the file open, and Windows neither renames nor deletes an open file."""
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        yield writer


def _write_parquet(path: Path, frames: Iterable[pd.DataFrame]) -> None:
    """A file has one schema, and a later frame may need a wider type, so the pieces wait on disk until it is known."""
    from pyarrow import parquet

    spills: list[Path] = []
    schemas = []
    for table in map(to_table, frames):
        spills.append(path.with_suffix(f".{len(spills)}"))
        schemas.append(table.schema)
        with arrow_writer(spills[-1], table.schema) as spill:
            spill.write_table(table)
    schema = common_schema(schemas)
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with parquet.ParquetWriter(path, schema, use_dictionary=repeating) as writer:
        for source in spills:
            with pa.OSFile(str(source)) as file:
                writer.write_table(conform(pa.ipc.open_file(file).read_all(), schema))
            source.unlink()
