"""How the topics' shares vary with covariates: one linear regression a topic, on statsmodels."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from torchtopics.analysis.shares import Blocks, check_confidence, sums
from torchtopics.data.variables import Units, categories, tidy
from torchtopics.errors import DataWarning, InputError
from torchtopics.formats.columns import list_names

CORRECTIONS = ("holm", "bonferroni", "fdr_bh", "fdr_by", "none")
MAX_LEVELS = 200
_FEW_CLUSTERS = 10
_TOPICS_A_FIT = 16
_MOST_POOLED, _HALF_POOLED_AT = 2 / 3, 30  # see `_variances`


def topic_effects(
    blocks: Blocks, units: Units, names: Sequence[str], reference: Mapping[str, Any], correction: str, confidence: float
) -> pd.DataFrame:
    """A row for each term and topic. The tests of one covariate, over all topics and levels, are corrected together."""
    from statsmodels.stats.multitest import multipletests

    check_confidence(confidence)
    if correction not in CORRECTIONS:
        raise InputError(f"correction must be one of {', '.join(CORRECTIONS)}, not {correction!r}.")
    clusters = np.arange(len(units.rows)) if units.clusters is None else units.clusters
    design, terms = _design(units.variables, reference, clusters)
    freedom = _freedom(design, clusters, list(units.variables.columns))
    estimates, variances = _regress(np.concatenate(list(blocks)), design, units.weights, clusters, freedom)
    scales = terms.pop("scale").to_numpy()[:, None]
    variances[~terms.pop("testable").to_numpy()] = np.nan

    table = terms.loc[terms.index.repeat(len(names))].reset_index(drop=True)
    table["topic"] = np.tile(np.arange(len(names)), len(terms))
    table["name"] = np.array(names, object)[table["topic"]]
    # Proportions are float32, so a difference below their rounding is none.
    estimate, error = (estimates / scales).ravel(), (np.sqrt(variances + 1e-14) / scales).ravel()
    reach = stdtrit(freedom, (1 + confidence) / 2) * error
    table = table.assign(estimate=estimate, low=estimate - reach, high=estimate + reach, std_error=error)
    table["p_value"] = table["p_adjusted"] = 2 * stdtr(freedom, -np.abs(estimate / error))
    if correction != "none":
        for _, family in table.dropna(subset="p_value").groupby("covariate")["p_value"]:
            table.loc[family.index, "p_adjusted"] = multipletests(family, method=correction)[1]
    table["significant"] = table["p_adjusted"] < 1 - confidence
    table.attrs = {"documents": len(clusters), "clusters": int(clusters.max()) + 1, "correction": correction}
    return table


def _design(table: pd.DataFrame, reference: Mapping[str, Any], clusters: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
    """The design, (n, 1 + terms), with a constant first and numbers standardised, and a row about each term."""
    columns, lonely = [np.ones(len(table))], []
    terms: list[tuple[Any, ...]] = []
    for name, values in table.items():
        if values.nunique() < 2:
            raise InputError(f"{name!r} is the same for every document, so it can have no effect. Leave it out.")
        if not isinstance(values.dtype, pd.CategoricalDtype):
            columns.append(((values - values.mean()) / values.std()).to_numpy())
            # Two values make two groups, whatever their type.
            testable = values.nunique() > 2 or pd.Series(clusters).groupby(values).nunique().min() > 1
            terms.append((name, None, None, values.std(), testable))
            lonely += [] if testable else [f"a value of {name!r}"]
            continue
        groups = categories(values)
        levels = list(map(str, groups.categories))
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"{name!r} has {len(levels):,} different values, and a covariate may have {MAX_LEVELS}. Merge some, "
                "or, if they are the documents' sources, pass it as cluster."
            )
        base = _place(levels, reference.get(name, levels[0]), name)
        several = pd.Series(clusters).groupby(groups.codes).nunique().to_numpy() > 1
        lonely += [f"{level!r} of {name!r}" for level, enough in zip(levels, several, strict=True) if not enough]
        for place in np.delete(np.arange(len(levels)), base):
            columns.append(groups.codes == place)
            terms.append((name, levels[place], levels[base], 1.0, several[place] and several[base]))
    if lonely:
        message = (
            f"A group with one document, or one cluster, shows nothing of how its kind varies, so its comparisons have "
            f"no interval and no test: {', '.join(lonely[:5])}{', ...' * (len(lonely) > 5)}."
        )
        warnings.warn(message, DataWarning, stacklevel=4)
    described = pd.DataFrame(terms, columns=["covariate", "level", "reference", "scale", "testable"])
    return np.column_stack(columns), described


def _place(levels: list[str], wanted: Any, name: object) -> int:
    """A level's place, by its text or else by its value, so that 0 finds "0.0"."""
    if (text := tidy(str(wanted))) in levels:
        return levels.index(text)
    *numbers, number = pd.to_numeric([*levels, str(wanted)], errors="coerce").astype(float).tolist()
    if number not in numbers:
        raise InputError(f"{name!r} has no group {wanted!r} to be the reference. It has {list_names(levels)}.")
    return numbers.index(number)


