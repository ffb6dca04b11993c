"""Documents in minibatches, and the settings of the steps that are taken on them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from torchtopics.ops.counts import Counts

FEW = 32  # among hundreds of topics, a step keeps a document to one less than this, and a column for the others
_NONE = torch.zeros(1, 0, dtype=torch.float32, device="cpu")


@dataclass(frozen=True)
class Step:
    """`Backend.sample` and then `Backend.update`, whose arguments these are. The scale is `gain` over the totals.

    Attributes:
        gain: A tensor as the scale is, or the number 1.
        extra_prior: (V, S) adds to the `word_prior` of the first S topics.
    """

    gain: Tensor | float
    prior: Tensor
    corrections: Tensor
    shrink: float = 0.0
    word_prior: Tensor = _NONE[0]
    extra_prior: Tensor = _NONE
    size: float = 0.0
    weight: float = 0.0


@dataclass(frozen=True, eq=False)
class Division:
    """Minibatches on the host, one after another in `matrix`. Minibatch b has the rows from `bounds[b]`."""

    matrix: scipy.sparse.csr_matrix
    bounds: np.ndarray
    _stacks: dict[int, list[tuple[Counts, Tensor]]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def counts(self) -> Counts:
        return Counts.of(self.matrix)

    @cached_property
    def words(self) -> Counts:
        """The transposes, one below another."""
        return self.stacked(np.arange(len(self))).transposed

    def stacks(self, n_stacks: int, size: int, device: torch.device) -> list[tuple[Counts, Tensor]]:
        """The minibatches dealt out to stacks of some `size`, on a device, each with the place of every row."""
        if size not in self._stacks:
            dealt, sizes = np.arange(n_stacks * size).reshape(-1, size) % len(self), np.diff(self.bounds)
            self._stacks[size] = [
                (self.stacked(own).to(device), torch.from_numpy(np.arange(size).repeat(sizes[own])).to(device))
                for own in dealt
            ]
        return self._stacks[size]

    def stacked(self, numbers: np.ndarray) -> Counts:
        """Some minibatches as one, in which each has V columns of its own."""
        is_whole = np.array_equal(numbers, np.arange(len(self)))
        rows = np.concatenate([np.arange(*self.bounds[number : number + 2]) for number in numbers])
        matrix, n_words = self.matrix if is_whole else self.matrix[rows], self.matrix.shape[1]
        shifts = np.arange(len(numbers), dtype=np.int32) * n_words
        columns = matrix.indices + shifts.repeat(np.diff(self.matrix.indptr[self.bounds])[numbers])
        return Counts.of(
            scipy.sparse.csr_matrix((matrix.data, columns, matrix.indptr), (len(rows), len(numbers) * n_words))
        )
