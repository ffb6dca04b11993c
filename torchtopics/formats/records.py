"""Every format that holds a table or a list of documents, as a stream of batches of columns."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from torchtopics.errors import InputError
from torchtopics.formats.columns import is_number, is_prose, to_array, unique_names
from torchtopics.formats.documents import read_mailbox, read_markup
from torchtopics.formats.files import first_lines, read_lines, seekable, suffix
from torchtopics.formats.found import Batch, groups
from torchtopics.formats.grids import read_delimited, read_sheet
from torchtopics.formats.layout import Account
from torchtopics.formats.options import BATCH_CHARACTERS, BATCH_DOCUMENTS, ReadOptions

TOO_DEEP = "the JSON is nested too deeply to read. Write each record as a flat object."
_LABELLED = {
    "mallet": re.compile(r"(?P<id>\S+)\s*(?P<label>\S*)\s*(?P<text>.*)"),
    "fasttext": re.compile(r"(?P<label>(?:__label__\S*\s*)*)(?P<text>.*)"),
}


def read_batches(path: Path, kind: str, options: ReadOptions, usual: str | None, account: Account) -> Iterator[Batch]:
    """Batches of bounded size. `usual` is a fitted model's text column."""
    if kind in ("parquet", "arrow"):
        return _columnar(path, kind)
    if kind in ("csv", "tsv", "xlsx"):
        return (read_sheet if kind == "xlsx" else read_delimited)(path, options, usual, account)
    records: Iterable[dict[str, Any]]
    if kind == "lines":
        records = ({"text": line.rstrip("\r\n")} for line in read_lines(path, options.encoding))
        if suffix(path) == ".low" and next(iter(records), None):  # GibbsLDA++ and gensim start with a count
            account.skip("line 1", "the number of documents")
    elif kind in _LABELLED:
        records = _labelled_lines(path, _LABELLED[kind], options.encoding, account)
    elif kind == "markup":
        records = read_markup(path, options, account)
    elif kind == "mbox":
        records = read_mailbox(path, options.encoding, account)
    else:
        is_array = re.match(r"\s*\[\s*(\{|$)", "".join(first_lines(path, options.encoding, 1)))
        records = (_json if kind == "json" or is_array else _json_lines)(path, options.encoding, account)
    return in_batches(records)


def in_batches(records: Iterable[dict[str, Any]]) -> Iterator[Batch]:
    return map(_transpose, groups(records))


def flatten(batch: Batch) -> Batch:
    """Give the fields of JSON objects and of structs columns of their own, such as `post.body`."""
    flat: Batch = {}
    for name, values in batch.items():
        inner: Batch = {}
        if isinstance(values, pa.StructArray):
            inner = flatten(dict(zip([field.name for field in values.type], values.flatten(), strict=True)))
        elif isinstance(values, list) and all(value is None or isinstance(value, dict) for value in values):
            inner = flatten(_transpose([value or {} for value in values]))
        names = unique_names([f"{name}.{key}" for key in inner], [*batch, *flat])
        flat |= dict(zip(names, inner.values(), strict=True)) or {name: values}
    return flat


def _transpose(records: list[dict[str, Any]]) -> Batch:
    return {name: [record.get(name) for record in records] for name in dict.fromkeys(chain.from_iterable(records))}


def _columnar(path: Path, kind: str) -> Iterator[Batch]:
    with seekable(path) as file:
        try:
            for batch in _parquet(file) if kind == "parquet" else _arrow(file):
                if len(batch):
                    yield dict(zip(unique_names(batch.schema.names), map(to_array, batch.columns), strict=True))
        except pa.ArrowException as error:
            raise InputError(f"{path} is truncated, or is not in {kind} format ({error}). Write it again.") from error


def _parquet(file: Any) -> Iterator[pa.RecordBatch]:
    from pyarrow import parquet

    # In nanoseconds, Spark's INT96 dates would wrap around outside the years 1677 to 2262.
    reader = parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us")
    size = sum(reader.metadata.row_group(group).total_byte_size for group in range(reader.num_row_groups))
    n_rows = min(BATCH_DOCUMENTS, BATCH_CHARACTERS * reader.metadata.num_rows // (size + 1) + 1)
    return reader.iter_batches(n_rows, use_threads=False)


def _arrow(file: Any) -> Iterator[pa.RecordBatch]:
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
    for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
        batch.validate(full=True)
        yield batch


def _labelled_lines(path: Path, form: re.Pattern[str], encoding: str, account: Account) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip() and (found := form.fullmatch(line.strip())):
            record = found.groupdict()
            yield record | {"label": record["label"].replace("__label__", "").strip()}
        else:
            account.skip(f"line {number}", "blank")


def _json_lines(path: Path, encoding: str, account: Account) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.isspace() or not line:
            account.skip(f"line {number}", "blank")
        else:
            try:
                yield _as_record(json.loads(line))
            except RecursionError as error:
                raise InputError(f"{path}, line {number}: {TOO_DEEP}") from error
            except ValueError as error:
                raise InputError(
                    f"{path}, line {number}: not valid JSON ({getattr(error, 'msg', error)}). "
                    "Each line must hold one whole record; for a single JSON value pass --format json."
                ) from error


def _json(path: Path, encoding: str, account: Account) -> Iterable[dict[str, Any]]:
    try:
        content = json.loads("".join(read_lines(path, encoding)))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # JSON Lines often go by the name .json
            return _json_lines(path, encoding, account)
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Is it cut short?") from error
    except RecursionError as error:
        raise InputError(f"{path}: {TOO_DEEP}") from error
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error}).") from error
    if isinstance(content, dict):
        return _records_in(path, content)
    if isinstance(content, list) and _are_rows(content):
        return ({f"column {place}": value for place, value in enumerate(row, 1)} for row in content)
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


def _are_rows(items: list[Any]) -> bool:
    """Whether lists are the rows of a table with no names, and not documents cut into tokens."""
    if not items or any(not isinstance(item, list) or len(item) != len(items[0]) for item in items):
        return False
    return any(is_prose(list(values)) or all(map(is_number, values)) for values in zip(*items[:200], strict=True))
