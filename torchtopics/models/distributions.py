"""The two likelihoods, scored on the non-zero counts alone, and two families of guides on the simplex."""

import math
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from torchtopics.models.wording import Worded
from torchtopics.ops import Counts, log_mixture
from torchtopics.ops.reference import TINY


class _Factorized(TorchDistribution):
    """Counts (documents, V) whose means are `doc_topics` (documents, K) @ `topics` (K, V), up to a factor a row.

    Each row of `topics` sums to 1, and a `wording` gives each group its own version of them.
    `log_prob` takes anything that `Counts.of` does; samples are dense.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.nonnegative, 1)

    def __init__(self, doc_topics: Tensor, topics: Tensor, wording: Worded | None = None) -> None:
        self.doc_topics, self.topics, self.wording = doc_topics, topics, wording
        super().__init__(doc_topics.shape[:-1], topics.shape[-1:], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        # A plate always asks, and Pyro's wrapper would take `Counts` for a tensor.
        return self if tuple(batch_shape) == self.batch_shape else super().expand(batch_shape)

    def _log_kernel(self, counts: Counts) -> Tensor:
        """sum_v x log(theta . phi_v) - log x!"""
        source = getattr(self.topics, "source", None)  # see `Topics.stand_in`
        if self.wording is not None:
            values = self.wording.log_mixture(counts, self._yields(), self.topics if source is None else source.mean())
        elif source is None:
            values = log_mixture(counts, self.doc_topics, self.topics.T)
        else:
            values = log_mixture(counts, self.doc_topics / source.totals, source.table)
        return values - counts.log_factorials

    def _yields(self) -> Tensor:
        """(documents, K) the expected tokens of each topic, up to the likelihood's factor."""
        return self.doc_topics if self.wording is None else self.doc_topics * self.wording.depths

    def _means(self, sample_shape: Any) -> Tensor:
        means = torch.einsum("...k,...kv->...v", self.doc_topics, self.topics).detach()
        for rows, topics in () if self.wording is None else self.wording.parts(self.topics.detach()):
            means[rows] = self._yields().detach()[rows] @ topics
        return means.expand(self.shape(torch.Size(sample_shape)))


class SparseMultinomial(_Factorized):
    """x_d ~ Multinomial(N_d, theta_d phi). Only sampling needs the `lengths` N, (documents,)."""

    def __init__(self, lengths: Tensor, doc_topics: Tensor, topics: Tensor, wording: Worded | None = None) -> None:
        self.lengths = lengths
        super().__init__(doc_topics, topics, wording)

    def _yields(self) -> Tensor:
        return torch.nn.functional.normalize(super()._yields(), 1, -1)

    def log_prob(self, value: Any) -> Tensor:
        counts = Counts.of(value)
        return self._log_kernel(counts) + torch.lgamma(counts.lengths + 1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        chances = self._means(sample_shape)
        words = torch.multinomial(chances.flatten(0, -2), max(1, int(self.lengths.max())), replacement=True)
        words = words.reshape(*chances.shape[:-1], -1)
        inside = torch.arange(words.shape[-1], device=words.device) < self.lengths[:, None]
        return torch.zeros_like(chances).scatter_add_(-1, words, inside.to(chances.dtype).expand_as(words))


class SparsePoisson(_Factorized):
    """x_dv ~ Poisson((theta_d phi)_v). The zeros cost nothing, since the rates of a row sum to sum_k theta_dk."""

    def log_prob(self, value: Any) -> Tensor:
        return self._log_kernel(Counts.of(value)) - self._yields().sum(-1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return torch.poisson(self._means(sample_shape))


class _OnSimplex(TorchDistribution):
    """K positive numbers, scaled to sum to 1. Both parameters are (documents, K)."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, first: Tensor, second: Tensor) -> None:
        self.parameters = torch.broadcast_tensors(first, second)
        super().__init__(first.shape[:-1], first.shape[-1:], validate_args=False)


class ScaledDirichlet(_OnSimplex):
    """In proportion to Gamma(shape, 1) x gain."""

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        shape, gain = self.parameters
        scores = torch.distributions.Gamma(shape, 1 / gain, validate_args=False).rsample(sample_shape).clamp_min(TINY)
        return scores / scores.sum(-1, keepdim=True)

    def log_prob(self, value: Tensor) -> Tensor:
        shape, gain = self.parameters
        total = shape.sum(-1)
        terms = (shape - 1) * value.log() - shape * gain.log() - shape.lgamma()
        return terms.sum(-1) + total.lgamma() - total * (value / gain).sum(-1).log()


class LogisticNormal(_OnSimplex):
    """In proportion to exp(Normal(loc, scale))."""

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return (
            torch.distributions.Normal(self.parameters[0], self.parameters[1], False).rsample(sample_shape).softmax(-1)
        )

    def log_prob(self, value: Tensor) -> Tensor:
        loc, scale = self.parameters
        logs, precision = value.log(), scale**-2
        total = precision.sum(-1, keepdim=True)
        errors = logs - loc - (precision * (logs - loc)).sum(-1, keepdim=True) / total  # a common shift is free
        terms = -precision * errors**2 / 2 - scale.log() - logs
        return terms.sum(-1) - (total[..., 0].log() + (value.shape[-1] - 1) * math.log(2 * math.pi)) / 2
