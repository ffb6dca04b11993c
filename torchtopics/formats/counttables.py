"""Tables that hold counts: long ones of user, item and count, and wide ones with a column a word."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.formats.columns import (
    TEXT_NAMES,
    find_column,
    is_missing,
    is_number,
    is_prose,
    list_names,
    n_words,
    require_column,
    to_array,
    to_frame,
)
from torchtopics.formats.found import Batch, Counts, Known, Sample
from torchtopics.formats.layout import Account
from torchtopics.formats.matrices import as_counts
from torchtopics.formats.names import holds_titles, may_be_counted
from torchtopics.formats.options import ReadOptions
from torchtopics.formats.wide import UNNAMED, are_barcodes, arrange, word_columns

_ID = r"(?:[ _.-]?(?:id|name|no))?"
_USER = re.compile(rf"(?:user|customer|member|visitor|session|basket|order){_ID}|uid", re.IGNORECASE)
_DOCUMENT = re.compile(rf"(?:doc|document|cell|sample|barcode)s?{_ID}", re.IGNORECASE)
_WORD = re.compile(rf"(?:word|term|token|gene|feature|lemma|stem|bigram|ngram)s?{_ID}", re.IGNORECASE)
_ITEM = re.compile(rf"(?:item|product|artist|movie|song|track|book|game|sku|word|term|token|gene){_ID}|iid", re.I)
_COUNT = re.compile(r"(?:play|listen)?[ _]?counts?|n|plays|weight|rating|quantity|freq|frequency|value|clicks", re.I)
_DERIVED = re.compile(r"tf|idf|tf[_-]?idf|total|rank|proportion", re.IGNORECASE)


class LongColumns(NamedTuple):
    user: str
    item: str
    count_column: str | None


def find_long_columns(
    source: Any, sample: Sample, options: ReadOptions, known: Known, by_names: bool = False
) -> LongColumns | None:
    """The columns of a long table, if the options or the names say that it is one, or else the pairs in it do."""
    names = list(sample)

    def pick(given: str | None, flag: str, *patterns: re.Pattern[str], besides: Any = None) -> Any:
        if given:
            return require_column(names, given, flag)
        return next((n for pattern in patterns for n in names if n != besides and pattern.fullmatch(str(n))), None)

    is_asked = options.user_column or options.item_column or options.count_column or options.table == "long"
    if not is_asked and (options.table or options.text_column or options.transpose or len(names) > 20):
        return None
    user = pick(options.user_column, "--user-column", _USER, _DOCUMENT)
    item = pick(options.item_column, "--item-column", _ITEM, _WORD, besides=user)
    spelt = [n for n in names if _WORD.fullmatch(n) and not _is_numeric(sample[n]) and _are_labels(sample[n], 3)]
    if spelt and not options.item_column and not _USER.fullmatch(user or ""):
        item = spelt[0]  # in a table of books and their words, the book is the document
    count = pick(options.count_column, "--count-column", _COUNT)
    others = [name for name in names if name not in (user, item, count)]
    # Reviews also name a user and an item, and a wide table may count those two words.
    has_text = find_column(names, "text") or known.text_column in names or any(_is_text(n, sample[n]) for n in others)
    if not is_asked and (has_text or (len(others) > 6 and item not in spelt)):
        return None
    rows = [name for name in others if not _DERIVED.fullmatch(name)]
    rows = [name for name in rows if not UNNAMED.fullmatch(name)] or rows
    if user is None and _WORD.fullmatch(item or ""):
        if len(rows) == 1 and (item in spelt or count is not None):
            user = rows[0]
        elif len(rows) > 1 and item in spelt and count is not None and _repeats(sample[item]):
            raise InputError(f"{source} counts words by {list_names(rows)}. Name the documents with --user-column.")
    if user is not None and item is not None:
        is_wide = len(others) > 1 and all(_is_small(sample[name]) for name in (user, item, *others))
        return None if is_wide and not is_asked else LongColumns(user, item, count)
    is_unnamed = all(UNNAMED.fullmatch(str(name)) for name in names)
    names = names if is_unnamed else [name for name in names if not UNNAMED.fullmatch(name)]
    is_counted = len(names) == 3 and count == names[2]  # then a pair may well have several lines
    pairs = {name: sample[name] for name in names}
    are_pairs = not is_asked and (is_counted or not by_names) and _are_pairs(pairs, may_repeat=is_counted)
    if len(names) > 1 and (options.table == "long" or (is_unnamed and are_pairs)):
        return LongColumns(names[0], names[1], count or (names[2] if len(names) > 2 else None))
    if is_asked:
        raise InputError(f"A long table needs --user-column and --item-column, from {list_names(names)}.")
    if are_pairs and len(names) > 2 and known.n_words != len(names):
        raise InputError(
            f"{source} may have a line for each pair of {names[0]!r} and {names[1]!r}. If so, pass --table long "
            '(in Python, Corpus.read(data, table="long")), '
            "or --user-column, --item-column and --count-column. Otherwise pass --table wide or --text-column."
        )
    return None


def find_word_columns(source: Any, sample: Sample, options: ReadOptions, known: Known) -> list[Any] | None:
    """The columns of numbers, if the table is a wide one. Beside them it may have names and labels, but no text."""
    if options.text_column or options.table == "texts":
        return None
    first = next(iter(sample))
    given = (
        options.id_column
        and options.id_column != "none"
        and require_column(list(sample), options.id_column, "--id-column")
    )
    numeric = [name for name, values in sample.items() if name != given and _is_numeric(values, name == first)]
    labels = [name for name in sample.keys() - numeric if name != given and any(map(n_words, sample[name]))]
    if options.table == "wide" or options.transpose is not None:
        if not numeric:
            raise InputError(f"{source} has no columns of numbers, so it cannot be read or transposed as counts.")
        return numeric
    if len(numeric) < 2 or len(sample) < 3 or known.text_column in sample.keys() - numeric:
        return None
    if any(name.casefold() in TEXT_NAMES for name in labels):
        return None
    has_prose = any(is_prose(sample[name]) for name in labels)
    if known.text_column in numeric and len(numeric) < 10:
        return None
    if not has_prose and all(name == first or (len(numeric) >= 5 and _are_labels(sample[name], 1)) for name in labels):
        return numeric
    counted = count_columns(sample)
    if known.vocabulary and len(set(known.vocabulary).intersection(counted)) > len(known.vocabulary) / 2:
        return numeric
    # Texts often travel with a few numbers, and a survey's with many. Beside counts of words, a text is a title.
    are_titles = all(holds_titles(name, sample[name]) for name in labels)
    are_many = len(numeric) >= 50 and _are_sparse_counts([sample[name] for name in numeric[:500]])
    if (are_titles and len(counted) >= max(5, 0.7 * len(numeric))) or (are_many if has_prose else len(numeric) >= 10):
        raise InputError(
            f"{source} has {len(numeric):,} columns of numbers. If they are counts, pass "
            f"--table wide. Otherwise choose among {list_names(sorted(labels))} with --text-column."
        )
    return None


def count_columns(sample: Sample) -> list[Any]:
    """The columns that may count a word, if there are several: of whole numbers, often 0, and not only ticked boxes."""
    columns = {
        name: np.array(values, float)
        for name, values in sample.items()
        if may_be_counted(str(name)) and values and all(map(is_number, values))
    }
    whole = {name: values for name, values in columns.items() if (values == values.clip(0, 1e6).round()).all()}
    has_zeros = sum(values.min() == 0 for values in whole.values()) >= max(2, len(whole) / 2)
    return list(whole) if has_zeros and sum(values.max() > 1 for values in whole.values()) >= len(whole) / 4 else []


def read_long(source: Any, batches: Iterable[Batch], columns: LongColumns, account: Account) -> Counts:
    """Users and items are numbered as they first appear, and lines for the same pair add up."""
    account.settle(table="long", user_column=columns.user, item_column=columns.item, count_column=columns.count_column)
    names = [name for name in columns if name is not None]
    frame = pd.concat([_frame(batch, names) for batch in batches], ignore_index=True)
    (rows, users), (places, items) = (_factorize(source, frame[name]) for name in columns[:2])
    values = np.ones(len(frame)) if columns.count_column is None else _counts(source, frame[columns.count_column], 0)
    counts = as_counts(sparse.coo_matrix((values, (rows, places))))
    are_words = _DOCUMENT.fullmatch(columns.user) or (
        _WORD.fullmatch(columns.item) and not _USER.fullmatch(columns.user)
    )
    if not are_words:
        account.note("The weighting is binary by default, since a few large counts would outweigh all the others.")
    kind = "integers" if pd.api.types.is_integer_dtype(np.asarray(items).dtype) else "words"
    if columns.item.lower().startswith("gene") or are_barcodes(users):
        kind = "genes"
    table = pd.DataFrame({columns.user: users})
    return Counts(counts, list(map(str, items)), table, columns.user, kind, "counts" if are_words else "binary")


def read_wide(
    source: Any, batches: Iterable[Batch], names: list[str], options: ReadOptions, known: Known, account: Account
) -> Counts:
    parts, sides, n_rows, all_names = [], [], 0, None
    for batch in batches:
        all_names = all_names or list(batch)
        if batch.keys() != set(all_names):
            raise InputError(f"{source}: the columns change after record {n_rows:,}. Give every record the same ones.")
        values = np.empty((len(names), len(batch[names[0]])))
        for place, name in enumerate(names):
            values[place] = _counts(source, batch[name], n_rows, name)
        if n_rows == 0:
            words = word_columns(values.T[:1000], names, len(batch) > len(names), options, known, account)
            values, names = values[np.isin(names, words)], words
        parts.append(sparse.csr_matrix(values.T))
        sides.append(_frame(batch, sorted(batch.keys() - names, key=all_names.index)))
        n_rows += values.shape[1]
    side = pd.concat(sides, ignore_index=True).reindex(range(n_rows))
    return arrange(source, sparse.vstack(parts, "csr"), names, side, options, known, account)


def _frame(batch: Batch, names: Sequence[str]) -> pd.DataFrame:
    absent = [None] * len(next(iter(batch.values())))
    return to_frame(pa.table({name: to_array(batch.get(name, absent)) for name in names}))


def _factorize(source: Any, values: pd.Series) -> tuple[np.ndarray, Any]:
    """Spaces around a name do not make it another."""
    codes, distinct = pd.factorize(values)
    if (blank := (codes < 0) | values.isin([""]).to_numpy()).any():
        raise InputError(
            f"{source}, record {blank.argmax() + 1}: {values.name!r} is empty. Fill it in, or drop the row."
        )
    if pd.api.types.is_string_dtype(distinct):
        same, distinct = pd.factorize(distinct.str.strip())
        codes = same[codes]
    return codes, distinct


def _counts(source: Any, values: Any, first_row: int, name: str | None = None) -> np.ndarray:
    numbers = None
    with suppress(pa.ArrowException):
        numbers = to_array(values).cast(pa.float64()).to_numpy(zero_copy_only=False)
    if numbers is None:  # pandas is slower, but allows spaces and marks what is not a number
        texts = pd.Series(values.to_pylist() if isinstance(values, pa.Array) else values, dtype=object)
        numbers = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if (invalid := ~((numbers >= 0) & np.isfinite(numbers))).any():
        row = int(invalid.argmax())
        value = to_array(values)[row].as_py()
        raise InputError(
            f"{source}, record {first_row + row + 1}: {name or values.name!r} is {str(value)[:40]!r}. "
            "A count must be a number, 0 or more, with a point for decimals. Write 0 for a word that is absent."
        )
    return numbers


def _is_numeric(values: list[Any], strictly: bool = False) -> bool:
    """Whether a column is meant to hold numbers. One with a few faults is, so that they are reported."""
    filled = [
        value for value in values if not is_missing(value) and not (isinstance(value, str) and value in ("", "NA"))
    ]
    n_numbers = sum(is_number(value.replace(",", "") if isinstance(value, str) else value) for value in filled)
    return n_numbers == len(values) if strictly and n_numbers < 0.9 * len(filled) else n_numbers > len(filled) / 2


def _is_text(name: str, values: list[Any]) -> bool:
    return is_prose(values) or (name.casefold() in TEXT_NAMES and sum(map(n_words, values)) >= 2 * len(values))


def _are_sparse_counts(columns: list[list[Any]]) -> bool:
    """Answers to a survey are seldom 0, and ticked boxes are never 2."""
    values = [float(value) for column in columns for value in column if is_number(value)]
    return values.count(0) > len(values) / 2 and min(values) >= 0 and max(values) > 1 and not any(v % 1 for v in values)


def _is_small(values: list[Any]) -> bool:
    """Whether values look like counts of a word, and not like ids."""
    return len(values) >= 10 and all(map(is_number, values)) and len(set(values)) <= 30 and min(map(float, values)) == 0


def _are_labels(values: list[Any], longest: int) -> bool:
    return max(map(n_words, values)) <= longest or _repeats(values)


def _repeats(values: list[Any]) -> bool:
    return len(set(map(str, values))) <= 0.75 * len(values)


def _are_pairs(sample: Sample, may_repeat: bool = False) -> bool:
    """Whether two columns of ids stand before at most two of numbers. Counts of two words would repeat as pairs."""
    if not 2 <= len(sample) <= 4:
        return False
    users, items, *rest = (list(map(str, values)) for values in sample.values())
    if len(users) < 20 or is_prose(users) or is_prose(items) or not all(map(_is_numeric, rest)):
        return False
    if any(is_number(value) and not value.isdecimal() for value in users + items):
        return False
    is_unnamed = all(UNNAMED.fullmatch(str(name)) for name in sample) and (bool(rest) or _is_numeric(items))
    has_names = not _is_numeric(items) and _repeats(users) and _repeats(items)
    is_index = all(map(is_number, users)) and (np.diff(list(map(float, users))) > 0).all()
    has_ids = _is_numeric(items) and (_repeats(users) or (_is_numeric(users) and not is_index))
    are_distinct = len(set(zip(users, items, strict=True))) >= 0.98 * len(users)
    may_repeat = may_repeat and not (_is_small(users) and _is_small(items))
    return (is_unnamed or has_names or has_ids) and (are_distinct or may_repeat)
