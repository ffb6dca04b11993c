"""The two priors under which a document's theta can be summed out, and which the kernels take."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import pyro.distributions as dist
import torch
from torch import Tensor

from torchtopics.models.distributions import LogisticNormal, ScaledDirichlet, SparseMultinomial, SparsePoisson


@dataclass(frozen=True)
class Prior:
    """Given a document's topic counts n, its theta_k is in proportion to Gamma(`shape` + n, 1) x `gain`.

    Each tensor is (K,), or (documents, K).
    """

    shape: Tensor

    likelihood: ClassVar[Any]  # of the words, under which the prior is conjugate

    @classmethod
    def read(cls, site: Any) -> Self | None:
        """From the distribution of `doc_topics`, or None if that is of another family."""
        raise NotImplementedError

    @property
    def gain(self) -> Tensor | float:
        return 1.0

    def mean(self) -> Tensor:
        return self.theta(self.shape)

    def times(self, factors: Tensor, gain: Tensor) -> Self:
        """The prior whose mean is multiplied by `factors` (documents, K), and its total by `gain` (documents, 1)."""
        return replace(self, shape=self.shape * factors * gain)

    @staticmethod
    def theta(scores: Tensor) -> Tensor:
        """From positive numbers that are in proportion to it."""
        return scores

    @staticmethod
    def posterior(shape: Tensor, gain: Tensor | float) -> Any:
        """The distribution of `theta`(Gamma(shape, 1) x gain)."""
        raise NotImplementedError

    @staticmethod
    def log_normal(loc: Tensor, scale: Tensor) -> Any:
        """The distribution of `theta`(exp(Normal(loc, scale)))."""
        raise NotImplementedError

    def parameters(self, shape: Tensor) -> dict[str, Tensor]:
        """Those of `posterior` at this prior's gain, by name."""
        raise NotImplementedError

    def summed_out(self, topic_counts: Tensor) -> tuple[Tensor, Tensor]:
        """(documents,) the log probability of the words' topics with theta summed out, and its cost.

        The gradient of the first is a positive part less that of the cost. A prior times their ratio is Minka's fixed
        point.
        """
        raise NotImplementedError

    def minka_sides(self, topic_counts: Tensor) -> Tensor:
        """(2, parameters, K) those two parts of the gradient, summed over documents that all share this prior."""
        raise NotImplementedError

    def bound_terms(self, shape: Tensor, lengths: Tensor) -> Tensor:
        """(documents,) the terms of the mean-field bound at the posterior `shape` that are this family's own."""
        raise NotImplementedError


@dataclass(frozen=True)
class DirichletPrior(Prior):
    likelihood = SparseMultinomial

    @classmethod
    def read(cls, site: Any) -> Self | None:
        return cls(_by_row(site.concentration)) if type(site) is dist.Dirichlet else None

    @staticmethod
    def theta(scores: Tensor) -> Tensor:
        return scores / scores.sum(-1, keepdim=True)

    @staticmethod
    def posterior(shape: Tensor, gain: Tensor | float) -> Any:
        return ScaledDirichlet(shape, gain) if isinstance(gain, Tensor) else dist.Dirichlet(shape, validate_args=False)

    @staticmethod
    def log_normal(loc: Tensor, scale: Tensor) -> Any:
        return LogisticNormal(loc, scale)

    def parameters(self, shape: Tensor) -> dict[str, Tensor]:
        return {"concentration": shape}

    def summed_out(self, topic_counts: Tensor) -> tuple[Tensor, Tensor]:
        cost = log_rising(self.shape.sum(-1), topic_counts.sum(1))
        return log_rising(self.shape, topic_counts).sum(1) - cost, cost

    def minka_sides(self, topic_counts: Tensor) -> Tensor:
        slopes = _rising_slope(*(torch.cat([x, x.sum(-1, keepdim=True)], -1) for x in (self.shape, topic_counts)))
        return torch.stack([slopes[:-1], slopes[-1].expand_as(self.shape)])[:, None]

    def bound_terms(self, shape: Tensor, lengths: Tensor) -> Tensor:
        total, prior = shape.sum(1), self.shape.to(shape).sum()
        return (total - prior - lengths) * total.digamma() + prior.lgamma() - total.lgamma()


