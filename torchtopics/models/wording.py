"""Each group's own wording of the topics: phi_gkv is in proportion to phi_kv w_gv r_gkv.

w scales a word in all of a group's topics, and r in one. Both are Gamma with a mean of 1, so their posterior means
follow from expected counts. Those are kept only for the (group, word) pairs that occur.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from torchtopics.models.resizing import Resizing
from torchtopics.models.topics import Topics
from torchtopics.ops import Counts, log_mixture

NONE = 1e12  # the strength of a prior that allows no difference
_LEAST_WEIGHT = 0.03  # of a neighbouring period
_PART = 1 << 21  # non-zeros at a time
_TALL_FLOATS = 1 << 24  # of a tall table. About a dozen tensors of its size are alive at once.


def add_at(out: Tensor, rows: Tensor, values: Tensor) -> Tensor:
    """`out[rows] += values`, where rows repeat. On a card `index_add_` adds in any order, and on the host the other."""
    return out.index_add_(0, rows, values) if out.is_cpu else out.index_put_((rows,), values, accumulate=True)


def multipliers(observed: Tensor, expected: Tensor, for_words: Any, for_topics: Any) -> Tensor:
    """(..., K) w r, from counts (..., K) and the strengths of the two priors.

    A common word varies less than a rare one, so a Gamma's shape is its strength times the root of the expected count.
    """
    total = expected.sum(-1, keepdim=True)
    shape = (total + 1).sqrt_().mul_(for_words)
    by_word = (observed.sum(-1, keepdim=True) + shape) / (total + shape)
    shape = (expected + 0.3).sqrt_().mul_(for_topics)
    return (observed + shape).div_(shape.addcmul_(expected, by_word)).mul_(by_word)


def neighbours(n_groups: int, decay: float, device: torch.device, rows: slice = slice(None)) -> Tensor:
    """(G, G) the weight of one period's counts in another, or some `rows` of that."""
    places = torch.arange(n_groups, device=device)
    weights = decay ** (places[rows, None] - places).abs().float()
    return weights * (weights >= _LEAST_WEIGHT)


