"""The columns that `prevalence`, `content`, `time` and `batch` name, as the numbers that a model takes."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from torchtopics.data import dates
from torchtopics.data.corpus import Corpus
from torchtopics.data.covariates import Gaps, column_of, count_gaps, typed
from torchtopics.data.formula import Design, check_groups, formula_columns, grouped_columns
from torchtopics.data.odds import fit_odds
from torchtopics.data.periods import Frequency, in_periods, starts_of
from torchtopics.data.variables import categories, read_numbers, tidy, variables, without_placeholders
from torchtopics.errors import InputError, warn
from torchtopics.formats.columns import list_names, require_column

ROLES = ("batch", "content", "time")  # in the order in which they explain a word
MAX_GROUPS = 1000
_KEPT_NUMBERS = 241  # of a column, from which a spline's knots follow
_SHOWS_ORDER = re.compile(r"(\d\d?\D)?(1[3-9]|2\d|3[01])\D(\d\d?\D)?\d{4}")  # as 31/1/2024 and 1/31/2024 do


@dataclass(frozen=True)
class Column:
    """What is kept of one of the training data's columns.

    Attributes:
        kind: "groups", "numbers" or "dates".
        values: The groups; or, rising, the starts of the periods or some quantiles. A period's day is an ISO text.
        sizes: The training documents of each group or period.
        example: A date as it was written, which shows whether the day or the month comes first.
        freq: The length of the periods, or None where each value has its own.
        sharpness: The factor on the groups' log likelihoods when they are predicted. It starts as is usual for text.
        exact_part: The weight in them of the likelihood under the group's prior.
        odds: Those of `fit_odds`, if it is a formula's column of groups.
    """

    name: str
    kind: str
    values: list[Any]
    sizes: list[int]
    example: str | None = None
    freq: Frequency = None
    sharpness: float = field(default=1.0, repr=False)
    exact_part: float = field(default=0.2, repr=False)
    odds: list[list[float]] = field(default_factory=list, repr=False)

    @classmethod
    def of(cls, values: pd.Series, kind: str = "groups") -> "Column":
        groups = categories(values) if kind == "groups" else pd.Categorical(values)
        levels = groups.categories.strftime("%Y-%m-%d") if kind == "dates" else groups.categories
        plain = [level if isinstance(level, str | int | float) else str(level) for level in levels.tolist()]
        return cls(str(values.name), kind, plain, np.bincount(groups.codes[groups.codes >= 0]).tolist())

    def with_example(self, written: pd.Series) -> "Column":
        texts = written.unique() if self.kind == "dates" and written.dtype.kind != "M" else ()
        return replace(self, example=next((one for one in map(str, texts) if _SHOWS_ORDER.match(one)), None))

    @property
    def levels(self) -> Sequence[Any]:
        """The groups, or the starts of the periods."""
        return list(pd.to_datetime(self.values)) if self.kind == "dates" else self.values

    def grown(self, values: pd.Series, date_format: str | None) -> "Column":
        """With more documents. Their new groups go at the end, and their new periods in order, within the limits."""
        if self.kind == "groups":
            unknown = Column.of(values[self.places(values, None) < 0]).values
            levels = [*self.values, *{_spelling(level): level for level in unknown}.values()]
        else:
            starts = np.union1d(self._starts, starts_of(self._on_axis(values, date_format), self.freq))
            levels = (starts.astype(str) if self.kind == "dates" else starts).tolist()
        if len(levels) > min(MAX_GROUPS, max(len(self.values), (sum(self.sizes) + values.count()) / 2)):
            warn(
                f"{self.name!r} would have {len(levels):,} groups or periods, which is over {MAX_GROUPS:,} or one for "
                "two documents, so it gains none. New dates join the nearest period. Fit afresh, with fewer."
            )
            levels = self.values
        new = replace(self, values=levels)
        sizes = np.bincount(new.places(values, date_format) + 1, minlength=len(levels) + 1)[1:]
        sizes[new.places_of(self)] += self.sizes
        return replace(new, sizes=sizes.tolist())

    @property
    def _starts(self) -> np.ndarray:
        return np.array(self.values, "datetime64[D]" if self.kind == "dates" else None)

    def _on_axis(self, values: pd.Series, date_format: str | None) -> np.ndarray:
        """The days or the numbers that are not missing."""
        numbers = self.numbers(values, date_format)
        numbers = numbers[np.isfinite(numbers)]
        return dates.in_days(numbers) if self.kind == "dates" else numbers

    def places_of(self, earlier: "Column") -> np.ndarray:
        """Those of the groups or periods that it had before it grew."""
        return pd.Index(self.values).get_indexer(earlier.values)

    def places(self, values: pd.Series, date_format: str | None) -> np.ndarray:
        """(documents,) the group of each value, or the last period to start by then. It is -1 if there is none."""
        if self.kind == "groups":
            codes, distinct = pd.factorize(values)
            known = {_spelling(level): place for place, level in enumerate(self.values)}
            return np.array([*(known.get(_spelling(value), -1) for value in distinct), -1])[codes]
        numbers = self.numbers(values, date_format)
        starts = self.numbers(pd.Series(self.values), None) if self.kind == "dates" else self.values
        return np.where(np.isnan(numbers), -1, (np.searchsorted(starts, numbers + 1e-9, "right") - 1).clip(0))

    def numbers(self, values: pd.Series, date_format: str | None) -> np.ndarray:
        """(documents,) NaN where missing. Dates are in years since 1970."""
        known = without_placeholders(values)
        if self.kind == "dates" and known.count():
            if self.example and date_format is None and known.dtype.kind != "M":
                with suppress(InputError):  # then they are written in another way, which must be clear by itself
                    return dates.in_years(dates.read_dates(pd.Series([*known, self.example])))[:-1]
            return dates.in_years(dates.read_dates(known, date_format))
        numbers = read_numbers(known)
        if (odd := known.notna().to_numpy() & ~np.isfinite(numbers)).any():
            raise InputError(f"{self.name!r} held numbers in training, but here it has {known[odd].iloc[0]!r}.")
        return numbers


@dataclass(frozen=True)
class Structure:
    """A document's covariates are 1 if its prior is its own, the formula's P columns, and a place for each of `roles`.

    Attributes:
        columns: Those of the formula.
        centres, spans: (P,) each column of the design is taken less its centre, and over its span.
        roles: The column of each of `ROLES` that is used.
    """

    formula: str | None
    correlated: bool
    columns: list[Column]
    centres: list[float]
    spans: list[float]
    roles: dict[str, Column]
    date_format: str | None

    @classmethod
    def learn(cls, corpus: Corpus, arguments: Mapping[str, Any]) -> "Structure | None":
        """None if the estimator's `arguments` ask for none."""
        formula, correlated, date_format = map(arguments.get, ("prevalence", "correlated", "date_format"))
        if correlated not in (None, True, False):
            raise InputError(f"correlated must be True or False, not {correlated!r}.")
        if arguments.get("freq") is not None and arguments.get("time") is None:
            raise InputError("freq is the length of the periods of `time`. Name a column as time too.")
        roles = {role: _role(corpus, role, arguments) for role in ROLES if arguments.get(role) is not None}
        if len({column.name for column in roles.values()}) < len(roles):
            raise InputError(f"{' and '.join(roles)} must name different columns.")
        if formula is None:
            return cls(None, bool(correlated), [], [], [], roles, date_format) if correlated or roles else None
        columns = _formula_columns(corpus, formula, date_format)
        raw = cls(formula, bool(correlated), columns, [], [], roles, date_format)
        design, places = raw.distinct_rows(values := raw.values(corpus))
        if not design.shape[0]:
            raise InputError(f"No document has a value in every column of the formula {formula!r}.")
        centres = np.bincount(places[places >= 0]) @ design / np.count_nonzero(places >= 0)
        low, high = (np.asarray(end.todense()).ravel() for end in (design.min(0), design.max(0)))
        spans = np.maximum(high - centres, centres - low)
        spans, known = np.where(spans > 1e-9, spans, 1), places >= 0

        def with_odds(column: Column, groups: np.ndarray) -> Column:
            others = raw.others(column)
            scaled = design[:, others].multiply(1 / spans[others]).tocsr(), (centres / spans)[others]
            return replace(column, odds=fit_odds(*scaled, places[known], groups[known].astype(int), column.sizes))

        columns = [
            with_odds(one, own) if one.kind == "groups" and len(columns) > 1 else one
            for one, own in zip(columns, values.T, strict=True)
        ]
        learned = cls(formula, raw.correlated, columns, centres.tolist(), spans.tolist(), roles, date_format)
        vars(learned)["design"] = raw.design
        return learned

    @classmethod
    def from_json(cls, description: dict[str, Any]) -> "Structure | None":
        if (saved := description.get("structure")) is None:
            return None
        columns = [Column(**column) for column in saved["columns"]]
        roles = {role: Column(**saved["roles"][role]) for role in ROLES if role in saved["roles"]}
        structure = cls(**saved | {"columns": columns, "roles": roles})
        counted = [*roles.values(), *(column for column in columns if column.kind == "groups")]
        if (
            any(len(column.sizes) != len(column.values) for column in counted)
            or any(len(column.values) > MAX_GROUPS for column in roles.values())
            or not len(structure.centres) == len(structure.spans) == len(structure.names) - 1 - len(roles)
            or not np.isfinite([structure.centres, structure.spans]).all()
            or not all(0 < column.sharpness < np.inf and 0 <= column.exact_part <= 1 for column in columns)
            or any(
                np.shape(one.odds) != (1 + len(structure.others(one)), len(one.sizes))
                or not np.isfinite(one.odds).all()
                for one in columns
                if one.odds
            )
            or min(structure.spans, default=1) <= 0
        ):
            raise ValueError("what it keeps of its columns does not fit together")
        return structure

    def grown(self, corpus: Corpus) -> "Structure":
        """With the groups and periods that more documents bring to the `roles`."""
        roles = {
            role: column
            if (values := column_of(corpus, column.name)) is None
            else column.grown(values, self.date_format)
            for role, column in self.roles.items()
        }
        return replace(self, roles=roles)

    def to_json(self) -> dict[str, Any]:
        return {"structure": asdict(self)}

    @cached_property
    def design(self) -> Design:
        """It has a column for every group, so that none is shrunk toward another."""
        size = max(len(column.values) for column in self.columns)
        table = {
            column.name: pd.Categorical.from_codes(np.arange(size) % len(column.values), _labels(column))
            if column.kind == "groups"
            else np.interp(np.linspace(0, 1, size), np.linspace(0, 1, len(column.values)), column.values)
            for column in self.columns
        }
        return Design.learn(str(self.formula), pd.DataFrame(table), references=False)

    def others(self, column: Column) -> list[int]:
        """The places among the P of the terms that do not read a column."""
        reads = self.design.reads()
        return [place for term, own in self.design.terms.items() if column.name not in reads[term] for place in own]

    @property
    def names(self) -> list[str]:
        return ["own prior", *(self.design.names if self.formula else ()), *self.roles]

    @property
    def unknown(self) -> np.ndarray | None:
        """The covariates of a document with no columns, if its prior is its own all the same."""
        return np.ones(1, np.float32) if self.correlated and not self.formula else None

    def fingerprint(self, corpus: Corpus) -> str:
        parts = repr(self).encode(), self.values(corpus).tobytes(), self.places(corpus).tobytes()
        return hashlib.sha256(b"".join(parts)).hexdigest()[:32]

    def values(self, corpus: Corpus) -> np.ndarray:
        """(documents, columns of the formula) each number, or place among the groups, and NaN if there is none."""
        table = np.full((len(corpus), len(self.columns)), np.nan)
        for column, out in zip(self.columns, table.T, strict=True):
            if (values := column_of(corpus, column.name)) is not None and column.kind == "groups":
                out[:] = np.where((places := column.places(values, None)) < 0, np.nan, places)
            elif values is not None:
                out[:] = column.numbers(values, self.date_format)
        return table

    def places(self, corpus: Corpus) -> np.ndarray:
        """(documents, roles) each one's group or period, or -1."""
        table = np.full((len(corpus), len(self.roles)), -1, np.int32)
        for column, out in zip(self.roles.values(), table.T, strict=True):
            if (values := column_of(corpus, column.name)) is not None:
                out[:] = column.places(values, self.date_format)
        return table

    def distinct_rows(self, values: np.ndarray) -> tuple[scipy.sparse.csr_matrix, np.ndarray]:
        """The design of the distinct, whole rows of `values`, and each document's row in it or -1."""
        places = pd.DataFrame(values).groupby(list(range(values.shape[1]))).ngroup().fillna(-1).to_numpy(np.int64)
        firsts = np.zeros(places.max(initial=-1) + 1, np.int64)
        firsts[places[places >= 0]] = np.flatnonzero(places >= 0)
        if not len(firsts):
            return scipy.sparse.csr_matrix((0, len(self.design.names))), places
        table = {
            column.name: pd.Categorical.from_codes(own.astype(int), _labels(column)) if column.kind == "groups" else own
            for column, own in zip(self.columns, values[firsts].T, strict=True)
        }
        return self.design.matrix(pd.DataFrame(table)), places

    def reader(self, corpus: Corpus, population: bool = False) -> Callable[[Any], np.ndarray]:
        """Gives the covariates of some rows. With `population`, no document has a prior of its own."""
        places = self.places(corpus)
        if population or not self.formula:
            own = np.array([self.correlated and not population, *[0] * len(self.centres)])
            return lambda rows: np.hstack([np.tile(own, (len(rows), 1)), places[rows]], dtype=np.float32)
        read = self.prior_reader(self.values(corpus))
        return lambda rows: np.hstack([read(rows), places[rows]], dtype=np.float32)

    def prior_reader(self, values: np.ndarray) -> Callable[[Any], np.ndarray]:
        """Gives the first 1 + P covariates of some rows of `values`."""
        design, own = self.distinct_rows(values)
        design.resize(design.shape[0] + 1, design.shape[1])  # the row -1
        centres, spans = np.array([self.centres, self.spans])

        def read(rows: Any) -> np.ndarray:
            known = own[rows, None] >= 0
            return np.hstack([known, (design[own[rows]].toarray() - centres) / spans * known], dtype=np.float32)

        return read

    def gaps(self, corpus: Corpus, population: bool = False) -> Gaps:
        wording = _gaps(corpus, self.roles.values(), self.places(corpus) < 0, "wording")
        return wording if population else wording + self.prior_gaps(corpus, self.values(corpus))

    def prior_gaps(self, corpus: Corpus, values: np.ndarray) -> Gaps:
        return _gaps(corpus, self.columns, np.isnan(values), "prior")

    def role(self, name: str | None, is_value: bool = False) -> tuple[str, Column]:
        """The one that a column has. With no `name`, the only one, where a batch counts only if it is alone."""
        roles = {column.name: (role, column) for role, column in self.roles.items()}
        shown = [name for name, (role, _) in roles.items() if role != "batch"] or list(roles)
        if name is None and len(shown) > 1:
            value = f"Give a value as a mapping, such as {{{shown[0]!r}: {roles[shown[0]][1].values[0]!r}}}."
            remedy = value if is_value else "Name the column."
            raise InputError(f"The wording varies with {list_names(shown)}. {remedy}")
        return roles[require_column(list(roles), name or shown[0], "the wording")]

    def cell(self, value: Any) -> list[int]:
        """The places, by role, of one group or period, or of a mapping from columns' names to theirs."""
        named = value if isinstance(value, Mapping) else {None: value}
        wanted = {self.role(name, is_value=True)[0]: own for name, own in named.items()}
        cell = dict.fromkeys(self.roles, -1)
        for role, own in wanted.items():
            column = self.roles[role]
            is_iso = isinstance(own, int) or re.fullmatch(r"\d{4}(-\d\d){0,2}", str(own))
            cell[role] = int(column.places(pd.Series([own], name=column.name), None if is_iso else self.date_format)[0])
            if cell[role] < 0:
                raise InputError(f"{column.name!r} has no group {own!r}. It has {list_names(column.values)}.")
        return list(cell.values())