@dataclass(frozen=True)
class GammaPrior(Prior):
    rate: Tensor

    likelihood = SparsePoisson

    @classmethod
    def read(cls, site: Any) -> Self | None:
        gamma = site.base_dist if isinstance(site, torch.distributions.Independent) else None
        return cls(_by_row(gamma.concentration), _by_row(gamma.rate)) if type(gamma) is dist.Gamma else None

    @property
    def gain(self) -> Tensor:
        return 1 / (self.rate + 1)

    def mean(self) -> Tensor:
        return self.shape / self.rate

    def times(self, factors: Tensor, gain: Tensor) -> Self:
        return replace(super().times(factors, gain), rate=self.rate * gain)

    @staticmethod
    def posterior(shape: Tensor, gain: Tensor | float) -> Any:
        return dist.Gamma(shape, 1 / gain, validate_args=False).to_event(1)

    @staticmethod
    def log_normal(loc: Tensor, scale: Tensor) -> Any:
        return dist.LogNormal(loc, scale, validate_args=False).to_event(1)

    def parameters(self, shape: Tensor) -> dict[str, Tensor]:
        return {"shape": shape, "rate": (self.rate + 1).expand_as(shape)}

    def summed_out(self, topic_counts: Tensor) -> tuple[Tensor, Tensor]:
        """A topic's count is negative binomial."""
        a, b, n = self.shape, self.rate, topic_counts
        cost = a * torch.log1p(1 / b.detach()) + (a.detach() + n) * torch.log1p(b)
        return (log_rising(a, n) - a * torch.log1p(1 / b) - n * torch.log1p(b)).sum(1), cost.sum(1)

    def minka_sides(self, topic_counts: Tensor) -> Tensor:
        a, b, size = self.shape, self.rate, len(topic_counts)
        costs = size * torch.log1p(1 / b), (size * a + topic_counts.sum(0)) / (1 + b)
        return torch.stack([_rising_slope(a, topic_counts), size * a / b, *costs]).view(2, 2, -1)

    def bound_terms(self, shape: Tensor, lengths: Tensor) -> Tensor:
        return -(self.shape.to(shape) * (1 / self.rate.to(shape)).log1p()).sum() - (lengths + 1).lgamma()


def log_rising(prior: Tensor, counts: Tensor) -> Tensor:
    """lgamma(prior + n) - lgamma(prior), where an expected count n below 1 is the chance of one token.

    lgamma would take such a count for nearly a whole token, and inflate the prior. Stirling's series is within 0.003
    here, keeps its precision for a large prior, and has a gradient that is several times as quick as digamma.
    """
    first, later = prior + 1, (counts - 1).clamp_min(0)
    last = first + later
    rest = (prior + 0.5) * torch.log1p(later / first) + later * (last.log() - 1) + (1 / last - 1 / first) / 12
    return counts.clamp_max(1) * prior.log() + rest


def prior_draws(prior: Tensor, topic_counts: Tensor) -> Tensor:
    """(K,) how many of the documents' tokens came from the prior, not from an earlier token of the same document.

    That is the gradient of `log_rising` for the log of the prior, and the numerator of Minka's update.
    """
    return prior * _rising_slope(prior, topic_counts)


def _rising_slope(prior: Tensor, counts: Tensor) -> Tensor:
    """The gradient of `log_rising`, summed over the documents."""
    ends = torch.cat([counts.clamp_min(1), counts.new_ones(1, *counts.shape[1:])]).add_(prior)
    inverses = ends.reciprocal()
    digammas = ends.log_().addcmul_(inverses, inverses + 6, value=-1 / 12)  # by Stirling's series
    return (digammas[:-1] - digammas[-1]).sum(0).addcdiv_(counts.clamp_max(1).sum(0), prior)


def _by_row(parameter: Tensor) -> Tensor:
    """(K,) if a plate has only repeated it for each document."""
    return parameter[0] if len(parameter) > 1 and parameter.stride(0) == 0 else parameter
