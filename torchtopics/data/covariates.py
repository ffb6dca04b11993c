"""Columns as the numbers that a model takes: a number stays as it is, and a column of groups has one for each."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.data import dates
from torchtopics.data.corpus import Corpus
from torchtopics.data.variables import categories, read_numbers, variables, without_placeholders
from torchtopics.errors import InputError, warn
from torchtopics.formats.columns import find_column, list_names, require_column

MAX_COVARIATES = 4096
_COUNTED, _NAMED = 1000, 3  # unknown values, of a piece and in a note

Gaps = Counter[tuple[str, str, str | None]]
"""Documents with no value that a model knows: by column, by what they get instead, and by some of their values."""


def count_gaps(corpus: Corpus, columns: Iterable[tuple[str, str]], missing: np.ndarray) -> Gaps:
    """From each column's name and what a document without it gets, and which are `missing`, (documents, columns)."""
    gaps = Gaps()
    for (name, result), rows in zip(columns, missing.T, strict=True):
        if rows.any():
            values = column_of(corpus, name)
            unseen = {} if values is None else values[rows].dropna().astype(str).value_counts()[:_COUNTED].to_dict()
            unseen[None] = int(rows.sum()) - sum(unseen.values())
            gaps.update({(name, result, value): count for value, count in unseen.items()})
    return gaps


def note_gaps(gaps: Gaps, total: int) -> None:
    for name, result in dict.fromkeys(key[:2] for key in gaps):
        own = {key[2]: count for key, count in gaps.most_common() if key[:2] == (name, result)}
        unseen = [f"{value[:60]!r} ({count:,})" for value, count in own.items() if value is not None][:_NAMED]
        warn(
            f"{sum(own.values()):,} of {total:,} documents have no {name!r} that the model knows, and {result}."
            + f" Among their values: {', '.join(unseen)}." * bool(unseen)
        )


def column_of(corpus: Corpus, name: str) -> pd.Series | None:
    found = find_column(list(corpus.columns), name)
    return None if found is None else variables(corpus, corpus.columns[[found]], name).iloc[:, 0]


def as_part(corpus: Corpus) -> Corpus:
    """A piece or a sample of a user's documents. Its gaps get no note, whose counts would mean nothing to the user."""
    return replace(corpus, _is_part=True)


