"""How the topics' shares vary with covariates: the tables of effects, of predicted shares and of contrasts."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy.special import stdtr, stdtrit

from torchtopics.analysis.grids import MAX_POINTS, Values
from torchtopics.analysis.regression import Estimates, Outcomes, Regression
from torchtopics.analysis.shares import check_confidence
from torchtopics.analysis.terms import Terms
from torchtopics.data.variables import Units
from torchtopics.errors import InputError, warn
from torchtopics.formats.columns import list_names, unique_names

CORRECTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {  # of p-values in rising order
    "holm": lambda p: np.maximum.accumulate(p * np.arange(len(p), 0, -1)),
    "bonferroni": lambda p: p * len(p),
    "fdr_bh": lambda p: scipy.stats.false_discovery_control(p, method="bh"),
    "fdr_by": lambda p: scipy.stats.false_discovery_control(p, method="by"),
    "none": lambda p: p,
}
_COMPARISON = ["covariate", "level", "reference"]
_FEW_CLUSTERS = 10


class Study:
    """The regression of each topic's share on some `terms`. The `outcomes` are costly, so they are asked for last."""

    def __init__(
        self,
        terms: Terms,
        units: Units,
        outcomes: Callable[[], Outcomes],
        names: Sequence[str],
        confidence: float,
        correction: str,
    ) -> None:
        check_confidence(confidence)
        if correction not in list(CORRECTIONS):
            raise InputError(f"correction must be one of {', '.join(CORRECTIONS)}, not {correction!r}.")
        self.terms, self.outcomes, self.names = terms, cache(outcomes), names
        self.confidence, self.correction = confidence, correction
        clusters = np.arange(len(units.rows)) if units.clusters is None else units.clusters
        lonely = terms.lonely(clusters)
        self.regression = Regression(terms.matrix(terms.table), units.weights, clusters, list(lonely.values()))
        self.facts = {"documents": len(clusters), "clusters": self.regression.n_clusters, "correction": correction}
        if lonely:
            warn(
                "A group with one document, or one cluster, shows nothing of how its kind varies, so its comparisons "
                f"have no interval and no test: {', '.join(list(lonely)[:5])}{', ...' * (len(lonely) > 5)}."
            )
        self._check()

    def effects(self) -> pd.DataFrame:
        """A row for each comparison and topic, and for each spline and topic."""
        terms, n_topics = self.terms.terms, len(self.names)
        coefficients = self.terms.coefficients(self.regression.means)
        shown = [column for term in terms if term.labels for column in term.places]
        wide = [term for term in terms if len(term.labels) != 1]
        found = self._estimate(coefficients[shown], [coefficients[term.places] for term in wide])
        joint, tables, done = dict(zip((term.name for term in wide), found.joint, strict=True)), [], 0
        for term in terms:
            rows = slice(done, done := done + len(term.labels))
            keys = pd.DataFrame([(term.name, *pair) for pair in term.labels or [(None, None)]], columns=_COMPARISON)
            if term.labels:
                is_grouped = term.name in self.terms.groups
                if is_grouped and (beyond := self._unsupported(self.terms.compared(term), [], len(term.labels))).any():
                    self._withhold(found, rows.start + np.flatnonzero(beyond))
                    joint[term.name] = np.full(n_topics, np.nan)
                table = self._tested(self._table(keys, "estimate", found.values[rows], found.errors[rows]))
                if term.name in self.terms.references:
                    designs = self._averaged(self.terms.compared(term))
                    if np.allclose(designs[1:] - designs[0], coefficients[term.places]):  # not so in a + a:b
                        table = self._possible(table, designs[1:], designs[:1])
            else:
                blank = np.full((1, n_topics), np.nan)
                table = self._tested(self._table(keys, "estimate", blank, blank), joint[term.name])
            whole = table[["p_value", "p_adjusted"]].to_numpy().T
            if len(term.labels) > 1:
                whole = np.tile([joint[term.name], self._adjusted(joint[term.name])], len(keys))
            tables.append(table.assign(p_joint=whole[0], p_joint_adjusted=whole[1]))
        table = pd.concat([table.astype(dict.fromkeys(_COMPARISON, object)) for table in tables], ignore_index=True)
        return table.infer_objects()

    def predictions(self, values: Values, over: Any) -> pd.DataFrame:
        """A row for each combination of values and topic, with the other covariates as the documents have them."""
        grid = values.grid(over)
        found = self._estimate(designs := self._averaged(grid))
        self._withhold(found, self._unsupported(grid, grid.attrs["axes"]))
        table = self._table(values.shown(grid), "share", found.values, found.errors, grid.attrs["axes"])
        if beyond := int((is_beyond := (table["high"] < 0) | (table["low"] > 1)).sum()):
            table.loc[is_beyond, ["low", "high"]] = np.nan
            warn(
                f"The formula predicts {beyond:,} of {len(table):,} shares to lie well outside 0 to 1, so it fits "
                "badly there. They are cut, and have no interval. Try another formula."
            )
        return _bounded(table, "share", self._excess(designs) * self.terms.are_groups(grid), 0)

    def contrasts(self, values: Values, contrast: Any, over: Any) -> pd.DataFrame:
        """A row for each comparison, combination of values and topic."""
        name, levels, base = values.pairs(contrast)
        grid = pd.DataFrame(index=[0]) if over is None else values.grid(over)
        if name in grid:
            raise InputError(f"{name!r} is the contrast, so it cannot be in over too. Leave it out of one.")
        if len(levels) * len(grid) > MAX_POINTS:
            raise InputError(f"These are {len(levels) * len(grid):,} contrasts, and the limit is {MAX_POINTS:,}.")
        whole = pd.concat([grid.assign(**{name: level}) for level in (base, *levels)], ignore_index=True)
        designs = self._averaged(whole).reshape(1 + len(levels), len(grid), -1)
        found = self._estimate(np.vstack(list(designs[1:] - designs[0])))
        self._withhold(found, self._unsupported(whole, grid.attrs.get("axes", []), len(levels)))
        reference, *texts = values.texts(name, [base, *levels])
        keys = pd.concat([values.shown(grid)] * len(levels), ignore_index=True)
        keys.columns = unique_names(list(keys), _COMPARISON)
        keys = keys.assign(covariate=name, level=np.repeat(texts, len(grid)), reference=reference)
        table = self._tested(self._table(keys, "estimate", found.values, found.errors, grid.attrs.get("axes", [])))
        if not self.terms.are_groups(whole):
            return table
        return self._possible(table, np.vstack(list(designs[1:])), np.tile(designs[0], (len(levels), 1)))

    def _possible(self, table: pd.DataFrame, first: np.ndarray, second: np.ndarray) -> pd.DataFrame:
        """A tested table of differences between two designs' shares, as `predictions` gives those.

        Proportions that were not restored keep the differences of least squares.
        """
        if not self.outcomes().response.n_draws:
            return table
        return _bounded(table, "estimate", self._excess(first) - self._excess(second), -1)

    def _excess(self, designs: np.ndarray) -> np.ndarray:
        """(rows, K) a line may predict shares below 0 and above 1. Less this, none is negative, and they sum to 1."""
        shares = self.regression.predict(self.outcomes(), designs)
        kept = shares.clip(0)
        return shares - kept * (shares.sum(1) / kept.sum(1))[:, None]

    def _unsupported(self, grid: pd.DataFrame, axes: Sequence[str], n_levels: int = 0) -> np.ndarray:
        """The estimates to withhold. With `n_levels`, the `grid` is a reference's rows and then each level's."""
        beyond = np.array(self.terms.unsupported(grid, axes))
        if n_levels:
            by_level = beyond.reshape(2, 1 + n_levels, -1)
            beyond = (by_level[:, 1:] | by_level[:, :1]).reshape(2, -1)
        if beyond[1].any():
            warn(
                f"{beyond[1].sum():,} of {beyond.shape[1]:,} estimates are missing, since they would take a group's "
                "curve beyond its documents. Put both the group and the curve's column in over, or leave out the "
                f"interaction{', or choose another reference' * bool(n_levels)}."
            )
        return beyond[0] | beyond[1]

    @staticmethod
    def _withhold(found: Estimates, rows: np.ndarray) -> None:
        found.values[rows] = found.errors[rows] = np.nan

    def _averaged(self, grid: pd.DataFrame) -> np.ndarray:
        return self.terms.averaged(grid, self.regression.means, self.regression.weights)

    def _estimate(self, combinations: np.ndarray, blocks: Sequence[np.ndarray] = ()) -> Estimates:
        outcomes = self.outcomes()
        self.facts["draws"] = outcomes.response.n_draws
        found = self.regression.estimate(outcomes, combinations, blocks)
        if unknown := int(np.isnan(found.values[:, 0]).sum()):
            warn(
                f"{unknown:,} of {len(combinations):,} estimates are missing, since they need a combination of values "
                "that no document has. Merge some groups, leave out the interaction, or choose another reference."
            )
        return found

    def _table(
        self, keys: pd.DataFrame, column: str, values: np.ndarray, errors: np.ndarray, axes: Sequence[str] = ()
    ) -> pd.DataFrame:
        """A row for each of `keys` and each topic, from `values` and their `errors`, (keys, K)."""
        topics, reach = np.tile(np.arange(len(self.names)), len(keys)), errors.ravel()
        reach = stdtrit(self.regression.freedom, (1 + self.confidence) / 2) * reach
        added = {"topic": topics, "name": np.array(self.names, object)[topics], column: values.ravel()}
        added |= {"low": values.ravel() - reach, "high": values.ravel() + reach, "std_error": errors.ravel()}
        table = keys.iloc[np.arange(len(keys)).repeat(len(self.names))].reset_index(drop=True)
        table.columns = unique_names(list(keys), [*added, "share", "estimate", "p_value", "p_adjusted", "significant"])
        table = table.assign(**added)
        table.attrs = {"axes": [table.columns[list(keys).index(axis)] for axis in axes if axis in keys]}
        return table

    def _tested(self, table: pd.DataFrame, p_values: np.ndarray | None = None) -> pd.DataFrame:
        """The tests of one table are corrected together."""
        if p_values is None:
            p_values = 2 * stdtr(self.regression.freedom, -(table["estimate"] / table["std_error"]).abs().to_numpy())
        adjusted = self._adjusted(p_values)
        return table.assign(p_value=p_values, p_adjusted=adjusted, significant=adjusted < 1 - self.confidence)

    def _adjusted(self, p_values: np.ndarray) -> np.ndarray:
        adjusted, order = p_values.copy(), np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
        if len(order):
            adjusted[order] = CORRECTIONS[self.correction](p_values[order]).clip(max=1)
        return adjusted

    def _check(self) -> None:
        regression, covariates = self.regression, list_names(list(self.terms.table))
        n_documents, n_clusters = len(regression.weights), regression.n_clusters
        # A spline may repeat the constant, and an interaction may lack a combination. Whole covariates must differ.
        plain = [term.places for term in self.terms.terms if len(term.variables) == 1]
        rank = regression.rank_of
        if n_documents > len(regression.bread) and rank(list(chain(*plain))) < sum(map(rank, plain)):
            raise InputError(
                f"One of {list_names([term.name for term in self.terms.terms])} follows from the others, so their "
                "effects cannot be told apart. Leave one out."
            )
        if regression.freedom < 1 or n_documents <= len(regression.bread):
            units = "documents" if n_clusters == n_documents else "clusters (sources, or documents with one id)"
            raise InputError(
                f"{n_clusters:,} {units} are too few to test {covariates}. Use more of them, or fewer groups. "
                "To describe these documents alone, use topic_shares."
            )
        if n_clusters < min(_FEW_CLUSTERS, n_documents):
            warn(f"The documents form only {n_clusters} clusters, so the tests are weak and the intervals rough.")


def _bounded(table: pd.DataFrame, column: str, excess: np.ndarray, least: float) -> pd.DataFrame:
    """The `column` and its interval, between `least` and 1. It first loses its `excess`, (keys, K).

    That is only for the keys whose K values all stay inside their intervals, and so agree with their tests.
    """
    values, low, high = (table[name].to_numpy().reshape(excess.shape) for name in (column, "low", "high"))
    moved = (values - excess).round(12) + 0.0
    table[column] = np.where(((moved < low) | (moved > high)).any(1, keepdims=True), values, moved).ravel()
    table[[column, "low", "high"]] = table[[column, "low", "high"]].clip(least, 1)
    return table


def contrast_names(table: pd.DataFrame, minus: str) -> list[str]:
    """What each row of a table of effects compares."""

    def name(covariate: str, level: Any, reference: Any, estimate: float, p_value: float) -> str:
        if not pd.isna(level):
            return str(level) if pd.isna(reference) else f"{level}{minus}{reference}"
        if np.isnan(estimate) and not np.isnan(p_value):
            return "joint test"
        return f"per {table.attrs.get('units', {}).get(covariate, 'unit')}"

    return [name(*row) for row in table[[*_COMPARISON, "estimate", "p_value"]].itertuples(index=False)]
