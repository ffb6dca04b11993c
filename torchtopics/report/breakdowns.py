"""Topic shares by the columns that the user names, for the page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.analysis.groups import topic_shares
from torchtopics.data import Corpus
from torchtopics.data.dates import read_dates
from torchtopics.data.periods import in_periods, period_length
from torchtopics.data.variables import variables, without_placeholders
from torchtopics.errors import InputError
from torchtopics.fitted import Fitted
from torchtopics.formats.columns import require_column

MAX_GROUPS = 1000
_SHOWN_GROUPS = 40
_LABEL_CHARACTERS = 80
_THIN_PERIOD = 5  # documents


def groups_of(
    corpus: Corpus, by: Sequence[str], freq: Any, date_format: str | None, is_axis: bool = False
) -> pd.DataFrame:
    """Each document's group or period in each column of `by`. It needs no model, so it can be checked before a fit.

    `attrs["axes"]` maps each column that is cut into periods to its `freq` and `date_format`.
    """
    if not by:
        if freq or date_format:
            raise InputError("--freq and --date-format apply to a column of dates. Name one with --by.")
        return pd.DataFrame()
    names = [require_column(list(corpus.columns), name, "--by") for name in by]
    table = in_periods(
        variables(corpus, corpus.columns[list(dict.fromkeys(names))], "--by"), freq, date_format, is_axis
    )
    for name, values in table.items():
        if not 0 < (count := values.nunique()) <= MAX_GROUPS:
            remedy = "Choose a longer --freq." if values.dtype.kind == "M" else "Name a column of groups or of dates."
            raise InputError(f"The report shows 1 to {MAX_GROUPS:,} groups, but {name!r} has {count:,}. {remedy}")
    table.attrs["axes"] = {name: (table.attrs["freqs"][name], date_format) for name in table.attrs["axes"]}
    return table


def own_values(corpus: Corpus, groups: pd.DataFrame) -> pd.DataFrame:
    """The table of `groups_of`, with each document's own date or number in place of its period."""
    table = groups.copy()
    for name, (_, date_format) in groups.attrs.get("axes", {}).items():
        values = without_placeholders(variables(corpus, [name], "--by").iloc[:, 0])
        table[name] = (
            read_dates(values, date_format).astype("datetime64[s]") if groups[name].dtype.kind == "M" else values
        )
    return table


def breakdowns(fitted: Fitted, corpus: Corpus, groups: pd.DataFrame) -> list[dict[str, Any]]:
    """For each column of `groups_of`, its groups' labels, and the shares with their intervals, each (K, groups)."""
    axes = groups.attrs.get("axes", {})
    return [
        _breakdown(fitted, corpus, values, name in axes)
        | {"axis": _axis(values, axes[name][0]) if name in axes else None}
        for name, values in groups.items()
    ]


def _axis(starts: pd.Series, freq: Any) -> str:
    """How long a period is. With no `freq`, it is the longest on whose starts all the periods begin."""
    length, distinct = period_length(freq), starts.dropna().drop_duplicates().sort_values()
    if starts.dtype.kind != "M":
        width = length or (distinct.diff().min() if len(distinct) > 1 else 1)
        return f"{starts.name}, in steps of {width:g}"
    if not isinstance(length, tuple):
        days = distinct.dt
        aligned = {"year": days.is_year_start, "quarter": days.is_quarter_start, "month": days.is_month_start}
        length = (
            next((unit for unit, fits in (aligned | {"week": days.day_of_week == 0}).items() if fits.all()), "day"),
            1,
        )
    unit, size = length
    period = f"a {unit}" if size == 1 else f"{size} {unit}s"
    return f"Each point is {period}{', shown at its start' * (size > 1 or unit in ('week', 'quarter'))}"


def _breakdown(fitted: Fitted, corpus: Corpus, groups: pd.Series, dated: bool) -> dict[str, Any]:
    """The periods are cut already, and go as categories so that they stay so."""
    n_topics, is_number = fitted.n_topics, dated and groups.dtype.kind != "M"
    table = topic_shares(
        fitted, corpus, groups.astype("category") if is_number else groups, "day" if dated and not is_number else None
    )
    firsts = table.iloc[::n_topics]
    values, sizes = firsts.iloc[:, 0].astype(groups.dtype), firsts["documents"].to_numpy()
    kept, thin, note = np.arange(len(sizes)), sizes < _THIN_PERIOD, ""
    if dated and 0 < sizes[thin].sum() < sizes.sum() / 50:  # a few stray dates would stretch the axis
        kept = kept[~thin]
        note += f" Periods with fewer than {_THIN_PERIOD} documents are left out."
    elif not dated and len(sizes) > _SHOWN_GROUPS:
        kept = np.sort(np.argsort(-sizes, kind="stable")[:_SHOWN_GROUPS])
        note += f" These are the {len(kept)} largest groups of {len(sizes):,}."
    kind, lacking = "period" if dated else "group", firsts["low"].isna().to_numpy()[kept]
    promise = f", with its {table.attrs['confidence']:.0%} confidence interval" * (not lacking.all())
    note = f" A {kind} with a single document or source has no interval." * bool(lacking.any()) + note
    return {
        "column": str(groups.name),
        "note": f"This topic’s mean share of a document in each {kind}{promise}.{note}",
        "labels": labels(values.iloc[kept]),
        "places": ((values - values.iloc[0]) / (1 if is_number else pd.Timedelta(days=1))).iloc[kept].tolist()
        if dated
        else None,
        "documents": sizes[kept].tolist(),
        **{name: _by_topic(table[name], n_topics)[:, kept].tolist() for name in ("share", "low", "high")},
    }


def _by_topic(values: pd.Series, n_topics: int) -> np.ndarray:
    """(K, groups). A group of one document has no interval, which the page gets as null."""
    numbers = values.to_numpy(float).round(4).reshape(-1, n_topics).T
    return np.where(np.isnan(numbers), np.array(None), numbers)


def labels(values: pd.Series) -> list[str]:
    """Groups or ids as short strings, and missing ones as empty strings. A period goes by its first day."""
    if values.dtype.kind == "M":
        starts = values.dropna().dt
        form = "%Y" if starts.is_year_start.all() else "%Y-%m" if starts.is_month_start.all() else "%Y-%m-%d"
        values = values.dt.strftime(form)
    texts = ["" if missing else str(value) for value, missing in zip(values, values.isna(), strict=True)]
    return [text if len(text) <= _LABEL_CHARACTERS else text[:_LABEL_CHARACTERS] + "…" for text in texts]