class Variation(nn.Module):
    """What one column does to the topics.

    Attributes:
        pairs: word x G + group, rising.
        counts: (pairs, K) their expected counts.
        exposures: (G, K) what a topic's chance of a word is multiplied by, to give the count that is expected of it.
        norms: (G, K) about the sum of phi w r over the words.
        strengths: Of the priors of w and r, and the part of a period's counts that the next one takes over.
    """

    pairs: Tensor
    counts: Tensor
    exposures: Tensor
    norms: Tensor
    strengths: Tensor

    def __init__(self, n_topics: int, n_groups: int) -> None:
        super().__init__()
        self.n_groups = n_groups
        self.register_buffer("pairs", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("counts", torch.zeros(0, n_topics))
        self.register_buffer("exposures", torch.zeros(n_groups, n_topics))
        self.register_buffer("norms", torch.ones(n_groups, n_topics))
        self.register_buffer("strengths", torch.tensor([NONE, NONE, 0.0]))

    def forward(self, groups: Tensor, words: Tensor, chances: Tensor) -> Tensor:
        """(rows, K) w r for any pairs, given their shared `chances` (rows, K). It is 1 for the group -1."""
        for_words, for_topics, decay = self.strengths.tolist()
        reach = int(math.log(_LEAST_WEIGHT) / math.log(decay)) if decay else 0
        low, high = (max(0, int(end)) for end in groups.aminmax()) if len(groups) else (0, 0)
        weights, known = neighbours(self.n_groups, decay, words.device, slice(low, high + 1)), groups >= 0
        first = torch.searchsorted(self.pairs, words * self.n_groups + (groups - reach).clamp_min(0))
        last = torch.searchsorted(self.pairs, words * self.n_groups + (groups + reach + 1).clamp_max(self.n_groups))
        sizes = (last - first) * known
        offsets, rows = nn.functional.pad(sizes.cumsum(0), (1, 0)), torch.repeat_interleave(sizes)
        near = (first - offsets[:-1])[rows] + torch.arange(len(rows), device=rows.device)
        parts = weights[groups[rows] - low, self.pairs[near] % self.n_groups]
        observed = Counts(offsets, near, parts, len(self.pairs)).weighted_sum(parts, self.counts)
        exposures = nn.functional.pad(weights @ self.exposures, (0, 0, 0, 1))
        return multipliers(observed, exposures[groups - low].mul_(chances), for_words, for_topics)

    @property
    def words(self) -> Tensor:
        return self.pairs // self.n_groups

    @property
    def groups(self) -> Tensor:
        return self.pairs % self.n_groups

    def by_group(self, values: Tensor) -> Tensor:
        """(G, K) the sums of `values` (pairs, K)."""
        return add_at(values.new_zeros(self.n_groups, values.shape[1]), self.groups, values)

    def take_in(self, pairs: Tensor) -> None:
        """Make room for more pairs."""
        old, counts = self.pairs, self.counts
        self.pairs = torch.cat([old, pairs]).unique()
        self.counts = counts.new_zeros(len(self.pairs), counts.shape[1])
        self.counts[torch.searchsorted(self.pairs, old)] = counts

    def regroup(self, places: Tensor, n_groups: int) -> None:
        """Make room for more groups. The old ones go to the rising `places`."""
        self.pairs, self.n_groups = self.words * n_groups + places[self.groups], n_groups
        shape = n_groups, self.counts.shape[1]
        self.exposures = self.exposures.new_zeros(shape).index_copy_(0, places, self.exposures)
        self.norms = self.norms.new_ones(shape).index_copy_(0, places, self.norms)

    def resize(self, resizing: Resizing) -> None:
        stay = ~resizing.is_new[self.words]
        self.counts, self.pairs = resizing.counts(self.counts, self.words)[stay], self.pairs[stay]
        self.exposures, self.norms = resizing.amounts(self.exposures), resizing.means(self.norms)

    def is_sound(self, n_words: int) -> bool:
        """Whether loaded tensors could have come from a fit."""
        ends = self.pairs.new_tensor([-1, n_words * self.n_groups])
        return bool(
            (self.pairs.diff(prepend=ends[:1], append=ends[1:]) > 0).all()
            and all((part >= 0).all() for part in (self.counts, self.exposures, self.norms, self.strengths))
            and self.strengths[:2].min() > 0
            and self.strengths[2] < 1
        )

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        size = len(state_dict[f"{prefix}pairs"])
        self.pairs, self.counts = self.pairs.new_zeros(size), self.counts.new_zeros(size, self.counts.shape[1])
        super()._load_from_state_dict(state_dict, prefix, *arguments)


@dataclass(frozen=True)
class Tall:
    """A batch in which a word has another column in each cell, which is a combination of groups.

    Attributes:
        groups, words: (columns, roles) and (columns,) what each column stands for.
        own: (documents, roles) the documents' groups.
    """

    batch: Counts  # as it came, but in the shared wording
    counts: Counts
    groups: Tensor
    words: Tensor
    own: Tensor

    @classmethod
    def of(cls, batch: Counts, worded: "Worded") -> "Tall":
        own, covariates = worded.groups, batch.covariates
        cells, places = _cells(own)
        keys = batch.columns.long() * len(cells) + places[batch.rows]
        if batch.n_columns * len(cells) <= 8 * len(keys):  # then marking is quicker than sorting
            occurs = keys.new_zeros(batch.n_columns * len(cells), dtype=torch.bool).index_fill_(0, keys, True)
            keys, columns = occurs.nonzero()[:, 0], occurs.cumsum(0, dtype=torch.int32)[keys] - 1
        else:
            keys, columns = keys.unique(return_inverse=True)
        counts = Counts(batch.offsets, columns.int(), batch.values, len(keys), None, batch.longest)
        batch = Counts.of(batch, None if covariates is None else covariates[:, : worded.wording.first])
        return cls(batch, counts, cells[keys % max(1, len(cells))], keys // max(1, len(cells)), own)


class Wording(nn.ModuleDict):
    """A `Variation` for each of "batch", "content" and "time" that is used. Their multipliers multiply.

    A batch changes how many tokens a topic yields, by its depth. Embeddings are divided by that, and so leave it out.
    """

    def __init__(self, n_topics: int, sizes: dict[str, int], first: int) -> None:
        super().__init__({role: Variation(n_topics, size) for role, size in sizes.items()})
        self.first = first

    @property
    def variations(self) -> list[Any]:
        return list(self.values())

    @classmethod
    def within(cls, module: nn.Module) -> "Wording | None":
        return next((part for part in module.modules() if isinstance(part, Wording)), None)

    def most_entries(self, topics: Topics) -> int:
        """The non-zeros to take at a time. They are fewer where their tall table could be too large."""
        most_rows = max(1, _TALL_FLOATS // topics.n_topics)
        n_cells = math.prod(one.n_groups + 1 for one in self.variations)
        return _PART if n_cells * topics.n_words <= most_rows else min(_PART, most_rows)

    def each(self, topics: Topics, groups: Tensor, words: Tensor) -> Iterator[Tensor]:
        """(rows, K) the multipliers of each variation."""
        chances = topics.pseudo_counts[words] / topics.totals
        return (one(own, words, chances) for one, own in zip(self.variations, groups.T, strict=True))

    def table(self, topics: Topics, tall: Tall, each: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """The kernels' table for a tall batch, and its totals for each document, (documents, K)."""
        table, totals = topics.table[tall.words], topics.totals
        each = each or list(self.each(topics, tall.groups, tall.words))
        for one, factors, own in zip(self.variations, each, tall.own.T, strict=True):
            table[:, : topics.n_topics] *= factors
            totals = totals * _rows(one.norms, own)
        return table, totals

    def of_cell(self, topics: Topics, cell: Tensor) -> Tensor:
        """(K, V) the multipliers of one combination of groups, (roles,)."""
        words = torch.arange(topics.n_words, device=cell.device)
        return torch.stack(list(self.each(topics, cell.expand(len(words), -1), words))).prod(0).T

    def reorder(self, order: Tensor) -> None:
        for one in self.variations:
            for tensor in (one.counts, one.exposures, one.norms):
                tensor.copy_(tensor[:, order])


@dataclass(frozen=True)
class Worded:
    """The wording of some documents, whose `groups` are (documents, roles), as a likelihood takes it."""

    wording: Wording
    shared: Topics
    groups: Tensor

    @property
    def depths(self) -> Tensor | float:
        """(documents, K)."""
        return _rows(self.wording.variations[0].norms, self.groups[:, 0]) if "batch" in self.wording else 1.0

    def log_mixture(self, counts: Counts, theta: Tensor, topics: Tensor) -> Tensor:
        """(documents,) as `ops.log_mixture` gives it, with each document under its cell's `topics` (K, V)."""
        values, sizes = theta.new_zeros(len(counts)), counts.offsets.diff()
        for rows, own in self.parts(topics):
            values[rows] = log_mixture(counts.take(rows, int(sizes[rows].sum())), theta[rows], own.T)
        return values

    def parts(self, topics: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """For each cell, its documents' rows and its version of the `topics` (K, V)."""
        cells, places = _cells(self.groups)
        for cell, rows in zip(cells, places.argsort(stable=True).split(places.bincount().tolist()), strict=True):
            own = topics * self.wording.of_cell(self.shared, cell)
            yield rows, own / own.sum(1, keepdim=True)


def _rows(table: Tensor, groups: Tensor) -> Tensor:
    return nn.functional.pad(table, (0, 0, 0, 1), value=1.0)[groups]


def _cells(groups: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct rows, and each one's place among them. It is quicker than `unique` along an axis."""
    powers = 2 ** (20 * torch.arange(groups.shape[1], device=groups.device))
    keys, places = ((groups + 1) * powers).sum(1).unique(return_inverse=True)
    return keys[:, None] // powers % 2**20 - 1, places
