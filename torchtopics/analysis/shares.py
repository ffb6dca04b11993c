"""Each topic's share in groups of documents, with intervals.

The interval is Wilson's, on a cluster-robust variance, so it stays between 0 and 1. A group is never taken to vary
less than all groups together, since a small one that happens to miss a topic would otherwise look certain.
"""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Real

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import stdtrit

from torchtopics.data.variables import Units, categories
from torchtopics.errors import InputError
from torchtopics.formats.columns import unique_names

COLUMNS = ("topic", "name", "share", "low", "high", "documents")

Blocks = Iterable[np.ndarray]
"""The documents' topic proportions in order, in pieces of (rows, K)."""


def check_confidence(confidence: float) -> None:
    if not isinstance(confidence, Real) or not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}.")


def topic_shares(blocks: Blocks, units: Units, names: Sequence[str], confidence: float) -> pd.DataFrame:
    """A row for each group and topic: the weighted mean of the documents' proportions, and its interval."""
    check_confidence(confidence)
    codes = np.column_stack([categories(values).codes for _, values in units.variables.items()])
    groups = pd.DataFrame(codes).groupby(list(range(codes.shape[1]))).ngroup().to_numpy()
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    shares, variances, n_effective = _moments(blocks, units, groups, len(names))
    low, high = _interval(shares, variances, n_effective, confidence)

    table = units.variables.iloc[firsts.repeat(len(names))].reset_index(drop=True)
    table.columns = unique_names(list(table.columns), COLUMNS)
    topics = np.tile(np.arange(len(names)), len(sizes))
    values = (
        topics,
        np.array(names, object)[topics],
        shares.ravel(),
        low.ravel(),
        high.ravel(),
        sizes.repeat(len(names)),
    )
    return table.assign(**dict(zip(COLUMNS, values, strict=True)))


def sums(codes: np.ndarray, weights: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """(size, K) the weighted sum of the rows of `values` (n, K) that have each code."""
    return scipy.sparse.csc_array((weights, codes, np.arange(len(codes) + 1)), (size, len(codes))) @ values


def _moments(blocks: Blocks, units: Units, groups: np.ndarray, n_topics: int) -> tuple[np.ndarray, ...]:
    """Each group's shares and their variances, (groups, K), and its effective number of clusters, (groups, 1).

    A cell is the part of a cluster that lies in one group. If it has the part h of the group's weight and the mean m,
    the variance is the sum over cells of h^2 (m - share)^2 / (1 - h): s^2 / n where all weigh the same.
    """
    n_groups = groups.max() + 1
    parts = units.weights / np.bincount(groups, units.weights)[groups]
    if units.clusters is not None:
        cells, keys = pd.factorize(units.clusters * n_groups + groups)
        cell_parts, means = np.bincount(cells, parts), np.zeros((len(keys), n_topics))
        for rows, block in placed(blocks):
            places, touched = pd.factorize(cells[rows])
            means[touched] += sums(places, parts[rows] / cell_parts[cells[rows]], block, len(touched))
        blocks, groups, parts = [means], keys % n_groups, cell_parts

    gains = parts**2 / np.maximum(1 - parts, 1e-12)
    shares, first, second = np.zeros((3, n_groups, n_topics))
    for rows, block in placed(blocks):
        shares += sums(groups[rows], parts[rows], block, n_groups)
        first += sums(groups[rows], gains[rows], block, n_groups)
        second += sums(groups[rows], gains[rows], block**2, n_groups)
    variances = np.maximum(second - 2 * shares * first + shares**2 * np.bincount(groups, gains)[:, None], 0)
    variances[np.bincount(groups) < 2] = np.nan
    return shares.clip(0, 1), variances, 1 / np.bincount(groups, parts**2)[:, None]


def placed(blocks: Blocks) -> Iterator[tuple[slice, np.ndarray]]:
    done = 0
    for block in blocks:
        yield slice(done, done + len(block)), block.astype(np.float64, copy=False)
        done += len(block)


def _interval(shares: np.ndarray, variances: np.ndarray, n: np.ndarray, confidence: float) -> tuple[np.ndarray, ...]:
    """Wilson's score interval, for a variance of dispersion x share (1 - share) / n.

    Most documents have none of a given topic. A small group that happens to miss it would look certain of a share near
    zero, so a group's dispersion is never taken to be less than that of all groups together.
    """
    binomial = np.maximum(shares * (1 - shares), 1e-12)
    own, freedom = variances * n / binomial, np.maximum(n - 1, 1e-9)
    pooled = np.nansum(freedom * binomial * own, axis=0) / (freedom * binomial).sum(0)
    own_t, pooled_t = (stdtrit(np.maximum(df, 1), (1 + confidence) / 2) for df in (freedom, freedom.sum()))
    reach = np.maximum(own_t**2 * own, pooled_t**2 * pooled) / n
    centre, half = shares + reach / 2, np.sqrt(reach * binomial + reach**2 / 4)
    return ((centre - half) / (1 + reach)).clip(0, shares), ((centre + half) / (1 + reach)).clip(shares, 1)
