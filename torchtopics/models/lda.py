"""Latent Dirichlet allocation (Blei, Ng and Jordan 2003)."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from torchtopics.models.admixture import Admixture, draw_chances, move_halfway, prior_draws
from torchtopics.models.base import document_lengths
from torchtopics.models.distributions import SparseMultinomial
from torchtopics.ops import Counts


class LDAModel(Admixture):
    """`doc_topic_prior` is alpha."""

    def model(self, counts: Any = None, lengths: Tensor | None = None) -> Any:
        lengths = document_lengths(counts, lengths)
        topics = self.topics.model()
        with pyro.plate("documents", len(lengths), device=str(self.device)):
            doc_topics = pyro.sample("doc_topics", dist.Dirichlet(self.doc_topic_prior, validate_args=False))
            return pyro.sample("counts", SparseMultinomial(lengths, doc_topics, topics), obs=counts)

    def guide(self, counts: Any, lengths: Tensor | None = None) -> None:
        concentration = self.guide_concentration(counts)
        self.topics.guide()
        with pyro.plate("documents", len(concentration), device=str(self.device)):
            pyro.sample("doc_topics", dist.Dirichlet(concentration, validate_args=False))

    def forward(self, counts: Counts, refine: bool = False) -> Tensor:
        concentration = self.concentration(counts, refine)
        return concentration / concentration.sum(1, keepdim=True)

    def prior_statistics(self, batch: Counts, topic_counts: Tensor) -> Tensor:
        return torch.cat([prior_draws(self.doc_topic_prior, topic_counts), draw_chances(self.doc_topic_prior, batch)])

    def update_priors(self, statistics: Tensor) -> None:
        """Minka's fixed point."""
        if "doc_topic_prior" not in self.fixed:
            move_halfway(self.doc_topic_prior, statistics[:-1] / statistics[-1])
