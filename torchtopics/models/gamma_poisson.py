"""Gamma-Poisson factorization (Canny 2004)."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from torchtopics.models.admixture import Admixture, draw_chances, move_halfway, prior_draws
from torchtopics.models.base import document_lengths
from torchtopics.models.distributions import SparsePoisson
from torchtopics.ops import Counts
from torchtopics.ops.reference import TINY


class GammaPoissonModel(Admixture):
    """`doc_topic_prior` is the Gamma shape, and `doc_topic_rate` its rate. Of `lengths`, only their number is used."""

    doc_topic_rate: Tensor
    per_topic = ("doc_topic_prior", "doc_topic_rate")

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__(n_topics, n_words)
        self.register_buffer("doc_topic_rate", torch.ones(n_topics, dtype=torch.float32))

    def model(self, counts: Any = None, lengths: Tensor | None = None) -> Any:
        topics = self.topics.model()
        with pyro.plate("documents", len(document_lengths(counts, lengths)), device=str(self.device)):
            prior = dist.Gamma(self.doc_topic_prior, self.doc_topic_rate, validate_args=False)
            doc_topics = pyro.sample("doc_topics", prior.to_event(1))
            return pyro.sample("counts", SparsePoisson(doc_topics, topics), obs=counts)

    def guide(self, counts: Any, lengths: Tensor | None = None) -> None:
        shape = self.guide_concentration(counts)
        self.topics.guide()
        with pyro.plate("documents", len(shape), device=str(self.device)):
            pyro.sample("doc_topics", dist.Gamma(shape, self.doc_topic_rate + 1, validate_args=False).to_event(1))

    def forward(self, counts: Counts, refine: bool = False) -> Tensor:
        return self.concentration(counts, refine) * self.gain()

    def gain(self) -> Tensor:
        return 1 / (self.doc_topic_rate + 1)

    def start_priors(self, total: float, mean_length: float) -> None:
        super().start_priors(total, mean_length)
        if "doc_topic_rate" not in self.fixed:
            self.doc_topic_rate.fill_(self.doc_topic_prior.sum() / mean_length)

    def prior_statistics(self, batch: Counts, topic_counts: Tensor) -> Tensor:
        draws = prior_draws(self.doc_topic_prior, topic_counts)
        chances = draw_chances(self.doc_topic_prior, batch).expand_as(draws)
        return torch.stack([draws, topic_counts.sum(0), chances, torch.full_like(draws, len(batch))])

    def update_priors(self, statistics: Tensor) -> None:
        """A topic's counts are negative binomial, so shape = draws / log(1 + 1 / rate) and rate = shape / mean."""
        draws, mean, chances = statistics[:3] / statistics[3].clamp_min(1)
        shape, rate = self.doc_topic_prior, self.doc_topic_rate
        # Lengths that vary less than the model's, as titles' do, would inflate the shapes. They give more chances of
        # a draw than the model expects, and counting those keeps the shapes true to the proportions.
        evenness = (chances / torch.log1p(mean.sum() / shape.sum()).clamp_min(TINY)).clamp_min(1)
        smoothed_mean = (shape / rate).lerp(mean, 0.35)
        if "doc_topic_prior" not in self.fixed:
            move_halfway(shape, draws / torch.log1p(1 / rate) / evenness)
        if "doc_topic_rate" not in self.fixed:
            rate.copy_(shape / smoothed_mean)
