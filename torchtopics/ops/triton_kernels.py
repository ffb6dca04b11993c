"""The Triton kernels. All are float32, and none has an atomic, so a sum is always taken in the same order.

Each multiplies a row of `left` (rows, K), at any row stride, with the rows of `right` (columns, W) that its non-zeros
name. `right` is C-ordered, and W is a multiple of sixteen, so that it is read sixteen bytes at a time.

But for `sweeps`, no program walks over `PIECE` non-zeros. A longer row is cut every `PIECE` of them. `pieces` sums
all but the first piece, each into a slot of its own. A second kernel, with a program for each row, walks the first
piece and adds the slots. The piece that starts at non-zero i has slot i // PIECE, so the number of slots follows from
the number of non-zeros, and the host need not know how long the rows are.

Triton reads annotations as its own types, so these functions have none but `constexpr`.
"""

# mypy: allow-untyped-defs

import triton
import triton.language as tl

from torchtopics.ops import counts, division, reference

PIECE = tl.constexpr(counts.PIECE)
FEW = tl.constexpr(division.FEW)
TINY = tl.constexpr(reference.TINY)
LEAST_RATE = tl.constexpr(reference.TINY**1.5)


@triton.jit
def _row(matrix, row, stride, n_topics, TOPICS: tl.constexpr):
    k = tl.arange(0, TOPICS)
    return tl.load(matrix + row * stride + k, k < n_topics, 0.0)


@triton.jit
def _walk_piece(
    columns, values, first, last, left, direction, right, width,
    LOGS: tl.constexpr, ENTRIES: tl.constexpr, TOPICS: tl.constexpr, own=None,
):  # fmt: skip
    """The terms of f and of its gradient, or of the Hessian times `direction`, over the piece that starts at `first`.

    They are left in ENTRIES lanes, (ENTRIES,) and (ENTRIES, TOPICS), so that warps meet only once, at the end. With
    no `columns`, each non-zero has a row of `right` to itself. `own` (non-zeros, FEW) gets the rates, at its end.
    """
    i, k = tl.arange(0, ENTRIES), tl.arange(0, TOPICS)
    values += first
    size = tl.minimum(last - first, PIECE).to(tl.int32)
    logs, sums = tl.zeros([ENTRIES], tl.float32), tl.zeros([ENTRIES, TOPICS], tl.float32)
    column = first + i if columns is None else tl.load(columns + first + i, i < size, 0)
    done = 0
    while done < size:
        inside = done + i < size
        x = tl.load(values + done + i, inside, 0.0)
        cells = right + column.to(tl.int64)[:, None] * width + k[None, :]
        gathered = tl.load(cells, inside[:, None] & (k < width)[None, :], 0.0)
        done += ENTRIES
        # A turn ahead, so that the two waits overlap.
        column = column + ENTRIES if columns is None else tl.load(columns + first + done + i, done + i < size, 0)
        rates = tl.maximum(tl.sum(gathered * left[None, :], 1), LEAST_RATE)
        if own is not None:
            tl.store(own + (first + done - ENTRIES + i + 1) * FEW - 1, rates, inside)
        factors = x / rates
        if direction is not None:
            factors *= -tl.sum(gathered * direction[None, :], 1) / rates
        if LOGS:
            logs += x * tl.log(rates)
        sums += factors[:, None] * gathered
    return logs, sums


@triton.jit
def _walk_row(
    offsets, columns, values, row, left, direction, right, width, slot_logs, slot_sums,
    ENTRIES: tl.constexpr, TOPICS: tl.constexpr,
):  # fmt: skip
    """f, if there are `slot_logs`, and the (TOPICS,) sum of a whole row: its first piece and its slots."""
    i, k = tl.arange(0, ENTRIES), tl.arange(0, TOPICS)
    first, last = tl.load(offsets + row), tl.load(offsets + row + 1)
    logs, sums = _walk_piece(
        columns, values, first, last, left, direction, right, width, slot_logs is not None, ENTRIES, TOPICS
    )
    slot = first // PIECE + 1
    end = first // PIECE + (last - first + PIECE - 1) // PIECE
    while slot < end:
        inside = slot + i < end
        cells = slot_sums + (slot + i)[:, None] * width + k[None, :]
        sums += tl.load(cells, inside[:, None] & (k < width)[None, :], 0.0)
        if slot_logs is not None:
            logs += tl.load(slot_logs + slot + i, inside, 0.0)
        slot += ENTRIES
    return tl.sum(logs, 0), tl.sum(sums, 0)


