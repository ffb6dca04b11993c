"""Compile the kernels of a fit ahead of it, by calling them on one word. Another process then finds them cached."""

from typing import Any

import torch

from torchtopics.ops import cpu, cpu_steps
from torchtopics.ops.counts import Counts
from torchtopics.ops.threads import awaits_caching


def is_due(device: Any) -> bool:
    """Whether a fit on the device of this name would begin by compiling. It does not start CUDA."""
    on_cpu = device == "cpu" or (device == "auto" and not torch.cuda.device_count())
    return on_cpu and awaits_caching(cpu_steps.steps)


def compile_step() -> None:
    counts, table, ones = _one_word()
    cpu.sample(counts, table, ones, ones, torch.ones(1, 3), 1.0, 0)


def compile_gradients() -> None:
    counts, table, _ = _one_word()
    cpu.walk(counts, table, table)
    cpu.curvature(counts, table, table, table)


def _one_word() -> tuple[Counts, torch.Tensor, torch.Tensor]:
    width = cpu.aligned_width(1)
    return Counts.of(torch.ones(1, 1)), torch.ones(1, width), torch.ones(width)
