"""One linear regression a topic, with variances that hold for skewed shares, clusters and uncertain topics.

The variance is cluster-robust, with as many degrees of freedom as clusters, less the terms that are constant within
them. Where few clusters decide an estimate, up to two thirds of its variance is the pooled one, and up to all of it in
a joint test.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import fdtrc

from torchtopics.analysis.response import Response
from torchtopics.analysis.shares import sums

_MOST_POOLED, _HALF_POOLED_AT = 2 / 3, 30  # see `Regression.estimate`
_FLOATS = 1 << 22  # of influences held at a time
_LEANING = 0.2  # the part of an estimate that may rest on groups of one cluster
_ROUNDING = 1e-14  # proportions are float32, so a difference below the root of this is none


@dataclass(frozen=True)
class Outcomes:
    """The documents' restored proportions (n, K), with the `bands` (n,) of their lengths in the `response`."""

    values: np.ndarray
    bands: np.ndarray
    response: Response


@dataclass(frozen=True)
class Estimates:
    """Each combination's value and standard error, (combinations, K), and each block's p-value, (blocks, K)."""

    values: np.ndarray
    errors: np.ndarray
    joint: np.ndarray


class _Fit(NamedTuple):
    coefficients: np.ndarray  # (1 + P, K) standardised
    drifts: np.ndarray  # (any, 1 + P, K) whose sum of squares is the variance due to the topics
    spread: float  # a document's mean squared distance from the centre


class _Meat(NamedTuple):
    """The middle of one topic's sandwich, (1 + P, 1 + P), and the kurtosis of its clusters' residuals."""

    robust: np.ndarray
    pooled: np.ndarray
    kurtosis: float


