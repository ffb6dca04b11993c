"""Tables in memory: frames of pandas and polars, Arrow tables and Hugging Face datasets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.formats import counttables, wide
from torchtopics.formats.columns import require_column, to_array, to_frame, unique_names, with_ids
from torchtopics.formats.companions import as_vocabulary, check_length
from torchtopics.formats.found import Counts, Known, sample_of
from torchtopics.formats.layout import Account
from torchtopics.formats.matrices import as_counts
from torchtopics.formats.opening import choose_columns
from torchtopics.formats.options import ReadOptions

_SOURCE = "The frame"


class TextFrame(NamedTuple):
    """A frame's documents, and its other columns."""

    values: list[Any]
    table: pd.DataFrame
    id_column: str
    text_column: str


def as_frame(data: Any) -> pd.DataFrame | None:
    """Any library's table as a pandas frame, or None if `data` is not a table."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping) or not any(hasattr(type(data), name) for name in ("schema", "column_names")):
        return None
    if hasattr(data, "with_format"):  # a Hugging Face dataset, which may be a selection of its table, or a stream
        data = pa.concat_tables(data.with_format("arrow").iter(100_000), promote_options="permissive")
    elif hasattr(data, "collect"):  # a lazy polars frame
        data = data.collect()
    if not hasattr(data, "__arrow_c_stream__"):
        return data.to_pandas() if hasattr(data, "to_pandas") else None
    table = pa.table(data)
    return to_frame(pa.table(list(map(to_array, table.columns)), names=unique_names(table.schema.names)))


def read_frame(frame: pd.DataFrame, options: ReadOptions, known: Known, account: Account) -> Counts | TextFrame:
    has_names = not isinstance(frame.columns, pd.RangeIndex)  # pandas numbers the columns of a bare matrix
    frame = frame.set_axis(unique_names(list(frame.columns)), axis=1)
    is_numeric = list(map(pd.api.types.is_numeric_dtype, frame.dtypes))
    is_open = not (options.text_column or options.table == "texts" or list(frame.columns) == [known.text_column])
    sample = sample_of(frame) if frame.shape[1] <= 20 or not (all(is_numeric) and is_open) else {}
    # Numbers that have no names of users and items are a matrix, as they are for scikit-learn.
    if long := sample and counttables.find_long_columns(_SOURCE, sample, options, known, by_names=all(is_numeric)):
        return counttables.read_long(_SOURCE, [dict(frame.items())], long, account)
    words = list(frame.columns) if all(is_numeric) and is_open else None
    if words is None and counttables.find_word_columns(_SOURCE, sample, options, known):
        words = list(frame.columns[is_numeric]) or None
    if words is None:
        name, id_column = choose_columns(sample, options, known, account)
        table, own_ids = with_ids(frame.drop(columns=name))
        return TextFrame(frame[name].tolist(), table, id_column or own_ids, name)
    if options.id_column and options.id_column not in ("none", *frame.index.names):
        given = require_column(list(frame.columns), options.id_column, "--id-column")
        words = [word for word in words if word != given]
    if has_names and not _is_sparse(frame):
        head = frame.iloc[:200][words].to_numpy(np.float64, na_value=np.nan)
        words = wide.word_columns(head, words, len(words) < frame.shape[1], options, known, account)
    side = frame.loc[:, ~frame.columns.isin(words)]
    is_bare = side.index.nlevels == 1 and side.index.name is None and side.index.equals(pd.RangeIndex(len(side)))
    if not is_bare:
        side, own_ids = with_ids(side)
        options = replace(options, id_column=options.id_column or own_ids)
    return wide.arrange(_SOURCE, _matrix(frame[words]), words if has_names else None, side, options, known, account)


def from_parts(counts: Any, vocabulary: Any, columns: Any) -> Counts:
    """The work of `Corpus.from_counts`."""
    if (frame := as_frame(counts)) is not None:
        if vocabulary is None and not isinstance(frame.columns, pd.RangeIndex):
            vocabulary = frame.columns
        columns = frame.iloc[:, :0] if columns is None else columns
    found = Counts(as_counts(counts) if frame is None else _matrix(frame))
    if vocabulary is not None:
        found.vocabulary = unique_names(as_vocabulary(vocabulary))
        check_length("The vocabulary", found.vocabulary, found.matrix.shape[1], "columns of the counts")
    if columns is not None:
        try:
            table = pd.DataFrame(columns) if (table := as_frame(columns)) is None else table
        except (ValueError, TypeError) as error:
            raise InputError(f"The columns must be a frame, or lists of one length by name ({error}).") from error
        if len(table) != found.matrix.shape[0]:
            raise InputError(f"The columns have {len(table):,} rows, but the counts have {found.matrix.shape[0]:,}.")
        found.table, found.id_column = with_ids(table.set_axis(unique_names(list(table.columns)), axis=1))
    ids = [] if found.table is None else found.table[found.id_column].tolist()
    found.item_kind = wide.kind_of_items(found.vocabulary or [], ids)
    return found


def _matrix(frame: pd.DataFrame) -> sparse.csr_matrix:
    return as_counts(frame.sparse.to_coo() if _is_sparse(frame) else frame)


def _is_sparse(frame: pd.DataFrame) -> bool:
    return frame.shape[1] > 0 and all(isinstance(kind, pd.SparseDtype) for kind in frame.dtypes)
