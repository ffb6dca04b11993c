"""Gibbs steps for the priors that the user did not fix, with theta and phi summed out (Teh et al. 2006).

The mean of LDA's alpha is Gamma(1/2, 1/2), and its proportions are uniform. K independent priors would favour a large
total as its Kth power, which a few thousand tokens cannot outweigh. Each Gamma shape is Exponential(1), since the
documents' lengths pin it down, and for each rate 1 / (1 + rate) is uniform. Given how many tokens came from a prior,
and one Beta variable for each Dirichlet, these are conjugate. See `WordPrior` for eta.

Under a small Dirichlet prior, most words are all but impossible in a topic. Where topics use many words now and then,
a sampler that cannot allow for that explains them by a little of every other topic in every document. So when eta is
sampled and its mean is under 0.25, each topic is tried as a mixture of its own words, Dirichlet(eta), and a smooth
part: a Dirichlet in the same proportions with a mean of 1.75. The smooth part's share is Beta(a, 10), where a is
Exponential(1).

The smooth parts are kept if they hold at least 5% of the tokens in every chain, all through the third quarter of the
warm-up. Otherwise the model is the plain one. `topic_words()` gives the whole mixture, and `priors()` the prior of the
own parts. The 1.75 is fixed, since counts say next to nothing about a word that a topic expects less than once. The
weight of seed words stays as fitted.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln

from torchtopics.ops.gibbs import OWN_PRIOR

_BOUNDS = 1e-3, 30.0  # the priors of the Metropolis steps are cut here, where floats give out
# The mean of the smooth parts' prior. Counts say next to nothing about words that a topic expects less than once, so it
# is fixed. On corpora simulated from fits, more leaves the intervals of those words too narrow, and less too wide.
_SMOOTH_SCALE = 1.75
_LEAST_ALPHA = 1e-12  # a corpus of one topic a document lets it drift toward 0


def _log_beta(rng: np.random.Generator, prior: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """The log of a Beta(prior, tokens) draw, which is 0 with no tokens. The draw itself may underflow."""
    prior, tokens = np.broadcast_arrays(prior, tokens)
    first = np.log(rng.standard_gamma(prior + 1)) - rng.standard_exponential(prior.shape) / prior
    with np.errstate(divide="ignore"):
        return first - np.logaddexp(first, np.log(rng.standard_gamma(tokens)))


def dirichlet_prior(rng: np.random.Generator, alpha: np.ndarray, drawn: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The next alpha (C, K), given the tokens `drawn` from it (C, K) and the documents' `lengths` (D,).

    Its density is total^(1/2 - K) exp(-total / 2K). Given a Gamma(K - 1/2, total) variable, the power becomes a rate.
    """
    total, k = alpha.sum(1, keepdims=True), alpha.shape[1]
    rate = 0.5 / k + rng.standard_gamma(k - 0.5, total.shape) / total
    exposure = -_log_beta(rng, total, lengths).sum(1, keepdims=True)
    return (rng.standard_gamma(1 + drawn) / (rate + exposure)).clip(_LEAST_ALPHA)


def gamma_shape(rng: np.random.Generator, rate: np.ndarray, drawn: np.ndarray, n_docs: int) -> np.ndarray:
    """The next shape (C, K). A topic's count in a document is negative binomial."""
    return rng.standard_gamma(1 + drawn) / (1 + n_docs * np.log1p(1 / rate))


def gamma_rate(rng: np.random.Generator, shape: np.ndarray, tokens: np.ndarray, n_docs: int) -> np.ndarray:
    """The next rate (C, K), given each topic's `tokens`: 1 / (1 + rate) ~ Beta(1 + tokens, 1 + D shape)."""
    return rng.standard_gamma(1 + n_docs * shape) / rng.standard_gamma(1 + tokens)


def _metropolis(
    rng: np.random.Generator, value: np.ndarray, log_likelihood: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """One step for a `value` (C, 1) that is Exponential(1).

    The step has a random size, since a large corpus pins the value down and a small one does not.
    """
    proposal = value * np.exp(rng.normal(0, 10 ** rng.uniform(-1.7, 0, value.shape)))
    gained = log_likelihood(proposal) - log_likelihood(value) + np.log(proposal / value) - (proposal - value)
    accepted = (gained + rng.standard_exponential(value.shape) > 0) & (proposal == proposal.clip(*_BOUNDS))
    return np.where(accepted, proposal, value)


def smooth_weight(rng: np.random.Generator, weight: np.ndarray, smooth: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The next `Smooth.weight` (C, 1), given the tokens (C, K) of each topic's two parts, which are beta-binomial."""

    def log_likelihood(weight: np.ndarray) -> np.ndarray:
        return (betaln(weight + smooth, OWN_PRIOR + own) - betaln(weight, OWN_PRIOR)).sum(1, keepdims=True)

    return _metropolis(rng, weight, log_likelihood)


class Part(NamedTuple):
    """Of one part of the topics: the tokens `drawn` from its prior (C, V), and all its `tokens` (C, K)."""

    drawn: np.ndarray
    tokens: np.ndarray


class WordPrior:
    """eta_v = scale x w_v, where w_v is Gamma with mean 1 and deviation `spread`. Both of these are Exponential(1).

    So the data say how far eta differs between words. Keeping the fit's proportions, which follow the word counts,
    would use the counts twice, and the intervals of rare words would then miss too often.

    Attributes:
        weights: (C, V) w in each chain.
    """

    def __init__(self, eta: np.ndarray) -> None:
        self.scale = eta.mean(1, keepdims=True)
        self.weights = eta / self.scale
        self.spread = self.weights.std(1, keepdims=True).clip(0.1, 3)

    @property
    def eta(self) -> np.ndarray:
        """(C, V)."""
        return self.scale * self.weights

    @property
    def smooth(self) -> np.ndarray:
        """(C, V) the prior of the topics' smooth parts."""
        return _SMOOTH_SCALE * self.weights

    def step(self, rng: np.random.Generator, own: Part, seeded: np.ndarray, smooth: Part | None) -> None:
        """`seeded` (K,) is what seed words add to the prior of each topic's own part."""
        total, drawn = self.weights.sum(1, keepdims=True), own.drawn
        exposure = -_log_beta(rng, self.scale * total + seeded, own.tokens).sum(1, keepdims=True)
        self.scale = rng.standard_gamma(1 + drawn.sum(1, keepdims=True)) / (1 + exposure * total)
        mean = self.scale * exposure
        if smooth is not None:
            drawn = drawn + smooth.drawn
            mean -= _SMOOTH_SCALE * _log_beta(rng, _SMOOTH_SCALE * total, smooth.tokens).sum(1, keepdims=True)
        sizes = np.arange(drawn.max() + 1)
        n_words = np.stack([np.bincount(row, minlength=len(sizes)) for row in drawn])

        def log_likelihood(spread: np.ndarray) -> np.ndarray:
            """With w summed out, `drawn` is negative binomial."""
            shape = spread**-2
            each = gammaln(shape + sizes) - gammaln(shape) - shape * np.log1p(mean / shape)
            return (n_words * (each - sizes * np.log(shape + mean))).sum(1, keepdims=True)

        self.spread = _metropolis(rng, self.spread, log_likelihood)
        shape = self.spread**-2
        self.weights = rng.standard_gamma(shape + drawn).clip(1e-20) / (shape + mean)
