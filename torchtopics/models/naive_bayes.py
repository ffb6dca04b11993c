"""Multinomial naive Bayes: a mixture of unigrams in which some or all documents' topics are observed."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from torchtopics.models.base import document_lengths
from torchtopics.models.distributions import SparseMultinomial
from torchtopics.models.topics import Topics
from torchtopics.models.unigram_mixture import UnigramMixtureModel


class ClassTopics(Topics):
    """`extra_prior` holds the labelled documents' word counts. Every move keeps them, but they are data, not prior."""

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__(n_topics, n_words)
        self.extra_prior = self.table.new_zeros(n_words, n_topics)

    def word_counts(self) -> Tensor:
        return super().word_counts() + self.extra_prior.sum(1)

    def shares(self) -> Tensor:
        tokens = (self.totals - self.prior.sum()).clamp_min(1e-6)
        return tokens / tokens.sum()

    def model(self) -> Tensor:
        prior = dist.Dirichlet(self.prior.expand(self.n_topics, -1), validate_args=False)
        return pyro.sample("topics", prior.to_event(1))


class NaiveBayesModel(UnigramMixtureModel):
    """The labelled documents enter through their sufficient statistics, so minibatches hold only the others.

    Attributes:
        labelled: (K,) the labelled documents of each class.
        n_unlabelled: () the other documents.
    """

    word_prior_mean = 0.15
    labelled: Tensor
    n_unlabelled: Tensor

    def __init__(self, n_topics: int, n_words: int) -> None:
        super().__init__(n_topics, n_words)
        self.topics = ClassTopics(n_topics, n_words)
        self.register_buffer("labelled", torch.zeros(n_topics, dtype=torch.float32))
        self.register_buffer("n_unlabelled", torch.zeros((), dtype=torch.float32))

    def model(self, counts: Any = None, lengths: Tensor | None = None, labels: Tensor | None = None) -> Any:
        """It observes `labels` (documents,), the classes' numbers, if they are given, and else sums them out."""
        if labels is None:
            return super().model(counts, lengths)
        lengths = document_lengths(counts, lengths)
        topics = self.topics.model()
        with pyro.plate("documents", len(lengths), device=str(self.device)):
            pyro.sample("labels", dist.Categorical(self.doc_topic_prior, validate_args=False), obs=labels)
            chosen = torch.nn.functional.one_hot(labels, self.topics.n_topics).to(topics.dtype)
            return pyro.sample("counts", SparseMultinomial(lengths, chosen, topics), obs=counts)

    def observe(self, word_counts: Tensor, labelled: Tensor, n_unlabelled: int) -> None:
        """The exact update for more `labelled` documents (K,), given their `word_counts` (V, K) by class."""
        topics, word_counts = self.topics, word_counts.to(self.topics.table)
        topics.extra_prior += word_counts
        topics.assign(topics.pseudo_counts + word_counts)
        self.labelled += labelled.to(self.labelled)
        self.n_unlabelled.fill_(n_unlabelled)
        if "doc_topic_prior" not in self.fixed and labelled.any():
            self.doc_topic_prior.copy_(self.labelled / self.labelled.sum())

    def update_priors(self, statistics: Tensor) -> None:
        super().update_priors(self.labelled + self.n_unlabelled * statistics / statistics.sum().clamp_min(1))
