"""Recommending the items that a user has not had, and scoring the lists on items that were held out."""

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from torchtopics.formats.matrices import take_rows
from torchtopics.ops import Counts

CUTOFF = 10
_CELLS = 1 << 22  # of users x items, held at a time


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
