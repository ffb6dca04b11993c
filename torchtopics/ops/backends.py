"""The interface that every back end serves, and the choice between them."""

from typing import Protocol

import torch
from torch import Tensor

from torchtopics.ops import cpu, reference
from torchtopics.ops.counts import Counts


class Backend(Protocol):
    """Kernels on the non-zeros x of a batch. `reference` states each one in plain torch.

    A `table` is word-major, (V, W) with W >= K. Its columns past K are zero, and exist so that rows are aligned.
    With `scale` (K,), the topics are `table[:, :K] * scale`, so that a step never has to normalise the table.
    """

    NAME: str

    def walk(self, counts: Counts, theta: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        """f_d = sum_v x_dv log(theta_d . table_v), (rows,), and its gradient for theta, (rows, K)."""

    def curvature(self, counts: Counts, theta: Tensor, table: Tensor, direction: Tensor) -> Tensor:
        """The Hessian of f_d times `direction`, (rows, K)."""

    def encode(self, counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor) -> Tensor:
        """Each document's topic counts, (rows, K), after one sweep more than `corrections` (S, 3) has rows."""

    def sample(
        self, counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor, shrink: float, seed: int
    ) -> tuple[Tensor, Tensor]:
        """The topic counts n of `encode`, and `scale` times a draw from Gamma(prior + n^2 / (n + shrink), 1)."""

    def update(self, words: Counts, theta: Tensor, table: Tensor, prior: Tensor, step: float, weight: float) -> Tensor:
        """Move `table` in place by `step` toward `prior` (V,) + `weight` x the expected counts at `theta` (rows, K).

        `words` is the transposed batch. Returns the table's new column sums, (K,).
        """


def backend_for(table: Tensor) -> Backend:
    """The fastest back end for a tensor's device and type."""
    if table.is_cpu and table.dtype == torch.float32:
        return cpu
    return reference
