"""The numba kernel of a training step: each document's sweeps and draw, and then each word's move.

One call may take many steps, or half of one. Its threads stay in it throughout, and wait for each other by spinning.
Arrays are as in `cpu_kernels`.
"""

from typing import Any

import numpy as np

from torchtopics.ops.cpu_draws import correct, draw
from torchtopics.ops.cpu_kernels import DOCUMENTS_PER_CLAIM, gradient, row_of
from torchtopics.ops.cpu_leading import FEW, add_gradient, sweep_and_draw
from torchtopics.ops.reference import TINY
from torchtopics.ops.simd import (
    LANES,
    address,
    fetch_add,
    load,
    offset,
    scratch,
    splat,
    store,
)
from torchtopics.ops.threads import await_items, finish_item, kernel

WORDS_PER_CLAIM = 128
_CACHED_FLOATS = 8192  # what a first-level cache holds


@kernel
def steps(
    queue: Any,
    documents: Any,
    words: Any,
    bounds: Any,
    plan: Any,
    table: Any,
    sums: Any,
    gain: Any,
    prior: Any,
    corrections: Any,
    shrink: np.float32,
    word_prior: Any,
    extra_prior: Any,
    sizes: Any,
    weight: np.float32,
    topic_counts: Any,
    draws: Any,
    chosen: Any,
    summed: Any,
) -> None:
    """Take the steps of a `plan`. Its rows hold a minibatch's number, a seed, and whether the table joins `summed`.

    Args:
        documents: The offsets, columns and values of all minibatches, which begin at the rows `bounds`.
        words: Those of their transposes, with V rows for each. If there are none, no word moves.
        sums: (claims, W) rows that add up to the table's totals, and are kept so. The scale is `gain` over them.
        gain, prior: A row for each document of a minibatch, or one for all.
        sizes: (W,) the step, which is 0 in the padding.
        topic_counts: With no rows, no document is swept, and `draws` are given.
        chosen: If it has rows, documents keep to their leading topics, and it names those of the `draws`.
    """
    (offsets, columns, values), (word_offsets, word_columns, word_values) = documents, words
    (n_words, width), is_few = table.shape, len(chosen) > 0
    most = 1 if is_few else max(1, min(DOCUMENTS_PER_CLAIM, _CACHED_FLOATS // (4 * width)))
    theta, slopes, scales, inverse = scratch(most * width), scratch(most * width), scratch(most * width), scratch(width)
    longest = 0
    for d in range(len(offsets) - 1 if is_few else 0):
        longest = max(longest, offsets[d + 1] - offsets[d])
    own, places = np.empty((longest + 4) * FEW, np.float32), np.empty(longest, np.int32)
    for i in range(longest):
        places[i] = i
    item, passed = fetch_add(queue, 0, 1), 0
    for step in range(len(plan)):
        batch, seed, base = plan[step, 0], plan[step, 1], bounds[plan[step, 0]]
        n_rows = (bounds[batch + 1] - base) * (len(topic_counts) > 0)
        n_items = -(-n_rows // DOCUMENTS_PER_CLAIM)
        if item < passed + n_items:
            await_items(queue, passed)
            for k in range(0, width, LANES):
                column = splat(TINY)
                for j in range(len(sums)):
                    column = column + load(address(sums), j * width + k)
                store(inverse, k, 1 / column)
        while item < passed + n_items:
            first = (item - passed) * DOCUMENTS_PER_CLAIM
            last, starts = min(first + DOCUMENTS_PER_CLAIM, n_rows), offset(address(offsets), base)
            while first < last:
                # A short document is a chain of operations that wait for each other, so several go together.
                size = 1
                while (
                    size < min(most, last - first)
                    and (starts[first + size + 1] - starts[first]) * width <= _CACHED_FLOATS
                ):
                    size += 1
                for i in range(size):
                    for k in range(0, width, LANES):
                        store(scales, i * width + k, load(row_of(gain, first + i), k) * load(inverse, k))
                        store(theta, i * width + k, load(row_of(prior, first + i), k) * load(scales, i * width + k))
                for s in range(0 if is_few else len(corrections) + 1):
                    for i in range(size if s else 0):
                        at, correction = i * width, offset(address(corrections), 3 * s - 3)
                        correct(
                            offset(theta, at),
                            offset(slopes, at),
                            offset(scales, at),
                            row_of(prior, first + i),
                            correction,
                            width,
                        )
                    for i in range(size):
                        start, end, at = starts[first + i], starts[first + i + 1], i * width
                        gradient(
                            address(columns),
                            address(values),
                            start,
                            end,
                            offset(theta, at),
                            address(table),
                            width,
                            offset(slopes, at),
                        )
                out = row_of(topic_counts, first)
                if is_few:
                    start, rows = starts[first], (theta, slopes, scales, row_of(prior, first))
                    document = (
                        offset(address(columns), start),
                        offset(address(values), start),
                        starts[first + 1] - start,
                    )
                    settings = address(corrections), len(corrections), shrink, first + seed
                    results = out, row_of(chosen, first), row_of(draws, first)
                    sweep_and_draw(
                        document, address(table), width, rows, settings, (address(own), address(places)), results
                    )
                else:
                    for k in range(0, size * width, LANES):
                        store(out, k, load(theta, k) * load(slopes, k))
                    for i in range(size if len(draws) else 0):
                        d = first + i
                        draw(
                            offset(out, i * width),
                            offset(scales, i * width),
                            row_of(prior, d),
                            shrink,
                            d + seed,
                            width,
                            row_of(draws, d),
                        )
                first += size
            item = finish_item(queue)
        passed += n_items

        n_items, starts = len(sums) * (len(word_offsets) > 0), offset(address(word_offsets), batch * n_words)
        thetas, leaders = offset(address(draws), -base * draws.shape[1]), offset(address(chosen), -base * (width + 1))
        while item < passed + n_items:
            await_items(queue, passed)
            partial, first = row_of(sums, item - passed), (item - passed) * WORDS_PER_CLAIM
            for k in range(0, width, LANES):
                store(partial, k, splat(0))
                store(slopes, k, splat(0))
            for v in range(first, min(first + WORDS_PER_CLAIM, n_words)):
                row = row_of(table, v)
                if is_few:
                    add_gradient(
                        address(word_columns),
                        address(word_values),
                        starts[v],
                        starts[v + 1],
                        row,
                        leaders,
                        thetas,
                        width,
                        slopes,
                    )
                elif starts[v] < starts[v + 1]:
                    gradient(
                        address(word_columns),
                        address(word_values),
                        starts[v],
                        starts[v + 1],
                        row,
                        thetas,
                        width,
                        slopes,
                    )
                for k in range(0, width, LANES):
                    part = load(address(sizes), k)
                    moved = load(row, k) * (1 - part + weight * load(slopes, k)) + part * word_prior[v]
                    store(row, k, moved)
                    store(partial, k, load(partial, k) + moved)
                    store(slopes, k, splat(0))
                for k in range(extra_prior.shape[1]):
                    row[k] += sizes[k] * extra_prior[v, k]
                    partial[k] += sizes[k] * extra_prior[v, k]
                for k in range(0, width * plan[step, 2], LANES):
                    store(row_of(summed, v), k, load(row_of(summed, v), k) + load(row, k))
            item = finish_item(queue)
        passed += n_items
    await_items(queue, passed)
    own[0], places[:0] = 0, 0  # they must live until here, since only their addresses are used
