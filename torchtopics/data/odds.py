"""How a formula's other columns change the odds of one column's groups: a multinomial logistic regression."""

import numpy as np
import scipy.sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

_MOST_WEIGHTS, _MOST_ROWS, _MOST_CELLS = 50_000, 4096, 400_000
_SPREAD = 4.0  # of the weights' Normal prior, on columns that run from -1 to 1
_ITERATIONS = 30


def fit_odds(
    design: scipy.sparse.csr_matrix, centres: np.ndarray, rows: np.ndarray, groups: np.ndarray, sizes: list[int]
) -> list[list[float]]:
    """(1 + P, G) what a constant and each column, less its centre, add to the logarithms of the groups' `sizes`.

    Each document has one of the `rows` of the `design` (any, P), and one of the `groups`. There are no weights if
    there is no column, or if they would be too many.
    """
    shape, logs = (1 + design.shape[1], len(sizes)), np.log(sizes)
    if not design.shape[1] or shape[0] * shape[1] > _MOST_WEIGHTS:
        return []
    taken = np.random.default_rng(0).permutation(len(rows))[: min(_MOST_ROWS, _MOST_CELLS // len(sizes))]
    distinct, places = np.unique(rows[taken], return_inverse=True)
    design, counts = design[distinct], np.zeros((len(distinct), len(sizes)))
    np.add.at(counts, (places, groups[taken]), 1)
    totals, transposed = counts.sum(1, keepdims=True), design.T

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(shape)
        chances = log_softmax(design @ weights[1:] + (logs + weights[0] - centres @ weights[1:]), 1)
        errors = totals * np.exp(chances) - counts
        slopes = np.vstack([errors.sum(0), transposed @ errors - np.outer(centres, errors.sum(0))])
        return flat @ flat / (2 * _SPREAD**2) - (counts * chances).sum(), slopes.ravel() + flat / _SPREAD**2

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    found = minimize(cost, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(shape).round(4).tolist()
