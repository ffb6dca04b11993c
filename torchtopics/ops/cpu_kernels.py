"""The numba kernels. Every dense array is C-ordered float32, with rows of W floats, W a multiple of sixteen."""

from typing import Any

import numpy as np

from torchtopics.ops.reference import TINY
from torchtopics.ops.simd import (
    LANES,
    address,
    counting_from,
    exp,
    inlined,
    lane,
    load,
    log,
    maximum,
    offset,
    scratch,
    splat,
    sqrt,
    store,
    to_float,
    totals,
)
from torchtopics.ops.threads import claim, kernel

DOCUMENTS_PER_CLAIM = 8
WORDS_PER_CLAIM = 128
_CACHED_FLOATS = 8192  # what a first-level cache holds
_LEAST_RATE = TINY**1.5


@inlined
def row_of(matrix: Any, d: int) -> Any:
    """The address of document d's row, in a matrix that has one for each document or one for all."""
    return offset(address(matrix), min(d, len(matrix) - 1) * matrix.shape[1])


@inlined
def _four(columns: Any, values: Any, i: int, last: int, table: Any, width: int) -> Any:
    """The table's rows and the values for four non-zeros from i. Past `last`, a row repeats with the value 0."""
    j, m, n = min(i + 1, last - 1), min(i + 2, last - 1), min(i + 3, last - 1)
    rows = (
        offset(table, columns[i] * width),
        offset(table, columns[j] * width),
        offset(table, columns[m] * width),
        offset(table, columns[n] * width),
    )
    return rows, (values[i], values[j] * (j > i), values[m] * (m > j), values[n] * (n > m))


@inlined
def _dots(left: Any, rows: Any, width: int) -> Any:
    """`left` . each of four rows, in the first four lanes."""
    a = b = c = d = splat(0)
    for k in range(0, width, LANES):
        x = load(left, k)
        a = a + x * load(rows[0], k)
        b = b + x * load(rows[1], k)
        c = c + x * load(rows[2], k)
        d = d + x * load(rows[3], k)
    return totals((a, b, c, d))


@inlined
def _add(out: Any, rows: Any, values: Any, factors: Any, width: int) -> None:
    """out += sum of value x factor x row, over four rows."""
    a, b = splat(lane(factors, 0)) * values[0], splat(lane(factors, 1)) * values[1]
    c, d = splat(lane(factors, 2)) * values[2], splat(lane(factors, 3)) * values[3]
    for k in range(0, width, LANES):
        added = a * load(rows[0], k) + b * load(rows[1], k) + c * load(rows[2], k) + d * load(rows[3], k)
        store(out, k, load(out, k) + added)


@inlined
def _accumulate(columns: Any, values: Any, first: int, last: int, left: Any, table: Any, width: int, out: Any) -> None:
    """Each four non-zeros are added while the next four wait for their sums and their division."""
    rows, xs = _four(columns, values, first, last, table, width)
    inverses = 1 / maximum(_dots(left, rows, width), _LEAST_RATE)
    for i in range(first + 4, last, 4):
        next_rows, next_xs = _four(columns, values, i, last, table, width)
        next_inverses = 1 / maximum(_dots(left, next_rows, width), _LEAST_RATE)
        _add(out, rows, xs, inverses, width)
        rows, xs, inverses = next_rows, next_xs, next_inverses
    _add(out, rows, xs, inverses, width)


@inlined
def _gradient(columns: Any, values: Any, first: int, last: int, left: Any, table: Any, width: int, out: Any) -> None:
    """out += sum_v x_v table_v / (left . table_v), over one row's non-zeros."""
    if first == last:
        return
    # A constant width unrolls the loops over the topics, which pays where they are short. As a bare literal it
    # would be a type of its own to numba, which would compile the function again for each.
    if width == 32:
        _accumulate(columns, values, first, last, left, table, np.int64(32), out)
    elif width == 64:
        _accumulate(columns, values, first, last, left, table, np.int64(64), out)
    else:
        _accumulate(columns, values, first, last, left, table, width, out)


@kernel
def walk(queue: Any, offsets: Any, columns: Any, values: Any, theta: Any, table: Any, out: Any, gradient: Any) -> None:
    width = table.shape[1]
    first, last = claim(queue, DOCUMENTS_PER_CLAIM, len(theta))
    while first < last:
        for d in range(first, last):
            value = 0.0
            for i in range(offsets[d], offsets[d + 1], 4):
                rows, xs = _four(address(columns), address(values), i, offsets[d + 1], address(table), width)
                rates = maximum(_dots(offset(address(theta), d * width), rows, width), _LEAST_RATE)
                _add(offset(address(gradient), d * width), rows, xs, 1 / rates, width)
                logs = log(rates)
                value += xs[0] * lane(logs, 0) + xs[1] * lane(logs, 1) + xs[2] * lane(logs, 2) + xs[3] * lane(logs, 3)
            out[d] = value
        first, last = claim(queue, DOCUMENTS_PER_CLAIM, len(theta))


@kernel
def curvature(
    queue: Any, offsets: Any, columns: Any, values: Any, theta: Any, table: Any, direction: Any, out: Any
) -> None:
    width = table.shape[1]
    first, last = claim(queue, DOCUMENTS_PER_CLAIM, len(theta))
    while first < last:
        for d in range(first, last):
            for i in range(offsets[d], offsets[d + 1], 4):
                rows, xs = _four(address(columns), address(values), i, offsets[d + 1], address(table), width)
                inverse = 1 / maximum(_dots(offset(address(theta), d * width), rows, width), _LEAST_RATE)
                along = _dots(offset(address(direction), d * width), rows, width)
                _add(offset(address(out), d * width), rows, xs, (0 - along * inverse) * inverse, width)
        first, last = claim(queue, DOCUMENTS_PER_CLAIM, len(theta))


