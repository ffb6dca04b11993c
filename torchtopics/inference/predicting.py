"""What a document's words say of a column of groups in `prevalence`, and how far that can be believed.

Bayes's rule on each group's prior is too sure: the topics have adapted to the training labels, and a real document is
less regular than the model. So its log likelihoods are multiplied by a `sharpness`, which is fitted on the validation
documents before they are added to the topics. This is temperature scaling. A column of many groups is judged on each
document's own and a few others, drawn evenly, which gives the same estimate on average (McFadden 1978).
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
_SPREAD = 0.4  # of the prior on the sharpness's logarithm, around its last value
_CHANGES = np.linspace(-3, 1.5, 181)  # in that logarithm


def log_factors(
    module: Any, structure: Structure, column: Column, batch: Counts, values: np.ndarray, groups: np.ndarray
) -> tuple[Tensor, Tensor]:
    """(documents, G) twice: the log chances of some `groups` (documents, G), and of the words' topics under each.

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


class Tempering(Extension):
    """Gives each column of groups its sharpness. The result is in `structure`."""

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
        scores = torch.from_numpy(trials)[:, None, None] * logs + chances
        fits = scores.log_softmax(2)[..., 0].sum(1).numpy() - (_CHANGES / _SPREAD) ** 2 / 2
        return replace(column, sharpness=float(trials[fits.argmax()]))