@triton.jit(do_not_specialize=["stride", "n_topics"])
def pieces(
    offsets, columns, values, left, stride, n_topics, right, width, slot_sums, slot_logs, directions, owners,
    ENTRIES: tl.constexpr, TOPICS: tl.constexpr,
):  # fmt: skip
    """A program for each slot. Only the row that holds non-zero slot x PIECE, its owner, can have a piece there."""
    slot, k = tl.program_id(0).to(tl.int64), tl.arange(0, TOPICS)
    row = tl.load(owners + slot)
    first, last = tl.load(offsets + row), tl.load(offsets + row + 1)
    start = slot * PIECE + first % PIECE
    if (start > first) & (start < last):
        theta = _row(left, row, stride, n_topics, TOPICS)
        direction = None if directions is None else _row(directions, row, n_topics, n_topics, TOPICS)
        logs, sums = _walk_piece(
            columns, values, start, last, theta, direction, right, width, slot_logs is not None, ENTRIES, TOPICS
        )
        tl.store(slot_sums + slot * width + k, tl.sum(sums, 0), k < width)
        if slot_logs is not None:
            tl.store(slot_logs + slot, tl.sum(logs, 0))


@triton.jit(do_not_specialize=["stride", "n_topics"])
def walk(
    offsets, columns, values, left, stride, n_topics, right, width, slot_sums, slot_logs, directions, out, out_logs,
    ENTRIES: tl.constexpr, TOPICS: tl.constexpr,
):  # fmt: skip
    """f into `out_logs` and its gradient into `out` (rows, K); or, given `directions`, the Hessian times them."""
    row, k = tl.program_id(0).to(tl.int64), tl.arange(0, TOPICS)
    theta = _row(left, row, stride, n_topics, TOPICS)
    direction = None if directions is None else _row(directions, row, n_topics, n_topics, TOPICS)
    value, total = _walk_row(
        offsets, columns, values, row, theta, direction, right, width, slot_logs, slot_sums, ENTRIES, TOPICS
    )
    tl.store(out + row * n_topics + k, total, k < n_topics)
    if out_logs is not None:
        tl.store(out_logs + row, value)


@triton.jit
def _shrunk(topic_counts, shrink):
    return topic_counts * topic_counts / (topic_counts + (shrink + TINY))


@triton.jit
def _mix(x):
    x = (x ^ (x >> 16)) * 0x21F0AAAD
    x = (x ^ (x >> 15)) * 0x735A2D97
    return x ^ (x >> 15)


@triton.jit
def _uniform(key):
    return ((key >> 9).to(tl.float32) + 0.5) * 2.0**-23


@triton.jit
def _gamma(shape, row, k):
    """`reference.gamma`, for the topics `k` of a `row` that has the seed added."""
    key = _mix(_mix(row.to(tl.uint32)) ^ (k.to(tl.uint32) * 0x9E3779B9))
    first, second = _uniform(key), _uniform(_mix(key + 1))
    normal = 4.91 * (tl.exp(0.14 * tl.log(first)) - tl.exp(0.14 * tl.log(1 - first)))
    centre = shape + 2 / 3
    root = tl.maximum(1 + normal / tl.sqrt(9 * centre), 0.05)
    return centre * root * root * root * tl.exp(tl.maximum(tl.log(second) / shape, -20.0))


@triton.jit
def _corrected(theta, gradient, scale, prior, correction):
    """The next sweep's theta x scale, by the p, a and c at `correction`."""
    power, trust, discount = tl.load(correction), tl.load(correction + 1), tl.load(correction + 2)
    topic_counts = theta * gradient
    corrected = topic_counts * tl.exp((power - 1) * tl.log(gradient * scale + TINY))
    corrected *= tl.sum(topic_counts, 0) / (tl.sum(corrected, 0) + TINY)
    return (trust * prior + _shrunk(corrected, discount)) * scale


