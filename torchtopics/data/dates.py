"""Dates as people write them, read without guessing."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd

from torchtopics.data.variables import without_placeholders
from torchtopics.errors import InputError

UNITS = ("day", "week", "month", "quarter", "year")

_TIME = r"(?i)[T\s]\s*\d{1,2}[:時]\d{2}[\d:.,分秒]*(\s*[ap]m)?(\s*(Z|UTC?|GMT|[A-Z]{1,3}T)\b)?(\s*[+-]\d\d(:?\d\d)?)?"
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\(.*\)"
_MONTHS = (
    *("jan(uary)?", "feb(ruary)?", "mar(ch)?", "apr(il)?", "may", "june?", "july?", "aug(ust)?", "sep(t|tember)?"),
    *("oct(ober)?", "nov(ember)?", "dec(ember)?"),
)
# Over parts joined by spaces. "M" marks a month that was written by name.
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%Y%m%d")
_NAMED = ("%d M%m %Y", "M%m %d %Y", "%Y M%m %d", "%d M%m %y", "M%m %d %y")
_COARSE = {"%Y %m": "month", "%m %Y": "month", "M%m %Y": "month", "%Y M%m": "month", "%Y": "year"}
_STAMP = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])(?:[01]\d|2[0-3])(?:[0-5]\d){0,2}$"
_YEARS_BEFORE_ERA = {"明治": 1867, "大正": 1911, "昭和": 1925, "平成": 1988, "令和": 2018}
_ERA = re.compile(rf"({'|'.join(_YEARS_BEFORE_ERA)}) ?(元|\d\d?)(?= ?年)")
_MONTH = re.compile(r"\d{4}年\d\d?月").fullmatch
_EXCEL_1970 = 25_569  # the number of 1 January 1970
_ORDERS = {"%d": "day-first", "%m": "month-first", "%y": "year-first"}


def date_columns(table: pd.DataFrame, expected: bool) -> list[str]:
    """The columns that plainly hold dates. If one is `expected` and none is plain, it is the last."""
    dated = [name for name in table.columns if _looks_like_dates(without_placeholders(table[name]))]
    return dated or ([table.columns[-1]] if expected else [])


def _looks_like_dates(values: pd.Series) -> bool:
    """Whether a column is of a date type, or is mostly text with a day, a month and a year."""
    if pd.api.types.infer_dtype(values) in ("datetime64", "datetime", "date", "period"):
        return True
    sample = values.dropna().iloc[:: values.count() // 50 + 1].astype(str)
    sample = sample[sample.str.len() < 60]
    # Version numbers and codes have three parts too, so a short year counts only between slashes or beside a name.
    sample = sample.map(_without_era).astype(str)
    if len(sample) and all(_MONTH(_without_era(str(value))) for value in values.dropna()):
        return True  # as groups, October would come before January
    dated = sample.str.contains(r"\d{4}|/.*/|^\d\d[-.]\d\d[-.]\d\d$|[A-Za-z]{3}")
    texts = [text for text in _parts(sample[dated]) if text.count(" ") == 2]
    return sum(any(_parse(text, form) for form in _DAYS + _NAMED) for text in texts) > len(sample) / 2


def _without_era(text: str) -> str:
    """A Japanese date with its year by the Gregorian calendar."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    if match := _ERA.match(text):
        year = 1 if match[2] == "元" else int(match[2])
        return f"{_YEARS_BEFORE_ERA[match[1]] + year}{text[match.end() :]}"
    return text


def read_dates(values: pd.Series, date_format: str | None = None, freq: str = "year") -> np.ndarray:
    """(documents,) datetime64[D], NaT where missing. A date is the one written, whatever its time zone.

    Dates that are too coarse for periods of `freq` are refused.
    """
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    if pd.api.types.is_datetime64_any_dtype(values):
        return values.dt.tz_localize(None).to_numpy().astype("datetime64[D]")
    codes, distinct = pd.factorize(values)
    written = pd.Series(distinct.astype(str)).str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    if (counted := _counted_days(written, date_format, values.name)) is not None:
        return np.append(counted, np.datetime64("NaT", "D"))[codes]
    if date_format is not None and pd.api.types.infer_dtype(distinct) not in ("datetime", "date"):
        days = [_parse(text, date_format) or _parse(re.sub(_TIME, "", text), date_format) for text in written]
        if None in days:
            raise InputError(
                f"{written[days.index(None)]!r} in {values.name!r} is not a date of the form {date_format!r}. "
                "Correct the value or the format."
            )
    else:
        places, texts = pd.factorize(_parts(written))
        examples = written[~pd.Series(places).duplicated()].tolist()
        found = _only_reading(list(texts), examples, values.name, freq)
        days = [found[place] for place in places]
    return np.array([*days, None], "datetime64[D]")[codes]


