"""Held-out likelihood by document completion: embed half of each document, and predict the other half."""

import math
from collections.abc import Iterable

import numpy as np
import scipy.sparse
import torch

from torchtopics.errors import InputError
from torchtopics.inference.elbo import elbo_terms, per_token, seeded
from torchtopics.inference.trainer import Figures, Trainer
from torchtopics.models.base import TopicModel
from torchtopics.ops import Counts

Halves = tuple[Counts, Counts]


def halve(block: scipy.sparse.csr_matrix, weighting: str, rng: np.random.Generator) -> Halves:
    """Observed and held-out halves by a fair coin: for each token of counts, or for each non-zero of other weights."""
    if weighting == "counts":
        seen = rng.binomial(block.data.astype(np.int64), 0.5)
    else:
        seen = block.data * rng.integers(2, size=block.nnz)
    observed, held_out = block.copy(), block.copy()
    observed.data[:] = seen
    held_out.data -= observed.data
    observed.eliminate_zeros()
    held_out.eliminate_zeros()
    return Counts.of(observed), Counts.of(held_out)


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

    def __init__(self, block: scipy.sparse.csr_matrix, weighting: str, device: torch.device) -> None:
        self.whole = Counts.of(block).to(device)
        self.halves = halve(block, weighting, np.random.default_rng(0))

    @torch.no_grad()
    def __call__(self, trainer: Trainer, figures: Figures) -> None:
        if not figures:
            return
        with seeded(trainer.seed, trainer.module.device):
            terms = elbo_terms(trainer.module, self.whole)
        figures |= {name: float(value) for name, value in per_token("validation", terms, self.whole).items()}
        if len(self.halves[1].values):
            figures["perplexity/validation"] = math.exp(-log_likelihood(trainer.module, [self.halves]))
