"""A step among hundreds of topics, in which only a document's first sweep visits them all.

The later sweeps run on a small table of its own words and leading topics, with one more column for all the others.
Its draw keeps only the topics that are not negligible, so a word's move visits few too.

It serves over 160 topics, and a document keeps 31 leading ones. Embeddings sweep all topics.
"""

from typing import Any

import numpy as np

from torchtopics.ops.cpu_draws import correct, draw
from torchtopics.ops.cpu_kernels import LEAST_RATE, add_rows, dots, four_rows, gradient
from torchtopics.ops.division import FEW
from torchtopics.ops.simd import (
    LANES,
    called,
    if_less,
    inlined,
    lane,
    lanes_less,
    load,
    lowest_bit,
    maximum,
    offset,
    registers,
    splat,
    store,
    total,
)

_LEADING = FEW - 1
_NEGLIGIBLE = 0.02  # tokens, in a draw


@inlined
def _choose(counts: Any, width: int, chosen: Any) -> int:
    """Write about the `_LEADING` topics with the largest `counts` into `chosen`, and return how many there are."""
    length = splat(0)
    for k in range(0, width, LANES):
        length = length + load(counts, k)
    high = total(length) / _LEADING  # fewer than that many exceed it
    low = high * 1e-4
    for _ in range(7):
        middle, above = np.sqrt(low * high), splat(0)
        for k in range(0, width, LANES):
            above = above + if_less(middle, load(counts, k), 1, 0)
        low, high = (middle, high) if total(above) > _LEADING else (low, middle)
    size = 0
    for band in range(2):  # the second is for topics that are tied
        for k in range(0, width if size <= _LEADING // 2 else 0, LANES):
            bits = lanes_less(high, load(counts, k))
            bits = lanes_less(low, load(counts, k)) & ~bits if band else bits
            while bits and size < _LEADING:
                chosen[size] = k + lowest_bit(bits)
                size, bits = size + 1, bits & (bits - 1)
    return size


@called
def room_for(offsets: Any) -> Any:
    """The `spare` of `sweep_and_draw`, for any of these documents."""
    longest = 1
    for d in range(len(offsets) - 1):
        longest = max(longest, offsets[d + 1] - offsets[d])
    places = np.empty(longest, np.int32)
    for i in range(longest):
        places[i] = i
    return np.empty((longest + 4) * FEW, np.float32), places


@called
def sweep_and_draw(document: Any, table: Any, width: int, rows: Any, settings: Any, spare: Any, out: Any) -> None:
    """One document, which is its words, their counts and their number.

    Args:
        rows: Its first theta, room for slopes, its scales and its priors, each of `width`.
        settings: The corrections, their number, the shrinkage and the seed.
        spare: Room for the small table and four rows more, and the numbers from 0.
        out: Its topic counts; the topics of its draw, and their number in the place `width`; and their values.
    """
    (words, values, size), (start, first_slopes, all_scales, all_priors) = document, rows
    (corrections, n_corrections, shrink, seed), (own, places), (counts, chosen, draws) = settings, spare, out
    few, theta, slopes, scales, priors = np.int64(FEW), registers(), registers(), registers(), registers()
    for k in range(0, width, LANES):
        store(first_slopes, k, splat(0))
    for i in range(0, size, 4):
        four, xs = four_rows(words, values, i, size, table, width)
        rates = maximum(dots(start, four, width), LEAST_RATE)
        add_rows(first_slopes, four, xs / rates, width)
        for j in range(4):
            own[(i + j) * few + _LEADING] = lane(rates, j)
    length = prior_total = splat(0)
    for k in range(0, width, LANES):
        store(counts, k, load(start, k) * load(first_slopes, k))
        # A topic that is far above its prior will go on rising. By counts alone, large topics would starve small ones.
        store(draws, k, load(counts, k) * load(first_slopes, k) * load(all_scales, k))
        length, prior_total = length + load(counts, k), prior_total + load(all_priors, k)

    n_chosen, other_tokens, other_prior = _choose(draws, width, chosen), total(length), total(prior_total)
    for j in range(few):
        k = chosen[j] = chosen[j] * (j < n_chosen)
        theta[j], slopes[j], priors[j] = start[k] * (j < n_chosen), first_slopes[k], all_priors[k] * (j < n_chosen)
        scales[j] = all_scales[k] * (j < n_chosen)
        other_tokens, other_prior = other_tokens - theta[j] * slopes[j], other_prior - priors[j]
    for i in range(size):
        row, into, rate, explained = (
            offset(table, words[i] * width),
            offset(own, i * few),
            own[i * few + _LEADING],
            splat(0),
        )
        for j in range(few):
            into[j] = row[chosen[j]]
        for k in range(0, few, LANES):
            explained = explained + load(theta, k) * load(into, k)
        into[_LEADING] = max(rate - total(explained), np.float32(0))
    other_tokens = max(other_tokens, np.float32(1e-6))
    theta[_LEADING], slopes[_LEADING], scales[_LEADING] = 1, other_tokens, 1 / max(other_prior, np.float32(1e-6))
    for s in range(n_corrections):
        correct(theta, slopes, scales, priors, offset(corrections, 3 * s), few)
        theta[_LEADING] = corrections[3 * s + 1]
        gradient(places, values, np.int64(0), size, theta, own, few, slopes)
    for k in range(0, width, LANES):
        store(counts, k, load(counts, k) * (theta[_LEADING] * slopes[_LEADING] / other_tokens))
    for j in range(n_chosen):
        counts[chosen[j]] = theta[j] * slopes[j]

    draw(counts, all_scales, all_priors, shrink, seed, width, start)
    drawn, kept = splat(0), 0
    for k in range(0, width, LANES):
        drawn = drawn + load(start, k) / (load(all_scales, k) + 1e-30)
    least = min(_NEGLIGIBLE, total(drawn) * min(1e-3, 0.5 / width))  # a short document draws little in all
    for k in range(0, width, LANES):
        bits = lanes_less(least * load(all_scales, k), load(start, k))
        while bits:
            chosen[kept], draws[kept] = k + lowest_bit(bits), start[k + lowest_bit(bits)]
            kept, bits = kept + 1, bits & (bits - 1)
    chosen[width] = kept


@inlined
def add_gradient(
    documents: Any, values: Any, first: int, last: int, row: Any, chosen: Any, draws: Any, width: int, out: Any
) -> None:
    """`gradient`, added to `out`, for draws of a few `chosen` topics."""
    for i in range(first, last):
        topics, theta = offset(chosen, documents[i] * (width + 1)), offset(draws, documents[i] * width)
        rate, size = np.float32(0), topics[width]
        for j in range(size):
            rate += row[topics[j]] * theta[j]
        factor = values[i] / max(rate, np.float32(LEAST_RATE))
        for j in range(size):
            out[topics[j]] += factor * theta[j]
