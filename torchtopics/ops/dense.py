"""The encoder's operations on a dense matrix. They are plain products, which torch can trace and export."""

from dataclasses import dataclass

from torch import Tensor

from torchtopics.ops.reference import TINY, unroll

NAME = "dense"


@dataclass(frozen=True, eq=False)
class DenseCounts:
    """What an encoder asks of `Counts`. It has no `len`, which would fix the number of rows in a trace."""

    values: Tensor  # (rows, V)
    covariates: None = None

    @property
    def lengths(self) -> Tensor:
        return self.values.sum(1)

    def weighted_sum(self, cells: Tensor, table: Tensor) -> Tensor:
        return cells @ table


def walk(counts: DenseCounts, theta: Tensor, table: Tensor) -> tuple[None, Tensor]:
    """The gradient of `Backend.walk`, without its value."""
    table = table[:, : theta.shape[1]]
    return None, (counts.values / (theta @ table.T).clamp_min(TINY**1.5)) @ table


def encode(counts: DenseCounts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor) -> Tensor:
    return unroll(lambda theta: walk(counts, theta * scale, table)[1] * scale, counts.lengths, prior, corrections)
