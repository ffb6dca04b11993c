"""Zero-order collapsed variational Bayes for documents under fixed topics (Asuncion et al. 2009).

It visits a document's words one after another, so it runs on the CPU whatever the model's device.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtopics.ops.counts import Counts
from torchtopics.ops.cpu import aligned_width, by_row
from torchtopics.ops.cpu_kernels import row_of
from torchtopics.ops.reference import TINY
from torchtopics.ops.simd import LANES, address, load, maximum, offset, scratch, splat, store, total
from torchtopics.ops.threads import claim, kernel, launch

TOLERANCE = 1e-4  # of a document's tokens, moved between topics in one round
MAX_ROUNDS = 500


@kernel
def _round(words: Any, counts: Any, table: Any, scale: Any, prior: Any, given: Any, shares: Any, out: Any) -> None:
    """Share each word among the topics by the `given` counts of the other words, and add the change to `out`."""
    width = table.shape[1]
    weights = scratch(width)
    for i in range(len(words)):
        row, share, norm = offset(address(table), words[i] * width), offset(address(shares), i * width), splat(0)
        for k in range(0, width, LANES):
            others = maximum(load(address(given), k) - min(counts[i], 1) * load(share, k), 0)
            store(weights, k, (others + load(prior, k)) * load(row, k) * load(scale, k))
            norm = norm + load(weights, k)
        inverse = 1 / (total(norm) + TINY)
        for k in range(0, width, LANES):
            new = load(weights, k) * inverse
            store(address(out), k, maximum(load(address(out), k) + counts[i] * (new - load(share, k)), 0))
            store(share, k, new)


@kernel
def _converge(
    queue: Any, offsets: Any, columns: Any, values: Any, table: Any, scale: Any, prior: Any, out: Any
) -> None:
    d, last = claim(queue, 1, len(out))
    while d < last:
        words, counts = columns[offsets[d] : offsets[d + 1]], values[offsets[d] : offsets[d + 1]]
        shares, n = np.zeros((len(words), table.shape[1]), np.float32), np.zeros(table.shape[1], np.float32)
        scales, priors = row_of(scale, d), row_of(prior, d)
        _round(words, counts, table, scales, priors, out[d], shares, n)
        for _ in range(MAX_ROUNDS):
            _round(words, counts, table, scales, priors, n, shares, n)
            moved = length = 0.0
            for k in range(len(n)):
                moved, length, out[d, k] = moved + abs(n[k] - out[d, k]), length + n[k], n[k]
            if moved <= TOLERANCE * length:
                break
        d, last = claim(queue, 1, len(out))


def refine(counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, topic_counts: Tensor) -> Tensor:
    """Go on from `topic_counts` (rows, K) until each document has converged. Arguments are as for `Backend.encode`."""
    width, n_topics = aligned_width(table.shape[1]), prior.shape[-1]
    out, words = (
        torch.nn.functional.pad(x.detach().cpu().float(), (0, width - x.shape[-1])).contiguous().numpy()
        for x in (topic_counts, table)
    )
    inputs = words, by_row(scale, counts, width), by_row(prior, counts, width)
    parts = (part.cpu().numpy() for part in (counts.offsets, counts.columns, counts.values.float()))
    launch(_converge, 20 * width * len(counts.values), *parts, *inputs, out)
    return torch.from_numpy(out[:, :n_topics]).to(topic_counts.device)