@inlined
def _shrunk(topic_counts: Any, shrink: float) -> Any:
    return topic_counts * topic_counts / (topic_counts + (shrink + TINY))


@inlined
def mix(x: Any) -> Any:
    x = (x ^ (x >> 16)) * 0x21F0AAAD
    x = (x ^ (x >> 15)) * 0x735A2D97
    return x ^ (x >> 15)


@inlined
def _gamma(shape: Any, key: Any) -> Any:
    first, second = (to_float(key >> 9) + 0.5) * 2.0**-23, (to_float(mix(key + 1) >> 9) + 0.5) * 2.0**-23
    normal = 4.91 * (exp(0.14 * log(first)) - exp(0.14 * log(1 - first)))
    centre = shape + 2 / 3
    root = maximum(1 + normal / sqrt(9 * centre), 0.05)
    return centre * root * root * root * exp(maximum(log(second) / shape, -20))


@inlined
def _correct(theta: Any, gradient: Any, scales: Any, priors: Any, correction: Any, width: int, out: Any) -> None:
    """The next sweep's theta, in place, by the p, a and c at `correction`. `out` is for working."""
    length = corrected = splat(0)
    for k in range(0, width, LANES):
        plain = load(theta, k) * load(gradient, k)
        n = plain * exp((correction[0] - 1) * log(load(gradient, k) * load(scales, k) + TINY))
        store(out, k, n)
        length, corrected = length + plain, corrected + n
    sums = totals((length, corrected))
    rescale = splat(lane(sums, 0)) / (splat(lane(sums, 1)) + TINY)
    for k in range(0, width, LANES):
        n = _shrunk(load(out, k) * rescale, correction[2])
        store(theta, k, (correction[1] * load(priors, k) + n) * load(scales, k))
        store(gradient, k, splat(0))


@kernel
def encode(
    queue: Any,
    offsets: Any,
    columns: Any,
    values: Any,
    table: Any,
    scale: Any,
    prior: Any,
    corrections: Any,
    shrink: float,
    seed: int,
    topic_counts: Any,
    draws: Any,
) -> None:
    """All of a document's sweeps, while its words' rows are in the cache; then its draw, if `draws` has rows.

    `scale` and `prior` have a row for each document, or one for all. One short document is a chain of steps that wait
    for each other, so several go through each stage together.
    """
    width = table.shape[1]
    most = max(1, min(DOCUMENTS_PER_CLAIM, _CACHED_FLOATS // (4 * width)))
    theta, gradient = scratch(most * width), scratch(most * width)
    first, last = claim(queue, DOCUMENTS_PER_CLAIM, len(topic_counts))
    while first < last:
        size, out = 1, offset(address(topic_counts), first * width)
        while size < min(most, last - first) and (offsets[first + size + 1] - offsets[first]) * width <= _CACHED_FLOATS:
            size += 1
        for i in range(size):
            scales, priors = row_of(scale, first + i), row_of(prior, first + i)
            for k in range(0, width, LANES):
                store(theta, i * width + k, load(priors, k) * load(scales, k))
                store(gradient, i * width + k, splat(0))
        for s in range(len(corrections) + 1):
            for i in range(size):
                start, end = offsets[first + i], offsets[first + i + 1]
                left, into = offset(theta, i * width), offset(gradient, i * width)
                _gradient(address(columns), address(values), start, end, left, address(table), width, into)
            for i in range(size if s < len(corrections) else 0):
                left, into = offset(theta, i * width), offset(gradient, i * width)
                scales, priors = row_of(scale, first + i), row_of(prior, first + i)
                _correct(left, into, scales, priors, offset(address(corrections), 3 * s), width, offset(out, i * width))
        for k in range(0, size * width, LANES):
            store(out, k, load(theta, k) * load(gradient, k))
        for d in range(first, first + size if len(draws) else 0):
            row, scales, priors = mix(counting_from(0) * 0 + (d + seed)), row_of(scale, d), row_of(prior, d)
            for k in range(0, width, LANES):
                shape = load(priors, k) + _shrunk(load(address(topic_counts), d * width + k), shrink)
                draw = _gamma(shape, mix(row ^ (counting_from(k) * 0x9E3779B9)))
                store(address(draws), d * width + k, draw * load(scales, k))
        first += size
        if first == last:
            first, last = claim(queue, DOCUMENTS_PER_CLAIM, len(topic_counts))


@kernel
def update(
    queue: Any,
    offsets: Any,
    columns: Any,
    values: Any,
    theta: Any,
    table: Any,
    prior: Any,
    steps: Any,
    gain: np.float32,
    sums: Any,
) -> None:
    """One pass over the table. `steps` (W,) is 0 in the padding, and `sums` has a row for each claim."""
    width = table.shape[1]
    gradient = scratch(width)
    for k in range(0, width, LANES):
        store(gradient, k, splat(0))
    first, last = claim(queue, WORDS_PER_CLAIM, len(table))
    while first < last:
        partial = offset(address(sums), first // WORDS_PER_CLAIM * width)
        for v in range(first, last):
            row = offset(address(table), v * width)
            _gradient(
                address(columns), address(values), offsets[v], offsets[v + 1], row, address(theta), width, gradient
            )
            for k in range(0, width, LANES):
                step = load(address(steps), k)
                moved = load(row, k) * (1 - step + gain * load(gradient, k)) + step * prior[v]
                store(row, k, moved)
                store(partial, k, load(partial, k) + moved)
                store(gradient, k, splat(0))
        first, last = claim(queue, WORDS_PER_CLAIM, len(table))
