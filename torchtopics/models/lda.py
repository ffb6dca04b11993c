"""Latent Dirichlet allocation (Blei, Ng and Jordan 2003)."""

from typing import Any

import pyro
import pyro.distributions as dist
from torch import Tensor

from torchtopics.models.admixture import Admixture
from torchtopics.models.base import document_lengths
from torchtopics.models.distributions import SparseMultinomial
from torchtopics.models.priors import DirichletPrior


class LDAModel(Admixture):
    """`doc_topic_prior` is alpha."""

    conjugate = DirichletPrior

    def model(self, counts: Any = None, lengths: Tensor | None = None, covariates: Tensor | None = None) -> Any:
        lengths, wording = document_lengths(counts, lengths), self.structure.worded(self.topics, covariates)
        topics, own_prior = self.topics.model(), self.structure.own_prior(covariates)
        with pyro.plate("documents", len(lengths), device=str(self.device)):
            prior = own_prior(DirichletPrior(self.doc_topic_prior))
            doc_topics = pyro.sample("doc_topics", dist.Dirichlet(prior.shape, validate_args=False))
            return pyro.sample("counts", SparseMultinomial(lengths, doc_topics, topics, wording), obs=counts)