@dataclass(frozen=True)
class Covariates:
    """Maps each column's name to its groups, or to its mean in training if it holds numbers or dates."""

    columns: dict[str, list[str] | float]

    @classmethod
    def learn(cls, corpus: Corpus, names: str | Sequence[str]) -> "Covariates":
        columns: dict[str, list[str] | float] = {}
        for name in [names] if isinstance(names, str) else names:
            name = require_column(list(corpus.columns), name, "covariates")
            values = _typed(column_of(corpus, name))
            if isinstance(values.dtype, pd.CategoricalDtype):
                columns[name] = list(dict.fromkeys(map(str, values.cat.categories)))
            elif values.hasnans:
                raise InputError(
                    f"The covariate {name!r} has no number in {values.isna().sum():,} rows. Fill them in, drop those "
                    "rows, or name other columns as covariates."
                )
            else:
                columns[name] = float(values.mean())
        if (size := len(cls(columns).names)) > MAX_COVARIATES:
            raise InputError(
                f"The columns {', '.join(columns)} make {size:,} covariates, over the limit of {MAX_COVARIATES:,}. "
                "Name fewer as covariates, or number the groups, and index by that number in the model."
            )
        return cls(columns)

    @classmethod
    def from_json(cls, description: dict[str, Any]) -> "Covariates | None":
        return cls(description["covariates"]) if description.get("covariates") else None

    def to_json(self) -> dict[str, Any]:
        return {"covariates": self.columns}

    @property
    def names(self) -> list[str]:
        """The P names, such as "year" and "party=Labour"."""
        parts = (
            [f"{name}={group}" for group in of] if isinstance(of, list) else [name] for name, of in self.columns.items()
        )
        return [name for part in parts for name in part]

    @property
    def unknown(self) -> np.ndarray:
        """(P,) those of a document with no columns: in no group, and with each number at its mean."""
        return self._spread(np.full((1, len(self.columns)), np.nan))[0]

    def fingerprint(self, corpus: Corpus) -> str:
        return hashlib.sha256(repr(self).encode() + self._codes(corpus).tobytes()).hexdigest()[:32]

    def gaps(self, corpus: Corpus) -> Gaps:
        results = {
            name: "are in none of its groups" if isinstance(of, list) else "get its mean"
            for name, of in self.columns.items()
        }
        return count_gaps(corpus, results.items(), np.isnan(self._codes(corpus)))

    def reader(self, corpus: Corpus) -> Callable[[Any], np.ndarray]:
        """Gives the covariates of some rows, (rows, P). Only one number for each row and column is held."""
        codes = self._codes(corpus)
        return lambda rows: self._spread(codes[rows])

    def _codes(self, corpus: Corpus) -> np.ndarray:
        codes = np.full((len(corpus), len(self.columns)), np.nan, np.float32)
        for place, (name, of) in enumerate(self.columns.items()):
            if (values := column_of(corpus, name)) is not None:
                codes[:, place] = _column_codes(values, of)
        return codes

    def _spread(self, codes: np.ndarray) -> np.ndarray:
        parts = [
            column[:, None] == np.arange(len(of)) if isinstance(of, list) else np.nan_to_num(column, nan=of)[:, None]
            for column, of in zip(codes.T, self.columns.values(), strict=True)
        ]
        return np.hstack(parts, dtype=np.float32)


def typed(table: pd.DataFrame, reference: Mapping[str, Any], date_format: str | None) -> pd.DataFrame:
    """Each covariate as numbers or as categories. Dates become years, and a covariate with a `reference` categories."""
    if not isinstance(reference, Mapping) or not reference.keys() <= set(table.columns):
        raise InputError(
            f"reference must map covariates to the groups that the others are compared with, not {reference!r}. "
            f"The covariates are {list_names(list(table.columns))}."
        )
    columns, dated = {}, dates.date_columns(table, date_format is not None)
    for name, values in table.items():
        known = without_placeholders(values)
        if name in reference or isinstance(values.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(values):
            columns[name] = categories(values)
        elif name in dated:
            columns[name] = dates.in_years(dates.read_dates(known, date_format))
        else:
            columns[name] = _numbers_or_categories(values, known)
    table = pd.DataFrame(columns)
    table.attrs["units"] = dict.fromkeys(dated, "year")
    return table


def _numbers_or_categories(values: pd.Series, known: pd.Series) -> Any:
    numbers = read_numbers(known)
    odd = known[known.notna() & ~np.isfinite(numbers)]
    if not len(odd):
        return numbers
    if len(odd) < known.count() / 10:
        raise InputError(
            f"{values.name!r} holds numbers, but also {str(odd.iloc[0])!r}. Correct such values or leave them blank. "
            "If the numbers are the names of groups, give the covariate a reference."
        )
    return categories(values)


def _typed(values: Any) -> pd.Series:
    return typed(values.to_frame(), {}, None).iloc[:, 0]


def _column_codes(values: pd.Series, of: list[str] | float) -> Any:
    """(documents,) the numbers, or the places among the groups. Any other value is NaN."""
    if isinstance(of, list):
        places = pd.Index(of).get_indexer(values.astype(object).map(str))
        return np.where((places < 0) | values.isna(), np.nan, places)
    values = _typed(values)
    if isinstance(values.dtype, pd.CategoricalDtype) and values.notna().any():
        raise InputError(
            f"The covariate {values.name!r} held numbers in training, but here it has {values.dropna().iloc[0]!r}."
        )
    return values.astype(float)
