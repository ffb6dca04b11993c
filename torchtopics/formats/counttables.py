"""Tables that hold counts: long ones of user, item and count, and wide ones with a column a word."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from torchtopics.data.corpus import Corpus
from torchtopics.errors import InputError
from torchtopics.formats.columns import find_column, list_names, require_column, to_array, to_frame
from torchtopics.formats.matrices import as_counts
from torchtopics.formats.options import ReadOptions
from torchtopics.formats.records import Batch

_ID = r"(?:[ _.-]?(?:id|name|no))?"
_USER = re.compile(rf"(?:user|customer|member|visitor|session|basket|order){_ID}|uid", re.IGNORECASE)
_DOCUMENT = re.compile(rf"(?:doc|document|cell|sample){_ID}", re.IGNORECASE)
_ITEM = re.compile(rf"(?:item|product|artist|movie|song|track|book|game|sku|word|term|token|gene){_ID}|iid", re.I)
_COUNT = re.compile(r"(?:play|listen)?[ _]?counts?|n|plays|weight|rating|quantity|freq|frequency|value|clicks", re.I)


class LongColumns(NamedTuple):
    user: str
    item: str
    count_column: str | None


def find_long_columns(sample: dict[str, list[Any]], options: ReadOptions) -> LongColumns | None:
    """The columns of a long table, if the options or the names say that this is one."""
    names = list(sample)

    def pick(given: str | None, flag: str, *patterns: re.Pattern[str]) -> Any:
        if given:
            return require_column(names, given, flag)
        return next((name for pattern in patterns for name in names if pattern.fullmatch(str(name))), None)

    user = pick(options.user_column, "--user-column", _USER, _DOCUMENT)
    item = pick(options.item_column, "--item-column", _ITEM)
    count = pick(options.count_column, "--count-column", _COUNT)
    others = [name for name in names if name not in (user, item, count)]
    if options.user_column or options.item_column or options.count_column:
        if user is None or item is None:
            raise InputError(f"A long table needs --user-column and --item-column, from {list_names(names)}.")
        return LongColumns(user, item, count)
    if user is None or item is None or len(others) > 6:  # a wide table may count the words "user" and "item"
        return None
    # Reviews also name a user and an item.
    has_text = options.text_column or find_column(names, "text") or any(is_prose(sample[name]) for name in others)
    return None if has_text else LongColumns(user, item, count)


def is_wide(sample: dict[str, list[Any]]) -> bool:
    """Whether every column after the first holds numbers, and so does the first unless it names the rows."""
    first, *others = sample
    if len(others) < 2 or first.casefold() == "text" or is_prose(sample[first]):
        return False
    return not any(np.isnan(_numbers(sample[name])).any() for name in others)


def read_long(path: Path | str, batches: Iterable[Batch], columns: LongColumns, notes: list[str]) -> Corpus:
    """Users and items are numbered as they first appear, and lines for the same pair add up."""
    names = [name for name in columns if name is not None]
    frame = pd.concat([_frame(batch, names) for batch in batches], ignore_index=True)
    (rows, users), (places, items) = (_factorize(path, frame[name]) for name in columns[:2])
    values = np.ones(len(frame)) if columns.count_column is None else _counts(path, frame[columns.count_column], 0)
    counts = as_counts(sparse.coo_matrix((values, (rows, places))))
    weighting = "counts" if _DOCUMENT.fullmatch(columns.user) else "binary"
    notes.append(
        f"Read a long table: a row for each {columns.user!r}, a column for each {columns.item!r}, "
        + (f"counts from {columns.count_column!r}." if columns.count_column else "and a count of 1 for each line.")
    )
    if weighting == "binary":
        notes.append("Its weighting is binary by default, since a few large counts would outweigh all the others.")
    table = pd.DataFrame({columns.user: users})
    return Corpus(
        counts, list(map(str, items)), default_weighting=weighting, notes=notes, id_column=columns.user, _table=table
    )


def read_wide(path: Path | str, batches: Iterable[Batch], id_column: str | None, notes: list[str]) -> Corpus:
    parts, ids, n_rows, names = [], [], 0, None
    for batch in batches:
        if names is None:
            first = next(iter(batch))
            names_rows = first.casefold() in ("column 1", "id") or np.isnan(_numbers(batch[first])).any()
            id_column = id_column or (first if names_rows else None)
            names = [name for name in batch if name != id_column]
        frame = _frame(batch, [*names, id_column] if id_column else names)
        parts.append(sparse.csr_matrix(np.column_stack([_counts(path, frame[name], n_rows) for name in names])))
        ids.append(frame.drop(columns=names))
        n_rows += len(frame)
    notes.append("The table holds numbers and no text, so it was read as counts with a column a word.")
    if names is not None and len(names) <= 5:
        notes.append(f"If its lines pair users with items, pass --user-column and --item-column: {list_names(names)}.")
    table = pd.concat(ids, ignore_index=True) if id_column else None
    return Corpus(as_counts(sparse.vstack(parts)), names, notes=notes, id_column=id_column or "id", _table=table)


def _frame(batch: Batch, names: Sequence[str]) -> pd.DataFrame:
    absent = [None] * len(next(iter(batch.values())))
    return to_frame(pa.table({name: to_array(batch.get(name, absent)) for name in names}))


def _factorize(path: Path | str, values: pd.Series) -> tuple[np.ndarray, Any]:
    codes, distinct = pd.factorize(values)
    if (blank := (codes < 0) | values.isin([""]).to_numpy()).any():
        raise InputError(f"{path}, record {blank.argmax() + 1}: {values.name!r} is empty. Fill it in, or drop the row.")
    return codes, distinct


def _counts(path: Path | str, values: pd.Series, first_row: int) -> np.ndarray:
    numbers = _numbers(values)
    if (invalid := ~((numbers >= 0) & np.isfinite(numbers))).any():
        row = int(invalid.argmax())
        raise InputError(
            f"{path}, record {first_row + row + 1}: {values.name!r} is {values.iloc[row]!r}. "
            "A count must be a number, 0 or more, with a point for decimals."
        )
    return numbers


def _numbers(values: Any) -> np.ndarray:
    """The values as floats, with NaN for any that is not a number."""
    values = values.to_pylist() if isinstance(values, pa.Array) else values
    return pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(np.float64, na_value=np.nan)


def is_prose(values: list[Any]) -> bool:
    texts = [value for value in values if isinstance(value, str)]
    return sum(len(text.split()) + len(text.encode()) / 10 for text in texts) > 6 * len(values)