def _gaps(corpus: Corpus, columns: Iterable[Column], missing: np.ndarray, what: str) -> Gaps:
    return count_gaps(corpus, ((column.name, f"get the population's {what}") for column in columns), missing)


def _spelling(value: Any) -> str:
    """One for 1, 1.0 and "1", and one for True and "TRUE", since files differ in which they give."""
    text = tidy(str(value))
    return text.title() if text.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0$", r"\1", text)


def _labels(column: Column) -> list[str]:
    labels = list(map(str, column.values))
    if len(set(map(_spelling, labels))) < len(labels):
        raise InputError(f"{column.name!r} writes a group in two ways, as 1 and '1.0' do. Give the column one type.")
    return labels


def _role(corpus: Corpus, role: str, arguments: Mapping[str, Any]) -> Column:
    if not isinstance(name := arguments[role], str):
        raise InputError(f"{role} must be the name of one column, not {name!r}.")
    table = variables(corpus, corpus.columns[[require_column(list(corpus.columns), name, role)]], role)
    if role == "time":
        periods = in_periods(table, arguments.get("freq"), arguments.get("date_format"), needed=True)
        values = periods.iloc[:, 0]
        column = Column.of(values, "dates" if values.dtype.kind == "M" else "numbers").with_example(table.iloc[:, 0])
        column = replace(column, freq=periods.attrs["freqs"][values.name])
    else:
        _labels(column := Column.of(table.iloc[:, 0]))
    size, kind = len(column.values), "periods" if role == "time" else "groups"
    if size < 2:
        remedy = "Choose a shorter freq" if role == "time" else "Name another column"
        raise InputError(f"{role} needs two {kind} or more, but {column.name!r} has {size}. {remedy}, or leave it out.")
    if size > min(MAX_GROUPS, sum(column.sizes) / 2):
        raise InputError(
            f"{column.name!r} has {size:,} {kind} among {sum(column.sizes):,} documents. {role} takes up to "
            f"{MAX_GROUPS:,}, with two documents to each on average. "
            + ("Choose a longer freq." if role == "time" else "Merge some groups.")
        )
    return column


def _formula_columns(corpus: Corpus, formula: str, date_format: str | None) -> list[Column]:
    available = list(corpus.columns)
    table = variables(corpus, corpus.columns[formula_columns(formula, available)], "prevalence")
    check_groups(formula, available)
    written = date_format if dates.date_columns(table, False) else None  # or else it is the format of `time`
    read, columns = typed(table, dict.fromkeys(grouped_columns(formula, list(table))), written), []
    for name, values in read.items():
        if values.nunique() < 2:
            raise InputError(f"{name!r} is the same for every document, so it can have no effect. Leave it out.")
        if values.dtype == "category":
            columns.append(Column.of(values))
        else:
            kept = np.nanquantile(values, np.linspace(0, 1, _KEPT_NUMBERS))
            kind = "dates" if name in read.attrs["units"] else "numbers"
            columns.append(Column(str(name), kind, kept.tolist(), []).with_example(table[name]))
    return columns
