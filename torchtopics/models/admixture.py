"""What LDA and Gamma-Poisson share: each word of a document has a topic of its own."""

from typing import Any

import torch
from torch import Tensor

from torchtopics.models.base import Move, TopicModel
from torchtopics.models.encoder import SweepEncoder
from torchtopics.ops import Counts, backend_for
from torchtopics.ops.collapsed import refine as converge

PRIOR_RANGE = (1e-3, 1e3)


class Admixture(TopicModel):
    """Given its topic counts n, a document's theta_k is in proportion to Gamma(`doc_topic_prior` + n, 1) x `gain`."""

    doc_topic_prior: Tensor
    per_topic: tuple[str, ...] = ("doc_topic_prior",)

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__(n_topics, n_words)
        self.encoder = SweepEncoder()
        self.register_buffer("doc_topic_prior", torch.ones(n_topics, dtype=torch.float32))

    def gain(self) -> Tensor | float:
        return 1.0

    def start_priors(self, total: float, mean_length: float) -> None:
        if "doc_topic_prior" not in self.fixed:
            self.doc_topic_prior.fill_(total / self.topics.n_topics)

    def concentration(self, counts: Counts, refine: bool = False) -> Tensor:
        """(documents, K) the prior plus the tokens that each topic explains."""
        topic_counts = self.encoder(counts, *self._through_topics())
        if refine:
            topic_counts = converge(counts, *self._through_topics(), topic_counts)
        return self.doc_topic_prior + topic_counts

    def guide_concentration(self, counts: Any) -> Tensor:
        """(documents, K) the sharper `concentration` that the ELBO prefers."""
        return self.doc_topic_prior + self.encoder.sharp(Counts.of(counts), *self._through_topics())

    def move_topics(self, batch: Counts, move: Move) -> Tensor:
        topic_counts, theta = backend_for(self.topics.table).sample(
            batch, *self._through_topics(), self.encoder.corrections(), move.shrink, move.seed
        )
        self.topics.update(batch, theta, move.step, move.weight)
        return topic_counts

    def _through_topics(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.topics.table, self.gain() / self.topics.totals, self.doc_topic_prior


def prior_draws(prior: Tensor, topic_counts: Tensor) -> Tensor:
    """(K,) how many of the documents' tokens came from the prior, not from an earlier token of the same document.

    For a whole count n that is a (digamma(a + n) - digamma(a)), the numerator of Minka's update. An expected count
    below 1 is read as the chance of one token; digamma would take it for nearly a whole one, and inflate the prior.
    """
    later = torch.digamma(prior + topic_counts.clamp_min(1)) - torch.digamma(prior + 1)
    return topic_counts.clamp_max(1).sum(0) + prior * later.sum(0)


def draw_chances(prior: Tensor, batch: Counts) -> Tensor:
    """(1,) sum_d digamma(N_d + sum a) - digamma(sum a), the denominator of Minka's update."""
    total = prior.sum(0, keepdim=True)
    return prior_draws(total, batch.lengths[:, None]) / total


def move_halfway(prior: Tensor, target: Tensor) -> None:
    """Move a prior in place to its geometric mean with `target`, which one minibatch gives only roughly."""
    prior.copy_((prior * torch.where(target.isfinite(), target, prior).clamp(*PRIOR_RANGE)).sqrt())
