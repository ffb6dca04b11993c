"""A collection of documents as counts, with all that travels beside them."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from torchtopics.data import building, reading, store
from torchtopics.data.record import BLOCK, Record
from torchtopics.errors import InputError
from torchtopics.formats.columns import StoredTexts, require_column, take, to_frame
from torchtopics.formats.frames import from_parts
from torchtopics.formats.layout import Account
from torchtopics.formats.matrices import scramble, take_rows
from torchtopics.formats.sources import Sources
from torchtopics.text.options import TextOptions


class Corpus(Record):
    """Get one from `Corpus.read(path)` or `Corpus.from_counts(counts)`.

    Attributes:
        counts: CSR matrix of documents x V, float32. It is read-only when mapped from a store.
        vocabulary: The V words, or None for a bare matrix.
        texts: The documents as they were read, or None if they came as counts or tokens.
        pipeline: How the texts were cut into words, or None.
        default_weighting: "binary" for user-item tables, else "counts".
        notes: Sentences about the choices that were made in reading.
        unknown_tokens: The tokens dropped as outside a model's vocabulary.
        item_kind: What the columns are: "words", "genes", or "integers" for a long table's numeric item ids.
        deduplicate: Whether a fit leaves out the rows in `copies()`.
        layout: How the data was read, or None if it came as a list or a matrix.
        skipped: The rows and files that are not documents, by reason.
    """

    @classmethod
    def read(cls, path: Any, **options: Any) -> "Corpus":
        """Read a file, a folder, a store, a pattern, a list of those, or "-" for standard input.

        The options are the fields of `ReadOptions` and `TextOptions`. A frame or an AnnData object takes them too.
        """
        return cls.around(reading.read(path, options))

    @classmethod
    def from_counts(cls, counts: Any, vocabulary: Any = None, columns: Any = None) -> "Corpus":
        """A corpus of a matrix of documents x words.

        Args:
            counts: A SciPy, NumPy or torch matrix, or a frame whose column names are the words.
            vocabulary: The words in order, or a mapping between words and their columns.
            columns: A frame, or a mapping from names to lists, with a row a document. The ids are its column `id`,
                or else its index.
        """
        return cls.of(from_parts(counts, vocabulary, columns), Account())

    @classmethod
    def around(cls, record: Record) -> "Corpus":
        """A record as a corpus. Unlike `replace`, this keeps the hashes and the summary that a store holds."""
        if isinstance(record, cls):
            return record
        corpus = cls.__new__(cls)
        vars(corpus).update(vars(record))
        return corpus

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a store, which `Corpus.read` opens at once. The folder must not hold anything yet."""
        store.save(self, Path(folder))

    def column(self, name: str) -> pd.Series:
        """One of `columns`, found in any case, without converting the others."""
        if isinstance(self._table, pa.Table):
            name = require_column(self._table.schema.names, name, "this corpus")
            return to_frame(self._table.select([name]))[name]
        return self.columns[require_column(list(self.columns), name, "this corpus")]

    @property
    def ids(self) -> pd.Series:
        return self.column(self.id_column)

    @property
    def shape(self) -> tuple[int, int]:
        """That of `counts`. With it, scikit-learn's splitters take rows of a corpus as they do of an array."""
        return self.counts.shape

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} documents x {self.counts.shape[1]:,} words)"

    def __getitem__(self, rows: Any) -> "Corpus":
        """The documents at a row, a slice, a list of rows or a Boolean mask, copied into memory."""
        rows = self._positions(rows)
        table = range(len(self)) if self._table is None else self._table
        if isinstance(table, pa.Table):
            table = take(table, rows)
        elif isinstance(table, pd.DataFrame):
            table = table.iloc[rows].reset_index(drop=True)
        elif isinstance(rows, range):
            table = table[rows.start : rows.stop]
        else:
            table = pd.DataFrame({self.id_column: rows + table.start})
        texts = self.texts
        if isinstance(texts, StoredTexts):
            texts = StoredTexts(take(texts.table, rows))
        elif texts is not None:
            texts = [texts[row] for row in rows]
        return replace(self, counts=take_rows(self.counts, rows), texts=texts, unknown_tokens=0, _table=table)

    def chunks(self, n_docs: int) -> Iterator["Corpus"]:
        """Consecutive pieces of at most `n_docs` documents."""
        for start in range(0, len(self), n_docs):
            yield self[start : start + n_docs]

    def copies(self) -> np.ndarray:
        """The sorted rows that repeat the counts of an earlier row that is not empty."""
        is_copy = self.hashes != 0
        is_copy[np.unique(self.hashes, return_index=True)[1]] = False
        return np.flatnonzero(is_copy)

    def validation_rows(self, n: int, seed: int | None = 0) -> np.ndarray:
        """About `n` random non-empty rows, sorted, that leave no exact duplicate behind.

        Rows are drawn by a hash of their counts, so duplicates are drawn together. One that is repeated often enough
        to sway the held-out score is never drawn.
        """
        salt = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
        keys, highest = np.zeros(0, np.uint64), np.uint64(2**64 - 1)
        sizes: np.ndarray = np.zeros(0)
        for _, block in self._hash_blocks():
            drawn = scramble(block[block != 0] ^ salt)
            drawn, copies = np.unique(drawn[drawn <= highest], return_counts=True)
            keys, places = np.unique(np.concatenate([keys, drawn[: 2 * n + 1]]), return_inverse=True)
            sizes = np.bincount(places, np.concatenate([sizes, copies[: 2 * n + 1]]))
            if len(keys) > 2 * n:
                keys, sizes, highest = keys[: 2 * n + 1], sizes[: 2 * n + 1], keys[2 * n]
        sizes[sizes > max(n // 4, 2)] = 0
        keys = keys[(sizes > 0) & (np.cumsum(sizes) - sizes < n)]
        rows = [np.zeros(0, np.int64)]
        for start, block in self._hash_blocks():
            low = np.flatnonzero((drawn := scramble(block ^ salt)) <= highest)
            rows.append(start + low[np.isin(drawn[low], keys)])
        return np.concatenate(rows)

    def _hash_blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        for start in range(0, len(self), BLOCK):
            yield start, self.hashes[start : start + BLOCK]

    def _positions(self, rows: Any) -> range | np.ndarray:
        if isinstance(rows, tuple) and len(rows) == 2 and rows[1] is Ellipsis:
            rows = rows[0]
        if isinstance(rows, slice):
            span = range(len(self))[rows]
            return range(span.start, span.start + len(span)) if span.step == 1 else np.array(span, np.int64)
        rows = np.atleast_1d(np.asarray(rows))
        if rows.dtype == bool and rows.shape == (len(self),):
            return np.flatnonzero(rows)
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            raise InputError(f"Choose documents by row numbers, a slice, or a Boolean mask of length {len(self)}.")
        rows = rows.astype(np.int64)
        if ((rows < -len(self)) | (rows >= len(self))).any():
            raise IndexError(f"A row is out of range for a corpus of {len(self):,} documents.")
        return np.where(rows < 0, rows + len(self), rows)


def as_corpus(data: Any, options: TextOptions | None = None) -> Corpus:
    """A corpus to fit on. Texts and tokens get a vocabulary by `options`; counts keep the columns that they leave."""
    return Corpus.around(building.as_corpus(data, options))


def prepare(path: Sources, out: str | PathLike[str], **options: Any) -> Corpus:
    """Count files into a new store at `out`, and open it. They pass through in batches, in bounded memory."""
    return Corpus.around(reading.prepare(path, out, **options))
