"""What is known of each document beside its words: its groups, its covariates, its source and its weight."""

import re
import unicodedata
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.data.corpus import Corpus
from torchtopics.errors import DataWarning, InputError
from torchtopics.formats.columns import find_column, require_column, unique_names

WEIGHTS = ("documents", "tokens")
_NO_NUMBER = ("na", "n/a", "nan", "null", "none", ".", "-")  # missing, among numbers or dates
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_UNIT = re.compile("[%$€£¥₹₽]")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|\d*)(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Units:
    """The documents that enter a comparison."""

    rows: np.ndarray  # (n,) their rows in the corpus, rising
    variables: pd.DataFrame  # n rows
    weights: np.ndarray  # (n,)
    clusters: np.ndarray | None  # (n,) codes from 0, or None if the documents are independent


def variables(corpus: Corpus, given: Any, role: str) -> pd.DataFrame:
    """A row a document, from a column's name, several names, a value for each document, a mapping or a frame."""
    if isinstance(given, str):
        given = [given]
    if isinstance(given, list | tuple) and _are_names(corpus, given):
        if corpus.columns.shape[1] == 1 and given[0] != corpus.id_column:
            raise InputError(
                f"This data has no column {given[0]!r}. Pass a data frame or a file that has it, or give {role} a "
                "value for each document."
            )
        given = corpus.columns[list(dict.fromkeys(require_column(list(corpus.columns), name, role) for name in given))]
    elif hasattr(given, "columns"):
        given = given if isinstance(given, pd.DataFrame) else {name: given[name] for name in given.columns}
    elif not isinstance(given, Mapping):
        given = {getattr(given, "name", None) or {"by": "group", "covariates": "covariate"}.get(role, role): given}
    names, columns = [], []
    for name, values in given.items():
        if np.ndim(values) != 1 or len(values) != len(corpus):
            raise InputError(
                f"{role} must name columns, or hold a value for each of the {len(corpus):,} documents, but {name!r} "
                f"has the shape {np.shape(values)}."
            )
        names.append(name)
        columns.append(_tidied(pd.Series(values).reset_index(drop=True), name))
    if not columns:
        raise InputError(f"{role} is empty. Name a column.")
    return pd.DataFrame(dict(zip(unique_names(names), columns, strict=True)))


def tidy(text: str) -> str:
    """Text with single, plain spaces inside it only, no invisible marks, and each accent as part of its letter."""
    return " ".join((text if text.isascii() else unicodedata.normalize("NFC", text).translate(_INVISIBLE)).split())


def read_numbers(values: pd.Series) -> np.ndarray:
    """(documents,) floats, NaN where a value is missing or no number. A CSV file's numbers come as text.

    They may have a decimal comma, separators of thousands, and one sign of a currency or of percent throughout.
    """
    codes, distinct = pd.factorize(values)
    plain = pd.to_numeric(pd.Series(distinct), errors="coerce").to_numpy(float, na_value=np.nan)
    if not np.isnan(plain).any():
        return np.append(plain, np.nan)[codes]
    texts = [str(value).replace("\u2212", "-") for value in distinct]
    if len({sign for text in texts for sign in _UNIT.findall(text)}) == 1:
        texts = [_UNIT.sub("", text).strip() for text in texts]
    by_point, by_comma = (np.array([_number(text, mark) for text in texts]) for mark in ".,")
    by_point = np.where(np.isnan(plain), by_point, plain)
    only_point, only_comma = np.isnan(by_comma) > np.isnan(by_point), np.isnan(by_point) > np.isnan(by_comma)
    remedy = "Write them all with a decimal point and no separators of thousands."
    is_numeric = np.mean(np.isnan(by_point) & np.isnan(by_comma)) < 0.5
    if is_numeric and only_point.any() and only_comma.any():
        raise InputError(
            f"The numbers in {values.name!r} are written in two ways: {texts[only_point.argmax()]!r} has a decimal "
            f"point, and {texts[only_comma.argmax()]!r} a decimal comma. {remedy}"
        )
    if is_numeric and not only_point.any() and not only_comma.any():
        for text, one, other in zip(texts, by_point, by_comma, strict=True):
            if "," in text and abs(one) > abs(other):
                raise InputError(f"The comma in {text!r} of {values.name!r} may mean {one:g} or {other:g}. {remedy}")
    return np.append(by_comma if only_comma.any() else by_point, np.nan)[codes]


def without_placeholders(values: pd.Series) -> pd.Series:
    """Numbers or dates with `NA` and its like made missing. Among names, `NA` may be Namibia."""
    if not pd.api.types.is_string_dtype(values.dtype):
        return values
    return values.mask(values.astype(str).str.strip().str.lower().isin(_NO_NUMBER))


def categories(values: pd.Series) -> pd.Categorical:
    """Values as groups: in a categorical's own order, or else sorted, with numbers in text sorted as numbers."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.array.remove_unused_categories()
    groups = pd.Categorical(values)
    numbers = pd.to_numeric(groups.categories.astype(str).str.replace(",", "."), errors="coerce")
    return groups.reorder_categories(groups.categories[np.argsort(numbers.to_numpy(float), kind="stable")])


def units(corpus: Corpus, table: pd.DataFrame, lengths: np.ndarray, weight: str, cluster: Any) -> Units:
    """The documents that have words and every value of `table`, with their weights and clusters."""
    if weight not in WEIGHTS:
        raise InputError(f'weight must be "documents" or "tokens", whichever should weigh equally, not {weight!r}.')
    gaps = {f"have no {name!r}": values.isna().to_numpy() for name, values in table.items()}
    gaps["have none of the model's words"] = lengths <= 0
    causes = ", ".join(f"{gap.sum():,} {cause}" for cause, gap in gaps.items() if gap.any())
    rows = np.flatnonzero(~np.any(list(gaps.values()), axis=0))
    if not len(rows):
        raise InputError(f"No document is left to compare: {causes or 'there are none'}. Check the data.")
    if causes:
        message = f"Left out {len(corpus) - len(rows):,} of {len(corpus):,} documents from the comparison: {causes}."
        warnings.warn(message, DataWarning, stacklevel=3)
    for _, values in table.items():
        _warn_of_case(values)
    weights = lengths[rows] if weight == "tokens" else np.ones(len(rows))
    return Units(rows, table.iloc[rows].reset_index(drop=True), weights, _clusters(corpus, cluster, rows))


def _number(text: str, mark: str) -> float:
    """A number whose decimals follow `mark`, or NaN."""
    if not _NUMBERS[mark].fullmatch(text):
        return np.nan
    return float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, "."))


def _warn_of_case(values: pd.Series) -> None:
    """`North` and `north` may be one group, but `AA` and `Aa` are two."""
    if pd.api.types.is_numeric_dtype(values) or pd.api.types.is_datetime64_any_dtype(values):
        return
    seen: dict[str, str] = {}
    for value in values.unique():
        if isinstance(value, str) and (earlier := seen.setdefault(value.casefold(), value)) != value:
            message = f"{earlier!r} and {value!r} of {values.name!r} are two groups. If they are one, spell them alike."
            warnings.warn(message, DataWarning, stacklevel=4)
            return


def _clusters(corpus: Corpus, cluster: Any, rows: np.ndarray) -> np.ndarray | None:
    """Passages carry their source's id, so by default the documents that share an id are one cluster."""
    if cluster is False:
        return None
    sources = variables(corpus, corpus.ids if cluster is None or cluster is True else cluster, "cluster")
    if sources.shape[1] > 1:
        raise InputError("cluster must be one column. Name the widest unit, such as the school and not the pupil.")
    codes, distinct = pd.factorize(sources.iloc[rows, 0])
    alone = codes < 0
    codes[alone] = len(distinct) + np.arange(alone.sum())
    return None if codes.max() + 1 == len(rows) else codes


def _are_names(corpus: Corpus, given: Any) -> bool:
    if not len(given) or not all(isinstance(item, str) for item in given):
        return False
    if len(given) != len(corpus):
        return len(set(given)) == len(given) <= 30  # or else they are labels, and the wrong number of them
    return all(find_column(list(corpus.columns), item) is not None for item in given)


def _tidied(values: pd.Series, name: object) -> pd.Series:
    """Text without the differences that cannot be seen, and with blanks made missing."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = _tidied(pd.Series(values.cat.categories), name)
        codes, merged = pd.factorize(levels)
        codes = np.append(codes, -1)[values.cat.codes]
        return pd.Series(pd.Categorical.from_codes(codes, merged, values.cat.ordered), name=values.name)
    if not pd.api.types.is_string_dtype(values.dtype):
        return values
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise InputError(f"{name!r} holds lists. Give each document a single value.") from error
    cleaned = [tidy(value) or None if isinstance(value, str) else value for value in distinct]
    if cleaned == list(distinct):
        return values
    return pd.Series([*cleaned, None], dtype=values.dtype, name=values.name).take(codes).reset_index(drop=True)
