"""The Triton back end: buffers, block shapes and launches. Nothing here reads a value from the card.

On the `meta` device it does all the same but launch, which makes it its own fake implementation.

A step uses these kernels:

- `sweeps`, a program a document, for all the encoder's sweeps and the draw of theta. Among over 256 topics, all
  but the first keep to the document's 31 leading ones, as in `cpu_leading`;
- `sweep`, likewise, for one sweep where a document has over 4,096 different words;
- `update`, a program a word of the transposed minibatch, for the topics' move;
- `walk`, for both likelihoods, their gradients and a sweep's backward pass;
- `pieces`, before each of the last three, for all but the first 256 non-zeros of long rows.

Offsets are 64-bit. A step of LDA or Gamma-Poisson that only moves the topics is four launches and no Pyro, so there
are no CUDA graphs. The search's short fits share their launches: their tables stand one below another, as the words of
one taller table. Their clustering runs on the host. After the search, the host waits for the card to log, to write a
checkpoint, in the steps that train a model's own weights or Pachinko's priors, and while it fits a group's wording.
"""

from typing import Any

import torch
from torch import Tensor

from torchtopics.ops import triton_kernels as kernels
from torchtopics.ops.counts import Counts
from torchtopics.ops.cpu import aligned_width
from torchtopics.ops.division import FEW, Step
from torchtopics.ops.reference import add_extra_prior

NAME = "triton"
_LONGEST_WHOLE = 4096  # non-zeros. One program walks that many in about the time of the launches that it saves.
_MOST_SWEPT, _LEAST_LED = 256, 16  # topics, and non-zeros a row: beyond both, a step keeps to the leading topics
_WARP_FLOATS = 32 * 16  # of a tile: sixteen a thread, so that a multiprocessor's registers hold many warps


