"""The numba back end: tensors to aligned arrays, and back."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtopics.ops import cpu_kernels
from torchtopics.ops.counts import Counts
from torchtopics.ops.simd import LANES
from torchtopics.ops.threads import launch

NAME = "numba"


def aligned_width(n_topics: int) -> int:
    """The least number of columns, K or more, at which the kernels read a table without copying it."""
    return -(-n_topics // LANES) * LANES


def _empty(*shape: int) -> np.ndarray:
    """Float32 memory that starts on a cache line, which NumPy's own does not."""
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()


def _zeros(*shape: int) -> np.ndarray:
    array = _empty(*shape)
    array.fill(0)
    return array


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
    values = np.ascontiguousarray(counts.values.numpy(), np.float32)
    work = walks * width * (len(values) + 4 * len(counts))
    launch(kernel, work, counts.offsets.numpy(), counts.columns.numpy(), values, *arguments)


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


def _sweeps(
    counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor, shrink: float, seed: int | None
) -> tuple[Tensor, Tensor]:
    _check(counts, counts.offsets[1:], table)
    width, n_topics = aligned_width(table.shape[1]), prior.shape[-1]
    topic_counts, draws = _empty(len(counts), width), _empty(0 if seed is None else len(counts), width)
    factors = _padded(table, width), by_row(scale, counts, width), by_row(prior, counts, width)
    inputs = *factors, _padded(corrections, 3), float(shrink), seed or 0
    _launch(cpu_kernels.encode, corrections.shape[0] + 1, width, counts, *inputs, topic_counts, draws)
    return torch.from_numpy(topic_counts[:, :n_topics]), torch.from_numpy(draws[:, :n_topics])


def encode(counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor) -> Tensor:
    return _sweeps(counts, table, scale, prior, corrections, 0, None)[0]


def sample(
    counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor, shrink: float, seed: int
) -> tuple[Tensor, Tensor]:
    return _sweeps(counts, table, scale, prior, corrections, shrink, seed)


def update(words: Counts, theta: Tensor, table: Tensor, prior: Tensor, step: float, weight: float) -> Tensor:
    _check(words, table, theta)
    (n_words, width), n_topics = table.shape, theta.shape[1]
    if width % LANES or not table.is_contiguous():
        raise ValueError("a table that is updated in place must be contiguous, and of aligned width")
    steps, sums = _zeros(width), _zeros(math.ceil(n_words / cpu_kernels.WORDS_PER_CLAIM), width)
    steps[:n_topics] = step
    arrays = _padded(theta, width), table.numpy(), prior.numpy(), steps, np.float32(step * weight), sums
    _launch(cpu_kernels.update, 1, width, words, *arrays)
    return torch.from_numpy(sums.sum(0)[:n_topics])
