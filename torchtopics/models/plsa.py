"""Probabilistic latent semantic analysis (Hofmann 1999): LDA's likelihood, with no priors."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from torchtopics.models.base import Move, TopicModel, document_lengths
from torchtopics.models.distributions import SparseMultinomial
from torchtopics.ops import Counts, backend_for

# The least count of a word in a topic, and of a topic in a document. EM multiplies, so it could never leave a zero.
FLOOR = 1e-6
N_KEPT = 512
_POWER = 1.7  # of the gradient. At 1 a sweep is EM's; below 2 it has the same fixed point, and gets there sooner.
_TRAINING_SWEEPS, _SWEEPS, _REFINING_SWEEPS = 6, 24, 400


class PLSAModel(TopicModel):
    """Topics and proportions are maximum-likelihood estimates.

    Attributes:
        kept: (`N_KEPT`, K) the proportions of some training documents. The model has no distribution for a new
            document's, so it draws documents by picking one of these.
    """

    kept: Tensor

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__(n_topics, n_words)
        self.register_buffer("kept", torch.full((N_KEPT, n_topics), 1 / n_topics, dtype=torch.float32))
        self.topics.prior.fill_(FLOOR)
        self.fixed.add("topic_word_prior")

    def model(self, counts: Any = None, lengths: Tensor | None = None) -> Any:
        lengths = document_lengths(counts, lengths)
        topics = self.topics.guide()
        with pyro.plate("documents", len(lengths), device=str(self.device)):
            if counts is None:
                picks = dist.Categorical(self.kept.new_ones(N_KEPT), validate_args=False)
                doc_topics = pyro.deterministic("doc_topics", self.kept[pyro.sample("source", picks)], event_dim=1)
            else:
                doc_topics = self(Counts.of(counts))
            return pyro.sample("counts", SparseMultinomial(lengths, doc_topics, topics), obs=counts)

    def guide(self, counts: Any, lengths: Tensor | None = None) -> None:
        """Nothing is latent, so the ELBO is the log likelihood."""
        self.topics.guide()

    def forward(self, counts: Counts, refine: bool = False) -> Tensor:
        topic_counts = self._fold_in(counts, _REFINING_SWEEPS if refine else _SWEEPS)
        return topic_counts / topic_counts.sum(1, keepdim=True)

    def move_topics(self, batch: Counts, move: Move) -> Tensor:
        topic_counts = self._fold_in(batch, _TRAINING_SWEEPS)
        self.topics.update(batch, topic_counts / self.topics.totals, move.step, move.weight)
        return topic_counts

    def reorder(self, order: Tensor) -> None:
        super().reorder(order)
        self.kept.copy_(self.kept[:, order])

    def _fold_in(self, counts: Counts, n_sweeps: int) -> Tensor:
        """(documents, K) the tokens that each topic explains, by EM from equal proportions with the topics fixed."""
        table, scale = self.topics.table, 1 / self.topics.totals
        corrections = table.new_tensor([_POWER, FLOOR, 0]).expand(n_sweeps - 1, -1)
        return backend_for(table).encode(counts, table, scale, torch.ones_like(scale), corrections) + FLOOR