class Regression:
    """Weighted least squares on a `design` (n, P), which it standardises, and a constant.

    A combination of the coefficients is a row of 1 + P numbers, of which the first is for the constant.

    Attributes:
        unseen: (any, 1 + P) the changes in the standardised coefficients that no document would show.
        freedom: The clusters, less the columns that are constant within them.
        lonely: (any, 1 + P) how those coefficients move with each group that has one cluster.
    """

    def __init__(
        self, design: np.ndarray, weights: np.ndarray, clusters: np.ndarray, lonely: Sequence[np.ndarray] = ()
    ) -> None:
        self.weights, self.clusters, self.n_clusters = weights, clusters, int(clusters.max()) + 1
        self.means, self.scales = (
            weights @ design / weights.sum(),
            np.where(np.ptp(design, axis=0) > 0, design.std(0), 1),
        )
        self.design = np.column_stack([np.ones(len(design)), design])
        self.design[:, 1:] -= self.means
        self.design[:, 1:] /= self.scales
        self.weighted = self.design * weights[:, None]
        self.products = self.weighted.T @ self.design
        sizes, directions = np.linalg.eigh(self.products)
        seen = sizes > 1e-12 * sizes[-1]
        self.bread, self.unseen = directions[:, seen] / sizes[seen] @ directions[:, seen].T, directions[:, ~seen].T
        self.lonely = np.array([self.weighted[rows].sum(0) for rows in lonely]).reshape(-1, len(sizes)) @ self.bread
        firsts = np.unique(clusters, return_index=True)[1][clusters]
        self.freedom = self.n_clusters - min(seen.sum(), sum(np.array_equal(x, x[firsts]) for x in self.design.T))

    def rank_of(self, columns: list[int]) -> int:
        """That of some of the P columns, beside the constant."""
        products = self.products[1:, 1:][np.ix_(columns, columns)]
        return int(np.linalg.matrix_rank(products, hermitian=True, rtol=1e-12)) if columns else 0

    def estimate(self, outcomes: Outcomes, combinations: np.ndarray, blocks: Sequence[np.ndarray] = ()) -> Estimates:
        """What the documents cannot tell is NaN. Each of `blocks` holds combinations that are tested to be all zero.

        The variance is the cluster-robust one, moved toward the pooled one where few documents decide it. Most
        documents have none of a given topic. A small group that happens to miss it has next to no variance, so the
        robust test finds a difference in a fifth of random splits. The pooled variance, which takes all clusters to
        vary alike, errs the other way when the group happens to be rich in it. Two parts of it to one cancel the skew,
        as in a likelihood-ratio test. Its part falls to nothing as the effective number of clusters grows beside their
        kurtosis.
        """
        fit, rows = self._fit(outcomes), self._standardised(combinations)
        reading, tests = rows @ self.bread, [self._joint(self._testable(block), fit) for block in blocks]
        effective, reach = self._support(reading)
        values, variances, joint = rows @ fit.coefficients, ((rows @ fit.drifts) ** 2).sum(0), []
        for k, meat in enumerate(self._meats(outcomes.values, fit.coefficients)):
            part = _MOST_POOLED * _scarcity(effective, meat.kurtosis)
            robust, pooled = (((reading @ middle) * reading).sum(1) for middle in (meat.robust, meat.pooled))
            blended = np.maximum(robust + part * (pooled - robust), 0)
            # The pooled variance is the one at no effect, so it must not narrow the interval of a large effect.
            nearness = np.minimum(1, 2 * np.sqrt(blended) / np.maximum(np.abs(values[:, k]), 1e-30))
            variances[:, k] += np.maximum(blended, robust + nearness * part * (pooled - robust))
            joint.append([test(k, meat) for test in tests])

        errors = np.sqrt(variances + _ROUNDING * (rows**2).sum(1, keepdims=True))
        unknown = np.abs(rows @ self.unseen.T).sum(1) > 1e-6 * np.abs(rows).sum(1)
        values[unknown] = np.nan
        errors[unknown | (np.abs(rows @ self.lonely.T).sum(1) > _LEANING * reach)] = np.nan
        return Estimates(values, errors, np.array(joint).T)

    def predict(self, outcomes: Outcomes, combinations: np.ndarray) -> np.ndarray:
        """(combinations, K) the values of `estimate` alone."""
        return self._standardised(combinations) @ self._fit(outcomes).coefficients

    def _standardised(self, combinations: np.ndarray) -> np.ndarray:
        constant = combinations[:, :1]
        return np.hstack([constant, (combinations[:, 1:] - constant * self.means) / self.scales])

    def _testable(self, block: np.ndarray) -> np.ndarray:
        """The mixtures of a block's combinations that the documents can tell and that rest on no lonely group."""
        block = self._standardised(block)
        block /= np.linalg.norm(block, axis=1, keepdims=True)
        barred = np.vstack([self.unseen, self.lonely / np.linalg.norm(self.lonely, axis=1, keepdims=True)]) @ block.T
        barred = barred[np.abs(barred).max(1) > 1e-6]
        return null_space(barred, 1e-6).T @ block if len(barred) else block

    def _support(self, reading: np.ndarray) -> np.ndarray:
        """(2, rows) the effective number of clusters behind each estimate, and the sum of its documents' influences."""
        size, inverse = max(1, _FLOATS // len(self.weights)), 1 / np.bincount(self.clusters, self.weights)
        found = np.empty((2, len(reading)))
        for first in range(0, len(reading), size):
            influences = np.abs(self.weighted @ reading[first : first + size].T)
            reaches = sums(self.clusters, inverse[self.clusters], influences, self.n_clusters) ** 2
            found[:, first : first + size] = reaches.sum(0) ** 2 / ((reaches**2).sum(0) + 1e-300), influences.sum(0)
        return found

    def _fit(self, outcomes: Outcomes) -> _Fit:
        response, n_topics, spread = outcomes.response, outcomes.values.shape[1], 0.0
        parts, size = np.zeros((len(response.edges) + 1, len(self.bread), n_topics)), max(1, _FLOATS // n_topics)
        for piece in (slice(first, first + size) for first in range(0, len(self.weights), size)):
            centred = outcomes.values[piece] - response.centre
            spread += float((centred**2).sum()) / len(self.weights)
            for band, part in enumerate(parts):
                within = outcomes.bands[piece] == band
                part += self.weighted[piece][within].T @ centred[within]
        parts = self.bread @ parts
        coefficients = parts.sum(0)
        coefficients[0] += response.centre
        return _Fit(coefficients, response.drifts(parts), spread)

    def _meats(self, values: np.ndarray, coefficients: np.ndarray) -> Iterator[_Meat]:
        weights, clusters, n_clusters = self.weights, self.clusters, self.n_clusters
        totals = sums(clusters, weights, self.design, n_clusters)
        alone, together, scale = self.weighted.T @ self.weighted, totals.T @ totals, n_clusters / self.freedom
        pairs = (np.bincount(clusters, weights) ** 2).sum() - weights @ weights if n_clusters < len(weights) else np.inf
        for column, own in zip(values.T, coefficients.T, strict=True):
            residuals = weights * (column - self.design @ own)
            scores, squares = sums(clusters, residuals, self.design, n_clusters), np.bincount(clusters, residuals) ** 2
            variance = residuals @ residuals / (weights @ weights)
            shared = np.clip((squares.sum() - residuals @ residuals) / pairs, 0, variance)
            kurtosis = max(1, (squares**2).mean() / (squares.mean() ** 2 + 1e-60))
            yield _Meat(scale * scores.T @ scores, scale * ((variance - shared) * alone + shared * together), kurtosis)

    def _joint(self, rows: np.ndarray, fit: _Fit) -> Callable[[int, _Meat], float]:
        """Gives a topic's p-value in Wald's test that some standardised combinations are all zero.

        Where clusters are scarce the variance is the pooled one, and the degrees of freedom are cut so that the
        statistic varies as it does when the clusters are shuffled, as in Box and Watson's test.
        """
        if not (size := len(rows)):
            return lambda k, meat: np.nan
        reading, values = rows @ self.bread, rows @ fit.coefficients
        effective, influences = self._support(reading)[0].min(), self.weighted @ reading.T
        # The topics' uncertainty scales a true effect, so that of the noise in the estimates is taken off.
        signal = max(0, 1 - fit.spread * (influences**2).sum() / ((values**2).sum() + 1e-300))
        drifts = np.sqrt(signal) * rows @ fit.drifts
        totals = sums(self.clusters, np.ones(len(influences)), influences, self.n_clusters)
        leverages = (totals @ np.linalg.pinv(totals.T @ totals, hermitian=True) * totals).sum(1)
        unevenness = leverages @ leverages / size - (size + 2) / self.n_clusters

        def p_value(k: int, meat: _Meat) -> float:
            part = _scarcity(effective, meat.kurtosis)
            covariance = reading @ (meat.robust + part * (meat.pooled - meat.robust)) @ reading.T
            covariance += drifts[..., k].T @ drifts[..., k] + _ROUNDING * np.eye(size)
            statistic = values[:, k] @ np.linalg.solve(covariance, values[:, k]) / size
            cut = 1 / max(0.7, 1 + part * max(0, meat.kurtosis - 3) * unevenness / 2)
            return float(fdtrc(cut * size, cut * self.freedom, statistic))

        return p_value


def _scarcity(effective: Any, kurtosis: float) -> Any:
    """From 1 where a few clusters decide an estimate to 0 where many do."""
    return _HALF_POOLED_AT / (_HALF_POOLED_AT + effective / kurtosis)
