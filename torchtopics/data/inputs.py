"""Whatever a user passes as data, recognised and made into a corpus."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Number
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from torchtopics.data.corpus import Corpus
from torchtopics.errors import InputError
from torchtopics.formats.columns import (
    as_documents,
    choose_text_column,
    find_column,
    is_missing,
    to_frame,
    unique_names,
)
from torchtopics.formats.counttables import find_long_columns, read_long
from torchtopics.formats.matrices import as_counts
from torchtopics.formats.options import ReadOptions
from torchtopics.text.counting import Document

NO_DOCUMENTS = "There are no documents. Pass at least one text, list of tokens or row of counts."


@dataclass
class Documents:
    """Texts or lists of tokens that are not counted yet, with their other columns."""

    items: list[Document]
    table: pa.Table | pd.DataFrame | None = None
    id_column: str = "id"
    text_column: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def texts(self) -> list[str] | None:
        return self.items if all(isinstance(item, str) for item in self.items) else None  # type: ignore[return-value]

    def counted(self, counts: sparse.csr_matrix, **more: Any) -> Corpus:
        return Corpus(
            counts,
            texts=self.texts,
            notes=list(self.notes),
            id_column=self.id_column,
            text_column=self.text_column,
            _table=self.table,
            **more,
        )


def recognize(data: Any, text_column: str | None = None, n_words: int | None = None) -> Corpus | Documents:
    """Tell counts from documents. `text_column` and `n_words` are a fitted model's, for data that leaves them open."""
    if isinstance(data, Corpus | Documents):
        return data
    if isinstance(data, str | bytes | PathLike):
        raise InputError(
            "Expected a list of documents, but got a single string or path. "
            "For one text pass [text]; for a file pass Corpus.read(path)."
        )
    if _is_instance(data, "polars", "DataFrame") or isinstance(data, pa.Table):
        data = to_frame(pa.table(data))
    if isinstance(data, pd.DataFrame):
        return _from_frame(data, text_column)
    if sparse.issparse(data) or _is_instance(data, "torch", "Tensor"):
        return Corpus(as_counts(data))
    if isinstance(data, pd.Series):
        found = recognize(data.tolist(), n_words=n_words)
        if isinstance(found, Documents):
            found.table, found.id_column = _with_ids(pd.DataFrame(index=data.index))
        return found
    if _is_instance(data, "polars", "Series"):
        data = data.to_list()
    if hasattr(data, "__array__"):
        data = np.asarray(data)
        if data.dtype.kind not in "OUT" or data.ndim == 0 or (data.ndim > 1 and not _holds_text(data)):
            return Corpus(as_counts(data))
        data = (data[:, 0] if data.shape[1:] == (1,) else data).tolist()
    if isinstance(data, Mapping | set) or not isinstance(data, Iterable):
        raise InputError(f"Expected a list of texts or a matrix of counts, got {type(data).__name__} instead.")
    return _from_items(data, n_words)


def _from_items(data: Iterable[Any], n_words: int | None) -> Corpus | Documents:
    items = list(data)
    if not items:
        raise InputError(NO_DOCUMENTS)
    if any(isinstance(item, str | bytes | dict | set) for item in items):
        return Documents(as_documents(items))
    if sparse.issparse(items[0]):
        return Corpus(as_counts(sparse.vstack(items)))
    if _is_instance(items[0], "torch", "Tensor"):
        return Corpus(as_counts(sys.modules["torch"].stack(items)))
    items = [list(item) if isinstance(item, Iterable) else item for item in items]
    first = next((item[0] if isinstance(item, list) else item for item in items if _has_content(item)), None)
    if isinstance(first, tuple | list):
        return _from_pairs(items, getattr(data, "id2word", None) or getattr(data, "dictionary", None), n_words)
    if isinstance(first, Number | np.bool_):
        return Corpus(as_counts(items))
    if first is not None and not isinstance(first, str):
        raise InputError(f"Documents must be texts, lists of tokens or rows of counts, not {type(first).__name__}.")
    return Documents(as_documents(items))


def _from_pairs(items: list[Any], names: Any, n_words: int | None) -> Corpus:
    """A gensim corpus: each document is a list of (word number, count)."""
    try:
        pairs = np.array([pair for item in items for pair in item], np.float64)
        columns, values = pairs.T
    except (TypeError, ValueError) as error:
        raise InputError("Each document of a gensim corpus must be a list of (word number, count) pairs.") from error
    if (columns != np.rint(columns)).any() or columns.min() < 0:
        raise InputError("The word numbers of a gensim corpus must be whole, and 0 or more.")
    vocabulary = [str(names[column]) for column in range(len(names))] if names else None
    width = len(vocabulary) if vocabulary else max(int(columns.max()) + 1, n_words or 0)
    indptr = np.cumsum([0, *map(len, items)])
    matrix = sparse.csr_matrix((values, columns.astype(np.int64), indptr), shape=(len(items), width))
    return Corpus(as_counts(matrix), vocabulary)


def _from_frame(frame: pd.DataFrame, text_column: str | None) -> Corpus | Documents:
    if len(frame) == 0:
        raise InputError(NO_DOCUMENTS)
    if frame.shape[1] < 10 and (long_columns := find_long_columns(_sample(frame), ReadOptions())):
        return read_long("The frame", [dict(frame.items())], long_columns, [])
    if all(map(pd.api.types.is_numeric_dtype, frame.dtypes)) and list(frame.columns) != [text_column]:
        is_sparse = frame.shape[1] and all(isinstance(kind, pd.SparseDtype) for kind in frame.dtypes)
        counts = as_counts(frame.sparse.to_coo() if is_sparse else frame)
        # pandas numbers the columns of a bare matrix, and those numbers are not words.
        words = None if isinstance(frame.columns, pd.RangeIndex) else unique_names(list(frame.columns))
        table, id_column = _with_ids(pd.DataFrame(index=frame.index))
        return Corpus(counts, words, id_column=id_column, _table=table)
    frame = frame.set_axis(unique_names(list(frame.columns)), axis=1)
    name = choose_text_column(_sample(frame), text_column)
    table, id_column = _with_ids(frame.drop(columns=name))
    return Documents(as_documents(frame[name].tolist()), table, id_column, name, [f"The text is column {name!r}."])


def _sample(frame: pd.DataFrame) -> dict[Any, list[Any]]:
    return {name: values.tolist() for name, values in frame.iloc[:: len(frame) // 200 + 1].items()}


def _with_ids(frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The frame with an id column, which is its own or else its index."""
    id_column = find_column(list(frame.columns), "id")
    if id_column is not None and frame.index.names == [None]:
        return frame.reset_index(drop=True), id_column
    names = unique_names([name or "id" for name in frame.index.names], list(frame.columns))
    return frame.rename_axis(names).reset_index(), id_column or names[0]


def _has_content(item: Any) -> bool:
    return bool(item) if isinstance(item, list) else not is_missing(item)


def _holds_text(array: np.ndarray) -> bool:
    return any(isinstance(value, str) for value in array.flat[:1000])


def _is_instance(data: Any, module: str, name: str) -> bool:
    """Test for a class without importing its library: if nobody has, `data` cannot be one."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))
