"""Recommending the items that a user has not had, and scoring the lists on items that were held out."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch import Tensor

from torchtopics.analysis.columns import own_topics
from torchtopics.analysis.documents import as_batch
from torchtopics.data import Corpus
from torchtopics.errors import whole_number
from torchtopics.fitted import Fitted, warn_of_empty
from torchtopics.formats.columns import unique_names
from torchtopics.formats.matrices import take_rows
from torchtopics.ops import Counts

CUTOFF = 10
_CELLS = 1 << 22  # of users x items, held at a time


def recommend(fitted: Fitted, rows: Any, n: int = 10) -> pd.DataFrame:
    """For each row of counts, the `n` items of highest predicted rate that are zero in it.

    The columns are `row`, `rank` (from 1), `item` and `rate`, and then the rows' ids if they have any. A rate is
    an entry of `transform(rows) @ components_`, or of `components_for` a row's group.
    Items of a matrix with no vocabulary go by their numbers.
    """
    n = whole_number("n", n, 1)
    corpus = fitted.corpus(as_batch(fitted, rows))
    warn_of_empty(corpus.counts)
    parts = [own_best_items(fitted, piece, n) for piece in fitted.pieces(corpus)]
    rates, items = (torch.cat(part).numpy() for part in zip(*parts, strict=True))
    row, place = (rates >= 0).nonzero()
    item = items[row, place]
    if fitted.lexicon.vocabulary is not None:
        item = np.array(fitted.vocabulary, object)[item]
        item = pd.to_numeric(item) if fitted.lexicon.item_kind == "integers" else item
    table = pd.DataFrame({"row": row, "rank": place + 1, "item": item, "rate": rates[row, place]})
    if has_ids(corpus):
        table[unique_names([corpus.id_column], list(table))[0]] = corpus.ids.array[row]
    return table


def has_ids(corpus: Corpus) -> bool:
    """Whether its ids say more than the rows' positions."""
    return corpus.id_column != "id" or not np.array_equal(corpus.ids, np.arange(len(corpus)))


def own_best_items(fitted: Fitted, users: Corpus, n: int, refine: bool = False) -> tuple[Tensor, Tensor]:
    """`best_items` under a model, with each user in their own group's wording."""
    embeddings, n = torch.from_numpy(fitted.embed(users, refine)), min(n, users.counts.shape[1])
    rates, items = torch.empty(len(users), n), torch.empty(len(users), n, dtype=torch.int64)
    for rows, topics in own_topics(fitted, users):
        had, own = take_rows(users.counts, rows), torch.tensor(topics, device=fitted.module.device)
        rates[rows], items[rows] = best_items(embeddings[rows], own, had, n)
    return rates, items


def best_items(embeddings: Tensor, topics: Tensor, had: scipy.sparse.csr_matrix, n: int) -> tuple[Tensor, Tensor]:
    """The rates and the columns, each (users, n), of each user's best items among those that are zero in `had`.

    A rate is `embeddings` (users, K) @ `topics` (K, items). Where too few items are left, it is negative.
    """
    n, size = min(n, had.shape[1]), max(1, _CELLS // had.shape[1])
    rates, items = torch.empty(len(embeddings), n), torch.empty(len(embeddings), n, dtype=torch.int64)
    for first in range(0, len(embeddings), size):
        rows = slice(first, min(first + size, len(embeddings)))
        known = Counts.of(take_rows(had, range(rows.start, rows.stop))).to(topics.device)
        block = embeddings[rows].to(topics) @ topics
        block[known.rows, known.columns] = -1
        rates[rows], items[rows] = block.topk(n)
    return rates, items


def precision_and_ndcg(items: np.ndarray, held_out: scipy.sparse.csr_matrix) -> tuple[float, float]:
    """Means over users at `CUTOFF`, of lists (users, up to `CUTOFF`). Every user must have an item `held_out`."""
    hits = scipy.sparse.csr_array(held_out)[np.arange(len(items))[:, None], np.array(items)].toarray() > 0
    gains = 1 / np.log2(np.arange(items.shape[1]) + 2)
    ideal = gains.cumsum()[np.minimum(np.diff(held_out.indptr), len(gains)) - 1]
    return float(hits.sum(1).mean() / CUTOFF), float((hits @ gains / ideal).mean())
