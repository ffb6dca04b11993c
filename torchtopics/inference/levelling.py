"""The documents as a run sees them until the groups' wording is fitted.

A batch effect would split the topics long before then. So each count is divided by its batch's effect on its word.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from torchtopics.inference.documents import Documents
from torchtopics.inference.strengths import best_strengths
from torchtopics.models.topics import Topics
from torchtopics.models.wording import NONE, Variation, Wording, add_at, multipliers

_CELLS = 1 << 22  # of words x groups, held at a time


@dataclass(eq=False, kw_only=True)
class Levelled(Documents):
    """The `source` with no groups. `divisors` are w for the batches' `pairs`, of which there may be none."""

    source: Documents
    first: int
    n_groups: int
    pairs: np.ndarray
    divisors: np.ndarray

    @classmethod
    def of(cls, documents: Documents, wording: Wording, divisors: Tensor) -> "Levelled":
        reader, one = documents.covariates, wording.variations[0]
        assert reader
        same: dict[str, Any] = {field.name: getattr(documents, field.name) for field in fields(Documents) if field.init}
        documents.resident = None
        same["covariates"] = lambda rows: reader(rows)[:, : wording.first]
        return cls(
            **same,
            source=documents,
            first=wording.first,
            n_groups=one.n_groups,
            pairs=one.pairs[: len(divisors)].numpy(force=True),
            divisors=divisors.numpy(force=True),
        )

    @property
    def original(self) -> Documents:
        return self.source

    @cached_property
    def repetition(self) -> float:
        return self.source.repetition

    def read(self, rows: range | np.ndarray) -> scipy.sparse.csr_matrix:
        counts = self.source.read(rows)
        if not len(self.pairs):
            return counts
        assert self.source.covariates
        groups = self.source.covariates(rows)[:, self.first].astype(np.int64).repeat(np.diff(counts.indptr))
        keys = counts.indices.astype(np.int64) * self.n_groups + groups
        if (size := self.n_groups * counts.shape[1]) <= 8 * len(keys) + 8 * len(self.pairs):
            table = np.ones(size, np.float32)
            table[self.pairs] = self.divisors
            divisors = table[keys]
        else:
            places = np.searchsorted(self.pairs, keys).clip(0, len(self.pairs) - 1)
            divisors = np.where(self.pairs[places] == keys, self.divisors[places], 1)
        values = counts.data / np.where(groups < 0, np.float32(1), divisors)
        return scipy.sparse.csr_matrix((values, counts.indices, counts.indptr), counts.shape)


def first_divisors(one: Variation, topics: Topics, halves: Tensor) -> Tensor:
    """(pairs,) w as the words' counts in two `halves` of the documents, (2, pairs), tell it."""
    strength, observed = best_strengths(one, halves[..., None], topics.prior, "batch")[0], halves.sum(0)[:, None]
    totals, frequencies = (
        one.by_group(observed),
        add_at(observed.new_zeros(topics.n_words, 1), one.words, observed),
    )
    return multipliers(observed, frequencies[one.words] * totals[one.groups] / totals.sum(), strength, NONE)[:, 0]


def fitted_divisors(one: Variation, topics: Topics, halves: Tensor) -> Tensor:
    """(pairs,) w as a fitted model has it, scaled so that a batch keeps its tokens.

    A batch that is new to the model sets its words' counts, in the `halves`, against the model's.
    """
    chances, observed = topics.pseudo_counts[one.words] / topics.totals, halves.sum(0)[:, None]
    fitted = one(one.groups, one.words, chances)[:, 0] / (one.norms @ topics.shares())[one.groups]
    expected = (chances @ topics.shares())[:, None] * one.by_group(observed)[one.groups]
    return fitted.where(one.exposures.any(1)[one.groups], multipliers(observed, expected, one.strengths[0], NONE)[:, 0])


def level_topics(one: Variation, topics: Topics) -> None:
    """The topics' update under batches: a word's expected count over sum_g w_gv exposure_gk.

    The tokens of documents in no batch stay where they were. Each topic keeps its number of tokens.
    """
    prior, words, groups = topics.full_prior(), one.words, one.groups
    counts, tokens = (topics.pseudo_counts - prior).clamp_min(0), (topics.totals - prior.sum(0)).clamp_min(0)
    others, size = (tokens - one.counts.sum(0)).clamp_min(0), max(1, _CELLS // one.n_groups)
    moved = add_at(counts * (others / topics.totals), words, one.counts)
    for first in range(0, topics.n_words, size):
        expected = topics.pseudo_counts[first : first + size] / topics.totals @ one.exposures.T
        own = (words >= first) & (words < first + size)
        observed = torch.zeros_like(expected).index_put_((words[own] - first, groups[own]), one.counts[own].sum(1))
        factors = multipliers(observed[..., None], expected[..., None], one.strengths[0], NONE)[..., 0]
        moved[first : first + size] /= factors @ one.exposures + others + 1e-6
    topics.assign(moved * (tokens / (moved.sum(0) + 1e-20)) + prior)
