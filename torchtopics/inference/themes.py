"""What the training documents say about some seed words, before any topic is fitted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, diags

from torchtopics.data import Corpus, Lexicon
from torchtopics.errors import InputError, warn
from torchtopics.inference.documents import Documents

ALONE = 0.2  # what a seed counts for where no other agrees with it
_EXAMPLE = '{"economy": ["tax", "jobs"], "sport": ["match", "team"]}'
_SEARCHED = 1 << 23  # non-zeros searched for seeds
_EXAMPLES = 2048  # documents that stand for all those with a seed


@dataclass(frozen=True)
class Theme:
    """One topic's seeds: the columns of those in the vocabulary, and the number of the others."""

    name: str
    columns: Sequence[int]
    n_unknown: int = 0

    @property
    def n_seeds(self) -> int:
        return len(self.columns) + self.n_unknown


def draw_examples(documents: Documents, columns: np.ndarray, seed: int) -> tuple[csr_matrix, csr_matrix, np.ndarray]:
    """Some random documents with each seed.

    Returns:
        The documents (n, V), each seed's counts in those drawn for it (seeds, n), and the part of all documents that
        has each seed (seeds,).
    """
    size = max(1, len(documents) * _SEARCHED // max(documents.counts.nnz, _SEARCHED))
    pool = documents.read(documents.sample(size, seed))
    holds, rng = pool[:, columns].T.tocsr(), np.random.default_rng(seed)
    rates, most = holds.getnnz(1) / pool.shape[0], max(32, _EXAMPLES // max(8, len(columns)))
    for first, last in pairwise(holds.indptr):
        holds.data[first + rng.permutation(last - first)[most:]] = 0
    holds.eliminate_zeros()
    rows = np.unique(holds.indices)
    return pool[rows], holds[:, rows], rates


def normalized(holds: csr_matrix) -> csr_matrix:
    """Each row over its sum."""
    return (diags(1 / np.maximum(holds.sum(1).A1, 1e-30)) @ holds).tocsr()


def capped(holds: csr_matrix) -> np.ndarray:
    """(non-zeros,) the counts, each at most twice its seed's geometric mean, so that no one document speaks for it."""
    sizes = holds.getnnz(1)
    seeds = np.arange(len(sizes)).repeat(sizes)
    return np.minimum(holds.data, 2 * np.exp(np.bincount(seeds, np.log(holds.data))[seeds] / sizes[seeds]))


def context(examples: csr_matrix, holds: csr_matrix, frequencies: np.ndarray) -> np.ndarray:
    """(V,) the words that are commoner around a theme's seeds than elsewhere, summing to 1.

    A document with several seeds counts for much more. Without taking away the usual words, a topic would start with a
    part of every theme that shares documents with its own, and might keep one.
    """
    parts = normalized(holds)
    weights = parts.sqrt().sum(0).A1 ** 2 - (1 - ALONE) * parts.sum(0).A1
    words = examples.T @ (weights / examples.sum(1).A1)
    words = np.maximum(words / words.sum() - frequencies / frequencies.sum(), 0.1 * words / words.sum())
    return words / words.sum()


def companions(examples: csr_matrix, holds: csr_matrix, frequencies: np.ndarray, n_seeds: int) -> np.ndarray:
    """(V,) weights for the words that often occur with two or more of a theme's seeds, or with its only one.

    A seed that the corpus uses in another sense has companions too, but the other seeds do not share them.
    """
    roots, squares = np.zeros((2, len(frequencies)))
    for first, last in pairwise(holds.indptr):
        near = examples[holds.indices[first:last]]
        lengths, seen = near.sum(1).A1, near.getnnz(0)
        # The documents that have a word, less their sampling error and twice those that would have it by chance.
        excess = seen - 1.5 * np.sqrt(seen) - 2 * lengths.sum() * frequencies / frequencies.sum()
        rates = near.T @ (1 / lengths / len(lengths)) * excess.clip(0) / np.maximum(seen, 1)
        roots, squares = roots + np.sqrt(rates), squares + rates
    return squares if n_seeds == 1 else np.where(roots**2 > 1.001 * squares, roots**2 - squares, 0)


def find_themes(seeds: dict[str, list[str]], corpus: Corpus) -> list[Theme]:
    """The seeds in the corpus's columns, with a warning of those that are not there."""
    lexicon, themes, missing = Lexicon.of(corpus), [], []
    for name, words in seeds.items():
        found = {word: _columns(lexicon, word) for word in words}
        unknown = [word for word in words if not found[word]]
        themes.append(Theme(name, sorted({column for word in words for column in found[word]}), len(unknown)))
        notes = [f"{word!r}{_why_removed(corpus, word)}" for word in unknown]
        for word, columns in found.items():
            used = [lexicon.vocabulary[column] for column in columns] if lexicon.vocabulary else [word]
            if columns and used != [word] and len(" ".join(used).replace("_", " ").split()) < len(word.split()):
                notes.append(f"part of {word!r} (read as {' '.join(used)!r})")
        if notes:
            missing.append(f"{', '.join(notes)} for {name!r}")
    if missing:
        message = (
            f"These seed words are not in the vocabulary, and go unused: {'; '.join(missing)}. "
            "Check their spelling and form, or keep removed words with keep_words."
        )
        warn(message)
    return themes


def _columns(lexicon: Lexicon, word: str) -> list[int]:
    if lexicon.vocabulary is not None:
        return lexicon.word_ids(word)
    if not word.isdecimal() or int(word) >= lexicon.n_words:
        raise InputError(
            f"These counts have no vocabulary, so the seed {word!r} means nothing. Fit on texts or on counts with "
            f"their words, or give column numbers from 0 to {lexicon.n_words - 1:,} as seeds."
        )
    return [int(word)]


def _why_removed(corpus: Corpus, word: str) -> str:
    removed = corpus.removed_words
    reasons = removed["reason"][removed["word"].isin([word, word.lower()])]
    return f" (removed: {reasons.iloc[0]})" if len(reasons) else ""


def checked_seeds(seed_words: Any, n_topics: int) -> dict[str, list[str]]:
    given = {} if seed_words is None else seed_words
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name.strip() for name in given):
        raise InputError(f"seed_words must map each topic's name to its words, as in {_EXAMPLE}.")
    seeds = {}
    for name, words in given.items():
        words = [words] if isinstance(words, str) or not isinstance(words, Collection) else list(words)
        if not words or not all(isinstance(word, str | Integral) for word in words):
            raise InputError(f"The seed words of {name!r} must be a list of one or more words, as in {_EXAMPLE}.")
        seeds[str(name)] = sorted(set(map(str, words)))
    if seeds and len(seeds) > n_topics:
        raise InputError(
            f"seed_words names {len(seeds)} topics, but there are {n_topics} in all. Ask for {len(seeds)} "
            "topics or more, best with some to spare for the rest of the corpus."
        )
    return seeds
