"""A collection of documents as counts, with all that travels beside them."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from torchtopics.data.summary import Summary
from torchtopics.errors import InputError
from torchtopics.formats.columns import StoredTexts, require_column, take, to_frame
from torchtopics.formats.matrices import row_hashes, scramble, take_rows
from torchtopics.text.words import Pipeline

_BLOCK = 1 << 20


@dataclass(eq=False, repr=False)
class Corpus:
    """Get one from `Corpus.read(path)`.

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
    """

    counts: sparse.csr_matrix
    vocabulary: list[str] | None = None
    texts: Sequence[str] | None = None
    pipeline: Pipeline | None = None
    default_weighting: str = "counts"
    notes: list[str] = field(default_factory=list)
    unknown_tokens: int = 0
    id_column: str = "id"
    text_column: str | None = None
    _table: pa.Table | pd.DataFrame | range | None = None  # a range, or None for all rows, stands for row numbers
    _removed: pa.Table | pd.DataFrame | None = None
    item_kind: str = "words"
    deduplicate: bool = False

    @classmethod
    def read(cls, path: str | PathLike[str], **options: Any) -> "Corpus":
        """Read a file, a folder or a store. The options are the fields of `ReadOptions` and `TextOptions`."""
        from torchtopics.data.reading import read

        return read(Path(path), options)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a store, which `Corpus.read` opens at once. The folder must not hold anything yet."""
        from torchtopics.data.store import save

        save(self, Path(folder))

    @cached_property
    def columns(self) -> pd.DataFrame:
        """A row a document: its id and every column but the text."""
        if self._table is None or isinstance(self._table, range):
            rows = self._table or range(len(self))
            return pd.DataFrame({self.id_column: np.arange(rows.start, rows.stop)})
        return self._table if isinstance(self._table, pd.DataFrame) else to_frame(self._table)

    def column(self, name: str) -> pd.Series:
        """One of `columns`, found in any case, without converting the others."""
        if isinstance(self._table, pa.Table):
            name = require_column(self._table.schema.names, name, "this corpus")
            return to_frame(self._table.select([name]))[name]
        return self.columns[require_column(list(self.columns), name, "this corpus")]

    @property
    def ids(self) -> pd.Series:
        return self.column(self.id_column)

    @cached_property
    def removed_words(self) -> pd.DataFrame:
        """The word, count, documents and reason of each word that was removed, commonest first."""
        if self._removed is None:
            return pd.DataFrame(columns=["word", "count", "documents", "reason"])
        return self._removed if isinstance(self._removed, pd.DataFrame) else self._removed.to_pandas()

    def __len__(self) -> int:
        return self.counts.shape[0]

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

    def summary(self) -> Summary:
        return self._summary

    def fingerprint(self) -> str:
        """A hash of the counts, their order and the vocabulary."""
        return self._fingerprint

    def copies(self) -> np.ndarray:
        """The sorted rows that repeat the counts of an earlier row that is not empty."""
        is_copy = self._hashes != 0
        is_copy[np.unique(self._hashes, return_index=True)[1]] = False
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
            drawn = drawn[drawn <= highest]
            keys, places = np.unique(np.concatenate([keys, drawn]), return_inverse=True)
            sizes = np.bincount(places, np.concatenate([sizes, np.ones(len(drawn))]))
            if len(keys) > 2 * n:
                keys, sizes, highest = keys[: 2 * n + 1], sizes[: 2 * n + 1], keys[2 * n]
        sizes[sizes > max(n // 4, 2)] = 0
        keys = keys[(sizes > 0) & (np.cumsum(sizes) - sizes < n)]
        rows = [start + np.flatnonzero(np.isin(scramble(block ^ salt), keys)) for start, block in self._hash_blocks()]
        return np.concatenate([np.zeros(0, np.int64), *rows])

    # A store holds these three, and sets them when it is opened.

    @cached_property
    def _hashes(self) -> np.ndarray:
        edges = np.searchsorted(self.counts.indptr, np.arange(_BLOCK, self.counts.nnz, _BLOCK)).tolist()
        blocks = map(range, [0, *edges], [*edges, len(self)])
        return np.concatenate([row_hashes(take_rows(self.counts, rows)) for rows in blocks])

    @cached_property
    def _summary(self) -> Summary:
        hashes = np.sort(self._hashes)
        filled = hashes[np.searchsorted(hashes, np.uint64(1)) :]
        commonest = self.removed_words.groupby("reason", sort=False).head(8)
        return Summary(
            documents=len(self),
            tokens=round(self.counts.data.sum(dtype=np.float64)),
            vocabulary=self.counts.shape[1],
            empty=len(self) - len(filled),
            duplicates=int(np.count_nonzero(filled[1:] == filled[:-1])),
            removed=[(word, int(count), reason) for word, count, _, reason in commonest.itertuples(index=False)],
        )

    @cached_property
    def _fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps([[int(size) for size in self.counts.shape], self.vocabulary]).encode())
        digest.update(self._hashes.data)
        return digest.hexdigest()[:32]

    def _hash_blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        for start in range(0, len(self), _BLOCK):
            yield start, self._hashes[start : start + _BLOCK]

    def _positions(self, rows: Any) -> range | np.ndarray:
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
