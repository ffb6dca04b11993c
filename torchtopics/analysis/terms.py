"""The right-hand side of a regression, from a formula or a list of covariates, and its rows for chosen values."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.data.formula import Design
from torchtopics.data.variables import categories, tidy
from torchtopics.errors import InputError
from torchtopics.formats.columns import find_column, list_names

MAX_LEVELS, MAX_COLUMNS = 200, 500
_SIGNS = re.compile(r"[~+*:()`]| [-/]")
_CURVE = re.compile(r"\b(?:bs|cr|cc|poly)\(")
_SLACK = 0.03  # of an axis, by which a group's curve may pass its documents
_SPREAD_ROWS, _MOST_OUTSIDE = 400, 0.05  # documents that stand for all in a mean, and the part that may lie beyond
_AVERAGED_ROWS = 200_000  # made at a time, to average the other covariates out


@dataclass(frozen=True)
class Term:
    """A covariate, a function of one, or an interaction.

    Attributes:
        places: Its columns in the design.
        labels: The level and the reference of each. A spline has none, since its coefficients mean nothing alone.
    """

    name: str
    variables: list[str]
    places: list[int]
    labels: list[tuple[str | None, str | None]]


@dataclass(frozen=True)
class Terms:
    """The terms of a regression.

    Attributes:
        table: The documents' numbers and categories.
        references: The group that each covariate's others are compared with.
        matrix: Gives the design, (rows, P), of any such table.
        names: Those of a formula's P columns.
    """

    table: pd.DataFrame
    references: dict[str, str]
    terms: list[Term]
    matrix: Callable[[pd.DataFrame], np.ndarray]
    names: list[str]

    @classmethod
    def of(cls, table: pd.DataFrame, formula: str | None, reference: Mapping[str, Any]) -> "Terms":
        """Without a `formula`, each column of the table is a term."""
        table = pd.DataFrame({name: _checked(values) for name, values in table.items()})
        ordered, bases = table.copy(), {}
        for name, values in table.select_dtypes("category").items():
            levels = list(values.cat.categories)
            first = int((values.value_counts(sort=False) > 1).to_numpy().argmax())  # one document allows no test
            bases[name] = levels.pop(first if reference.get(name) is None else place(levels, reference[name], name))
            ordered[name] = values.cat.reorder_categories([bases[name], *levels])
        return cls(table, bases, *(_listed(ordered) if formula is None else _written(formula, ordered)))

    def coefficients(self, means: np.ndarray) -> np.ndarray:
        """(P, 1 + P) each column's effect, at the `means` (P,) of the columns that it interacts with.

        A coefficient alone is the effect where those are zero, which for a date is 1970.
        """
        combinations = np.eye(len(means) + 1)[1:]
        parts = [Counter(name.split(":")) for name in self.names]
        places = {frozenset(own.items()): column for column, own in enumerate(parts)}
        for crossed in (column for term in self.terms if len(term.variables) > 1 for column in term.places):
            for column, own in enumerate(parts):
                if own < parts[crossed] and (rest := frozenset((parts[crossed] - own).items())) in places:
                    combinations[column, 1 + crossed] = means[places[rest]]
        return combinations

    def averaged(self, grid: pd.DataFrame, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(rows, 1 + P) the mean design of the documents, had they all the values in a row of `grid`."""
        crossed = [term for term in self.terms if set(term.variables) & set(grid)]
        others = list({name: None for term in crossed for name in term.variables if name not in grid})
        rows, shares = np.zeros(1, int), np.ones(1)
        if others:
            kinds = self.table.groupby(others, observed=True).ngroup().to_numpy()
            rows, shares = np.unique(kinds, return_index=True)[1], np.bincount(kinds, weights) / weights.sum()
        if len(rows) > (most := max(100, _AVERAGED_ROWS // len(grid))):
            rows, shares = rows[np.searchsorted(shares.cumsum(), (np.arange(most) + 0.5) / most)], np.ones(most) / most
        combinations = np.tile(means, (len(grid), 1))
        places, size = [i for term in crossed for i in term.places], max(1, 2**22 // len(rows) // len(means))
        for first in range(0, len(grid), size):
            part = grid.iloc[first : first + size]
            made = self._with_values(rows, part, list(self.table))
            combinations[first : first + size, places] = shares @ self.matrix(made)[:, places].reshape(
                len(part), len(rows), -1
            )
        return np.column_stack([np.ones(len(grid)), combinations])

    def compared(self, term: Term) -> pd.DataFrame:
        """A grid of a covariate's reference, and then of the groups that are compared with it, or of two numbers."""
        if term.name not in self.references:
            return pd.DataFrame({term.name: np.unique(self.table[term.name])})
        levels = [self.references[term.name], *(level for level, _ in term.labels)]
        return pd.DataFrame({term.name: pd.Categorical(levels, self.table[term.name].cat.categories)})

    def are_groups(self, grid: pd.DataFrame) -> bool:
        return self.groups >= set(grid)

    def unsupported(self, grid: pd.DataFrame, axes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """(rows,) twice: whether a row takes a group's own curve beyond its documents, and whether a row's mean does.

        Straight lines count only along the `axes`. A mean is over the covariates that the `grid` leaves open.
        """
        beyond, groups = np.zeros((2, len(grid)), bool), self.groups
        for axis in sorted(set(self.table) - groups):
            curves = [
                term for term in self.terms if axis in term.variables and (axis in axes or _CURVE.search(term.name))
            ]
            crossed = sorted({name for term in curves for name in term.variables} & groups)
            if crossed and (named := {axis, *crossed}) & set(grid):
                rows = np.random.default_rng(0).permutation(len(self.table))[: _SPREAD_ROWS if named - set(grid) else 1]
                outside = self._outside(self._with_values(rows, grid, [axis, *crossed]), axis, crossed)
                beyond[int(len(rows) > 1)] |= outside.reshape(len(grid), -1).mean(1) > _MOST_OUTSIDE
        return beyond[0], beyond[1]

    def _outside(self, made: pd.DataFrame, axis: str, groups: list[str]) -> np.ndarray:
        """Whether each row lies well outside its groups' range on the `axis`."""
        ends = self.table.groupby(groups, observed=True)[axis].agg(["min", "max"])
        low, high = made[groups].join(ends, on=groups).iloc[:, -2:].to_numpy(float).T
        slack = _SLACK * np.ptp(self.table[axis].to_numpy())
        return (made[axis].to_numpy() < low - slack) | (made[axis].to_numpy() > high + slack)

    def _with_values(self, rows: np.ndarray, grid: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        """Some columns of some documents, once for each row of `grid` and with its values."""
        made = self.table[names].iloc[np.tile(rows, len(grid))].reset_index(drop=True)
        given = [name for name in grid if name in names]
        made[given] = grid[given].iloc[np.arange(len(grid)).repeat(len(rows))].reset_index(drop=True)
        return made

    def lonely(self, clusters: np.ndarray) -> dict[str, np.ndarray]:
        """The rows of each group, or combination of groups, that has a single cluster."""
        found, table, groups = {}, self.table, self.groups
        for names in {tuple(name for name in term.variables if name in groups): None for term in self.terms}:
            cells = pd.Series(clusters).groupby([table[name] for name in names], observed=True) if names else ()
            for values, own in cells:
                if own.nunique() == 1:
                    text = " with ".join(f"{value!r} of {name!r}" for name, value in zip(names, values, strict=True))
                    found[text] = own.index.to_numpy()
        return found

    @cached_property
    def groups(self) -> set[str]:
        """The covariates of groups. Two numbers make two groups."""
        return {name for name, values in self.table.items() if values.dtype == "category" or values.nunique() == 2}


def as_formula(covariates: Any, available: list[Any]) -> str | None:
    """`covariates`, if that is a formula and not the name of a column."""
    is_formula = (
        isinstance(covariates, str) and _SIGNS.search(covariates) and find_column(available, covariates) is None
    )
    return covariates if is_formula else None


def place(levels: list[str], wanted: Any, name: object) -> int:
    """A level's place, by its text or else by its value, so that 0 finds "0.0"."""
    if (text := tidy(str(wanted))) in levels:
        return levels.index(text)
    *numbers, number = pd.to_numeric([*levels, str(wanted)], errors="coerce").astype(float).tolist()
    if number not in numbers:
        raise InputError(f"{name!r} has no group {wanted!r}. It has {list_names(levels)}.")
    return numbers.index(number)


def _checked(values: pd.Series) -> Any:
    """Numbers as they are, and groups as texts."""
    if values.nunique() < 2:
        raise InputError(f"{values.name!r} is the same for every document, so it can have no effect. Leave it out.")
    if values.dtype != "category":
        return values
    groups = categories(values)
    if len(groups.categories) > MAX_LEVELS:
        raise InputError(
            f"{values.name!r} has {len(groups.categories):,} different values, and a covariate may have {MAX_LEVELS}. "
            "Merge some, or, if they are the documents' sources, pass it as cluster."
        )
    codes, levels = pd.factorize(groups.categories.map(str))
    return pd.Categorical.from_codes(codes[groups.codes], levels)


def _labels(values: pd.Series) -> list[tuple[str | None, str | None]]:
    if values.dtype != "category":
        return [(None, None)]
    return [(level, values.cat.categories[0]) for level in values.cat.categories[1:]]


def _listed(table: pd.DataFrame) -> tuple[list[Term], Callable[[pd.DataFrame], np.ndarray], list[str]]:
    terms, first = [], 0
    for name, values in table.items():
        labels = _labels(values)
        terms.append(Term(name, [name], list(range(first, first := first + len(labels))), labels))

    def matrix(rows: pd.DataFrame) -> np.ndarray:
        columns = [rows[t.name] if level is None else rows[t.name] == level for t in terms for level, _ in t.labels]
        return np.column_stack(columns).astype(float, copy=False)

    return terms, matrix, []


def _written(formula: str, table: pd.DataFrame) -> tuple[list[Term], Callable[[pd.DataFrame], np.ndarray], list[str]]:
    columns, design, terms = list(table.columns), Design.learn(formula, table), []
    if len(design.names) > MAX_COLUMNS:
        raise InputError(
            f"The formula {formula!r} makes {len(design.names):,} columns, and topic_effects takes {MAX_COLUMNS}. "
            "Merge some groups, or leave out an interaction."
        )
    for (text, places), variables in zip(design.terms.items(), design.reads().values(), strict=True):
        name = variables[0] if text == f"C({variables[0]})" else text
        if _CURVE.search(text) and name not in columns:
            labels = []
        elif name in columns:
            labels = _labels(table[name])
        else:
            labels = [(None if design.names[i] == text else design.names[i], None) for i in places]
        terms.append(Term(name, variables, places, labels))
    return terms, lambda rows: design.matrix(rows).toarray(), design.names
