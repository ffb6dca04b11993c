"""Scoring a recommender: each user's history gives ten items, and their held-out items say how many were right."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse
import torch

from torchtopics.analysis.recommending import CUTOFF, best_items, has_ids, own_best_items, precision_and_ndcg
from torchtopics.data import Corpus
from torchtopics.data.covariates import as_part
from torchtopics.errors import InputError, warn
from torchtopics.evaluation.completion import word_chances
from torchtopics.fitted import Fitted
from torchtopics.formats.matrices import as_counts
from torchtopics.inference.documents import halve
from torchtopics.ops import Counts

Split = tuple[Corpus, scipy.sparse.csr_matrix]
"""Some users' histories and their held-out items, in the model's columns."""

_USERS = 5_000  # read at a time


def halved(users: Corpus) -> Split:
    """Half of each row's items are held out whole, under any weighting: a user has had an item or has not."""
    had, wanted = (half.to_scipy() for half in halve(Counts.of(users.counts), "given", np.random.default_rng(0)))
    rows = np.flatnonzero(np.diff(had.indptr))
    return replace(users[rows], counts=as_counts(had[rows])), as_counts(wanted[rows])


def paired_rows(history: Corpus, held_out: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """The rows that each user has in both: by their ids, or where there are none, by position."""
    known, asked = (pd.Index(corpus.ids.astype(str)) for corpus in (history, held_out))
    both_named, in_order = has_ids(history) and has_ids(held_out), (np.arange(len(history)),) * 2
    if known.equals(asked):
        return in_order
    if both_named and not (known.is_unique and asked.is_unique):
        raise InputError("An id comes twice, so held_out cannot be matched to the histories. Give each user one row.")
    rows = known.get_indexer(asked) if known.is_unique else np.full(len(asked), -1)
    if not both_named and not (has_ids(history) != has_ids(held_out) and (rows >= 0).all()):
        if len(history) != len(held_out):
            raise InputError(
                f"There are {len(history):,} histories and {len(held_out):,} rows in held_out. Give both the same "
                "rows, or give both the users' ids."
            )
        return in_order
    if (rows < 0).all():
        raise InputError(f"No user of held_out has a history: its ids begin {list(asked[:3])}, not {list(known[:3])}.")
    if absent := int((rows < 0).sum()):
        warn(f"{absent:,} of the {len(rows):,} users in held_out have no history, and are not scored.")
    return rows[rows >= 0], np.flatnonzero(rows >= 0)


def splits(fitted: Fitted, history: Corpus, held_out: Corpus, rows: tuple[np.ndarray, ...]) -> Iterator[Split]:
    """Those of `paired_rows`, a block at a time. An item of a user's history is never recommended, nor held out."""
    for first in range(0, len(rows[0]), _USERS):
        had = as_part(fitted.corpus(history[rows[0][first : first + _USERS]]))
        wanted = fitted.corpus(held_out[rows[1][first : first + _USERS]]).counts
        yield had, as_counts(wanted - wanted.multiply(had.counts > 0))


def ranking_scores(fitted: Fitted, blocks: Iterable[Split], refine: bool) -> tuple[dict[str, float], int]:
    """The model's scores and those of the most popular items, and the number of users who have an item held out."""
    totals: dict[str, float] = defaultdict(float)
    n_users = 0
    popular = word_chances(fitted.module.topics.word_counts())[None].float()
    for had, wanted in blocks:
        if not len(users := np.flatnonzero(np.diff(wanted.indptr))):
            continue
        had, wanted, n_users = had[users], wanted[users], n_users + len(users)
        own = own_best_items(fitted, had, CUTOFF, refine)
        for name, (_, items) in (
            ("", own),
            ("popular_", best_items(torch.ones(len(users), 1), popular, had.counts, CUTOFF)),
        ):
            precision, ndcg = precision_and_ndcg(items.numpy(), wanted)
            totals[f"{name}precision_at_{CUTOFF}"] += precision * len(users)
            totals[f"{name}ndcg_at_{CUTOFF}"] += ndcg * len(users)
    return {name: total / n_users for name, total in totals.items()}, n_users
