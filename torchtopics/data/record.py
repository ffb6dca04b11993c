"""The fields of a corpus, and the figures that follow from them. A store holds exactly these."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from torchtopics.data.summary import Summary
from torchtopics.formats.columns import to_frame
from torchtopics.formats.found import Counts
from torchtopics.formats.layout import Account, Layout, Skipped
from torchtopics.formats.matrices import row_hashes
from torchtopics.text.limits import commonest_first
from torchtopics.text.words import Pipeline

BLOCK = 1 << 20


@dataclass(eq=False, repr=False)
class Record:
    """`Corpus` describes the fields."""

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
    layout: Layout | None = None
    skipped: list[Skipped] = field(default_factory=list)
    _is_part: bool = False  # of a user's documents, whose gaps are noted for the whole
    uploaded: Any = field(default=None, init=False)  # a fit's own copy holds the counts on a card, until it takes them

    @classmethod
    def of(cls, found: Counts, account: Account) -> Self:
        """The counts that a reader found, with its account of how it read them."""
        return cls(
            found.matrix,
            found.vocabulary,
            default_weighting=found.weighting,
            id_column=found.id_column,
            item_kind=found.item_kind,
            _table=found.table,
            **account.for_corpus(),
        )

    @cached_property
    def columns(self) -> pd.DataFrame:
        """A row a document: its id and every column but the text."""
        if self._table is None or isinstance(self._table, range):
            rows = self._table or range(len(self))
            return pd.DataFrame({self.id_column: np.arange(rows.start, rows.stop)})
        return self._table if isinstance(self._table, pd.DataFrame) else to_frame(self._table)

    @cached_property
    def removed_words(self) -> pd.DataFrame:
        """The word, count, documents and reason of each word that was removed, commonest first."""
        if self._removed is None:
            return pd.DataFrame(columns=["word", "count", "documents", "reason"])
        return self._removed if isinstance(self._removed, pd.DataFrame) else commonest_first(self._removed)

    def __len__(self) -> int:
        return self.counts.shape[0]

    def summary(self) -> Summary:
        return self._summary

    def fingerprint(self) -> str:
        """A hash of the counts, their order and the vocabulary."""
        return self._fingerprint

    # A store holds these three, and sets them when it is opened.

    @cached_property
    def hashes(self) -> np.ndarray:
        return row_hashes(self.counts)

    @cached_property
    def _summary(self) -> Summary:
        hashes = np.sort(self.hashes)
        filled = hashes[np.searchsorted(hashes, np.uint64(1)) :]
        commonest = self.removed_words.groupby("reason", sort=False).head(8)
        return Summary(
            documents=len(self),
            tokens=round(self.counts.data.sum(dtype=np.float64)),
            vocabulary=self.counts.shape[1],
            empty=len(self) - len(filled),
            duplicates=int(np.count_nonzero(filled[1:] == filled[:-1])),
            removed=[(word, int(count), reason) for word, count, _, reason in commonest.itertuples(index=False)],
            skipped=self.skipped,
        )

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint_of(self.counts.shape, self.vocabulary, self.hashes)


def fingerprint_of(shape: Sequence[int], vocabulary: list[str] | None, hashes: np.ndarray) -> str:
    digest = hashlib.sha256(json.dumps([[int(size) for size in shape], vocabulary]).encode())
    digest.update(hashes.data)
    return digest.hexdigest()[:32]
