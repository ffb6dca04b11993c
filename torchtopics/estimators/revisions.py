"""What a run does to a model that is fitted already: it adds documents to it, or changes its topics."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from torchtopics.data import Corpus
from torchtopics.data.covariates import Covariates
from torchtopics.data.growth import grown_corpus
from torchtopics.data.structure import Structure
from torchtopics.errors import InputError, positive_number, whole_number
from torchtopics.fitted import Fitted
from torchtopics.inference.continuation import Continuation, Settling, settling_schedule
from torchtopics.inference.documents import Documents
from torchtopics.inference.memory import check_memory
from torchtopics.inference.new_topics import N_CANDIDATES, halve_topic, new_themes
from torchtopics.inference.rewording import Rewording
from torchtopics.inference.schedule import Schedule
from torchtopics.models.base import TopicModel
from torchtopics.models.randomness import seeded
from torchtopics.models.resizing import Resizing
from torchtopics.models.topics import MAX_TOPICS

_CLASSES = "Naive Bayes has one topic for each class, and keeps all its counts. Change the labels and fit it again."


@dataclass(frozen=True)
class Started:
    """A copy of the record with its new topics and words, and the extension that trains it."""

    fitted: Fitted
    extension: Continuation


@dataclass(frozen=True)
class Growth:
    """The arguments of `partial_fit`."""

    new_topics: int | str = 0
    half_life: float | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.new_topics, str) and self.new_topics == "auto"):
            whole_number('new_topics, unless it is "auto",', self.new_topics, 0, MAX_TOPICS)
        if self.half_life is not None:
            positive_number("half_life, in documents,", self.half_life)

    def identity(self) -> dict[str, Any]:
        wanted = self.new_topics if self.new_topics == "auto" else int(self.new_topics)
        return {"new_topics": wanted, "half_life": self.half_life and float(self.half_life)}

    def kept(self, n_documents: int) -> float:
        """The part of the old counts that outlasts some new documents."""
        return 0.5 ** (n_documents / self.half_life) if self.half_life else 1.0

    def corpus(self, old: Fitted, data: Any) -> Corpus:
        """The data in the model's columns, and in those of its new words. Seed words are never given up."""
        topics = old.module.topics
        tokens, is_seed = topics.counts().sum(1).numpy(force=True), np.zeros(topics.n_words, bool)
        if old.classes is None:
            is_seed = topics.extra_prior.any(1).numpy(force=True)
        return grown_corpus(
            old.lexicon, data, old.arguments, lambda n: np.where(is_seed, np.inf, tokens * self.kept(n))
        )

    def covariates(self, old: Fitted, corpus: Corpus) -> Covariates | Structure | None:
        known = old.covariates
        return known.grown(corpus) if isinstance(known, Structure) else known

    def schedule(self, usual: Schedule, module: TopicModel, effort: float) -> Schedule:
        return usual

    def start(
        self, old: Fitted, corpus: Corpus, covariates: Covariates | Structure | None, documents: Documents, seed: int
    ) -> Started:
        if old.classes is not None and (self.new_topics or self.half_life):
            raise InputError(_CLASSES)
        known, words = old.lexicon.vocabulary or [], corpus.vocabulary or []
        is_new = np.array([v >= len(known) or word != known[v] for v, word in enumerate(words)] if known else [], bool)
        columns = np.flatnonzero(is_new)
        commonest = columns[np.argsort(-documents.frequencies[columns], kind="stable")]
        facts: dict[str, Any] = {"names": old.topic_names, "new_words": [words[v] for v in commonest], "new_topics": []}
        new = replace(old, module=deepcopy(old.module), covariates=covariates, **facts)
        if isinstance(old.covariates, Structure):
            new.module.structure.regroup(old.covariates, new.covariates)  # type: ignore[union-attr, operator]
        if len(columns):
            new.lexicon = replace(old.lexicon, n_words=len(words), vocabulary=words)
            resizing = Resizing(new.module.topics.counts(), is_new=torch.from_numpy(is_new))
            _resize(new, resizing, corpus, "take in new words. Pass new_words=False, or fit it afresh")
        themes = self._themes(new, documents, seed)
        if n_new := themes.shape[1]:
            new.new_topics, new.reason = list(range(old.n_topics, old.n_topics + n_new)), ""
            groups = [[k] for k in range(old.n_topics)] + [[]] * n_new
            _resize(new, Resizing(new.module.topics.counts(), groups), corpus, "gain topics. Fit it afresh")
        extension = Continuation(new.module, documents, self.kept(len(corpus)))
        if n_new:
            topics = new.module.topics
            topics.assign(topics.pseudo_counts + torch.nn.functional.pad(themes, (old.n_topics, 0)))
        return Started(new, extension)

    def finish(self, new: Fitted) -> Fitted:
        return new

    def _themes(self, fitted: Fitted, documents: Documents, seed: int) -> torch.Tensor:
        topics, wanted = fitted.module.topics, None if isinstance(self.new_topics, str) else int(self.new_topics)
        if wanted == 0:
            return topics.pseudo_counts[:, :0]
        whole_number("The number of topics", topics.n_topics + (wanted or N_CANDIDATES), 1, MAX_TOPICS)
        found = new_themes(topics, *_searched(fitted, documents, seed), seed, wanted)
        size = documents.ranks.from_leader(lambda: found.shape[1])  # machines may round differently
        found = found.contiguous() if documents.ranks.leads else found.new_zeros(len(found), size)
        documents.ranks.spread(found)
        return found


