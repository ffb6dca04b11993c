"""Class labels, some of which may be missing: their codes, their word counts, and the documents that have none."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from torchtopics.errors import InputError, warn
from torchtopics.inference.documents import Documents, weighted_blocks
from torchtopics.inference.schedule import Schedule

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
        warn("The label -1 is a class. If it marks rows with none, set unlabelled=-1.")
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


def observe(
    module: Any, documents: Documents, schedule: Schedule, effort: float, codes: np.ndarray, afresh: bool
) -> tuple[Documents, Schedule]:
    """Count the labelled training rows into a `NaiveBayesModel`. Returns what is left for SVI."""
    topics, trained = module.topics, documents.trains_on(np.arange(len(codes)))
    others = trained & (codes == MISSING) & (np.diff(documents.counts.indptr) > 0)
    codes = np.where(trained, codes, MISSING)
    if afresh:
        topics.assign(topics.full_prior())
    word_counts = class_word_counts(documents, codes, topics.n_topics)
    sizes = np.bincount(codes[codes != MISSING], minlength=topics.n_topics)
    module.observe(torch.from_numpy(word_counts), torch.from_numpy(sizes), int(others.sum()))
    if not others.any():  # one step that moves nothing, for the history, the log and the checkpoint
        return documents, replace(schedule, n_steps=1, exploring_step=0.0, settling_step=0.0, priors_from=1.0)
    rest = replace(documents, chosen=others)
    plan = Schedule.plan(len(rest), topics.n_words, rest.n_tokens, topics.n_topics, effort)
    # The labels have placed the topics, so there is nothing to explore, and large steps would only add noise.
    n_steps, step = max(8, plan.n_steps // 3), min(1, max(0.1, 2 / plan.n_batches))
    return rest, replace(plan, n_steps=n_steps, n_prior_steps=n_steps, exploring_step=step, settling_step=step)
