"""Gibbs steps for the priors that the user did not fix, with theta and phi summed out (Teh et al. 2006).

Each alpha_k or Gamma shape is Exponential(1), and for each rate 1 / (1 + rate) is uniform. Given how many tokens came
from a prior, and one Beta variable for each Dirichlet, these are conjugate. See `WordPrior` for eta.
"""

import numpy as np
from scipy.special import gammaln

_SPREADS = 1e-3, 30.0  # its prior is cut here, where floats give out


def _log_beta(rng: np.random.Generator, prior: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """The log of a Beta(prior, tokens) draw, which is 0 with no tokens. The draw itself may underflow."""
    prior, tokens = np.broadcast_arrays(prior, tokens)
    first = np.log(rng.standard_gamma(prior + 1)) - rng.standard_exponential(prior.shape) / prior
    with np.errstate(divide="ignore"):
        return first - np.logaddexp(first, np.log(rng.standard_gamma(tokens)))


def dirichlet_prior(rng: np.random.Generator, alpha: np.ndarray, drawn: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The next alpha (C, K), given the tokens `drawn` from it (C, K) and the documents' `lengths` (D,)."""
    exposure = -_log_beta(rng, alpha.sum(1, keepdims=True), lengths).sum(1, keepdims=True)
    return rng.standard_gamma(1 + drawn) / (1 + exposure)


def gamma_shape(rng: np.random.Generator, rate: np.ndarray, drawn: np.ndarray, n_docs: int) -> np.ndarray:
    """The next shape (C, K). A topic's count in a document is negative binomial."""
    return rng.standard_gamma(1 + drawn) / (1 + n_docs * np.log1p(1 / rate))


def gamma_rate(rng: np.random.Generator, shape: np.ndarray, tokens: np.ndarray, n_docs: int) -> np.ndarray:
    """The next rate (C, K), given each topic's `tokens`: 1 / (1 + rate) ~ Beta(1 + tokens, 1 + D shape)."""
    return rng.standard_gamma(1 + n_docs * shape) / rng.standard_gamma(1 + tokens)


class WordPrior:
    """eta_v = scale x w_v, where w_v is Gamma with mean 1 and deviation `spread`. Both of these are Exponential(1).

    So the data say how far eta differs between words. Keeping the fit's proportions, which follow the word counts,
    would use the counts twice, and the intervals of rare words would then miss too often.

    Attributes:
        eta: (C, V) its present value in each chain.
    """

    def __init__(self, eta: np.ndarray) -> None:
        self.eta, self.scale = eta, eta.mean(1, keepdims=True)
        self.spread = (eta.std(1, keepdims=True) / self.scale).clip(0.1, 3)

    def step(self, rng: np.random.Generator, drawn: np.ndarray, tokens: np.ndarray, seeded: np.ndarray) -> None:
        """Given the tokens `drawn` from eta (C, V), and each topic's `tokens` (C, K) and `seeded` prior (K,)."""
        total = self.eta.sum(1, keepdims=True)
        exposure = -_log_beta(rng, total + seeded, tokens).sum(1, keepdims=True)
        self.scale = rng.standard_gamma(1 + drawn.sum(1, keepdims=True)) / (1 + exposure * total / self.scale)
        mean = self.scale * exposure

        def log_density(spread: np.ndarray) -> np.ndarray:
            """Of log spread. With w summed out, `drawn` is negative binomial."""
            shape = spread**-2
            words = (
                gammaln(shape + drawn) - gammaln(shape) - shape * np.log1p(mean / shape) - drawn * np.log(shape + mean)
            )
            return words.sum(1, keepdims=True) + np.log(spread) - spread

        # One Metropolis step, of a random size, since a large vocabulary pins the spread down and a small one does not.
        proposal = self.spread * np.exp(rng.normal(0, 10 ** rng.uniform(-1.7, 0, mean.shape)))
        gained = log_density(proposal) - log_density(self.spread) + rng.standard_exponential(mean.shape)
        self.spread = np.where((gained > 0) & (proposal == proposal.clip(*_SPREADS)), proposal, self.spread)
        shape = self.spread**-2
        self.eta = self.scale * rng.standard_gamma(shape + drawn).clip(1e-20) / (shape + mean)
