"""What the trainer and the estimators ask of a model."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from torchtopics.models.topics import Topics
from torchtopics.ops import Counts, backend_for


@dataclass(frozen=True)
class Move:
    """How one minibatch moves the topics."""

    step: float  # the part of the way that they go
    weight: float  # scales the minibatch to the corpus
    shrink: float  # c in n^2 / (n + c), applied to a document's topic counts before its draw
    seed: int


class TopicModel(nn.Module):
    """A Pyro model and guide over `topics`. Its `state_dict` is all that it has learned.

    Attributes:
        per_topic: The names of the buffers whose last axis runs over the topics.
        fixed: The names of the priors that the user set, which training leaves alone.
    """

    per_topic: tuple[str, ...] = ()

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__()
        self.topics = Topics(n_topics, n_words)
        self.fixed: set[str] = set()

    @property
    def device(self) -> torch.device:
        return self.topics.table.device

    def model(self, counts: Any = None, lengths: Tensor | None = None) -> Any:
        """The generative story. It observes `counts` (documents, V), or draws documents of `lengths` (documents,)."""
        raise NotImplementedError

    def guide(self, counts: Any, lengths: Tensor | None = None) -> None:
        """The approximate posterior of the topics, and of the documents in `counts`."""
        raise NotImplementedError

    def forward(self, counts: Counts, refine: bool = False) -> Tensor:
        """(documents, K) embeddings."""
        raise NotImplementedError

    def proportions(self, counts: Counts) -> Tensor:
        """(documents, K) the embeddings, scaled so that each row sums to 1."""
        embeddings = self(counts)
        return embeddings / embeddings.sum(1, keepdim=True)

    def move_topics(self, batch: Counts, move: Move) -> Tensor:
        """Move the topics toward the batch's expected counts. Returns what `prior_statistics` needs of the batch."""
        raise NotImplementedError

    def start_priors(self, total: float, mean_length: float) -> None:
        """Set the document priors that are not fixed, so that they weigh as much as `total` tokens."""

    def prior_statistics(self, batch: Counts, topic_counts: Tensor) -> Tensor:
        """Sums over the batch's documents, for `update_priors`."""
        return topic_counts.new_zeros(0)

    def update_priors(self, statistics: Tensor) -> None:
        """Take one step on the document priors that are not fixed."""

    def log_predictive(self, embeddings: Tensor, held_out: Counts) -> Tensor:
        """(documents,) the log probability of further tokens, one by one, given the documents' `embeddings`."""
        theta = embeddings / embeddings.sum(1, keepdim=True) / self.topics.totals
        return backend_for(self.topics.table).walk(held_out, theta, self.topics.table)[0]

    def topic_order(self) -> Tensor:
        """(K,) the topics in the order in which users number them."""
        return self.topics.order()

    def reorder(self, order: Tensor) -> None:
        """Renumber the topics, so that topic `order[k]` becomes topic k."""
        self.topics.reorder(order)
        for name in self.per_topic:
            self.get_buffer(name).copy_(self.get_buffer(name)[..., order])


def document_lengths(counts: Any, lengths: Tensor | None) -> Tensor:
    """(documents,) from the arguments of `TopicModel.model`."""
    if counts is not None:
        return Counts.of(counts).lengths
    if lengths is None:
        raise TypeError("Pass counts to observe them, or lengths to draw documents.")
    return torch.as_tensor(lengths)
