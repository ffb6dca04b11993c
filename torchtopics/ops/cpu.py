"""The numba back end: tensors to aligned arrays, and back."""

import math
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from torchtopics.ops import cpu_kernels, cpu_steps
from torchtopics.ops.counts import Counts
from torchtopics.ops.division import Division, Step
from torchtopics.ops.simd import LANES
from torchtopics.ops.threads import launch

NAME = "numba"
_MOST_SWEPT = 160  # with more topics, a step sweeps only a document's leading ones
_NOTHING = np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32)
_LEVEL = _NOTHING[1], np.zeros((0, 2), np.float32), _NOTHING[0]


def aligned_width(n_topics: int) -> int:
    """The least number of columns, K or more, at which the kernels read a table without copying it."""
    return -(-n_topics // LANES) * LANES


def _empty(*shape: int, make: Any = np.empty) -> np.ndarray:
    """Float32 memory that starts on a cache line, which NumPy's own does not."""
    memory = make(math.prod(shape) + LANES, np.float32)
    first = -memory.__array_interface__["data"][0] // 4 % LANES
    return memory[first : first + math.prod(shape)].reshape(shape)


def _zeros(*shape: int) -> np.ndarray:
    return _empty(*shape, make=np.zeros)


def new_table(n_words: int, width: int, device: torch.device) -> Tensor:
    """Float32 zeros. On the host they are NumPy's, which asks for huge pages: a step reads rows from all over."""
    if device.type == "cpu":
        return torch.from_numpy(_zeros(n_words, width))
    return torch.zeros(n_words, width, dtype=torch.float32, device=device)


def _padded(tensor: Tensor, width: int) -> np.ndarray:
    array = tensor.numpy(force=True)
    if array.shape[-1] == width:
        return np.ascontiguousarray(array, np.float32)
    padded = _zeros(*array.shape[:-1], width)
    padded[..., : array.shape[-1]] = array
    return padded


def by_row(values: Tensor, counts: Counts, width: int) -> np.ndarray:
    """(1, W) from (K,), or (rows, W) from (rows, K)."""
    if values.shape[:-1] not in ((), (len(counts),)):
        raise ValueError(f"{len(counts)} documents do not fit a prior or a scale of shape {tuple(values.shape)}")
    return _padded(values, width).reshape(-1, width)


def _launch(kernel: Any, walks: int, width: int, counts: Counts, *arguments: Any) -> None:
    launch(kernel, walks * width * (len(counts.values) + 4 * len(counts)), *_sparse(counts), *arguments)


def _check(counts: Counts, left: Tensor, right: Tensor) -> None:
    """The kernels check no bounds."""
    if counts.shape != (left.shape[0], right.shape[0]):
        raise ValueError(f"counts of shape {tuple(counts.shape)} do not fit {len(left)} x {len(right)} rates")


def walk(counts: Counts, theta: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    _check(counts, theta, table)
    width = aligned_width(table.shape[1])
    value, gradient = _empty(len(counts)), _zeros(len(counts), width)
    _launch(cpu_kernels.walk, 1, width, counts, _padded(theta, width), _padded(table, width), value, gradient)
    return torch.from_numpy(value), torch.from_numpy(gradient[:, : theta.shape[1]])


def curvature(counts: Counts, theta: Tensor, table: Tensor, direction: Tensor) -> Tensor:
    _check(counts, theta, table)
    width = aligned_width(table.shape[1])
    out = _zeros(len(counts), width)
    _launch(cpu_kernels.curvature, 1, width, counts, *(_padded(x, width) for x in (theta, table, direction)), out)
    return torch.from_numpy(out[:, : theta.shape[1]])


def _sparse(counts: Counts) -> tuple[np.ndarray, ...]:
    return counts.offsets.numpy(), counts.columns.numpy(), np.ascontiguousarray(counts.values.numpy(), np.float32)


def _run(
    counts: Counts,
    table: Tensor,
    step: Step,
    plan: np.ndarray,
    *,
    words: Counts | None = None,
    totals: Tensor | None = None,
    bounds: np.ndarray | None = None,
    theta: Tensor | None = None,
    draws: bool = True,
    summed: Tensor | None = None,
    behind: tuple[np.ndarray, ...] = _LEVEL,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`cpu_steps.steps`. Returns the last step's topic counts, draws and sums, with their padding.

    The table moves if there are `words`. Documents are swept unless their `theta` is given.
    """
    n_words, width, n_topics = len(table), aligned_width(table.shape[1]), step.prior.shape[-1]
    if words is not None and (width != table.shape[1] or not table.is_contiguous()):
        raise ValueError("a table that is updated in place must be contiguous, and of aligned width")
    n_rows = len(counts) if bounds is None else int(np.diff(bounds).max())
    is_few = totals is not None and n_topics > _MOST_SWEPT
    sums, real = (
        np.zeros((1 if words is None else -(-n_words // cpu_steps.WORDS_PER_CLAIM), width), np.float32),
        np.zeros(width, np.float32),
    )
    sums[0, :n_topics], real[:n_topics] = 1 if totals is None else totals.numpy(), 1
    gain = by_row(step.gain, counts, width) if isinstance(step.gain, Tensor) else real[None] * np.float32(step.gain)
    topic_counts = _empty(n_rows * (theta is None), width)
    drawn = _empty(n_rows * draws, width) if theta is None else _padded(theta, width)
    cells = _padded(table, width)
    n_sweeps = (words is not None) + (theta is None) * (len(step.corrections) + 1)
    launch(
        cpu_steps.steps,
        n_sweeps * width * (len(counts.values) + 4 * len(counts)) * n_rows // max(1, len(counts)) * len(plan),
        _sparse(counts),
        _NOTHING if words is None else _sparse(words),
        np.array([0, n_rows]) if bounds is None else bounds,
        plan,
        cells,
        sums,
        gain,
        by_row(step.prior, counts, width),
        _padded(step.corrections, 3),
        np.float32(step.shrink),
        step.word_prior.numpy(),
        np.ascontiguousarray(step.extra_prior.numpy()),
        real,
        np.float32(step.size),
        np.float32(step.size * step.weight),
        topic_counts,
        drawn,
        np.empty((n_rows, width + 1), np.int32) if is_few else None,
        cells if summed is None else summed.numpy(),
        behind,
        awaits=True,
    )
    return topic_counts, drawn, sums


def _sweeps(
    counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor, shrink: float, seed: int | None
) -> tuple[Tensor, Tensor]:
    _check(counts, counts.offsets[1:], table)
    settings = Step(scale, prior, corrections, shrink)
    topic_counts, draws, _ = _run(counts, table, settings, np.array([[0, seed or 0, 0]]), draws=seed is not None)
    return torch.from_numpy(topic_counts[:, : prior.shape[-1]]), torch.from_numpy(draws[:, : prior.shape[-1]])


def encode(counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor) -> Tensor:
    return _sweeps(counts, table, scale, prior, corrections, 0, None)[0]


def sample(
    counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor, shrink: float, seed: int
) -> tuple[Tensor, Tensor]:
    return _sweeps(counts, table, scale, prior, corrections, shrink, seed)


def update(words: Counts, theta: Tensor, table: Tensor, prior: Tensor, step: float, weight: float) -> Tensor:
    _check(words, table, theta)
    settings = Step(1.0, theta.new_ones(theta.shape[1]), theta.new_ones(0, 3), 0, prior, size=step, weight=weight)
    sums = _run(words, table, settings, np.zeros((1, 3), np.int64), words=words, theta=theta)[2]
    return torch.from_numpy(sums.sum(0)[: theta.shape[1]])


def step(counts: Counts, table: Tensor, totals: Tensor, settings: Step, seed: int) -> Tensor:
    _check(counts, counts.offsets[1:], table)
    found, _, sums = _run(counts, table, settings, np.array([[0, seed, 0]]), words=counts.transposed, totals=totals)
    totals.numpy()[:] = sums.sum(0)[: len(totals)]
    return torch.from_numpy(found[:, : len(totals)])


def lagging_step(
    counts: Counts, table: Tensor, totals: Tensor, settings: Step, seed: int, behind: Any, average: Tensor
) -> tuple[Tensor, np.ndarray]:
    """`step` for a `Lag`. Returns the topic counts, and the `sums` of `cpu_steps.steps`."""
    _check(counts, counts.offsets[1:], table)
    plan, words = np.array([[0, seed, 0]]), counts.transposed
    found, _, sums = _run(counts, table, settings, plan, words=words, totals=totals, summed=average, behind=behind)
    return torch.from_numpy(found[:, : len(totals)]), sums.sum(0)[: len(totals)]


def catch_up(table: Tensor, word_prior: Tensor, n_topics: int, behind: Any, average: Tensor) -> None:
    """A `lagging_step` on no documents, which brings every row up to date."""
    words, ones = Counts.of(scipy.sparse.csr_matrix((len(table), 0))), table.new_ones(n_topics)
    settings, plan = Step(1.0, ones, table.new_ones(0, 3), 0, word_prior), np.zeros((1, 3), np.int64)
    _run(words, table, settings, plan, words=words, totals=ones, theta=table[:0], summed=average, behind=behind)


def steps(division: Division, table: Tensor, totals: Tensor, settings: Step, plan: np.ndarray) -> Tensor:
    """Many of `step` in one call, which holds no lock that other threads need. `plan` is that of `cpu_steps.steps`.

    All documents share its prior and gain. Returns the sum of the tables that the plan marks.
    """
    _check(division.counts, division.counts.offsets[1:], table)
    summed, words = new_table(len(table), table.shape[1], table.device), division.words
    _run(division.counts, table, settings, plan, words=words, totals=totals, bounds=division.bounds, summed=summed)
    return summed
