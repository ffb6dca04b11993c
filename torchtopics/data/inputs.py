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

from torchtopics.data.record import Record
from torchtopics.errors import InputError
from torchtopics.formats.cells import from_anndata, is_anndata
from torchtopics.formats.columns import are_texts, as_documents, is_missing, with_ids
from torchtopics.formats.found import Counts, Known
from torchtopics.formats.frames import as_frame, read_frame
from torchtopics.formats.layout import Account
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
    account: Account = field(default_factory=Account)  # the batches of one source share theirs

    @property
    def texts(self) -> list[str] | None:
        return self.items if are_texts(self.items) else None  # type: ignore[return-value]

    def counted(self, counts: sparse.csr_matrix, **more: Any) -> Record:
        about = self.account.for_corpus()
        about["notes"] += self.notes
        about |= {"id_column": self.id_column, "text_column": self.text_column, "_table": self.table}
        return Record(counts, texts=self.texts, **about | more)


def recognize(data: Any, known: Known | None = None, numbers_its_words: bool = False) -> Record | Documents:
    """Tell counts from documents. The other arguments are a fitted model's, for data that leaves them open.

    A model that `numbers_its_words` chose its own vocabulary, so no dictionary of the user's has the same numbers.
    """
    if isinstance(data, Record | Documents):
        return data
    if isinstance(data, str | bytes | PathLike):
        raise InputError(
            "Expected a list of documents, but got a single string or path. "
            "For one text pass [text]; for a file pass Corpus.read(path)."
        )
    known = known or Known()
    if not isinstance(data, list) and (found := from_table(data, ReadOptions(), known)) is not None:
        return found
    if sparse.issparse(data) or _is_instance(data, "torch", "Tensor"):
        return Record(as_counts(data))
    if isinstance(data, pd.Series):
        found = recognize(data.tolist(), known._replace(text_column=None), numbers_its_words)
        if isinstance(found, Documents):
            found.table, found.id_column = with_ids(pd.DataFrame(index=data.index))
        return found
    if _is_instance(data, "polars", "Series"):
        data = data.to_list()
    if isinstance(data, pa.Array | pa.ChunkedArray):
        data = data.to_pylist()
    if hasattr(data, "__array__"):
        data = np.asarray(data)
        if data.dtype.kind not in "OUT" or data.ndim == 0 or (data.ndim > 1 and not _holds_text(data)):
            return Record(as_counts(data))
        data = (data[:, 0] if data.shape[1:] == (1,) else data).tolist()
    if isinstance(data, Mapping) and hasattr(data, "column_names"):
        raise InputError(f"This data set has the splits {', '.join(map(str, data))}. Pass one of them.")
    if isinstance(data, Mapping | set) or not isinstance(data, Iterable):
        raise InputError(f"Expected a list of texts or a matrix of counts, got {type(data).__name__} instead.")
    return _from_items(data, known.n_words, numbers_its_words)


def from_table(data: Any, options: ReadOptions, known: Known) -> Record | Documents | None:
    """A frame or an AnnData object, read as a file would be. None for anything else."""
    account = Account()
    if is_anndata(data):
        found: Any = from_anndata(data, options, known, account)
    elif (frame := as_frame(data)) is None:
        return None
    elif len(frame) == 0:
        raise InputError(NO_DOCUMENTS)
    else:
        found = read_frame(frame, options, known, account)
    account.settle(passage_words=options.passage_words)
    account.note_unused(options)
    if isinstance(found, Counts):
        return Record.of(found, account)
    return Documents(as_documents(found.values), found.table, found.id_column, found.text_column, account=account)


def _from_items(data: Iterable[Any], n_words: int | None, numbers_its_words: bool) -> Record | Documents:
    items = list(data)
    if not items:
        raise InputError(NO_DOCUMENTS)
    if any(isinstance(item, str | bytes | dict | set) for item in items):
        return Documents(as_documents(items))
    if sparse.issparse(items[0]):
        return Record(as_counts(sparse.vstack(items)))
    if _is_instance(items[0], "torch", "Tensor"):
        return Record(as_counts(sys.modules["torch"].stack(items)))
    items = [list(item) if isinstance(item, Iterable) else item for item in items]
    first = next((item[0] if isinstance(item, list) else item for item in items if _has_content(item)), None)
    if isinstance(first, tuple | list):
        names = getattr(data, "id2word", None) or getattr(data, "dictionary", None)
        if numbers_its_words and not names:
            raise InputError(
                "These bags of words are numbered by another dictionary than the model's vocabulary. Pass the lists "
                "of tokens, or a matrix with its words as Corpus.from_counts(counts, vocabulary)."
            )
        return _from_pairs(items, names, n_words)
    if isinstance(first, Number | np.bool_):
        return Record(as_counts(items))
    if first is not None and not isinstance(first, str):
        raise InputError(f"Documents must be texts, lists of tokens or rows of counts, not {type(first).__name__}.")
    return Documents(as_documents(items))


def _from_pairs(items: list[Any], names: Any, n_words: int | None) -> Record:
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
    return Record(as_counts(matrix), vocabulary)


def _has_content(item: Any) -> bool:
    return bool(item) if isinstance(item, list) else not is_missing(item)


def _holds_text(array: np.ndarray) -> bool:
    return any(isinstance(value, str) for value in array.flat[:1000])


def _is_instance(data: Any, module: str, name: str) -> bool:
    """Test for a class without importing its library: if nobody has, `data` cannot be one."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))
