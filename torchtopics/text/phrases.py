"""Phrases: learning them from a corpus, and finding them in a sequence of words.

A learned pair has two content words, which may have a link between them, as in `secretary of state`. It must be in 3
documents (5 from 1,000 documents up, 10 from 10,000 up) and meet `min_df`, have a normalised pointwise mutual
information of 0.5 or more, and come in its order four times as often as in the other. Pairs are learned from evenly
spaced documents with at most about 10 million tokens.

Punctuation parts a phrase's words. Where two phrases overlap, a listed one beats a learned one, and then the longer or
the stronger wins.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress, count, pairwise

import numpy as np
import pandas as pd

from torchtopics.text.scripts import LETTERS

Phrase = tuple[str, ...]

_LEAST_NPMI = 0.5
# The function words that may stand inside a learned phrase, as in `secretary of state` and `Banco de España`.
_LINKS = frozenset({"of", "the", "de", "del", "della", "di", "du", "des", "la", "da", "do", "dos", "van", "von", "für"})
_ARTICLES = frozenset({"the", "la"})  # only after another link


def name_of(words: Sequence[str]) -> str:
    """The words with spaces between, unless they are in scripts that have none and have no gaps between them."""
    return "".join(words) if all(map(LETTERS.fullmatch, words)) else " ".join(filter(None, words))


class PhraseFinder:
    """Finds named phrases. Where two overlap, the one that comes first in `phrases` is taken."""

    def __init__(self, phrases: Mapping[Phrase, str]) -> None:
        starting = defaultdict(list)
        for rank, (words, name) in enumerate(phrases.items()):
            starting[words[:2]].append((rank, list(words), name))
        self._starting = dict(starting)

    def find(self, words: list[str]) -> list[tuple[int, int, str]]:
        """The start, stop and name of each phrase, in order."""
        matches = [
            (rank, start, start + len(phrase), name)
            for start in compress(count(), map(self._starting.__contains__, pairwise(words)))
            for rank, phrase, name in self._starting[words[start], words[start + 1]]
            if words[start : start + len(phrase)] == phrase
        ]
        taken: set[int] = set()
        found = []
        for _, start, stop, name in sorted(matches):
            if taken.isdisjoint(range(start, stop)):
                taken.update(range(start, stop))
                found.append((start, stop, name))
        return sorted(found)

    def join(self, words: list[str]) -> list[str]:
        """The words, with each phrase's name in place of its own."""
        joined, done = [], 0
        for start, stop, name in self.find(words):
            joined += [*words[done:start], name]
            done = stop
        return joined + words[done:]


def learn(
    tokens: np.ndarray,
    ends: np.ndarray,
    words: Sequence[str],
    bases: Sequence[str],
    is_content: np.ndarray,
    fewest: int,
) -> dict[Phrase, str]:
    """Pairs of content words that stand together in `fewest` documents and far more often than by chance, best first.

    Args:
        tokens: The documents one after another, as places in `words`. Each ends with a gap, just before its `ends`.
        bases, is_content: For each of `words`, what it is counted as, and whether that may begin or end a phrase.
    """
    codes, distinct = pd.factorize(np.array(bases, object))
    totals = np.bincount(codes[tokens], minlength=len(distinct))
    pairs = _pairs(tokens, words, is_content & (totals[codes] >= fewest))
    first, last = codes[tokens[pairs[:, 0]]], codes[tokens[pairs[:, 1]]]
    keys, kinds, together = np.unique(first * len(distinct) + last, return_inverse=True, return_counts=True)
    firsts, lasts = np.divmod(keys, len(distinct))
    n_tokens = max(totals.sum(), 2)
    # Normalised pointwise mutual information (Bouma 2009): 0 for words that meet by chance, and 1 if they never part.
    npmi = np.log(together * (n_tokens / totals[firsts] / totals[lasts])) / np.log(n_tokens / together)
    # Words that only share a subject meet in either order.
    reverse = pd.Series(together, keys).reindex(lasts * len(distinct) + firsts, fill_value=0).to_numpy()
    is_good = (together >= fewest) & (npmi >= _LEAST_NPMI) & (together >= 4 * reverse)
    pairs, scores = pairs[is_good[kinds]], npmi[kinds[is_good[kinds]]]
    scores = scores - 1e-6 * (pairs[:, 1] - pairs[:, 0])

    # Of two that share a word, only the better counts here, so that no phrase is learned which is seldom taken.
    shares = pairs[1:, 0] == pairs[:-1, 1]
    loses = np.zeros(len(pairs), bool)
    loses[:-1] = shares & (scores[1:] > scores[:-1])
    loses[1:] |= shares & (scores[1:] <= scores[:-1]) & ~loses[:-1]
    runs = [tokens[start : end + 1].tolist() for start, end in pairs[~loses].tolist()]
    found = pd.DataFrame(
        {
            "phrase": [tuple(bases[token] for token in run) for run in runs],
            "written": [tuple(words[token] for token in run) for run in runs],
            "document": np.searchsorted(ends, pairs[~loses, 0], side="right"),
            "score": scores[~loses],
        }
    )
    found = found[found.groupby("phrase", sort=False)["document"].transform("nunique") >= fewest]
    found["uses"] = found.groupby("written", sort=False)["document"].transform("size")
    best = found.sort_values(["score", "uses"], ascending=False, kind="stable").drop_duplicates("phrase")
    return dict(zip(best["phrase"], map(name_of, best["written"]), strict=True))


def _pairs(tokens: np.ndarray, words: Sequence[str], is_content: np.ndarray) -> np.ndarray:
    """(n, 2) the places of content words with nothing between them, or only one or two links."""
    places = np.flatnonzero(is_content[tokens])
    starts, ends = places[:-1], places[1:]
    is_link, is_article = (np.array([word in kind for word in words]) for kind in (_LINKS, _ARTICLES))
    after, before = tokens[starts + 1], tokens[ends - 1]
    linked = (ends - starts <= 3) & is_link[after] & ~is_article[after] & is_link[before]
    return np.column_stack([starts, ends])[(ends - starts == 1) | linked]
