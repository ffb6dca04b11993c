"""What is known of each document beside its words: its groups, its covariates, its source and its weight."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.data import Corpus
from torchtopics.errors import DataWarning, InputError
from torchtopics.formats.columns import find_column, require_column, unique_names

WEIGHTS = ("documents", "tokens")
_NO_NUMBER = ("na", "n/a", "nan", "null", "none", ".", "-")  # missing, among numbers or dates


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
        columns.append(_blanks_as_missing(pd.Series(values).reset_index(drop=True)))
    if not columns:
        raise InputError(f"{role} is empty. Name a column.")
    return pd.DataFrame(dict(zip(unique_names(names), columns, strict=True)))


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
    numbers = pd.to_numeric(groups.categories.astype(str), errors="coerce")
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
        message = f"Left out {len(corpus) - len(rows):,} of {len(corpus):,} documents: {causes}."
        warnings.warn(message, DataWarning, stacklevel=3)
    weights = lengths[rows] if weight == "tokens" else np.ones(len(rows))
    return Units(rows, table.iloc[rows].reset_index(drop=True), weights, _clusters(corpus, cluster, rows))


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


def _blanks_as_missing(values: pd.Series) -> pd.Series:
    if not pd.api.types.is_string_dtype(values.dtype):
        return values
    try:
        blanks = [value for value in values.unique() if isinstance(value, str) and not value.strip()]
    except TypeError as error:
        raise InputError(f"{values.name!r} holds lists. Give each document a single value.") from error
    return values.mask(values.isin(blanks))
