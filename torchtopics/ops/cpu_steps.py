"""The numba kernel of a training step: each document's sweeps and draw, and then each word's move.

One call may take many steps, or half of one. Its threads stay in it throughout, and wait for each other by spinning.
Arrays are as in `cpu_kernels`.
"""

from typing import Any

import numpy as np

from torchtopics.ops.cpu_draws import correct, draw
from torchtopics.ops.cpu_kernels import DOCUMENTS_PER_CLAIM, gradient, row_of
from torchtopics.ops.cpu_leading import add_gradient, room_for, sweep_and_draw
from torchtopics.ops.reference import TINY
from torchtopics.ops.simd import (
    LANES,
    address,
    fetch_add,
    inlined,
    load,
    offset,
    prefetch,
    scratch,
    splat,
    store,
)
from torchtopics.ops.threads import await_items, finish_item, kernel

WORDS_PER_CLAIM = 128
_AHEAD = 6  # words. The processor foresees rows only if they all come in order.
_CACHED_FLOATS = 8192  # what a first-level cache holds


@inlined
def _take_moves(missed: Any, row: Any, average: Any, prior: np.float32, real: Any, width: int) -> None:
    """Those that a word has `missed`, which are their address and their number."""
    (moves, n_moves), most_joined = missed, np.float32(0)
    for j in range(n_moves):
        most_joined = max(most_joined, moves[2 * j + 1])
    mean = average if most_joined else row  # so that the average's memory is left alone
    for k in range(0, width if n_moves else 0, LANES):
        cells, means, priors = load(row, k), load(mean, k), load(real, k) * prior
        for j in range(n_moves):
            cells = cells + moves[2 * j] * (priors - cells)
            means = means + moves[2 * j + 1] * (cells - means)
        store(mean, k, means)
        store(row, k, cells)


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
    real: Any,
    part: np.float32,
    weight: np.float32,
    topic_counts: Any,
    draws: Any,
    chosen: Any,
    summed: Any,
    behind: Any,
) -> None:
    """Take the steps of a `plan`. Its rows hold a minibatch's number, a seed, and whether the table joins `summed`.

    Args:
        documents: The offsets, columns and values of all minibatches, which begin at the rows `bounds`.
        words: Those of their transposes, with V rows for each. If there are none, no word moves.
        sums: (claims, W) rows that add up to the table's totals, and are kept so. The scale is `gain` over them.
        gain, prior: A row for each document of a minibatch, or one for all.
        real: (W,) 1, and 0 in the padding.
        part: The step's size.
        topic_counts: With no rows, no document is swept, and `draws` are given.
        chosen: Unless it is None, documents keep to their leading topics, and it gets those of the `draws`. numba
            compiles only the branches that apply.
        behind: For a `Lag`: the moves that each word has taken, all the moves (any, 2), of which this step is the last,
            and the offsets of the coming transpose. `summed` is then its average, and `sums` get only the new tokens.
            With no counts of moves taken, every word takes all of them before this step.
    """
    columns, values, word_columns, word_values = (
        address(documents[1]),
        address(documents[2]),
        address(words[1]),
        address(words[2]),
    )
    (n_words, width), cells, n_corrections = table.shape, address(table), len(corrections)
    most = max(1, min(DOCUMENTS_PER_CLAIM, _CACHED_FLOATS // (4 * width)))
    theta, slopes, scales, inverse = scratch(most * width), scratch(most * width), scratch(most * width), scratch(width)
    if chosen is not None:
        most, (own, places) = 1, room_for(documents[0])
    (taken, moves, coming), reals, kept = behind, address(real), np.float32(1) - part
    touched = scratch(WORDS_PER_CLAIM)
    lags, item, passed = len(taken) > 0, fetch_add(queue, 0, 1), 0
    for step in range(len(plan)):
        batch, seed, base = plan[step, 0], plan[step, 1], bounds[plan[step, 0]]
        n_rows, starts = (bounds[batch + 1] - base) * (len(topic_counts) > 0), offset(address(documents[0]), base)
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
            last = min(first + DOCUMENTS_PER_CLAIM, n_rows)
            while first < last:
                # A short document is a chain of operations that wait for each other, so several go together.
                size, start, out = 1, starts[first], row_of(topic_counts, first)
                while size < min(most, last - first) and (starts[first + size + 1] - start) * width <= _CACHED_FLOATS:
                    size += 1
                for i in range(size):
                    gains, priors = row_of(gain, first + i), row_of(prior, first + i)
                    for k in range(0, width, LANES):
                        store(scales, i * width + k, load(gains, k) * load(inverse, k))
                        store(theta, i * width + k, load(priors, k) * load(scales, i * width + k))
                if chosen is None:
                    for s in range(n_corrections + 1):
                        correction = offset(address(corrections), 3 * s - 3)
                        for i in range(size if s else 0):
                            left, into, own_scales = (
                                offset(theta, i * width),
                                offset(slopes, i * width),
                                offset(scales, i * width),
                            )
                            correct(left, into, own_scales, row_of(prior, first + i), correction, width)
                        for i in range(size):
                            left, into = offset(theta, i * width), offset(slopes, i * width)
                            gradient(
                                columns, values, starts[first + i], starts[first + i + 1], left, cells, width, into
                            )
                    for k in range(0, size * width, LANES):
                        store(out, k, load(theta, k) * load(slopes, k))
                    for d in range(first, first + size * (len(draws) > 0)):
                        own_scales, into = offset(scales, (d - first) * width), row_of(draws, d)
                        draw(row_of(topic_counts, d), own_scales, row_of(prior, d), shrink, d + seed, width, into)
                else:
                    document = offset(columns, start), offset(values, start), starts[first + 1] - start
                    rows, spare = (theta, slopes, scales, row_of(prior, first)), (address(own), address(places))
                    settings = address(corrections), n_corrections, shrink, first + seed
                    results = out, row_of(chosen, first), row_of(draws, first)
                    sweep_and_draw(document, cells, width, rows, settings, spare, results)
                first += size
            item = finish_item(queue)
        passed += n_items

        n_items, starts = len(sums) * (len(words[0]) > 0), offset(address(words[0]), batch * n_words)
        thetas = offset(address(draws), -base * width)  # a transpose numbers the rows of all minibatches
        while item < passed + n_items:
            await_items(queue, passed)
            partial, first = row_of(sums, item - passed), (item - passed) * WORDS_PER_CLAIM
            for k in range(0, width, LANES):
                store(partial, k, splat(0))
                store(slopes, k, splat(0))
            n_touched = 0
            for v in range(first, min(first + WORDS_PER_CLAIM, n_words)):
                touched[n_touched] = v - first
                n_touched += not len(coming) or (starts[v] < starts[v + 1]) | (coming[v] < coming[v + 1])
            for place in range(n_touched):
                v = first + int(touched[place])
                if len(coming):
                    ahead = (first + int(touched[min(place + _AHEAD, n_touched - 1)])) * width
                    for k in range(0, width, LANES):
                        prefetch(cells, ahead + k)
                        prefetch(address(summed), ahead + k)
                row, start, end = offset(cells, v * width), starts[v], starts[v + 1]
                if len(moves):
                    done = taken[v] if lags else 0
                    missed = offset(address(moves), 2 * done), len(moves) - done - (lags and start < end)
                    _take_moves(missed, row, row_of(summed, v), word_prior[v], reals, width)
                if lags:
                    taken[v] = len(moves)
                    if start == end:
                        continue
                if chosen is not None:
                    leaders = offset(address(chosen), -base * (width + 1))
                    add_gradient(word_columns, word_values, start, end, row, leaders, thetas, width, slopes)
                elif start < end:
                    gradient(word_columns, word_values, start, end, row, thetas, width, slopes)
                for k in range(0, width, LANES):
                    old, factor = load(row, k), weight * load(slopes, k)
                    moved = old * (kept + factor) + load(reals, k) * (part * word_prior[v])
                    store(row, k, moved)
                    store(partial, k, load(partial, k) + (old * factor if lags else moved))
                    store(slopes, k, splat(0))
                for k in range(extra_prior.shape[1]):
                    row[k] += part * extra_prior[v, k]
                    partial[k] += part * extra_prior[v, k]
                for k in range(v * width, v * width + width * plan[step, 2], LANES):
                    store(address(summed), k, load(address(summed), k) + load(cells, k))
            item = finish_item(queue)
        passed += n_items
    await_items(queue, passed)
    if chosen is not None:
        own[0] = places[0] = 0  # keeps them alive until here, since only their addresses were used
