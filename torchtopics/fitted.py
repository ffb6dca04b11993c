"""The record of a fit. Scores, analyses, intervals and the report are functions of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch

from torchtopics.data import Corpus, Lexicon
from torchtopics.data.covariates import Covariates, Gaps, as_part, note_gaps
from torchtopics.data.membership import Membership
from torchtopics.data.structure import Column, Structure
from torchtopics.errors import InputError, warn, whole_number
from torchtopics.formats.columns import list_names
from torchtopics.formats.threads import in_threads
from torchtopics.inference.documents import Documents, count_empty, pieces, row_blocks, weighted_blocks
from torchtopics.inference.trainer import Figures
from torchtopics.models import ranking
from torchtopics.models.base import TopicModel
from torchtopics.models.wording import Wording
from torchtopics.ops import Counts, kernel_threads

_BLOCK_FLOATS = 1 << 22  # of embeddings and covariates computed at a time


@dataclass(eq=False, repr=False)
class Fitted:
    """A trained model, with the way from data to its columns and the facts of its training.

    Attributes:
        kind: The name of the estimator's class.
        arguments: The estimator's, as JSON values, when it was first fitted, but with the last effort.
        fingerprint: Of the corpus that it was last trained on, whose `validation_rows` were held out.
        names: Those of the first topics. The others go by their `default_names`.
        classes: The labels that the topics stand for, if they do.
        unknown_tokens: Those outside the vocabulary, in the last documents that were added.
        seen: The documents of the last fits. A model of format 1 has none.
        reason: Why it has this number of topics, if that was chosen.
        new_words, new_topics: Those that the last documents brought. The commonest word is first.
    """

    kind: str
    arguments: dict[str, Any]
    module: TopicModel
    lexicon: Lexicon
    weighting: str
    covariates: Covariates | Structure | None
    history: list[Figures]
    fingerprint: str
    validation_rows: np.ndarray
    names: list[str] = field(default_factory=list)
    classes: np.ndarray | None = None
    unknown_tokens: int = 0
    seen: list[Membership] = field(default_factory=list)
    reason: str = ""
    new_words: list[str] = field(default_factory=list)
    new_topics: list[int] = field(default_factory=list)

    @property
    def n_topics(self) -> int:
        return self.module.topics.n_topics

    @cached_property
    def components(self) -> np.ndarray:
        """(K, V) phi."""
        with kernel_threads():
            return self.module.topics.mean().numpy(force=True)

    @cached_property
    def token_shares(self) -> np.ndarray:
        return self.module.topics.shares().numpy(force=True)

    @cached_property
    def vocabulary(self) -> list[str]:
        """Columns of a matrix with no words go by their numbers."""
        return self.lexicon.vocabulary or list(map(str, range(self.lexicon.n_words)))

    @property
    def unit(self) -> str:
        """What the topics' shares are shares of."""
        return {"counts": "tokens", "binary": "non-zeros"}.get(self.weighting, "weighted counts")

    @property
    def recurrence(self) -> np.ndarray:
        """(K,) the chance that each topic comes back in a fit from another seed, or NaN where there was no search."""
        chances = self.module.topics.recurrence.numpy(force=True)
        return np.where(chances < 0, np.float32("nan"), chances)

    def share_seen(self, corpus: Corpus) -> float:
        """About what part of a counted corpus the model was trained on."""
        return min(1.0, sum(one.share(corpus.hashes) for one in self.seen))

    def prior(self, name: str) -> np.ndarray:
        return self.module.get_buffer(name).numpy(force=True).copy()

    def top_columns(self, n: int) -> np.ndarray:
        """(K, n) those of each topic's most probable words."""
        with kernel_threads():
            return self.module.topics.top_words(n).numpy(force=True)

    def telling_columns(self, n: int) -> np.ndarray:
        """(K, n) those of the words that name each topic: its most probable ones, or its most distinctive genes."""
        if self.lexicon.item_kind != "genes":
            return self.top_columns(n)
        return ranking.top_columns(ranking.gene_scores(self.components, self.vocabulary), n)

    @cached_property
    def default_names(self) -> list[str]:
        return ranking.default_names(self.telling_columns(ranking.NAME_WORDS), self.vocabulary)

    @property
    def topic_names(self) -> list[str]:
        return [*self.names, *self.default_names[len(self.names) :]]

    def rename(self, names: Sequence[str] | Mapping[int, str]) -> None:
        """Given all K names, or a mapping from some topics' numbers."""
        if isinstance(names, Mapping):
            changed = {whole_number("A topic's number", k, 0, self.n_topics - 1): name for k, name in names.items()}
            names = [changed.get(k, name) for k, name in enumerate(self.topic_names)]
        given = list(names) if pd.api.types.is_list_like(names) else []
        named = [str(name) for name in given if isinstance(name, str) and name.strip()]
        if not len(given) == len(set(named)) == self.n_topics:
            raise InputError(f"topic_names must be {self.n_topics} different strings, none of them blank.")
        self.names = named

    def topic_number(self, topic: int | str) -> int:
        """From a topic's number or its name."""
        if not isinstance(topic, str):
            return whole_number("A topic's number", topic, 0, self.n_topics - 1)
        if topic not in (names := self.topic_names):
            raise InputError(f"No topic is named {topic!r}. Give its number, or one of {list_names(names)}.")
        return names.index(topic)

    def topic_numbers(self, topics: Any, default: Iterable[int]) -> list[int]:
        """From one topic or several, or from None for the `default`. Each comes once, in the given order."""
        topics = default if topics is None else topics if pd.api.types.is_list_like(topics) else [topics]
        numbers = list(dict.fromkeys(map(self.topic_number, topics)))
        if not numbers:
            raise InputError("topics must hold at least one topic's number or name.")
        return numbers

    @property
    def roles(self) -> dict[str, Column]:
        """The columns of its `batch`, `content` and `time`."""
        return self.covariates.roles if isinstance(self.covariates, Structure) else {}

    def corpus(self, data: Any) -> Corpus:
        """Any data, counted in the model's columns."""
        return self.lexicon.corpus(data)

    def pieces(self, data: Any) -> Iterator[Corpus]:
        """Any data, counted in consecutive pieces. The gaps in their columns are noted after the last."""
        gaps, total = Gaps(), 0
        for piece in pieces(self.lexicon, data, self._block_rows):
            gaps, total = gaps + self._gaps(piece), total + len(piece)
            yield as_part(piece) if self.covariates else piece
        note_gaps(gaps, total)

    def note_gaps(self, corpus: Corpus, prior: str = "own") -> None:
        note_gaps(self._gaps(corpus, prior), len(corpus))

    def _gaps(self, corpus: Corpus, prior: str = "own") -> Gaps:
        """Covariates that an embedding does not need may be missing in silence."""
        if corpus._is_part or not self.covariates:
            return Gaps()
        if isinstance(self.covariates, Structure):
            return self.covariates.gaps(corpus, population=prior == "population")
        return self.covariates.gaps(corpus) if self.module.shared_prior() is None else Gaps()

    def documents(self, corpus: Corpus, prior: str = "own") -> Documents:
        """A counted corpus as the model sees it. With the `prior` "population", `prevalence` is left out."""
        self.note_gaps(corpus, prior)
        reader, columns = None, self.covariates
        if isinstance(columns, Structure):
            reader = columns.reader(corpus, population=prior == "population")
        elif columns:
            reader = columns.reader(corpus)
        return Documents(corpus.counts, self.weighting, np.zeros(0, np.int64), covariates=reader)

    def batches(self, corpus: Corpus, prior: str = "own") -> Iterator[Counts]:
        """`documents` in consecutive blocks, on the host. Threads read the coming ones."""
        documents, device = self.documents(corpus, prior), self.module.device
        wording = Wording.within(self.module)
        blocks = row_blocks(corpus.counts, self._block_rows, wording.most_entries(self.module.topics) if wording else 0)
        return in_threads(lambda rows: documents.batch(rows).pinned(device), blocks)

    def lengths(self, corpus: Corpus) -> np.ndarray:
        """(documents,) their tokens, under the model's weighting."""
        sums = (
            block @ np.ones(block.shape[1]) for block in weighted_blocks(corpus.counts, self.weighting, len(corpus))
        )
        return np.concatenate([np.zeros(0), *sums])

    def embed(self, corpus: Corpus, refine: bool = False, prior: str = "own") -> np.ndarray:
        return self.by_batch(corpus, lambda batch: self.module(batch, refine), prior)

    def embedded(self, data: Any, refine: bool = False) -> Iterator[tuple[Corpus, np.ndarray]]:
        """Each of `pieces` with its embeddings."""
        empty = total = 0
        for piece in self.pieces(data):
            empty, total = empty + count_empty(piece.counts), total + len(piece)
            yield piece, self.embed(piece, refine)
        _warn_of_empty(empty, total)

    def transform(self, data: Any, refine: bool = False) -> np.ndarray:
        parts = [embeddings for _, embeddings in self.embedded(data, refine)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def by_batch(self, corpus: Corpus, compute: Callable[[Counts], torch.Tensor], prior: str = "own") -> np.ndarray:
        """The rows that `compute` gives for each of `batches` on the model's device. No documents give (0, K)."""
        rows, done = np.empty((0, self.n_topics), np.float32), 0
        with torch.inference_mode(False), torch.no_grad(), kernel_threads():
            for batch in self.batches(corpus, prior):
                part = compute(batch.to(self.module.device))
                if not done:
                    rows = np.empty((len(corpus), *part.shape[1:]), part[:0].numpy(force=True).dtype)
                torch.from_numpy(rows[done : done + len(batch)]).copy_(part)
                done += len(batch)
        return rows

    @property
    def _block_rows(self) -> int:
        return _BLOCK_FLOATS // (self.n_topics + (len(self.covariates.names) if self.covariates else 0))


def warn_of_empty(counts: scipy.sparse.csr_matrix) -> None:
    _warn_of_empty(count_empty(counts), counts.shape[0])


def _warn_of_empty(empty: int, total: int) -> None:
    if empty:
        warn(f"{empty:,} of {total:,} documents have none of the model's words, and get its prior.")
