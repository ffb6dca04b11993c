"""The columns that travel with documents: their types, their names, and which of them is the text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from torchtopics.errors import InputError
from torchtopics.formats.options import MAX_DOCUMENT_CHARACTERS

TEXT_NAMES = {"text", "answer", "comment", "comments", "response", "review", "body", "content", "message", "abstract"}
_NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*")
_MAX_NESTING = 20  # Arrow's files hold up to 64 levels
_CJK = re.compile("[\u0e00-\u0eff\u3040-\u9fff\uff66-\uff9f]")
# Without these, one missing value would turn whole numbers into floats.
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.int32(): pd.Int32Dtype()}


def to_frame(table: pa.Table) -> pd.DataFrame:
    def pandas_type(kind: pa.DataType) -> Any:
        return pd.ArrowDtype(kind) if _holds_records(kind) else _NULLABLE.get(kind)

    return table.to_pandas(types_mapper=pandas_type, ignore_metadata=True, use_threads=False)


def with_ids(frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The frame with an id column, which is its own or else its index."""
    id_column = find_column(list(frame.columns), "id")
    if id_column is not None and frame.index.names == [None]:
        return frame.reset_index(drop=True), id_column
    names = unique_names([name or "id" for name in frame.index.names], list(frame.columns))
    return frame.rename_axis(names).reset_index(), id_column or names[0]


def to_table(frame: pd.DataFrame) -> pa.Table:
    return pa.table([to_array(values) for _, values in frame.items()], names=unique_names(list(frame.columns)))


def to_array(values: Any) -> pa.Array:
    """Values with their own type where they share one, or else as text."""
    try:
        array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
        if array is values or isinstance(getattr(values, "dtype", None), pd.ArrowDtype):
            return array.cast(_without_views(array.type))
        # A struct would give each record the keys of all the others.
        if not pa.types.is_struct(array.type) and str(array.type).count("<") <= _MAX_NESTING:
            return array
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        pass
    return pa.array([None if is_missing(value) else as_text(value) for value in values], pa.string())


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Every column of any schema, in a type that holds all its values."""
    fields = []
    for name in dict.fromkeys(name for schema in schemas for name in schema.names):
        kinds = [pa.schema([schema.field(name)]) for schema in schemas if name in schema.names]
        try:
            kind = pa.unify_schemas(kinds, promote_options="permissive").field(0).type
        except pa.ArrowException:
            kind = pa.string()
        fields.append((name, kind.value_type if pa.types.is_dictionary(kind) else kind))
    return pa.schema(fields)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    arrays = []
    for name, kind in zip(schema.names, schema.types, strict=True):
        values = table[name] if name in table.schema.names else pa.nulls(len(table))
        if pa.types.is_nested(values.type) and pa.types.is_string(kind):
            values = pa.array([None if value is None else as_text(value) for value in values.to_pylist()])
        arrays.append(values.cast(kind))
    return pa.table(arrays, schema=schema)


def take(table: pa.Table, rows: range | np.ndarray) -> pa.Table:
    """Some rows of a table. Arrow's own `take` would first join the batches of a mapped file in memory."""
    if isinstance(rows, range):
        return table.slice(rows.start, len(rows))
    order = np.argsort(rows, kind="stable")
    wanted, start, parts = rows[order], 0, []
    for batch in table.to_batches():
        first, last = np.searchsorted(wanted, [start, start + len(batch)])
        parts.append(batch.take(wanted[first:last] - start))
        start += len(batch)
    return pa.Table.from_batches(parts, table.schema).take(np.argsort(order))


