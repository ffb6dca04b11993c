"""A time axis, of dates or of numbers, cut into periods."""

import re
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.data import dates
from torchtopics.data.variables import read_numbers, without_placeholders
from torchtopics.errors import InputError

Frequency = str | float | None
"""The length of a period: a unit of the calendar, several of them as in "5 years", or a width for numbers."""

_MOST_PERIODS = 60  # when the frequency is left open
_TIME_WORDS = re.compile(
    r"(?<![a-z])(day|week|month|year|yr|decade|century|date|time|timestamp|hour)s?(?![a-z])|^(?:年度?|月|週|日|日付)$"
)
_LEAST_STAMP = 1e7  # larger numbers are dates such as 20240304, or Unix times


def in_periods(table: pd.DataFrame, freq: Frequency, date_format: str | None, needed: bool = False) -> pd.DataFrame:
    """The table with each value on a time axis replaced by the start of its period: a day, or a number.

    Dates are such an axis, and so are numbers that are named as time or are not whole. If one is `needed`, or `freq` or
    `date_format` is given, and no column is plainly one, it is the last. `attrs["axes"]` lists them, and
    `attrs["freqs"]` maps each to its `freq`, as given or chosen. That is None where each number is its own period.
    """
    length, table = period_length(freq), table.copy()
    dated = dates.date_columns(table, False)
    numeric = {name: numbers for name in table if name not in dated and (numbers := _axis(table[name])) is not None}
    if isinstance(length, tuple) or date_format:
        dated, numeric = dated or list(numeric)[-1:] or [table.columns[-1]], {}
    elif not numeric and (length or (needed and not dated)):
        name = table.columns[-1]
        if (numbers := _numbers(table[name])) is None:
            dated = [*dict.fromkeys([*dated, name])]
        else:
            numeric = {name: numbers}
    freqs = {}
    for name, numbers in numeric.items():
        if length is None and np.nanmin(numbers) >= _LEAST_STAMP:
            dated.append(name)
        else:
            freqs[name] = freq or _fitting(numbers)
            table[name] = starts_of(numbers, freqs[name])
    if isinstance(length, float) and not numeric:
        raise InputError(f'freq {freq} is a width for numbers. For dates, give its unit too, as in "{freq} years".')
    for name in dated:
        unit = length[0] if isinstance(length, tuple) else None
        days = dates.read_dates(without_placeholders(table[name]), date_format, unit or "year")
        freqs[name] = freq if unit else _fitting(days)
        table[name] = starts_of(days, freqs[name]).astype("datetime64[s]")
    table.attrs |= {"axes": [name for name in table if name in freqs], "freqs": freqs}
    return table


def starts_of(values: np.ndarray, freq: Frequency) -> np.ndarray:
    """Those of the periods of some days or numbers."""
    length: Any = period_length(freq)
    if values.dtype.kind == "M":
        return _day_starts(values, *length or ("day", 1))
    starts = values if length is None else (np.floor(values / length + 1e-9) * length).round(12)
    return starts if (starts % 1 != 0).any() else starts.astype(np.int64)


def period_length(freq: Frequency) -> tuple[str, int] | float | None:
    """A unit and how many of it, or a width. A unit may go by its initial, as pandas has it."""
    if freq is None:
        return None
    if re.fullmatch(r"\d*\.?\d+", text := str(freq).strip().lower()) or isinstance(freq, Real):
        if not 0 < float(freq) < np.inf:
            raise InputError(f"A width for freq must be above 0, not {freq!r}.")
        return float(freq)
    units = {
        spelling: (name, 1)
        for name in dates.UNITS
        for spelling in (name, f"{name}s", name[0], f"{name[0]}s", f"{name[0]}e")
    } | dict.fromkeys(("decade", "decades"), ("year", 10))
    match = re.fullmatch(r"([1-9]\d{0,3})?\s*([a-z]+)", text)
    if match is None or match[2] not in units:
        raise InputError(
            f'freq must be one of {", ".join(dates.UNITS)}, decade, several of them as in "5 years", or a width for '
            f"numbers, not {freq!r}."
        )
    unit, size = units[match[2]]
    return unit, size * int(match[1] or 1)


def _numbers(values: pd.Series) -> np.ndarray | None:
    """The column as floats, if it holds nothing else."""
    if values.dtype == "category" or values.dtype.kind in "bM":
        return None
    known = without_placeholders(values)
    numbers = read_numbers(known)
    return numbers if 0 < np.isfinite(numbers).sum() == known.count() else None


def _axis(values: pd.Series) -> np.ndarray | None:
    """Whole numbers under another name may be ids, which must not be merged."""
    is_named = _TIME_WORDS.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(values.name)).lower())
    if not is_named and (values.dtype.kind != "f" or values.nunique() <= _MOST_PERIODS or not (values % 1).any()):
        return None
    return _numbers(values)


def _fitting(values: np.ndarray) -> Frequency:
    """The finest unit of days, or the least round width of numbers, that gives few periods. Few numbers need none."""
    distinct = np.unique(values[np.isfinite(values)])
    if values.dtype.kind == "M":
        return next((one for one in dates.UNITS if len(np.unique(starts_of(distinct, one))) <= _MOST_PERIODS), "year")
    if len(distinct) <= _MOST_PERIODS:
        return None
    least = 10.0 ** np.floor(np.log10(np.ptp(distinct) / len(distinct)))
    widths = (float(step * least * 10**power) for power in range(20) for step in (1, 2, 5))
    return next(one for one in widths if len(np.unique(distinct // one)) <= _MOST_PERIODS)


def _day_starts(days: np.ndarray, unit: str, size: int) -> np.ndarray:
    """Weeks start on Monday."""
    # NumPy counts from Thursday 1 January 1970.
    code, steps, shift = {
        "day": ("D", 1, 0),
        "week": ("D", 7, 3),
        "month": ("M", 1, 0),
        "quarter": ("M", 3, 0),
        "year": ("Y", 1, 1970),
    }[unit]
    cut = days.astype(f"datetime64[{code}]")
    past = np.where(np.isnat(cut), 0, (cut.astype(np.int64) + shift) % (steps * size))
    return (cut - past.astype(f"timedelta64[{code}]")).astype("datetime64[D]")
