"""Held-out likelihood by document completion: embed half of each document, and predict the other half."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from torchtopics.errors import InputError
from torchtopics.fitted import Fitted
from torchtopics.inference.documents import Documents, halve
from torchtopics.inference.elbo import elbo_terms, per_token
from torchtopics.inference.trainer import Figures, Trainer
from torchtopics.models.base import TopicModel
from torchtopics.models.randomness import seeded
from torchtopics.ops import Counts

Halves = tuple[Counts, Counts]


def halves(fitted: Fitted, data: Any) -> Iterator[Halves]:
    """Those of each block of any data, the same ones each time."""
    rng = np.random.default_rng(0)
    for piece in fitted.pieces(data):
        yield from (halve(batch, fitted.weighting, rng) for batch in fitted.batches(piece))


@torch.no_grad()
def log_likelihood(module: TopicModel, pairs: Iterable[Halves], refine: bool = False) -> float:
    """The mean log probability of a held-out token."""
    total = tokens = 0.0
    for observed, held_out in pairs:
        embeddings = module(observed.to(module.device), refine)
        total += float(module.log_predictive(embeddings, held_out.to(module.device)).cpu().double().sum())
        tokens += float(held_out.values.double().sum())
    if not tokens:
        raise InputError("These documents have too few of the model's words to hold any out. Score more of them.")
    return total / tokens


def word_chances(counts: torch.Tensor) -> torch.Tensor:
    """(V,) the one-topic model, from the words' `counts` in training."""
    counts = counts.cpu().double().clone()
    counts += min(0.5, float(counts.mean()) / 10)
    return counts / counts.sum()


class Validation:
    """A trainer's callback that adds to its figures those of held-out documents, under the model as it would end there.

    Unless it is `thorough`, it takes only the perplexity, at three quarters of the run and at its end.
    """

    def __init__(self, documents: Documents, device: torch.device, thorough: bool) -> None:
        batch = documents.batch(documents.held_out)
        self.whole, self.thorough = batch.to(device), thorough
        self.halves = halve(batch, documents.weighting, np.random.default_rng(0))
        logs, tokens = word_chances(torch.from_numpy(documents.frequencies)).log(), self.halves[1].values.double()
        self.one_topic = math.exp(-float(logs[self.halves[1].columns] @ tokens / tokens.sum()))

    @torch.no_grad()
    def __call__(self, trainer: Trainer, figures: Figures) -> None:
        n_steps, held_out = trainer.schedule.n_steps, self.halves[1]
        is_first_late = (
            figures
            and trainer.step >= 0.75 * n_steps
            and not any("perplexity/validation" in old for old in trainer.history)
        )
        if not figures or not (self.thorough or is_first_late or trainer.step == n_steps):
            return
        with trainer.averaged() as module:
            if self.thorough:
                with seeded(trainer.seed, module.device):
                    terms = elbo_terms(module, self.whole)
                figures |= {name: float(value) for name, value in per_token("validation", terms, self.whole).items()}
            if len(held_out.values):
                figures["perplexity/validation"] = math.exp(-log_likelihood(module, [self.halves]))
                figures["perplexity/one_topic"] = self.one_topic
