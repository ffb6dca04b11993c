"""The numba kernels that walk a row. Dense arrays are C-ordered float32, with rows of W floats, a multiple of 16."""

from typing import Any

import numpy as np

from torchtopics.ops.reference import TINY
from torchtopics.ops.simd import (
    LANES,
    address,
    called,
    four,
    inlined,
    lane,
    load,
    log,
    maximum,
    offset,
    registers,
    splat,
    store,
    totals,
)
from torchtopics.ops.threads import claim, kernel

DOCUMENTS_PER_CLAIM = 8
LEAST_RATE = TINY**1.5


@inlined
def row_of(matrix: Any, d: int) -> Any:
    """The address of document d's row, in a matrix that has one for each document or one for all."""
    return offset(address(matrix), min(d, len(matrix) - 1) * matrix.shape[1])


@inlined
def four_rows(columns: Any, values: Any, i: int, last: int, table: Any, width: int) -> Any:
    """The table's rows and the values for four non-zeros from i. Past `last`, a row repeats with the value 0."""
    j, m, n = min(i + 1, last - 1), min(i + 2, last - 1), min(i + 3, last - 1)
    rows = (
        offset(table, columns[i] * width),
        offset(table, columns[j] * width),
        offset(table, columns[m] * width),
        offset(table, columns[n] * width),
    )
    return rows, four(values[i], values[j] * (j > i), values[m] * (m > j), values[n] * (n > m))


@inlined
def dots(left: Any, rows: Any, width: int) -> Any:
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
def add_rows(out: Any, rows: Any, factors: Any, width: int) -> None:
    """out += sum of factor x row, over four rows."""
    a, b, c, d = splat(lane(factors, 0)), splat(lane(factors, 1)), splat(lane(factors, 2)), splat(lane(factors, 3))
    for k in range(0, width, LANES):
        added = load(out, k) + a * load(rows[0], k) + b * load(rows[1], k)
        store(out, k, added + c * load(rows[2], k) + d * load(rows[3], k))


@inlined
def _accumulate(columns: Any, values: Any, first: int, last: int, left: Any, table: Any, width: int, out: Any) -> None:
    for k in range(0, width, LANES):
        store(out, k, splat(0))
    whole = last - (last - first) % 4
    for i in range(first, whole, 4):
        rows = (
            offset(table, columns[i] * width),
            offset(table, columns[i + 1] * width),
            offset(table, columns[i + 2] * width),
            offset(table, columns[i + 3] * width),
        )
        add_rows(
            out,
            rows,
            four(values[i], values[i + 1], values[i + 2], values[i + 3]) / maximum(dots(left, rows, width), LEAST_RATE),
            width,
        )
    if whole < last:
        rows, xs = four_rows(columns, values, whole, last, table, width)
        add_rows(out, rows, xs / maximum(dots(left, rows, width), LEAST_RATE), width)


@inlined
def _in_registers(
    columns: Any, values: Any, first: int, last: int, left: Any, table: Any, width: int, out: Any
) -> None:
    sums = registers()
    _accumulate(columns, values, first, last, left, table, width, sums)
    for k in range(0, width, LANES):
        store(out, k, load(sums, k))


@called
def gradient(columns: Any, values: Any, first: int, last: int, left: Any, table: Any, width: int, out: Any) -> None:
    """out = sum_v x_v table_v / (left . table_v), over one row's non-zeros."""
    # A constant width unrolls the loops over the topics, which pays where they are short. As a bare literal it
    # would be a type of its own to numba, which would compile the function again for each.
    if width == 32:
        _in_registers(columns, values, first, last, left, table, np.int64(32), out)
    elif width == 64:
        _in_registers(columns, values, first, last, left, table, np.int64(64), out)
    else:
        _accumulate(columns, values, first, last, left, table, width, out)


@kernel
def walk(queue: Any, offsets: Any, columns: Any, values: Any, theta: Any, table: Any, out: Any, slopes: Any) -> None:
    width = table.shape[1]
    first, last = claim(queue, DOCUMENTS_PER_CLAIM, len(theta))
    while first < last:
        for d in range(first, last):
            value = 0.0
            for i in range(offsets[d], offsets[d + 1], 4):
                rows, xs = four_rows(address(columns), address(values), i, offsets[d + 1], address(table), width)
                rates = maximum(dots(offset(address(theta), d * width), rows, width), LEAST_RATE)
                add_rows(offset(address(slopes), d * width), rows, xs / rates, width)
                logs = xs * log(rates)
                value += lane(logs, 0) + lane(logs, 1) + lane(logs, 2) + lane(logs, 3)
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
                rows, xs = four_rows(address(columns), address(values), i, offsets[d + 1], address(table), width)
                inverse = 1 / maximum(dots(offset(address(theta), d * width), rows, width), LEAST_RATE)
                along = dots(offset(address(direction), d * width), rows, width)
                add_rows(offset(address(out), d * width), rows, xs * (0 - along * inverse) * inverse, width)
        first, last = claim(queue, DOCUMENTS_PER_CLAIM, len(theta))
