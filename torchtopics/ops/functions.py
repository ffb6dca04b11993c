"""The sparse operation under autograd."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from torchtopics.ops import dense, reference
from torchtopics.ops.backends import backend_for
from torchtopics.ops.counts import Counts


class _LogMixture(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, counts: Counts, theta: Tensor, table: Tensor) -> Tensor:
        ctx.counts, ctx.backend = counts, backend_for(table)  # a card's backward pass runs in another thread
        value, gradient = ctx.backend.walk(counts, theta, table)
        ctx.save_for_backward(theta, table, gradient)
        return value

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[None, Tensor, Tensor | None]:
        theta, table, gradient = ctx.saved_tensors
        for_table = None
        if ctx.needs_input_grad[2]:
            # The same walk, with words and documents exchanged.
            words = ctx.counts.transposed
            weighted = Counts(words.offsets, words.columns, words.values * upstream[words.columns], words.n_columns)
            for_table = ctx.backend.walk(weighted, table, theta)[1]
        return None, upstream[:, None] * gradient, for_table


class _Sweep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, counts: Counts, theta: Tensor, table: Tensor) -> Tensor:
        ctx.counts, ctx.backend = counts, backend_for(table)
        ctx.save_for_backward(theta, table)
        return ctx.backend.walk(counts, theta, table)[1]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[None, Tensor, None]:
        theta, table = ctx.saved_tensors
        return None, ctx.backend.curvature(ctx.counts, theta, table, upstream), None


def log_mixture(counts: Counts, theta: Tensor, table: Tensor) -> Tensor:
    """sum_v x_dv log(theta_d . table_v), (rows,). Differentiable in `theta` (rows, K) and `table` (V, K)."""
    return _LogMixture.apply(counts, theta, table)


def sweep(counts: Counts, theta: Tensor, table: Tensor) -> Tensor:
    """The gradient of `log_mixture` for theta, (rows, K). The kernels give a gradient for `theta` alone."""
    if (backend := backend_for(table)) is dense or (backend is reference and table.requires_grad):
        return backend.walk(counts, theta, table)[1]
    return _Sweep.apply(counts, theta, table.detach())
