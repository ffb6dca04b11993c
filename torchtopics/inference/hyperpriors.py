"""Gibbs steps for the priors that the user did not fix, with theta and phi summed out (Teh et al. 2006).

Each alpha_k or Gamma shape, and the word prior's mean, is Exponential(1). For each rate, 1 / (1 + rate) is uniform.
Given how many tokens came from a prior, and one Beta variable for each Dirichlet, all of these are conjugate.
"""

import numpy as np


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


def word_prior_mean(
    rng: np.random.Generator, totals: np.ndarray, drawn: np.ndarray, tokens: np.ndarray, n_words: int
) -> np.ndarray:
    """The word prior's next mean (C,). `totals` (C, K) is each topic's whole prior, with its seed words."""
    return rng.standard_gamma(1 + drawn.sum(1)) / (1 - n_words * _log_beta(rng, totals, tokens).sum(1))
