"""A saved model's topics, read with NumPy alone. Importing torch would take several times as long as all the rest."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import torchtopics
from torchtopics import storage
from torchtopics.cli.runs import topic_model
from torchtopics.models import ranking


class SavedTopics:
    """The attributes of `Fitted` that describe topics, from the files of docs/reference.md in any of their versions."""

    def __init__(self, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """Call it within `storage.refusing`."""
        self.kind, self.prior, lexicon = description["model"], arrays.__getitem__, description["lexicon"]
        self._counts, self._totals = arrays["topics.table"].T, arrays["topics.totals"]
        self._are_genes, (n_topics, n_words) = lexicon.get("item_kind") == "genes", self._counts.shape
        self.vocabulary = list(map(str, lexicon["vocabulary"] or range(n_words)))
        self.topic_names = list(map(str, description["topic_names"]))
        chances = arrays.get("topics.recurrence", np.full(n_topics, -1))
        self.recurrence = np.where(chances < 0, np.nan, chances)
        fits = self._totals.shape == chances.shape == (len(self.topic_names),) == (n_topics,)
        if not fits or len(self.vocabulary) != n_words or not all(np.isfinite(one).all() for one in arrays.values()):
            raise ValueError("its tensors are not finite, or do not fit its topics and its vocabulary")
        tokens = self._totals - arrays["topics.prior"].sum()
        if self.kind != "NaiveBayes":  # whose extra prior is its labelled documents
            seeds = arrays["topics.extra_prior"].sum(0)
            tokens[: len(seeds)] -= seeds
        self.token_shares = tokens.clip(1e-6) / tokens.clip(1e-6).sum()

    @cached_property
    def components(self) -> np.ndarray:
        return self._counts / self._totals[:, None]

    @cached_property
    def _telling(self) -> np.ndarray:
        return ranking.gene_scores(self.components, self.vocabulary) if self._are_genes else self._counts

    def top_columns(self, n: int) -> np.ndarray:
        return ranking.top_columns(self._counts, n)

    def telling_columns(self, n: int) -> np.ndarray:
        return ranking.top_columns(self._telling, n)

    @property
    def default_names(self) -> list[str]:
        """Where words tie, any order of them is the default, since the saved name has the one that torch chose."""
        columns = self.telling_columns(ranking.NAME_WORDS)
        names = ranking.default_names(columns, self.vocabulary)
        for k, (saved, scores) in enumerate(zip(self.topic_names, self._telling, strict=True)):
            starts = {str(k)}
            for column in columns[k]:
                tied = np.flatnonzero(scores == scores[column])
                longer = (f"{start}_{self.vocabulary[v]}" for start in starts for v in tied)
                starts = set(filter(saved.startswith, longer))
            names[k] = saved if saved in starts else names[k]
        return names


def read_topics(folder: Path) -> Any:
    """`SavedTopics` for the package's own topic models. Any other kind is for `load` to open, or to refuse."""
    description, arrays = storage.read_model(folder, "numpy")
    with storage.refusing(folder / storage.MODEL_JSON):
        if description["model"] in torchtopics.MODELS.values() and not description.get("own_class"):
            return SavedTopics(description, arrays)
    return topic_model(folder, "cpu").record
