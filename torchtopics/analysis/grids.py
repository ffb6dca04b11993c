"""The values of covariates at which shares are predicted and compared.

The first number in `over` gets up to 60 points. A later one with over five values gets its 10th, 50th and 90th
percentile. Values that are given must lie within the documents' range. The contrast of a number is by default that of
its quartiles.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.analysis.terms import Terms, place
from torchtopics.data.dates import in_days, in_years, read_dates
from torchtopics.data.variables import read_numbers
from torchtopics.errors import InputError
from torchtopics.formats.columns import find_column, list_names

MAX_POINTS = 5000
_CURVE_POINTS, _FEW_VALUES = 60, 5
_YEAR = 365.25  # days, as `typed` has it


@dataclass(frozen=True)
class Values:
    """Reads and shows values of the covariates of `terms`. Those that are `dated` are held as years since 1970."""

    terms: Terms
    dated: list[str]
    date_format: str | None

    def grid(self, over: Any) -> pd.DataFrame:
        """Every combination of some covariates' values.

        Left open, those are all the groups, a curve along the first number, and a low, a middle and a high value of any
        other. `attrs["axes"]` has the covariate of the curve.
        """
        chosen, axes = {}, list[str]()
        for name, given in self._named(over, "over").items():
            values = self.terms.table[name]
            distinct = np.unique(values) if values.dtype != "category" else values.cat.categories.to_numpy()
            if given is not None:
                chosen[name] = pd.unique(self._read(name, given))
            elif values.dtype == "category" or len(distinct) <= (_FEW_VALUES if axes else _CURVE_POINTS):
                chosen[name] = distinct
            elif axes:
                chosen[name] = np.unique(np.quantile(values, [0.1, 0.5, 0.9], method="nearest"))
            else:
                steps, scale = np.linspace(distinct[0], distinct[-1], _CURVE_POINTS), _YEAR if name in self.dated else 1
                is_whole = np.allclose(scale * distinct, np.round(scale * distinct), rtol=0, atol=1e-6)
                chosen[name] = np.round(scale * steps) / scale if is_whole else steps
            if not axes and values.dtype != "category" and len(chosen[name]) > _FEW_VALUES:
                axes.append(name)
        if (size := math.prod(map(len, chosen.values()))) > MAX_POINTS:
            raise InputError(f"over makes {size:,} combinations, and the limit is {MAX_POINTS:,}. Give fewer values.")
        grid = pd.DataFrame(list(product(*chosen.values())), columns=list(chosen))
        grid.attrs["axes"] = axes
        return grid

    def pairs(self, contrast: Any) -> tuple[str, list[Any], Any]:
        """A covariate, its values to compare, and their reference. Those of a number are by default its quartiles."""
        named = self._named(contrast, "contrast")
        (name, given), *others = named.items()
        if others or (given is not None and (np.shape(given) != (2,) or len(set(self._read(name, given))) < 2)):
            raise InputError(
                "contrast must name one covariate, or map it to two different values, as in {'age': (60, 30)}, not "
                f"{contrast!r}."
            )
        values = self.terms.table[name]
        if given is not None:
            level, base = self._read(name, given)
        elif values.dtype == "category":
            base = self.terms.references[name]
            return name, [level for level in values.cat.categories if level != base], base
        else:
            base, level = np.quantile(values, [0.25, 0.75], method="nearest")
            base, level = (base, level) if base < level else (values.min(), values.max())
        return name, [level], base

    def shown(self, grid: pd.DataFrame) -> pd.DataFrame:
        """With dates as dates, and whole numbers as such."""
        grid = grid.copy()
        for name, values in grid.items():
            if name in self.dated:
                grid[name] = in_days(values.to_numpy(float)).astype("datetime64[s]")
            elif values.dtype.kind == "f" and not (values % 1).any() and values.abs().max() < 2**53:
                grid[name] = values.astype(np.int64)
        return grid

    def texts(self, name: str, values: list[Any]) -> list[str]:
        shown = self.shown(pd.DataFrame({name: values}))[name]
        form = {"M": "{:%Y-%m-%d}", "f": "{:.6g}"}.get(shown.dtype.kind, "{}")
        return list(map(form.format, shown))

    def _named(self, given: Any, role: str) -> dict[str, Any]:
        names = [given] if isinstance(given, str) or not pd.api.types.is_list_like(given) else list(given)
        known = list(self.terms.table)
        found = [find_column(known, name) if isinstance(name, str) else None for name in names]
        if not names or None in found:
            raise InputError(f"{role} must name covariates, not {given!r}. Those are {list_names(known)}.")
        return dict(
            zip(map(str, found), given.values() if isinstance(given, Mapping) else [None] * len(names), strict=True)
        )

    def _read(self, name: str, given: Any) -> np.ndarray:
        known = self.terms.table[name]
        values = pd.Series(list(given) if pd.api.types.is_list_like(given) else [given], name=name)
        if values.empty:
            raise InputError(f"No value is given for {name!r}. Give some, or None for the usual ones.")
        if known.dtype == "category":
            levels = list(known.cat.categories)
            return np.array([levels[place(levels, value, name)] for value in values], object)
        if name not in self.dated:
            numbers = read_numbers(values)
        elif all(re.match(r"\d{4}($|-\d\d($|-\d\d))", str(value)) for value in values):  # a year is its first day
            numbers = in_years(read_dates((values.astype(str) + "-01-01").str[:10], "%Y-%m-%d"))
        else:
            numbers = in_years(read_dates(values, self.date_format))
        if not (inside := (numbers >= known.min()) & (numbers <= known.max())).all():
            low, high = self.texts(name, [known.min(), known.max()])
            raise InputError(
                f"The documents' {name!r} runs from {low} to {high}, so they tell nothing of "
                f"{values[inside.argmin()]}. Choose values in that range."
            )
        return numbers
