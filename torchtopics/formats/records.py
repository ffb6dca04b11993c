"""Every format that holds documents, as a stream of batches of columns."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from torchtopics.errors import InputError
from torchtopics.formats.columns import unique_names
from torchtopics.formats.files import opened, plain_name, read_lines, suffix
from torchtopics.formats.grids import read_delimited, read_sheet
from torchtopics.formats.options import MAX_DOCUMENT_CHARACTERS, ReadOptions
from torchtopics.text.counting import BATCH_CHARACTERS, BATCH_DOCUMENTS

Batch = dict[str, list[Any] | pa.Array]

_TEXT_SUFFIXES = ("", ".txt", ".text", ".md", ".rst", ".html", ".htm", ".eml")


def read_batches(path: Path, kind: str, options: ReadOptions, notes: list[str]) -> Iterator[Batch]:
    """Batches of bounded size. `notes` is complete once they have all been read."""
    if kind == "parquet":
        return _parquet(path)
    if kind in ("csv", "tsv", "xlsx"):
        rows = (read_sheet if kind == "xlsx" else read_delimited)(path, options, notes)
        names = next(rows)
        return (dict(zip(names, map(list, zip(*group, strict=True)), strict=True)) for group in _groups(rows))
    if kind == "lines":
        records: Iterable[dict[str, Any]] = (
            {"text": line.rstrip("\r\n")} for line in read_lines(path, options.encoding)
        )
    elif kind == "folder":
        records = _folder(path, options.encoding, notes)
    else:
        is_array = re.match(r"\s*\[\s*(\{|$)", next(read_lines(path, options.encoding), ""))
        records = (_json if kind == "json" or is_array else _json_lines)(path, options.encoding)
    return map(_transpose, _groups(records))


def _groups(rows: Iterable[Any]) -> Iterator[list[Any]]:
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


def _transpose(records: list[dict[str, Any]]) -> Batch:
    return {name: [record.get(name) for record in records] for name in dict.fromkeys(chain.from_iterable(records))}


def flatten(batch: Batch) -> Batch:
    """Give the fields of JSON objects columns of their own, such as `post.body`."""
    flat: Batch = {}
    for name, values in batch.items():
        inner: Batch = {}
        if all(value is None or isinstance(value, dict) for value in values):
            inner = flatten(_transpose([value or {} for value in values]))
        names = unique_names([f"{name}.{key}" for key in inner], [*batch, *flat])
        flat |= dict(zip(names, inner.values(), strict=True)) or {name: values}
    return flat


def _parquet(path: Path) -> Iterator[Batch]:
    from pyarrow import parquet

    with opened(path) as file:
        try:
            reader = parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            size = sum(reader.metadata.row_group(group).total_byte_size for group in range(reader.num_row_groups))
            n_rows = min(BATCH_DOCUMENTS, BATCH_CHARACTERS * reader.metadata.num_rows // (size + 1) + 1)
            for batch in reader.iter_batches(n_rows, use_threads=False):
                yield dict(zip(batch.schema.names, batch.columns, strict=True))
        except pa.ArrowException as error:
            raise InputError(f"{path} is truncated, or is not a Parquet file ({error}). Write it again.") from error


def _json_lines(path: Path, encoding: str) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.isspace() and line:
            try:
                yield _as_record(json.loads(line))
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{path}, line {number}: not valid JSON ({getattr(error, 'msg', error)}). "
                    "Each line must hold one whole record; for a single JSON value pass --format json."
                ) from error


def _json(path: Path, encoding: str) -> Iterable[dict[str, Any]]:
    try:
        content = json.loads("".join(read_lines(path, encoding)))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # JSON Lines often go by the name .json
            return _json_lines(path, encoding)
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Is it cut short?") from error
    if isinstance(content, dict):
        return _records_in(path, content)
    return map(_as_record, content if isinstance(content, list) else [content])


def _records_in(path: Path, content: dict[str, Any]) -> Iterable[dict[str, Any]]:
    """A JSON object is a list of records with a wrapper, a table by columns, records by id, or one record."""
    values = list(content.values())
    if isinstance(content.get("columns"), list) and isinstance(content.get("data"), list):
        if any(not isinstance(row, list) or len(row) != len(content["columns"]) for row in content["data"]):
            raise InputError(f"{path}: a row of 'data' does not match 'columns'. Give each row a value a column.")
        return (dict(zip(map(str, content["columns"]), row, strict=True)) for row in content["data"])
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) == 1 and "text" not in content and all(isinstance(item, dict) for item in lists[0]):
        return lists[0]
    if len(lists) == len(values):
        if len(set(map(len, lists))) > 1:
            raise InputError(f"{path}: its lists differ in length. Write one list of records, or JSON Lines.")
        return (dict(zip(content, row, strict=True)) for row in zip(*lists, strict=True))
    if all(isinstance(value, dict) for value in values):
        keys = dict.fromkeys(chain.from_iterable(values))
        if "text" in content or all(map(str.isdigit, keys)):  # by columns, as pandas writes them
            return ({name: column.get(key) for name, column in content.items()} for key in keys)
        return ({"id": key} | record for key, record in content.items())
    if "text" not in content and "id" not in content and all(isinstance(value, str) for value in values):
        return ({"id": key, "text": text} for key, text in content.items())
    return [content]


def _as_record(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"text": value}


def visible_files(folder: Path) -> list[Path]:
    """The files at any depth, relative to the folder."""
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return [path for path in paths if not any(part.startswith(".") for part in path.parts)]


def is_text_file(path: Path) -> bool:
    return suffix(path) in _TEXT_SUFFIXES or (suffix(path)[1:].isdigit() and ".tfevents." not in path.name)


def _folder(folder: Path, encoding: str, notes: list[str]) -> Iterator[dict[str, Any]]:
    paths = visible_files(folder)
    texts = list(filter(is_text_file, paths))
    if others := sorted(set(paths) - set(texts)):
        names = list(map(str, others[:3]))
        notes.append(f"Skipped {len(others):,} of the files as not plain text, such as {', '.join(names)}.")
    if not texts:
        raise InputError(f"{folder} holds no text files (.txt, .md, .html). For any other file, pass its own path.")
    has_subfolders = any(len(path.parts) > 1 for path in texts)
    for path in texts:
        lines, size = [], 0
        for line in read_lines(folder / path, encoding):
            lines.append(line)
            if (size := size + len(line)) > MAX_DOCUMENT_CHARACTERS:
                raise InputError(
                    f"{folder / path} is over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters. Split it."
                )
        record = {"id": plain_name(path).as_posix(), "text": "".join(lines)}
        yield record | {"folder": "/".join(path.parts[:-1])} if has_subfolders else record