@dataclass(frozen=True)
class Refinement:
    """Topics merged, split and dropped.

    Attributes:
        groups: For each new topic, the old ones that it is made of. One that is split is in two.
        names: The old topics'.
    """

    groups: list[list[int]]
    names: list[str]

    @classmethod
    def of(
        cls, fitted: Fitted, merge: Sequence[Any] = (), split: Any = (), drop: Any = (), names: Mapping[int, str] = {}
    ) -> "Refinement":
        """A merged topic takes the first place of its group, and the smaller half of a split one goes at the end."""

        def numbers(topics: Any) -> list[int]:
            return [] if isinstance(topics, list | tuple) and not topics else fitted.topic_numbers(topics, ())

        merged, halved, dropped = (
            [sorted(fitted.topic_numbers(group, ())) for group in merge],
            numbers(split),
            numbers(drop),
        )
        named = [k for group in (*merged, halved, dropped) for k in group]
        if twice := np.flatnonzero(np.bincount(np.array(named, int)) > 1).tolist():
            raise InputError(f"Topic {twice[0]} is named twice. Merge, split or drop each topic once.")
        whole = np.setdiff1d(np.arange(fitted.n_topics), named).tolist()
        groups = sorted([*merged, *([k] for k in whole + halved)]) + [[k] for k in halved]
        if not groups:
            raise InputError("That would drop every topic. Keep at least one.")
        whole_number("The number of topics", len(groups), 1, MAX_TOPICS)
        return cls(groups, [names.get(k, name) for k, name in enumerate(fitted.topic_names)])

    def identity(self) -> dict[str, Any]:
        return {"the topics' groups": self.groups}

    def covariates(self, old: Fitted, corpus: Corpus) -> Covariates | Structure | None:
        return old.covariates

    def schedule(self, usual: Schedule, module: TopicModel, effort: float) -> Schedule:
        return settling_schedule(usual, module, effort)

    def start(
        self, old: Fitted, corpus: Corpus, covariates: Covariates | Structure | None, documents: Documents, seed: int
    ) -> Started:
        """The documents take the place of as many of the model's tokens as they have."""
        if old.classes is not None:
            raise InputError(_CLASSES)
        new = replace(
            old, module=deepcopy(old.module), covariates=covariates, names=[], new_words=[], new_topics=[], reason=""
        )
        counts, portions = new.module.topics.counts(), {}
        for first, second in self._halves().items():
            topic = self.groups[first][0]
            portions[first] = halve_topic(new.module.topics, topic, *_searched(new, documents, seed), seed)
            portions[second] = 1 - portions[first]
        resizing = Resizing(counts, self.groups, portions)
        _resize(new, resizing, corpus, "have its topics changed. Fit it afresh with another n_topics")
        kept = max(0, 1 - documents.n_tokens / max(float(counts.sum()), 1e-30))
        return Started(new, Settling(new.module, documents, kept, list(resizing.untouched)))

    def finish(self, new: Fitted) -> Fitted:
        """A name that begins with its topic's number follows that number. A merged topic keeps a given name."""
        halves, names = self._halves(), list(new.default_names)
        for number, group in enumerate(self.groups):
            given = [self.names[k] for k in group if not self.names[k].startswith(f"{k}_")]
            if number in halves or number in halves.values():
                continue
            if given or len(group) == 1:
                names[number] = given[0] if given else re.sub(r"^\d+", str(number), self.names[group[0]])
        new.rename(names)
        return new

    def _halves(self) -> dict[int, int]:
        """The place of each split topic's second half, by that of its first."""
        firsts: dict[int, int] = {}
        pairs = ((firsts.setdefault(group[0], number), number) for number, group in enumerate(self.groups))
        return {first: second for first, second in pairs if first != second}


def _searched(fitted: Fitted, documents: Documents, seed: int) -> tuple[Documents, Schedule]:
    """The documents in which to look for new topics, without what their batches do to them, and their schedule."""
    if fitted.arguments.get("batch") and (rewording := Rewording.of(fitted.module, documents, seed, False)):
        documents = rewording.levelled
    return documents, Schedule.plan(len(documents), fitted.lexicon.n_words, documents.n_tokens, fitted.n_topics, 1)


def _resize(fitted: Fitted, resizing: Resizing, corpus: Corpus, refusal: str) -> None:
    """Resize the record's module, and the arguments that describe it.

    The tensors go into a module that is built anew, as they would if they were saved, so none is left at its old size.
    """
    module, device = fitted.module, fitted.module.device
    check_memory(corpus.counts, resizing.n_topics, device)
    arguments = fitted.arguments | module.resize(resizing, fitted.arguments)
    with seeded(0, torch.device("cpu")):
        built = type(module).build(resizing.n_topics, len(resizing.is_new), arguments, fitted.covariates)
    try:
        built.load_state_dict(module.state_dict())
    except RuntimeError as error:
        names = ", ".join(re.findall(r"size mismatch for (\S+):", str(error)))
        raise InputError(
            f"{type(module).__name__} has tensors of its own ({names}), so it cannot {refusal}."
        ) from error
    fitted.module, fitted.arguments = built.to(device).eval(), arguments
