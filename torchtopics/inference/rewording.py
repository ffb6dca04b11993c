"""Fitting the groups' wording: a few passes at the end of a run, from the topics that all share.

The wording is fitted in up to six passes, or ten under `batch`, by the usual kernels on a table with a row for each
(group, word) pair that occurs. `elbo/train` is that of the shared topics, and only the last point of the validation
curve has the wording. Under `batch`, the passes estimate the batch's effects and the topics together.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from torchtopics.errors import InputError
from torchtopics.inference import levelling, memory
from torchtopics.inference.documents import Documents
from torchtopics.inference.strengths import best_strengths
from torchtopics.inference.trainer import Extension, Trainer
from torchtopics.models.admixture import Admixture
from torchtopics.models.wording import NONE, Tall, Wording, add_at
from torchtopics.ops import backend_for

_KEPT_PARTS = 8
_PASSES, _NEW_PART = 6, 0.7
_BATCH_PASSES = 10  # the proportions give up a batch's effect slowly, so these passes are more, and not damped
_COPIES = 6  # of the pairs' counts, at the peak


class Rewording(Extension):
    """Expectation-maximisation for the model's `Wording`. Old documents keep their expected counts.

    Attributes:
        levelled: The documents for the steps before it.
    """

    def __init__(self, module: Admixture, wording: Wording, documents: Documents, seed: int, withholds: bool) -> None:
        self.module, self.wording, self.documents, self.seed, self.withholds = (
            module,
            wording,
            documents,
            seed,
            withholds,
        )
        self.n_parts = 2 * math.ceil(documents.counts.nnz / wording.most_entries(module.topics) / 2)
        self.is_new = not any(len(one.pairs) for one in wording.variations)
        self._kept: dict[int, Tall] = {}
        tallies = self._tallies()
        n_bytes = 4 * _COPIES * module.topics.n_topics * sum((tally[0] + tally[1]).nnz for tally in tallies)
        if n_bytes > memory.available_bytes(module.device):
            raise InputError(
                f"The wording of these groups needs {n_bytes / 2**30:.1f} GiB, more than is free. Use fewer groups, "
                "longer periods, or fewer words or topics."
            )
        for one, tally in zip(wording.variations, tallies, strict=True):
            one.take_in(_pairs(tally[0] + tally[1]).to(module.device))
        self.old = [one.counts.clone() for one in wording.variations]
        self.levelled = levelling.Levelled.of(documents, wording, self._divisors(tallies[0]))

    @classmethod
    def of(cls, module: Any, documents: Documents, seed: int, withholds: bool) -> "Rewording | None":
        wording = Wording.within(module)
        return cls(module, wording, documents, seed, withholds) if wording else None

    def after_last_move(self, trainer: Trainer) -> None:
        schedule, most = trainer.schedule, _BATCH_PASSES if "batch" in self.wording else _PASSES
        n_passes = max(3, min(most, round(2 * schedule.n_steps / schedule.n_batches)))
        for number in range(n_passes):
            folds = self._expected(self._parts(), schedule.shrink, number + most * trainer.ranks.rank)
            for role, one, halves, old in zip(self.wording, self.wording.variations, folds, self.old, strict=True):
                self.documents.ranks.add(halves)
                if self.is_new and number in (0, 2):
                    one.strengths.copy_(best_strengths(one, halves, self.module.topics.prior, role))
                one.counts.lerp_(halves.sum(0) + old, _NEW_PART if number and role != "batch" else 1)
            differs = [bool(one.strengths[:2].min() < NONE / 2) for one in self.wording.variations]
            self._settle(moves_topics=differs[0])
            if not any(differs):
                break

    def finish(self, trainer: Trainer) -> None:
        """The documents of the validation curve are added, as they are to the topics."""
        if self.withholds:
            with torch.no_grad():
                folds = self._expected([self._tall(self.documents.withheld)], trainer.schedule.shrink, 0)
                for one, halves in zip(self.wording.variations, folds, strict=True):
                    one.counts += halves[0]
                self._settle(moves_topics=False)

    def _tall(self, rows: np.ndarray) -> Tall:
        batch = self.documents.batch(rows).to(self.module.device)
        worded: Any = self.module.structure.worded(self.module.topics, batch.covariates)
        return Tall.of(batch, worded)

    def _parts(self) -> Iterator[Tall]:
        """This rank's share of random parts of the documents. The even ones make one half, and the odd the other."""
        documents, ranks = self.documents, self.documents.ranks
        for index in range(self.n_parts):
            tall = self._kept.get(index) or self._tall(
                documents.part(index, self.n_parts, self.seed)[ranks.rank :: ranks.size]
            )
            if self.n_parts <= _KEPT_PARTS:
                self._kept[index] = tall
            yield tall

    def _tallies(self) -> list[list[scipy.sparse.csr_matrix]]:
        """For each role and half of the documents, the counts (V, G). The first half has the withheld ones too."""
        documents, variations = self.documents, self.wording.variations
        assert documents.covariates
        tallies = [[scipy.sparse.csr_matrix((documents.counts.shape[1], one.n_groups))] * 2 for one in variations]
        for index in range(self.n_parts + self.withholds):
            rows = documents.part(index, self.n_parts, self.seed) if index < self.n_parts else documents.withheld
            counts, groups = documents.read(rows), documents.covariates(rows)[:, self.wording.first :].astype(int)
            for tally, one, own in zip(tallies, variations, groups.T, strict=True):
                known = np.flatnonzero(own >= 0)
                members = scipy.sparse.csr_matrix(
                    (np.ones(len(known), np.float32), (own[known], known)), (one.n_groups, len(rows))
                )
                tally[index % 2] = tally[index % 2] + (members @ counts).T
        return tallies

    def _divisors(self, halves: list[scipy.sparse.csr_matrix]) -> Tensor:
        one, topics = self.wording.variations[0], self.module.topics
        if "batch" not in self.wording:
            return topics.totals[:0]
        counts = topics.totals.new_zeros(2, len(one.pairs))
        for out, half in zip(counts, halves, strict=True):
            out[torch.searchsorted(one.pairs, _pairs(half).to(out.device))] = torch.from_numpy(half.data).to(out)
        return (levelling.first_divisors if self.is_new else levelling.fitted_divisors)(one, topics, counts)

    def _expected(self, parts: Iterable[Tall], shrink: float, number: int) -> list[Tensor]:
        """For each role, the counts (2, pairs, K) of the halves, less the multipliers of the roles before it."""
        module, topics, variations = self.module, self.module.topics, self.wording.variations
        folds = [one.counts.new_zeros(2, *one.counts.shape) for one in variations]
        for index, tall in enumerate(parts):
            if not len(tall.words):
                continue
            each = list(self.wording.each(topics, tall.groups, tall.words))
            table, totals = self.wording.table(topics, tall, each)
            seed = (self.seed + 7919 * (number * self.n_parts + index)) % 2**31
            theta = module.draw(tall, table, totals, shrink, seed)
            backend_for(table).update(tall.counts.transposed, theta, table, table.new_zeros(len(table)), 1.0, 1.0)
            expected = table[:, : topics.n_topics]
            for one, halves, factors, groups in zip(variations, folds, each, tall.groups.T, strict=True):
                known = slice(None) if groups.min() >= 0 else groups >= 0
                places = torch.searchsorted(one.pairs, (tall.words * one.n_groups + groups)[known])
                add_at(halves[index % 2], places, expected[known])
                expected = expected / factors
        return folds

    def _settle(self, moves_topics: bool) -> None:
        """Bring the exposures and norms into line with the counts, and the shared topics with the batches."""
        topics = self.module.topics
        for role, one in zip(self.wording, self.wording.variations, strict=True):
            one.exposures.copy_(one.by_group(one.counts) / (one.norms if role == "batch" else 1))
            if role == "batch" and moves_topics:
                levelling.level_topics(one, topics)
            chances = topics.pseudo_counts[one.words] / topics.totals
            changes = (one(one.groups, one.words, chances) - 1).mul_(chances)
            one.norms.copy_((1 + one.by_group(changes)).clamp_min(0.01))


def _pairs(tally: scipy.sparse.csr_matrix) -> Tensor:
    cells = tally.tocoo()
    return torch.from_numpy(cells.row.astype(np.int64) * tally.shape[1] + cells.col)
