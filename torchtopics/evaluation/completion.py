"""Held-out likelihood by document completion: embed half of each document, and predict the other half."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from torchtopics.errors import InputError
from torchtopics.fitted import Fitted
from torchtopics.inference.elbo import elbo_terms, per_token
from torchtopics.inference.trainer import Figures, Trainer
from torchtopics.models.base import TopicModel
from torchtopics.models.randomness import seeded
from torchtopics.ops import Counts

Halves = tuple[Counts, Counts]


def halve(batch: Counts, weighting: str, rng: np.random.Generator) -> Halves:
    """Observed and held-out halves by a fair coin: for each token of counts, or for each non-zero of other weights."""
    block = batch.to_scipy()
    if weighting == "counts":
        seen = rng.binomial(block.data.astype(np.int64), 0.5)
    else:
        seen = block.data * rng.integers(2, size=block.nnz)
    observed, held_out = block.copy(), block.copy()
    observed.data[:] = seen
    held_out.data -= observed.data
    observed.eliminate_zeros()
    held_out.eliminate_zeros()
    return Counts.of(observed, batch.covariates), Counts.of(held_out)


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


class Validation:
    """A trainer's callback that adds the ELBO and the perplexity of held-out documents to its figures."""

    def __init__(self, batch: Counts, weighting: str, device: torch.device) -> None:
        self.whole = batch.to(device)
        self.halves = halve(batch, weighting, np.random.default_rng(0))

    @torch.no_grad()
    def __call__(self, trainer: Trainer, figures: Figures) -> None:
        if not figures:
            return
        with seeded(trainer.seed, trainer.module.device):
            terms = elbo_terms(trainer.module, self.whole)
        figures |= {name: float(value) for name, value in per_token("validation", terms, self.whole).items()}
        if len(self.halves[1].values):
            figures["perplexity/validation"] = math.exp(-log_likelihood(trainer.module, [self.halves]))
