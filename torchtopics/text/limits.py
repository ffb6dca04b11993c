"""How often words occur, and which of them the frequency limits remove."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import compress, count
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.formats.matrices import move_columns, row_hashes
from torchtopics.text.options import TextOptions

Parts = Iterable[sparse.csr_matrix]
"""Consecutive blocks of documents, which can be gone through more than once. Later ones may have more columns."""


@dataclass
class Frequencies:
    """Each word's tokens, and its `spread`: how many of the `n_docs` documents that are not empty hold it."""

    words: list[str] = field(default_factory=list)
    totals: np.ndarray = field(default_factory=lambda: np.zeros(0))
    spread: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    n_docs: int = 0

    @classmethod
    def of(cls, words: list[str], parts: Parts, skipped: np.ndarray | None = None) -> "Frequencies":
        """Of the documents that the mask `skipped` leaves."""
        found, done = cls(words, np.zeros(len(words)), np.zeros(len(words), np.int64)), 0
        for part in parts:
            found.add(part if skipped is None else part[~skipped[done : done + part.shape[0]]])
            done += part.shape[0]
        return found

    def add(self, counts: sparse.csr_matrix) -> None:
        if (grown := counts.shape[1] - len(self.totals)) > 0:
            self.totals, self.spread = np.pad(self.totals, (0, grown)), np.pad(self.spread, (0, grown))
        self.totals[: counts.shape[1]] += counts.T @ np.ones(counts.shape[0], np.float32)
        np.add.at(self.spread, counts.indices, 1)
        self.n_docs += int(np.count_nonzero(np.diff(counts.indptr)))

    def columns(self, wanted: set[str]) -> dict[str, int]:
        """The places of those of some words that were counted, in order."""
        return {self.words[j]: j for j in compress(count(), map(wanted.__contains__, self.words))}

    def totals_of(self, wanted: set[str]) -> dict[str, float]:
        return {word: self.totals[j] for word, j in self.columns(wanted).items()}

    def top(self, n: int) -> dict[str, float]:
        """Those of the `n` commonest words that are more than a Latin letter, with their tokens."""
        return {self.words[j]: self.totals[j] for j in self._top(n)}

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
        order = np.argsort(-self.totals)[:n].tolist()
        return [j for j in order if len(self.words[j]) > 1 or self.words[j] > "z"]


def copies(parts: Parts, targets: np.ndarray) -> np.ndarray:
    """A mask of the documents that repeat an earlier one, once column j has gone to `targets[j]`, or for -1 nowhere."""
    hashes = np.concatenate([row_hashes(move_columns(part, targets, len(targets))) for part in parts])
    return pd.Series(hashes).duplicated().to_numpy() & (hashes != 0)


class Choice:
    """Which words are `kept`, and why the others are not. It starts from the `reasons` that need no counting."""

    def __init__(self, counted: Frequencies, reasons: Iterable[str | None], keep_words: Collection[str]) -> None:
        self.counted = counted
        self._words, self._reasons = np.array(counted.words, object), np.array(list(reasons), object)
        self._protected = np.zeros(len(self._words), bool)
        if keep_words:
            self._protected[:] = list(map(keep_words.__contains__, counted.words))
        self.kept = np.equal(self._reasons, None)  # type: ignore[call-overload]
        self.common: list[str] = []  # removed for being everywhere, so no news when a later text has them

    def remove(self, which: np.ndarray, reason: str, are_common: bool = False) -> None:
        which = which & self.kept & ~self._protected
        self._reasons[which], self.kept[which] = reason, False
        if are_common:
            self.common.extend(self._words[which])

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

    def removed_words(self) -> pd.DataFrame:
        """The table of `Corpus.removed_words`. It is an error if no word is left."""
        totals, order = self.counted.totals, np.flatnonzero(~self.kept)
        order = order[np.argsort(-totals[order], kind="stable")]
        figures = {"count": totals[order].astype(np.int64), "documents": self.counted.spread[order]}
        removed = pd.DataFrame({"word": self._words[order], **figures, "reason": self._reasons[order]})
        if not self.kept.any():
            raise InputError(_why_empty(removed))
        return removed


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