@triton.jit
def _store_results(topic_counts, scale, prior, row, n_topics, width, out, draws, shrink, seed, TOPICS: tl.constexpr):
    """`draws` are padded with zeros, since `update` gathers their rows."""
    k = tl.arange(0, TOPICS)
    tl.store(out + row * n_topics + k, topic_counts, k < n_topics)
    if draws is not None:
        drawn = scale * _gamma(prior + _shrunk(topic_counts, shrink), row + seed, k)
        tl.store(draws + row * width + k, drawn, k < width)


@triton.jit(do_not_specialize=["stride", "n_topics", "scale_stride", "prior_stride", "number", "seed"])
def sweep(
    offsets, columns, values, left, stride, n_topics, right, width, slot_sums,
    scales, scale_stride, priors, prior_stride, corrections, number, out, draws, shrink, seed,
    ENTRIES: tl.constexpr, TOPICS: tl.constexpr,
):  # fmt: skip
    """One sweep from `left`, which is theta x scale.

    With `corrections`, their row `number` makes the next such theta, in `out` (rows, K). Without, the sweep is the
    last: `out` gets the topic counts, and `draws`, if given, the draw.
    """
    row, k = tl.program_id(0).to(tl.int64), tl.arange(0, TOPICS)
    cells, real = row * n_topics + k, k < n_topics
    theta = _row(left, row, stride, n_topics, TOPICS)
    _, gradient = _walk_row(offsets, columns, values, row, theta, None, right, width, None, slot_sums, ENTRIES, TOPICS)
    scale = _row(scales, row, scale_stride, n_topics, TOPICS)
    prior = tl.load(priors + row * prior_stride + k, real, 1.0)
    if corrections is not None:
        tl.store(out + cells, _corrected(theta, gradient, scale, prior, corrections + 3 * number), real)
    else:
        _store_results(theta * gradient, scale, prior, row, n_topics, width, out, draws, shrink, seed, TOPICS)


@triton.jit
def _gradient(columns, values, first, last, theta, right, width, own, ENTRIES: tl.constexpr, TOPICS: tl.constexpr):
    """(TOPICS,) over a whole row."""
    sums, start = tl.zeros([ENTRIES, TOPICS], tl.float32), first
    while start < last:
        sums += _walk_piece(columns, values, start, last, theta, None, right, width, False, ENTRIES, TOPICS, own)[1]
        start += PIECE
    return tl.sum(sums, 0)


@triton.jit
def _choose(scores, TOPICS: tl.constexpr):
    """The FEW - 1 topics with the highest `scores`, (FEW,), and each topic's place among them, or else FEW - 1."""
    j, k = tl.arange(0, FEW), tl.arange(0, TOPICS)
    chosen, places = tl.zeros([FEW], tl.int32), tl.full([TOPICS], FEW - 1, tl.int32)
    for place in range(FEW - 1):
        best = tl.argmax(tl.where(places < FEW - 1, -1.0, scores), 0).to(tl.int32)
        chosen, places = tl.where(j == place, best, chosen), tl.where(k == best, place, places)
    return chosen, places


