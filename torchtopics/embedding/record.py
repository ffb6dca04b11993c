"""What fitting an `Embedding` gives, in memory and on disk. See docs/reference.md for the format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchtopics import storage
from torchtopics.data import Corpus, Lexicon
from torchtopics.embedding.module import unit
from torchtopics.errors import warn
from torchtopics.formats.matrices import WEIGHTINGS
from torchtopics.inference.documents import count_empty, pieces, weighted_blocks
from torchtopics.inference.trainer import Figures
from torchtopics.ops import Counts, kernel_threads
from torchtopics.saving import UNSAVED

_BLOCK_FLOATS = 1 << 22  # of embeddings computed at a time


def word_weighting(weighting: str) -> str:
    """How often a word's vector is added, given the topic models' weighting. A word's repeats say less and less."""
    return "log" if weighting == "counts" else weighting


@dataclass(eq=False, repr=False)
class Distilled:
    """A vector for each word. A document's is their weighted sum, at unit length.

    Attributes:
        arguments: The estimator's, as JSON values.
        vectors: (V, n_components).
        empty: (n_components,) the vector of a document with no known word.
        topics: (V, K) the words' counts in the topics of one of the pooled models, which name what documents share.
    """

    arguments: dict[str, Any]
    lexicon: Lexicon
    weighting: str
    history: list[Figures]
    vectors: Tensor
    empty: Tensor
    topics: Tensor

    @cached_property
    def vocabulary(self) -> list[str]:
        return self.lexicon.vocabulary or list(map(str, range(self.lexicon.n_words)))

    @cached_property
    def topic_names(self) -> list[str]:
        """Each topic's number, and the words that it has most of and to itself."""
        top = (self.topics * normalize(self.topics, 1)).topk(min(4, len(self.topics)), 0).indices.T.tolist()
        return ["_".join([str(k), *(self.vocabulary[v] for v in row)]) for k, row in enumerate(top)]

    def corpus(self, data: Any) -> Corpus:
        return self.lexicon.corpus(data)

    def pieces(self, data: Any) -> Iterator[Corpus]:
        return pieces(self.lexicon, data, _BLOCK_FLOATS // len(self.empty))

    def batches(self, corpus: Corpus) -> Iterator[Counts]:
        """The weights of a counted corpus's words, in consecutive blocks."""
        blocks = weighted_blocks(corpus.counts, word_weighting(self.weighting), _BLOCK_FLOATS // len(self.empty))
        return map(Counts.of, blocks)

    def embed(self, corpus: Corpus) -> np.ndarray:
        """(documents, n_components) for a counted corpus."""
        rows, done = np.empty((len(corpus), len(self.empty)), np.float32), 0
        with kernel_threads():
            for batch in (batch.to(self.vectors.device) for batch in self.batches(corpus)):
                part = unit(batch.weighted_sum(batch.values, self.vectors), self.empty)
                rows[done : done + len(batch)] = part.numpy(force=True)
                done += len(batch)
        return rows

    def embedded(self, data: Any) -> Iterator[tuple[Corpus, np.ndarray]]:
        """Each of `pieces` with its embeddings."""
        empty = total = 0
        for piece in self.pieces(data):
            empty, total = empty + count_empty(piece.counts), total + len(piece)
            yield piece, self.embed(piece)
        if empty:
            warn(f"{empty:,} of {total:,} documents have none of the model's words, and all get the same vector.")

    def transform(self, data: Any) -> np.ndarray:
        return np.concatenate([embeddings for _, embeddings in self.embedded(data)])

    def largest_topics(self, corpus: Corpus) -> np.ndarray:
        chances = normalize(self.topics, 1)
        return torch.cat(
            [batch.weighted_sum(batch.values, chances).argmax(1) for batch in self.batches(corpus)]
        ).numpy()

    def move(self, device: torch.device) -> None:
        self.vectors, self.empty = self.vectors.to(device), self.empty.to(device)

    def save(self, folder: Path, is_users: bool, kind: str) -> None:
        """`kind` names the estimator's class, and `is_users` says that it is not ours."""
        description = {
            "model": kind,
            "own_class": is_users,
            "arguments": self.arguments,
            "weighting": self.weighting,
            "history": self.history,
            "lexicon": self.lexicon.to_json(),
        }
        with kernel_threads():
            storage.write_model(
                folder, description, {"vectors": self.vectors, "empty": self.empty, "topics": self.topics}
            )

    @classmethod
    def restore(
        cls, description: dict[str, Any], tensors: dict[str, Tensor], tokenizer: Callable[[str], Any] | None
    ) -> Self:
        """Call it within `storage.refusing`."""
        arguments, weighting = description["arguments"], description["weighting"]
        if weighting not in WEIGHTINGS or arguments.keys() & set(UNSAVED):
            raise ValueError("it has settings that are never saved")
        lexicon = Lexicon.from_json(description["lexicon"], tokenizer)
        parts = [tensors[name].float() for name in ("vectors", "empty", "topics")]
        n_words, size = lexicon.n_words, arguments["n_components"]
        shapes = [(n_words, size), (size,), (n_words, max(1, parts[2].shape[-1]))]
        if [part.shape for part in parts] != shapes or not all(part.isfinite().all() for part in parts):
            raise ValueError("its tensors are not finite, or do not fit its vocabulary")
        return cls(arguments, lexicon, weighting, list(description["history"]), *parts)
