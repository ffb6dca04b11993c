"""The mixture of unigrams (Nigam et al. 2000): one topic for each whole document."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from torchtopics.models.base import Move, Plan, TopicModel, document_lengths
from torchtopics.models.distributions import SparseMultinomial
from torchtopics.models.resizing import Resizing
from torchtopics.ops import Counts
from torchtopics.ops.reference import TINY


class MultinomialMixture(SparseMultinomial):
    """x_d ~ Multinomial(N_d, phi_z), with z ~ Categorical(`doc_topics`) summed out."""

    def log_prob(self, value: Any) -> Tensor:
        counts = Counts.of(value)
        joint = self.doc_topics.log() + log_likelihoods(counts, self.topics.T)
        return joint.logsumexp(-1) - counts.log_factorials + torch.lgamma(counts.lengths + 1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        chosen = dist.OneHotCategorical(self.doc_topics, validate_args=False).sample(sample_shape)
        return SparseMultinomial(self.lengths, chosen, self.topics).sample()


class UnigramMixtureModel(TopicModel):
    """`doc_topic_prior` is each topic's chance of being a document's. `recent` (K,) counts its recent documents.

    A document's topic is summed out, so the ELBO is the exact log likelihood.
    """

    doc_topic_prior: Tensor
    recent: Tensor
    priors, per_topic = ("doc_topic_prior",), ("doc_topic_prior", "recent")
    mixes_topics = False
    # Heavier than LDA's: a document cannot borrow a word from another topic, so each topic must allow for every word.
    word_prior_mean = 0.3

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__(n_topics, n_words)
        self.register_buffer("doc_topic_prior", torch.full((n_topics,), 1 / n_topics, dtype=torch.float32))
        self.register_buffer("recent", torch.ones(n_topics, dtype=torch.float32))

    def model(self, counts: Any = None, lengths: Tensor | None = None) -> Any:
        lengths = document_lengths(counts, lengths)
        topics = self.topics.model()
        with pyro.plate("documents", len(lengths), device=str(self.device)):
            chances = self.doc_topic_prior.expand(len(lengths), -1)
            if counts is None:  # whoever draws documents wants to know their topics
                chances = pyro.sample("doc_topics", dist.OneHotCategorical(chances, validate_args=False))
            return pyro.sample("counts", MultinomialMixture(lengths, chances, topics), obs=counts)

    def forward(self, counts: Counts, refine: bool = False) -> Tensor:
        return self.log_posterior(counts).exp().to(self.topics.table.dtype)

    def log_posterior(self, counts: Counts) -> Tensor:
        """(documents, K) the exact log probability of each topic."""
        return (self.doc_topic_prior.log() + self._exact_log_likelihoods(counts)).log_softmax(1)

    def count_parameters(self, n_documents: int) -> int:
        return super().count_parameters(n_documents) - len(self.learned_priors())  # the chances sum to 1

    def fix(self, name: str, value: Any) -> None:
        super().fix(name, value)
        self.doc_topic_prior /= self.doc_topic_prior.sum()

    def recipe(self, usual: Plan) -> dict[str, Any]:
        return {"word_prior_mean": self.word_prior_mean, "n_prior_steps": usual.n_steps}

    def move_topics(self, batch: Counts, move: Move) -> Tensor:
        joint = self.doc_topic_prior.log() + log_likelihoods(batch, self.topics.mean().T)
        posterior, words = joint.softmax(1), batch.transposed
        self.topics.blend(words.weighted_sum(words.values, posterior), move.step, move.weight)
        return posterior

    def prior_statistics(self, batch: Counts, found: Tensor, move: Move) -> Tensor:
        return found.sum(0)

    def update_priors(self, statistics: Tensor) -> None:
        """One minibatch says little about a small topic, so the chances come from about the last thirty."""
        self.recent.mul_(0.97).add_(statistics + TINY)
        if "doc_topic_prior" not in self.fixed:
            self.doc_topic_prior.copy_(self.recent / self.recent.sum())

    def resize(self, resizing: Resizing, arguments: dict[str, Any]) -> dict[str, Any]:
        changes = super().resize(resizing, arguments)
        self.doc_topic_prior /= self.doc_topic_prior.sum()
        return changes

    def _exact_log_likelihoods(self, counts: Counts) -> Tensor:
        """In float32, the sum over a long document is wrong in the third decimal, and so is its posterior."""
        table = self.topics.pseudo_counts.to(torch.float32 if self.device.type == "mps" else torch.float64)
        return log_likelihoods(counts, table / table.sum(0))


def log_likelihoods(counts: Counts, word_topics: Tensor) -> Tensor:
    """(documents, K) sum_v x_dv log phi_kv, given phi word-major, (V, K)."""
    return counts.weighted_sum(counts.values.to(word_topics.dtype), word_topics.clamp_min(TINY**1.5).log())