@triton.jit
def _leading_sweeps(
    columns, values, first, last, right, width, own, start, slopes, all_scales, all_priors, corrections, n_corrections,
    TOPICS: tl.constexpr,
):  # fmt: skip
    """The topic counts of `cpu_leading`, after a first sweep from `start` that gave the `slopes`.

    The small table is the document's rows of `own`. Its last column stands for all the other topics.
    """
    i, j, topic_counts = tl.arange(0, FEW), tl.arange(0, FEW), start * slopes
    chosen, places = _choose(topic_counts * slopes * all_scales, TOPICS)
    is_other, leads = (places == FEW - 1) & (all_scales > 0), j < FEW - 1
    other_tokens = tl.maximum(tl.sum(tl.where(is_other, topic_counts, 0.0), 0), 1e-6)
    other_prior = tl.maximum(tl.sum(tl.where(is_other, all_priors, 0.0), 0), 1e-6)
    theta = tl.where(leads, tl.gather(start, chosen, 0), 1.0)
    gradient = tl.where(leads, tl.gather(slopes, chosen, 0), other_tokens)
    scale = tl.where(leads, tl.gather(all_scales, chosen, 0), 1 / other_prior)
    prior = tl.where(leads, tl.gather(all_priors, chosen, 0), 0.0)
    tl.debug_barrier()  # other threads stored the rates
    entry = first
    while entry < last:
        inside = entry + i < last
        column, cells = tl.load(columns + entry + i, inside, 0).to(tl.int64), own + (entry + i) * FEW
        gathered = tl.load(right + column[:, None] * width + chosen[None, :], inside[:, None] & leads[None, :], 0.0)
        rest = tl.maximum(tl.load(cells + FEW - 1, inside, 0.0) - tl.sum(gathered * theta[None, :], 1), 0.0)
        tl.debug_barrier()  # several threads read each rate that one overwrites
        tl.store(cells[:, None] + j[None, :], tl.where(leads[None, :], gathered, rest[:, None]), inside[:, None])
        entry += FEW
    tl.debug_barrier()
    number = 0
    while number < n_corrections:
        correction = corrections + 3 * number
        theta = tl.where(leads, _corrected(theta, gradient, scale, prior, correction), tl.load(correction + 1))
        gradient = _gradient(None, values, first, last, theta, own, FEW, None, FEW, FEW)
        number += 1
    found = tl.gather(theta * gradient, places, 0)
    return tl.where(places < FEW - 1, found, topic_counts * (found / other_tokens))


@triton.jit(do_not_specialize=["n_topics", "scale_stride", "prior_stride", "n_corrections", "seed"])
def sweeps(
    offsets, columns, values, n_topics, right, width,
    scales, scale_stride, priors, prior_stride, corrections, n_corrections, out, draws, shrink, seed,
    totals, own, ENTRIES: tl.constexpr, TOPICS: tl.constexpr,
):  # fmt: skip
    """All of `sweep` in one launch, for rows that are short enough for one program to walk each whole.

    The scale is divided by the `totals` (K,), if there are any. With those, `scales` may be None. Given room in
    `own` (non-zeros, FEW), only the first sweep visits all topics.
    """
    row, k = tl.program_id(0).to(tl.int64), tl.arange(0, TOPICS)
    first, last = tl.load(offsets + row), tl.load(offsets + row + 1)
    scale = tl.where(k < n_topics, 1.0, 0.0) if scales is None else _row(scales, row, scale_stride, n_topics, TOPICS)
    if totals is not None:
        scale /= tl.load(totals + k, k < n_topics, 1.0)
    prior = tl.load(priors + row * prior_stride + k, k < n_topics, 1.0)
    theta = prior * scale
    gradient = _gradient(columns, values, first, last, theta, right, width, own, ENTRIES, TOPICS)
    if own is None:
        number = 0
        while number < n_corrections:
            theta = _corrected(theta, gradient, scale, prior, corrections + 3 * number)
            gradient = _gradient(columns, values, first, last, theta, right, width, None, ENTRIES, TOPICS)
            number += 1
        found = theta * gradient
    else:
        found = _leading_sweeps(
            columns, values, first, last, right, width, own, theta, gradient, scale, prior, corrections, n_corrections,
            TOPICS,
        )  # fmt: skip
    _store_results(found, scale, prior, row, n_topics, width, out, draws, shrink, seed, TOPICS)


@triton.jit(do_not_specialize=["stride", "n_topics"])
def update(
    offsets, columns, values, left, stride, n_topics, right, width, slot_sums, priors, step, gain,
    ENTRIES: tl.constexpr, TOPICS: tl.constexpr,
):  # fmt: skip
    """A program for each word. `left` is the table, which moves in place, and `right` is theta."""
    word, k = tl.program_id(0).to(tl.int64), tl.arange(0, TOPICS)
    old = _row(left, word, stride, n_topics, TOPICS)
    _, gradient = _walk_row(offsets, columns, values, word, old, None, right, width, None, slot_sums, ENTRIES, TOPICS)
    moved = old * (1 - step + gain * gradient) + step * tl.load(priors + word)
    tl.debug_barrier()  # several threads read each cell that one writes
    tl.store(left + word * stride + k, moved, k < n_topics)