def in_years(days: np.ndarray) -> np.ndarray:
    """Since 1970."""
    return (days - np.datetime64(0, "D")) / np.timedelta64(1, "D") / 365.25


def in_days(years: np.ndarray) -> np.ndarray:
    """The days that `in_years` made these of."""
    return np.round(years * 365.25).astype(np.int64).astype("datetime64[D]")


def _counted_days(written: pd.Series, date_format: str | None, name: object) -> np.ndarray | None:
    """The days of Unix times, in UTC, or of Excel's day numbers. None if the dates are neither."""
    if date_format not in (None, "%s", "excel") or written.empty:
        return None
    numbers = pd.to_numeric(written, errors="coerce").to_numpy(float, na_value=np.nan)
    if date_format is None:
        if np.all((numbers > 10_000) & (numbers < 80_000)):
            raise InputError(
                f"The dates in {name!r} are numbers of days, such as {written[0]}, and programs count those from "
                'different days. For Excel\'s, pass date_format="excel" (--date-format); or write dates as 2024-12-31.'
            )
        # Time stamps such as 202403041015 are numbers too.
        if not np.all(numbers >= 1e8) or written.str.match(_STAMP).all():
            return None
    if date_format == "excel":
        days = numbers - _EXCEL_1970
    else:
        # Seconds reach 10^11 only in the year 5138, so larger numbers are milli-, micro- or nanoseconds.
        days = numbers / 86_400 / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(numbers))
    if (odd := ~(np.abs(days) < 1e6)).any():
        kind = "a day number of Excel" if date_format == "excel" else "a Unix time"
        raise InputError(f"{written[odd.argmax()]!r} in {name!r} is not {kind}. Correct the value or the format.")
    return np.floor(days).astype(np.int64).astype("datetime64[D]")


def _parts(written: pd.Series) -> pd.Series:
    """The day, month and year alone, in their order, with single spaces between."""
    texts = (
        written.map(_without_era)
        .astype(str)
        .str.replace(_TIME, " ", regex=True)
        .str.replace(_WEEKDAY, "", regex=True)
        .str.lower()
    )
    codes, distinct = pd.factorize(texts)
    texts = pd.Series(distinct, dtype=object).str.normalize("NFKC").str.replace(r"(?<=\d)(st|nd|rd|th)", "", regex=True)
    for number, month in enumerate(_MONTHS, 1):
        texts = texts.str.replace(rf"(?<![a-z]){month}(?![a-z])", f" M{number} ", regex=True)
    return texts.str.replace(r"[-/.,年月日\s]+", " ", regex=True).str.strip().take(codes)


def _parse(text: str, form: str) -> datetime | None:
    if form == "%Y%m%d" and len(text) != 8:
        return None
    with suppress(ValueError, re.error):
        return datetime.strptime(text, form).replace(tzinfo=None)
    return None


def _only_reading(texts: list[str], examples: list[str], name: object, freq: str) -> list[datetime | None]:
    """The dates under the one order of day, month and year that fits them all."""
    spelled = [
        next(filter(None, (_parse(text, form) for form in _NAMED)), None) if "M" in text else None for text in texts
    ]
    readings: dict[str, list[datetime | None]] = {}
    for form in (*_DAYS, *_COARSE):
        days: list[datetime | None] = []
        for text, day in zip(texts, spelled, strict=True):
            # A date that starts with its full year is clear among dates of any order.
            if (day := day or _parse(text, form) or _parse(text, _DAYS[0])) is None:
                break
            days.append(day)
        readings[form] = days
    whole = {form: days for form, days in readings.items() if len(days) == len(texts)}
    remedy = 'Name the order with date_format="%d/%m/%Y" or the like (--date-format), or write dates as 2024-12-31.'
    if not whole:
        odd = max(map(len, readings.values()))
        if any(_parse(texts[odd], form) for form in readings):
            raise InputError(
                f"The dates in {name!r} are written in more than one way: {examples[odd]!r} does not fit those before "
                "it. Write them all as 2024-12-31."
            )
        raise InputError(f"{examples[odd]!r} in {name!r} is not a date. Correct it, or leave it blank. {remedy}")
    (form, days), *others = whole.items()
    for other, rival in others:
        if rival != days:
            place = next(i for i in range(len(days)) if days[i] != rival[i])
            raise InputError(
                f"The dates in {name!r} could be {_ORDERS[form[:2]]} or {_ORDERS[other[:2]]}: {examples[place]!r} is "
                f"either {days[place]:%Y-%m-%d} or {rival[place]:%Y-%m-%d}. {remedy}"
            )
    if UNITS.index(unit := _COARSE.get(form, "day")) > UNITS.index(freq):
        raise InputError(f"The dates in {name!r} give only the {unit}, so they have no {freq}. Choose freq {unit!r}.")
    return days
