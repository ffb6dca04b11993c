"""Class labels, some of which may be missing: their codes, their word counts, and the documents that have none."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.errors import DataWarning, InputError
from torchtopics.inference.documents import Documents, weighted_blocks

MISSING = -1  # the code of an unlabelled row


def known_labels(labels: Any, unlabelled: Any = None) -> pd.Series:
    """The labels that are not None, NaN, blank or `unlabelled`, indexed by their rows."""
    if labels is None:
        raise InputError("Naive Bayes needs labels: call fit(data, labels), or name a --label-column.")
    values = np.asarray(labels) if hasattr(labels, "__array__") else np.array(labels, object)
    if values.ndim != 1:
        raise InputError(f"The labels must be one value for each document, not of shape {values.shape}.")
    series = pd.Series(values).dropna()
    series = series[~series.isin([unlabelled])].convert_dtypes()
    if pd.api.types.is_string_dtype(series):
        return series[series.str.strip() != ""]
    if len(series) and series.dtype.kind not in "iub":
        raise InputError(
            "Labels must be all strings, all whole numbers or all Booleans. Mark a row that has none with None or "
            "NaN, or name your own mark with unlabelled=."
        )
    return series


def sorted_classes(labels: Any, unlabelled: Any = None) -> np.ndarray:
    """(K,) the different labels."""
    classes = sorted(known_labels(labels, unlabelled).unique().tolist())
    if not classes:
        raise InputError("No document has a label. Label some, or fit a unigram mixture, which needs none.")
    if classes[:2] == [-1, 0] and len(classes) > 2:
        warnings.warn("The label -1 is a class. If it marks rows with none, set unlabelled=-1.", DataWarning, 3)
    return np.array(classes)


def label_codes(labels: Any, classes: np.ndarray, n_documents: int, unlabelled: Any = None) -> np.ndarray:
    """(documents,) each label's place among the `classes`, or `MISSING`."""
    known = known_labels(labels, unlabelled)
    if len(labels) != n_documents:
        raise InputError(f"There are {len(labels):,} labels for {n_documents:,} documents. Give one for each.")
    codes = np.full(n_documents, MISSING)
    codes[known.index] = places = pd.Index(classes.tolist()).get_indexer(known)
    if (places < 0).any():
        stranger = known[places < 0].tolist()[0]
        raise InputError(f"The label {stranger!r} is not one of the model's classes. Give the first fit all `classes`.")
    return codes


def class_word_counts(documents: Documents, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """(V, K) the tokens of each word in the labelled rows of each class, in one pass."""
    n_words, done = documents.counts.shape[1], 0
    totals = np.zeros((n_classes + 1) * n_words)  # the first V are for the unlabelled rows
    for block in weighted_blocks(documents.counts, documents.weighting, len(codes)):
        firsts = (codes[done : done + block.shape[0]] - MISSING) * n_words
        totals += np.bincount(np.repeat(firsts, np.diff(block.indptr)) + block.indices, block.data, len(totals))
        done += block.shape[0]
    return np.ascontiguousarray(totals.reshape(-1, n_words)[1:].T)


class SomeDocuments(Documents):
    """The `chosen` rows (a mask) of other `documents`, with their word `frequencies`. Nothing is copied."""

    def __init__(self, documents: Documents, chosen: np.ndarray, frequencies: np.ndarray) -> None:
        super().__init__(documents.counts, documents.weighting, documents.held_out, documents.ranks)
        self.chosen, self.frequencies = chosen, frequencies

    def __len__(self) -> int:
        return int(np.count_nonzero(self.chosen))

    def _stretches(self, index: int, n_parts: int, seed: int, length: int) -> np.ndarray:
        rows = super()._stretches(index, n_parts, seed, length)
        return rows[self.chosen[rows]]