def _freedom(design: np.ndarray, clusters: np.ndarray, covariates: list[str]) -> int:
    """The clusters, less the columns that are constant within them."""
    _, firsts = np.unique(clusters, return_index=True)
    freedom = len(firsts) - sum(np.array_equal(column, column[firsts][clusters]) for column in design.T)
    if len(design) > design.shape[1] > np.linalg.matrix_rank(design.T @ design, hermitian=True, rtol=1e-12):
        raise InputError(
            f"One of {list_names(covariates)} follows from the others, so their effects cannot be told apart. "
            "Leave one out."
        )
    if freedom < 1 or len(design) <= design.shape[1]:
        units = "documents" if len(firsts) == len(design) else "clusters (sources, or documents with one id)"
        raise InputError(
            f"{len(firsts):,} {units} are too few to test {list_names(covariates)}. Use more of them, or fewer groups. "
            "To describe these documents alone, use topic_shares."
        )
    if len(firsts) < min(_FEW_CLUSTERS, len(design)):
        message = f"The documents form only {len(firsts)} clusters, so the tests are weak and the intervals rough."
        warnings.warn(message, DataWarning, stacklevel=4)
    return freedom


def _regress(
    proportions: np.ndarray, design: np.ndarray, weights: np.ndarray, clusters: np.ndarray, freedom: int
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients but the constant, and their variances, each (terms, K)."""
    from statsmodels.regression.linear_model import WLS

    estimates, variances = [], []
    for first in range(0, proportions.shape[1], _TOPICS_A_FIT):
        outcomes = proportions[:, first : first + _TOPICS_A_FIT].astype(np.float64)
        fit = WLS(outcomes, design, weights, hasconst=True).fit()
        coefficients = fit.params.reshape(design.shape[1], -1)
        estimates.append(coefficients)
        variances.append(_variances(fit.model, coefficients, outcomes - design @ coefficients, clusters))
    return np.hstack(estimates)[1:], np.hstack(variances)[1:] * (clusters.max() + 1) / freedom


def _variances(model: Any, coefficients: np.ndarray, residuals: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """(columns, K) the cluster-robust variances, moved toward the pooled ones where few documents decide them.

    Most documents have none of a given topic. A small group that happens to miss it has next to no variance, so the
    robust test finds a difference in a fifth of random splits. The pooled variance, which takes all clusters to vary
    alike, errs the other way when the group happens to be rich in it. Two parts of it to one cancel the skew, as in a
    likelihood-ratio test. Its part falls to nothing as the effective number of clusters grows beside their kurtosis.
    """
    from statsmodels.stats.sandwich_covariance import cov_cluster

    weights, n_clusters = model.weights, clusters.max() + 1
    weighted, bread = model.exog * weights[:, None], model.normalized_cov_params
    robust = np.column_stack(
        [cov_cluster((weighted * e[:, None], bread), clusters, use_correction=False).diagonal() for e in residuals.T]
    )

    influences = weighted @ bread  # (n, columns): each document's part in each coefficient
    together, alone = sums(clusters, np.ones(len(weights)), influences, n_clusters) ** 2, (influences**2).sum(0)
    totals, squares = sums(clusters, weights, residuals, n_clusters) ** 2, weights**2 @ residuals**2
    pairs = (np.bincount(clusters, weights) ** 2).sum() - weights @ weights
    variance = squares / (weights @ weights)
    covariance = ((totals.sum(0) - squares) / pairs).clip(0, variance) if n_clusters < len(weights) else 0 * variance
    pooled = np.outer(alone, variance - covariance) + np.outer(together.sum(0), covariance)

    reaches = sums(clusters, 1 / np.bincount(clusters, weights)[clusters], np.abs(influences), n_clusters) ** 2
    kurtosis = (totals**2).mean(0) / np.maximum(totals.mean(0) ** 2, 1e-60)
    decisive = np.outer(reaches.sum(0) ** 2 / (reaches**2).sum(0), 1 / np.maximum(kurtosis, 1))
    part = _MOST_POOLED * _HALF_POOLED_AT / (_HALF_POOLED_AT + decisive)
    blended = np.maximum(robust + part * (pooled - robust), 0)
    # The pooled variance is the one at no effect, so it must not narrow the interval of an effect that is far from it.
    nearness = np.minimum(1, 2 * np.sqrt(blended) / np.maximum(np.abs(coefficients), 1e-30))
    return np.maximum(blended, robust + nearness * part * (pooled - robust))
