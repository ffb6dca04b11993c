"""How a model's tensors follow when its topics are merged, split, dropped or added, or when it takes in words."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn


class Resizing:
    """New topics and columns in terms of the old ones. Topics are a tensor's last axis, and words its first.

    Attributes:
        groups: For each new topic, the old ones that it is made of. One with none starts empty.
        portions: For a topic that is a part of an old one, the part (V,) of each word's count that it takes.
        is_new: (V,) the columns that have a new word. They may be more than before, and the others keep theirs.
    """

    def __init__(
        self,
        counts: Tensor,
        groups: Sequence[Sequence[int]] | None = None,
        portions: Mapping[int, Tensor] | None = None,
        is_new: Tensor | None = None,
    ) -> None:
        """`counts` (V, K) are the old topics'. What is left out stays as it is."""
        self.groups = [[k] for k in range(counts.shape[1])] if groups is None else groups
        self.portions, self.n_topics = portions or {}, len(self.groups)
        self.is_new = counts.new_zeros(len(counts), dtype=torch.bool) if is_new is None else is_new.to(counts.device)
        pairs = torch.tensor([(old, new) for new, group in enumerate(self.groups) for old in group])
        self._sources, self._targets = pairs.to(counts.device).T
        self._empty = [new for new, group in enumerate(self.groups) if not group]
        sizes = counts.sum(0) + 1e-6
        self._weights = sizes[self._sources] / self.sum(sizes)[self._targets]
        self._parts = sizes.new_ones(self.n_topics)
        for new, portion in self.portions.items():
            old = self.groups[new][0]
            self._parts[new] = (portion @ counts[:, old] / sizes[old]).clamp(0.01, 0.99)

    @property
    def untouched(self) -> dict[int, int]:
        """The old number of each topic that is taken over whole, by its new one."""
        return {new: group[0] for new, group in enumerate(self.groups) if len(group) == 1 and new not in self.portions}

    def sum(self, values: Tensor) -> Tensor:
        """Each new topic's sum over its group."""
        return self._gathered(values[..., self._sources])

    def amounts(self, values: Tensor) -> Tensor:
        """For what merging adds up and splitting divides, and an empty topic has none of."""
        return self.sum(values) * self._parts

    def priors(self, values: Tensor) -> Tensor:
        """As `amounts`, but an empty topic gets the average."""
        return self._filled(self.amounts(values), values)

    def means(self, values: Tensor) -> Tensor:
        """For what does not grow with a topic. Merging weighs by tokens, and an empty topic gets the average."""
        return self._filled(self._gathered(values[..., self._sources] * self._weights), values)

    def counts(self, values: Tensor, words: Tensor | slice = slice(None)) -> Tensor:
        """For expected counts (rows, K), whose rows are of some `words`."""
        counts = self.sum(values)
        for new, portion in self.portions.items():
            counts[:, new] *= portion[words]
        return counts

    def by_word(self, values: Tensor) -> Tensor:
        """(V, ...) with zeros for the new words."""
        values = torch.cat([values, values.new_zeros(len(self.is_new) - len(values), *values.shape[1:])])
        values[self.is_new] = 0
        return values

    def _gathered(self, values: Tensor) -> Tensor:
        return values.new_zeros(*values.shape[:-1], self.n_topics).index_add_(-1, self._targets, values)

    def _filled(self, new: Tensor, old: Tensor) -> Tensor:
        new[..., self._empty] = old.mean(-1, keepdim=True)
        return new


def with_rows(values: Tensor, n_rows: int) -> Tensor:
    """The last `n_rows` of a matrix, with zeros before them if it has fewer."""
    return nn.functional.pad(values, (0, 0, n_rows - len(values), 0))
