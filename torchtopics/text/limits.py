"""How often words occur, and which of them the frequency limits remove."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.formats.matrices import move_columns, row_hashes
from torchtopics.formats.threads import in_threads
from torchtopics.text.options import TextOptions
from torchtopics.text.wordlists import WordList

Parts = Iterable[sparse.csr_matrix]
"""Consecutive blocks of documents, which can be gone through more than once. Later ones may have more columns."""


@dataclass
class Frequencies:
    """Each word's tokens, and its `spread`: how many of the `n_docs` documents that are not empty hold it."""

    words: WordList = field(default_factory=lambda: WordList.of([]))
    totals: np.ndarray = field(default_factory=lambda: np.zeros(0))
    spread: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    n_docs: int = 0

    @classmethod
    def of(
        cls, words: WordList, parts: Parts, skipped: np.ndarray | None = None, targets: np.ndarray | None = None
    ) -> "Frequencies":
        """Of the documents that the mask `skipped` leaves, once column j has gone to `targets[j]`."""

        def with_masks() -> Iterator[tuple[sparse.csr_matrix, Any]]:
            done = 0
            for part in parts:
                yield part, None if skipped is None else ~skipped[done : done + part.shape[0]]
                done += part.shape[0]

        def sums(job: tuple[sparse.csr_matrix, Any]) -> tuple[Any, ...]:
            part = job[0] if job[1] is None else job[0][job[1]]
            return _sums(part if targets is None else move_columns(part, targets, len(words)))

        found = cls(words, np.zeros(len(words)), np.zeros(len(words), np.int64))
        for figures in in_threads(sums, with_masks()):
            found.add_sums(*figures)
        return found

    def add(self, counts: sparse.csr_matrix) -> None:
        self.add_sums(*_sums(counts))

    def add_sums(self, columns: Any, totals: np.ndarray, spread: np.ndarray, counts: sparse.csr_matrix) -> None:
        """Add the figures of some `counts`, which has entries only in the distinct `columns`."""
        if (lacking := counts.shape[1] - len(self.totals)) > 0:
            room = (0, max(lacking, len(self.totals) // 2))
            self.totals, self.spread = np.pad(self.totals, room), np.pad(self.spread, room)
        self.totals[columns] += totals
        self.spread[columns] += spread
        self.n_docs += int(np.count_nonzero(np.diff(counts.indptr)))

    def named(self, words: WordList) -> "Frequencies":
        """With the words of all that was added, and without the room that was kept for more."""
        return Frequencies(words, self.totals[: len(words)], self.spread[: len(words)], self.n_docs)

    def columns(self, wanted: set[str]) -> dict[str, int]:
        """The places of those of some words that were counted, in order."""
        places = np.flatnonzero(self.words.among(wanted))
        return dict(zip(self.words.take(places), places.tolist(), strict=True))

    def totals_of(self, wanted: set[str]) -> dict[str, float]:
        return {word: self.totals[j] for word, j in self.columns(wanted).items()}

    def top(self, n: int) -> dict[str, float]:
        """Those of the `n` commonest words that are more than a Latin letter, with their tokens."""
        places = np.array(self._top(n), int)
        return dict(zip(self.words.take(places), self.totals[places], strict=True))

    def size(self, j: int) -> int:
        """A word's length in letters, where a Chinese character or a Korean syllable is worth three."""
        return sum(3 if character >= "\u3400" else 1 for character in self.words[j])

    def is_prose(self) -> bool:
        """Running text has a long tail of words that occur once, and a few short words that are everywhere.

        Keywords, codes and text that was cleaned already do not.
        """
        first = self._top(300)[:10]
        return bool(
            len(self.words) >= 200
            and np.mean(self.totals == 1) >= 0.25
            and self.spread.max() >= self.n_docs / 4
            and self.totals[first].sum() >= 0.08 * self.totals.sum()
            and sum(self.size(j) <= 3 and self.words[j].isalpha() for j in first) >= 5
        )

    def _top(self, n: int) -> list[int]:
        order = np.argsort(-self.totals)[:n]
        return [
            j for j, word in zip(order.tolist(), self.words.take(order), strict=True) if len(word) > 1 or word > "z"
        ]


def _sums(counts: sparse.csr_matrix) -> tuple[Any, ...]:
    """The arguments of `Frequencies.add_sums`."""
    width = counts.shape[1]
    totals = np.bincount(columns := counts.indices.astype(np.intp), counts.data, width)
    return slice(width), totals, np.bincount(columns, minlength=width), counts


def copies(parts: Parts, targets: np.ndarray) -> np.ndarray:
    """A mask of the documents that repeat an earlier one, once column j has gone to `targets[j]`, or for -1 nowhere."""
    hashes = np.concatenate(list(in_threads(lambda part: row_hashes(move_columns(part, targets, len(targets))), parts)))
    return pd.Series(hashes).duplicated().to_numpy() & (hashes != 0)


class Choice:
    """Which words are `kept`, and why the others are not. It starts from masks of the `reasons` that need no counts."""

    def __init__(self, counted: Frequencies, reasons: Mapping[str, np.ndarray], keep_words: Set[str]) -> None:
        self.counted = counted
        self._reasons, self._codes = list(reasons), np.zeros(len(counted.words), np.int8)  # a reason's place plus one
        for code, which in enumerate(reasons.values(), 1):
            self._codes[which] = code
        self._protected, self.kept = counted.words.among(keep_words), self._codes == 0
        self.common: list[str] = []  # removed for being everywhere, so no news when a later text has them

    def remove(self, which: np.ndarray, reason: str, are_common: bool = False) -> None:
        which = which & self.kept & ~self._protected
        self._reasons.append(reason)
        self._codes[which], self.kept[which] = len(self._reasons), False
        if are_common:
            self.common.extend(self.counted.words.take(which))

    def limit(self, options: TextOptions, by_default: bool) -> None:
        """Apply the limits that are given, and `by_default` the others too."""
        spread, n_docs = self.counted.spread, self.counted.n_docs
        fewest, most = bounds(options, n_docs)
        if by_default and options.min_df is None:
            fewest = (1, 2, 3, 5, 10)[np.searchsorted([50, 1_000, 10_000, 500_000], n_docs, side="right")]
            fewest = fewest if np.count_nonzero(spread[self.kept] >= fewest) >= 50 else 1
        self.remove(spread < fewest, f"{RARE} {fewest:,} documents")
        # Where many words are in most documents, the documents are long or the subjects few: those words matter.
        are_few = np.count_nonzero(spread[self.kept] > n_docs // 2) <= self.kept.sum() / 100
        if by_default and options.max_df is None and n_docs >= 100 and are_few:
            most = n_docs // 2
        self.remove(spread > most, f"{COMMON} {most:,} documents", are_common=True)
        self.kept |= self._protected
        usual = 50_000 if n_docs < 1_000_000 else 100_000
        if self.kept.sum() > (size := options.max_words or (usual if by_default else len(spread))):
            order = np.lexsort((-self.counted.totals, -spread, ~self._protected, ~self.kept))
            self.remove(np.isin(np.arange(len(spread)), order[size:]), f"{SURPLUS} {size:,} most widespread")

    def removed_words(self) -> pa.Table:
        """What `commonest_first` makes `Corpus.removed_words` of. It is an error if no word is left."""
        counted, gone = self.counted, np.flatnonzero(~self.kept)
        removed = {
            "word": counted.words.take(gone).as_text(),
            "count": counted.totals[gone].astype(np.int64),
            "documents": counted.spread[gone],
            "reason": pa.DictionaryArray.from_arrays(self._codes[gone] - 1, pa.array(self._reasons, pa.large_string())),
        }
        if not self.kept.any():
            raise InputError(_why_empty(commonest_first(pa.table(removed))))
        return pa.table(removed)


def commonest_first(removed: pa.Table) -> pd.DataFrame:
    reasons = removed["reason"].cast(pa.large_string())
    return (
        removed.drop_columns("reason").append_column("reason", reasons).sort_by([("count", "descending")]).to_pandas()
    )


RARE, COMMON, SURPLUS = "in fewer than", "in more than", "beyond the"  # how the reasons begin


def bounds(options: TextOptions, n_docs: int) -> tuple[int, int]:
    """The fewest and the most documents that the given limits let a word be in."""
    least, most = options.min_df or 0, n_docs if options.max_df is None else options.max_df
    return (
        int(least if isinstance(least, Integral) else np.ceil(least * n_docs)),
        int(most if isinstance(most, Integral) else most * n_docs),
    )


def _why_empty(removed: pd.DataFrame) -> str:
    if removed.empty:
        return "The vocabulary is empty, because no document has a word in it. Check that you passed the right texts."
    causes = ", ".join(f"{reason} ({n:,})" for reason, n in removed["reason"].value_counts().items())
    return (
        f"The vocabulary is empty, because every word was removed: {causes}. "
        'Loosen min_df and max_df, or set keep_words or language="none".'
    )