def block_shape(kernel: Any, width: int) -> dict[str, int]:
    """A tile of ENTRIES non-zeros by TOPICS columns, and its warps.

    It follows from the width alone. Tuning by the clock would change the order of sums from one run to the next.
    """
    topics = 1 << (width - 1).bit_length()
    # Most words of a minibatch are in very few of its documents, so a word gets fewer warps than a document.
    least = 1 if kernel is kernels.update or topics <= 32 else 2 if topics == 64 else 4
    warps = min(max(least, topics // _WARP_FLOATS), 16)
    entries = max(1, min(16, warps * _WARP_FLOATS // topics))
    # Told of no limit on registers, ptxas saves a few by waiting for a tile's rows one after another.
    return {"ENTRIES": entries, "TOPICS": topics, "num_warps": warps, "maxnreg": 128}


def _launch(kernel: Any, n_programs: int, right: Tensor, *arguments: Any) -> None:
    if n_programs and not right.is_meta:
        with torch.cuda.device_of(right):  # Triton launches on the current card, wherever its arguments are
            kernel[(n_programs,)](*arguments, **block_shape(kernel, right.shape[1]))


def _padded(matrix: Tensor) -> Tensor:
    """A matrix whose rows can be gathered."""
    missing = aligned_width(matrix.shape[1]) - matrix.shape[1]
    return (torch.nn.functional.pad(matrix.float(), (0, missing)) if missing else matrix.float()).contiguous()


def _check(counts: Counts, left: Tensor, right: Tensor) -> None:
    """The kernels check no bounds."""
    if counts.shape != (left.shape[0], right.shape[0]) or left.shape[1] > right.shape[1]:
        raise ValueError(f"counts of shape {tuple(counts.shape)} do not fit factors of {left.shape} and {right.shape}")
    if not counts.values.device == left.device == right.device:
        raise ValueError(f"counts on {counts.values.device} do not fit factors on {left.device} and {right.device}")


def _sparse(counts: Counts) -> tuple[Tensor, ...]:
    return counts.offsets.contiguous(), counts.columns.contiguous(), counts.values.float().contiguous()


def _over_rows(
    kernel: Any,
    counts: Counts,
    left: Tensor,
    right: Tensor,
    *arguments: Any,
    slot_logs: Tensor | None = None,
    directions: Tensor | None = None,
) -> None:
    """Fill the slots of the long rows, and then run `kernel` on every row. `right` is padded."""
    _check(counts, left, right)
    n_slots, width = counts.slot_owners.shape[0], right.shape[1]
    shared = *_sparse(counts), left, left.stride(0), left.shape[1], right, width, right.new_empty(n_slots, width)
    _launch(kernels.pieces, n_slots if n_slots > 1 else 0, right, *shared, slot_logs, directions, counts.slot_owners)
    _launch(kernel, len(counts), right, *shared, *arguments)


def walk(counts: Counts, theta: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    theta = theta.float().contiguous()
    value, gradient = theta.new_empty(len(counts)), torch.empty_like(theta)
    logs = theta.new_empty(counts.slot_owners.shape)
    _over_rows(kernels.walk, counts, theta, _padded(table), logs, None, gradient, value, slot_logs=logs)
    return value, gradient


def curvature(counts: Counts, theta: Tensor, table: Tensor, direction: Tensor) -> Tensor:
    theta, direction = theta.float().contiguous(), direction.float().expand_as(theta).contiguous()
    out = torch.empty_like(theta)
    _over_rows(kernels.walk, counts, theta, _padded(table), None, direction, out, None, directions=direction)
    return out


def _sweeps(counts: Counts, table: Tensor, step: Step, draws: Tensor | None, seed: int, totals: Any = None) -> Tensor:
    """With a very long document, each sweep has its own launches, since all its pieces must end before the next."""
    table, corrections, prior = _padded(table), step.corrections.float().contiguous(), step.prior.float().contiguous()
    shape, is_whole = (len(counts), prior.shape[-1]), counts.longest is not None and counts.longest <= _LONGEST_WHOLE
    scale: Any = step.gain.float().contiguous() if isinstance(step.gain, Tensor) else None
    if totals is not None and not is_whole:
        scale = totals.reciprocal() if scale is None else scale / totals
    strides = [0 if part is None else part.expand(shape).stride(0) for part in (scale, prior)]  # 0 if rows share one
    by_row, ending = (scale, strides[0], prior, strides[1]), (float(step.shrink), int(seed))
    if is_whole:
        _check(counts, prior.expand(shape), table)
        out = table.new_empty(shape)
        arguments = *_sparse(counts), shape[1], table, table.shape[1], *by_row, corrections, len(corrections), out
        is_led = totals is not None and shape[1] > _MOST_SWEPT and len(counts.values) > _LEAST_LED * len(counts)
        own = table.new_empty(len(counts.values), FEW) if is_led and len(corrections) else None
        _launch(kernels.sweeps, len(counts), table, *arguments, draws, *ending, totals, own)
        return out
    theta = (prior * scale).expand(shape)
    for number in range(len(corrections) + 1):
        out = table.new_empty(shape)
        results = (corrections, number, out, None) if number < len(corrections) else (None, number, out, draws)
        _over_rows(kernels.sweep, counts, theta, table, *by_row, *results, *ending)
        theta = out
    return theta


def encode(counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor) -> Tensor:
    return _sweeps(counts, table, Step(scale, prior, corrections), None, 0)


def sample(
    counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor, shrink: float, seed: int
) -> tuple[Tensor, Tensor]:
    draws = table.new_empty(len(counts), aligned_width(table.shape[1]))
    return _sweeps(counts, table, Step(scale, prior, corrections, shrink), draws, seed), draws[:, : prior.shape[-1]]


def _move(
    words: Counts, padded: Tensor, table: Tensor, totals: Tensor, prior: Tensor, step: float, weight: float
) -> Tensor:
    if not table.is_contiguous() or table.shape[1] < len(totals):
        raise ValueError("a table that is updated in place must be contiguous, with a column for each topic")
    topics, prior = table[:, : len(totals)], prior.float().expand(table.shape[0]).contiguous()
    _over_rows(kernels.update, words, topics, padded, prior, float(step), float(step * weight))
    return torch.sum(topics, 0, out=totals)


def update(words: Counts, theta: Tensor, table: Tensor, prior: Tensor, step: float, weight: float) -> Tensor:
    return _move(words, _padded(theta), table, table.new_empty(theta.shape[1]), prior, step, weight)


def step(counts: Counts, table: Tensor, totals: Tensor, settings: Step, seed: int) -> Tensor:
    draws = table.new_empty(len(counts), aligned_width(table.shape[1]))
    found = _sweeps(counts, table, settings, draws, seed, totals)
    _move(counts.transposed, draws, table, totals, settings.word_prior, settings.size, settings.weight)
    add_extra_prior(table, totals, settings.extra_prior, settings.size)
    return found
