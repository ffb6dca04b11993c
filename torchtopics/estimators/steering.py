"""Seeded topics."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from torchtopics.data import Corpus, Lexicon
from torchtopics.errors import DataWarning, InputError
from torchtopics.estimators import checks
from torchtopics.estimators.base import BaseTopicEstimator
from torchtopics.inference.seeds import SeededTrainer
from torchtopics.inference.themes import Theme
from torchtopics.inference.trainer import Trainer
from torchtopics.models.base import TopicModel

_EXAMPLE = '{"economy": ["tax", "jobs"], "sport": ["match", "team"]}'


@dataclass(repr=False, eq=False, kw_only=True)
class Steering(BaseTopicEstimator):
    """Seeded topics.

    Args:
        seed_words: Names, each with a few words. They become the first topics, in their order and under their names.
        seed_strength: Scales the seeds' weight in the word prior.
    """

    seed_words: Mapping[str, Sequence[str]] | None = None
    seed_strength: float = 1.0

    def _trainer(self, corpus: Corpus, y: Any = None) -> Trainer:
        seeds, strength = self._checked_seeds(), checks.positive_number("seed_strength", self.seed_strength)
        if not seeds:
            return super()._trainer(corpus, y)
        themes = _themes(seeds, corpus)
        return SeededTrainer(*self._started(corpus), themes=themes, strength=strength)

    def _checked_seeds(self) -> dict[str, list[str]]:
        given = {} if self.seed_words is None else self.seed_words
        if not isinstance(given, Mapping) or not all(isinstance(name, str) and name.strip() for name in given):
            raise InputError(f"seed_words must map each topic's name to its words, as in {_EXAMPLE}.")
        seeds = {}
        for name, words in given.items():
            words = [words] if isinstance(words, str) or not isinstance(words, Collection) else list(words)
            if not words or not all(isinstance(word, str | Integral) for word in words):
                raise InputError(f"The seed words of {name!r} must be a list of one or more words, as in {_EXAMPLE}.")
            seeds[str(name)] = sorted(set(map(str, words)))
        if seeds and len(seeds) > self._n_topics():
            raise InputError(
                f"seed_words names {len(seeds)} topics, but there are {self.n_topics} in all. Ask for {len(seeds)} "
                "topics or more, best with some to spare for the rest of the corpus."
            )
        return seeds

    def _identity(self, corpus: Corpus, y: Any = None, continued: bool = False) -> dict[str, Any]:
        """Mappings are equal in any order, but the order numbers the topics."""
        return super()._identity(corpus, y, continued) | {"the seeded topics": list(self._checked_seeds()) or None}

    def _adopt(self, module: TopicModel, *arguments: Any) -> None:
        super()._adopt(module, *arguments)
        self._seed_names = list(map(str, self.seed_words or ()))[: module.topics.n_seeded]

    def _default_names(self) -> list[str]:
        return [*self._seed_names, *super()._default_names()[len(self._seed_names) :]]


def _themes(seeds: dict[str, list[str]], corpus: Corpus) -> list[Theme]:
    """The seeds in the corpus's columns, with a warning of those that are not there."""
    lexicon, themes, missing = Lexicon.of(corpus), [], []
    for name, words in seeds.items():
        found = {word: _columns(lexicon, word) for word in words}
        unknown = [word for word in words if not found[word]]
        themes.append(Theme(name, sorted({column for word in words for column in found[word]}), len(unknown)))
        notes = [f"{word!r}{_why_removed(corpus, word)}" for word in unknown]
        for word, columns in found.items():
            used = [lexicon.vocabulary[column] for column in columns] if lexicon.vocabulary else [word]
            if columns and used != [word] and len(columns) < len(word.split()):
                notes.append(f"part of {word!r} (read as {' '.join(used)!r})")
        if notes:
            missing.append(f"{', '.join(notes)} for {name!r}")
    if missing:
        message = (
            f"These seed words are not in the vocabulary, and go unused: {'; '.join(missing)}. "
            "Check their spelling and form, or keep removed words with keep_words."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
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
