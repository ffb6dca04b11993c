"""What a document's words say of a column of groups in `prevalence`, and how far that can be believed.

Two log likelihoods are blended. That under the group's prior is exact where the model holds, but it goes mostly by
which topics occur at all, so in real text a few stray words rule out the right group. In the other, the roots of the
proportions scatter around those of the prior's mean, by a von Mises-Fisher distribution that narrows with the logarithm
of the document's length.

The blend is multiplied by a `sharpness`, as in temperature scaling. Both are fitted on the validation documents before
they are added to the topics. A column of many groups is judged on each document's own and a few others, drawn evenly,
which gives the same estimate on average (McFadden 1978).
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtopics.data import Corpus
from torchtopics.data.structure import Column, Structure
from torchtopics.inference.trainer import Extension, Trainer
from torchtopics.ops import Counts

_DESIGN_ROWS = 1 << 16  # made at a time, since each call of the formula is slow
_MOST_DOCUMENTS, _MOST_GROUPS = 1024, 24
_SCALES = 5.0, 0.7  # about the best factor on each log likelihood alone, in real text
_EXACT_PARTS, _PART_SPREAD = np.linspace(0, 1, 11), 0.5
_SPREAD = 0.4  # of the prior on the sharpness's logarithm, around its last value
_CHANGES = np.linspace(-3, 1.5, 46)  # in that logarithm


def log_factors(
    module: Any, structure: Structure, column: Column, batch: Counts, values: np.ndarray, groups: np.ndarray
) -> tuple[Tensor, Tensor]:
    """The log chances of some `groups` (documents, G), and the two of the words' topics under each, (documents, G, 2).

    The `batch` has the population's prior, and `values` are its rows of `Structure.values`. A document that lacks one
    of the other columns is taken to be average in all of them.
    """
    roles, place = list(structure.roles.values()), structure.columns.index(column)
    if batch.covariates is not None:  # the label must not choose the wording that it is predicted from
        batch.covariates[:, [i - len(roles) for i, one in enumerate(roles) if one.name == column.name]] = -1
    others, lacks = 1 + np.array(structure.others(column), int), np.isnan(np.delete(values, place, 1)).any(1)
    usual = [np.argmax(one.sizes) if one.kind == "groups" else np.median(one.values) for one in structure.columns]
    evidence, logs, values = module.evidence(batch), [], np.where(np.isnan(values), usual, values)
    for some in np.array_split(groups.T, min(groups.shape[1], 1 + groups.size // _DESIGN_ROWS)):
        stacked = np.tile(values, (len(some), 1))
        stacked[:, place] = some.ravel()
        read = structure.prior_reader(stacked)
        for rows in np.arange(len(stacked)).reshape(some.shape):
            covariates = read(rows)
            covariates[np.ix_(lacks, others)] = 0
            logs.append(evidence(torch.from_numpy(covariates).to(batch.values)))
    chances = np.log(column.sizes)[groups]
    if column.odds:
        chances += np.take_along_axis(covariates[:, [0, *others]] @ np.array(column.odds), groups, 1) * ~lacks[:, None]
    return torch.from_numpy(chances), torch.stack(logs, 1).cpu().double()


def blended(logs: Tensor, exact_part: float) -> Tensor:
    return logs @ logs.new_tensor([(1 - exact_part) * _SCALES[0], exact_part * _SCALES[1]])


class Tempering(Extension):
    """Gives each column of groups its blend and its sharpness. The result is in `structure`."""

    def __init__(self, structure: Structure, corpus: Corpus) -> None:
        self.structure, self.corpus = structure, corpus

    @torch.no_grad()
    def finish(self, trainer: Trainer) -> None:
        documents = trainer.documents.original
        rows = documents.withheld[:: 1 + len(documents.withheld) // _MOST_DOCUMENTS]
        if len(rows) and any(one.kind == "groups" for one in self.structure.columns):
            values = self.structure.values(replace(self.corpus, texts=None)[rows])
            rows, values = rows[whole := ~np.isnan(values).any(1)], values[whole]
            columns = [
                self._tempered(trainer, one, documents.batch(rows), values)
                if one.kind == "groups" and len(rows)
                else one
                for one in self.structure.columns
            ]
            self.structure = replace(self.structure, columns=columns)

    def _tempered(self, trainer: Trainer, column: Column, batch: Counts, values: np.ndarray) -> Column:
        structure, n_groups = self.structure, len(column.sizes)
        steps = np.random.default_rng(0).random((len(values), n_groups - 1)).argsort(1)[:, : _MOST_GROUPS - 1] + 1
        groups = (values[:, [structure.columns.index(column)]].astype(int) + np.insert(steps, 0, 0, 1)) % n_groups
        assert batch.covariates is not None
        batch.covariates[:, : 1 + len(structure.centres)] = 0
        batch, trials = batch.to(trainer.module.device), column.sharpness * np.exp(_CHANGES)
        chances, logs = log_factors(trainer.module, structure, column, batch, values, groups)
        scores = (torch.from_numpy(trials)[:, None, None] * blended(logs, part) + chances for part in _EXACT_PARTS)
        fits = np.stack([(own[..., 0] - own.logsumexp(2)).sum(1).numpy() for own in scores])
        fits -= ((_CHANGES / _SPREAD) ** 2 + ((_EXACT_PARTS[:, None] - column.exact_part) / _PART_SPREAD) ** 2) / 2
        part, trial = divmod(fits.argmax(), len(trials))
        return replace(column, sharpness=float(trials[trial]), exact_part=float(_EXACT_PARTS[part]))