class StoredTexts(Sequence[str]):
    """The one column of a table as a sequence, read as it is asked for."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, row: Any) -> Any:
        found = self.table.column(0)[row]
        return found.to_pylist() if isinstance(row, slice) else found.as_py()

    def __iter__(self) -> Iterator[str]:
        for batch in self.table.to_batches(10_000):
            yield from batch.column(0).to_pylist()


def unique_names(names: Sequence[Any], taken: Sequence[str] = ()) -> list[str]:
    """The names as text, with a number after any that repeats or is taken."""
    used, wanted, result = set(taken), set(map(str, names)), []
    for name in map(str, names):
        new, copy = name, 1
        while new in used or (copy > 1 and new in wanted):
            copy += 1
            new = f"{name}.{copy}"
        used.add(new)
        result.append(new)
    return result


def find_column(names: Sequence[Any], wanted: Any) -> Any:
    """The column of that name, or else of that name in another case, or else None."""
    if wanted in names:
        return wanted
    return next((name for name in names if str(name).strip().casefold() == str(wanted).strip().casefold()), None)


def require_column(names: Sequence[Any], wanted: str, flag: str) -> Any:
    """A column that has no name of its own also goes by its number."""
    if (name := find_column(names, wanted)) is None and (name := find_column(names, f"column {wanted}")) is None:
        raise InputError(f"There is no column {wanted!r} for {flag}. The columns are {list_names(names)}.")
    return name


def list_names(names: Sequence[Any]) -> str:
    return ", ".join(map(repr, names[:30])) + (", ..." if len(names) > 30 else "")


def choose_text_column(sample: dict[Any, list[Any]], usual: str | None = None) -> Any:
    """The column that plainly holds the documents, given some values of each. `usual` is the one a model had."""
    names = list(sample)
    for wanted in filter(None, (usual, "text")):
        if (name := find_column(names, wanted)) is not None:
            return name
    # A question or a title that is repeated on every row counts once.
    lengths = {name: list(filter(None, map(n_words, _distinct(values)))) for name, values in sample.items()}
    lengths.pop(find_column(names, "id"), None)
    ranked = sorted(filter(lengths.get, lengths), key=lambda name: -sum(lengths[name]))
    prose = [name for name in ranked if np.mean(lengths[name]) > 2.5]
    if len(names) > 1 and ranked and all(_are_keys(sample[name]) for name in ranked):
        raise InputError(
            f"No column holds text: {list_names(ranked)} look like labels or ids. Choose among {list_names(names)} "
            "with --text-column, or pass --table wide or --table long if the table holds counts."
        )
    if len(ranked) == 1 or len(names) == 1:
        return (ranked or names)[0]
    varied = [n for n in ranked if len(lengths[n]) >= 5 * len(lengths[ranked[0]]) and np.mean(lengths[n]) > 1.2]
    if ranked and not varied and (prose == ranked[:1] or sum(lengths[ranked[0]]) >= 4 * sum(lengths[ranked[1]])):
        return ranked[0]
    candidates = ranked[:1] + varied if varied else prose if len(prose) > 1 else ranked or names
    raise InputError(
        f"No one column is plainly the text. Choose among {list_names(candidates)} with --text-column "
        "(in Python, text_column= in Corpus.read, or pass that column alone)."
    )


def are_texts(values: Iterable[Any]) -> bool:
    return all(issubclass(kind, str) for kind in set(map(type, values)))


def as_documents(values: list[Any], first_row: int = 0) -> list[Any]:
    """Texts or lists of tokens, with missing values made empty. The list is changed in place."""
    if are_texts(values) and max(map(len, values), default=0) <= MAX_DOCUMENT_CHARACTERS:
        return values
    for row, value in enumerate(values):
        if isinstance(value, str):
            if len(value) > MAX_DOCUMENT_CHARACTERS:
                raise InputError(
                    f"Document {first_row + row} is over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters. Split it."
                )
        elif isinstance(value, list | tuple | np.ndarray):
            values[row] = list(value)
        elif isinstance(value, bytes | dict | set):
            raise InputError(f"Document {first_row + row} is of type {type(value).__name__}. Pass it as a string.")
        else:
            values[row] = "" if is_missing(value) else str(value)
    return values


def is_missing(value: Any) -> bool:
    return pd.isna(value) is True


def is_number(value: Any) -> bool:
    return bool(_NUMBER.fullmatch(value)) if isinstance(value, str) else isinstance(value, Real | Decimal | np.bool_)


def is_prose(values: list[Any]) -> bool:
    texts = [value[:5000] for value in values if isinstance(value, str)]
    return sum(len(text.split()) + len(text.encode(errors="replace")) / 10 for text in texts) > 6 * len(values)


def n_words(value: Any) -> float:
    if isinstance(value, list | np.ndarray):
        return sum(isinstance(token, str) for token in value)
    if not isinstance(value, str):
        return 0
    start = value[:5000]
    return sum(any(map(str.isalpha, chunk)) for chunk in start.split()) + max(0, len(_CJK.findall(start)) - 4) / 2


def as_text(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else str(value)
    return text.encode(errors="backslashreplace").decode()  # JSON can hold half a surrogate pair, and Arrow cannot


def _are_keys(values: list[Any]) -> bool:
    """Whether a column has one word a row, and those are few or are numbered."""
    words = [value for value in values if n_words(value)]
    if len(words) < 10 or any(not isinstance(word, str) or n_words(word) > 1 for word in words):
        return False
    return len({re.sub(r"\d+", "", word) for word in words}) <= len(words) / 4


def _distinct(values: list[Any]) -> list[Any]:
    return list({value if isinstance(value, str) else row: value for row, value in enumerate(values)}.values())


def _holds_records(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) or any(_holds_records(kind.field(n).type) for n in range(kind.num_fields))


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Arrow cannot take rows from views of strings, so they become plain strings."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        inner = kind.value_field.with_type(_without_views(kind.value_type))
        return pa.list_(inner) if pa.types.is_list(kind) else pa.large_list(inner)
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)
