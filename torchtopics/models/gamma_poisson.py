"""Gamma-Poisson factorization (Canny 2004)."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from torchtopics.models.admixture import Admixture
from torchtopics.models.base import Move, Plan, document_lengths, move_halfway
from torchtopics.models.distributions import SparsePoisson
from torchtopics.models.priors import GammaPrior, prior_draws
from torchtopics.models.program import Program
from torchtopics.ops import Counts
from torchtopics.ops.reference import TINY


class GammaPoissonModel(Admixture):
    """`doc_topic_prior` is the Gamma shape, and `doc_topic_rate` its rate. Of `lengths`, only their number is used."""

    conjugate = GammaPrior
    doc_topic_rate: Tensor
    priors = per_topic = ("doc_topic_prior", "doc_topic_rate")
    rates = ("doc_topic_rate",)
    has_scores = True

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__(n_topics, n_words)
        self.register_buffer("doc_topic_rate", torch.ones(n_topics, dtype=torch.float32))

    def model(self, counts: Any = None, lengths: Tensor | None = None, covariates: Tensor | None = None) -> Any:
        topics, own_prior = self.topics.model(), self.structure.own_prior(covariates)
        with pyro.plate("documents", len(document_lengths(counts, lengths)), device=str(self.device)):
            prior = own_prior(GammaPrior(self.doc_topic_prior, self.doc_topic_rate))
            doc_topics = pyro.sample("doc_topics", dist.Gamma(prior.shape, prior.rate, validate_args=False).to_event(1))
            return pyro.sample(
                "counts", SparsePoisson(doc_topics, topics, self.structure.worded(self.topics, covariates)), obs=counts
            )

    def start_priors(self, plan: Plan, mean_length: float) -> None:
        super().start_priors(plan, mean_length)
        if "doc_topic_rate" not in self.fixed:
            self.doc_topic_rate.fill_(self.doc_topic_prior.sum() / mean_length)

    def prior_statistics(self, batch: Counts, found: Program, move: Move) -> Tensor:
        """Lengths that vary less than the model's, as titles' do, would inflate the shapes.

        They give more chances of a draw from the prior than the model expects, so those are counted as its cost.
        """
        statistics = super().prior_statistics(batch, found, move)
        if found.prior is not None and len(batch):
            total = (self.shared_prior() or found.prior).shape.sum(-1).mean()
            chances = prior_draws(total, batch.lengths) / total / len(batch)
            statistics[1, 0] *= (chances / torch.log1p(batch.lengths.mean() / total).clamp_min(TINY)).clamp_min(1)
        return statistics

    def update_priors(self, statistics: Tensor) -> None:
        """The rate follows the shape, so that their ratio moves only toward the topic's mean."""
        before, rate = self.doc_topic_prior.clone(), self.doc_topic_rate
        super().update_priors(statistics)
        if "doc_topic_rate" not in self.fixed:
            rate *= torch.where(statistics[1, 1] > 0, self.doc_topic_prior / before, 1)
            move_halfway(rate, rate * self._ratios(statistics)[1], (TINY**0.5, TINY**-0.5))
