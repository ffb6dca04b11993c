"""Topics that each hold a part of all the others, as they come out where every document mixes many.

Such topics explain the words as well as the pure ones do under a sparser prior, so gradual steps leave them as they
are, and the prior comes out too small. A topic's most exclusive words show how much of it others hold.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchtopics.inference.revival import DEAD
from torchtopics.inference.short_fits import Sample
from torchtopics.models.priors import prior_draws
from torchtopics.ops import Counts
from torchtopics.ops.reference import TINY

_MOST_TOPICS = 256  # with more, documents that mix them all would be too short to show it
_ANCHORS, _LEAST_COUNT = 12, 20
_LEAST_MIXED = 0.015  # the part of a typical topic that belongs to others
_LEAST_PRIOR = 0.2  # below it, enough documents are pure to keep the topics so
_ROUNDS, _STEPS = 8, 12


def unmix(sample: Sample, topics: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor | None]:
    """The pure topics and the Dirichlet prior (K,) that suits them, or the topics as they came and None."""
    n_topics, length = topics.shape[1], sample.n_tokens / sample.counts.shape[0]
    if not 1 < n_topics <= min(_MOST_TOPICS, length / 2):
        return topics, None
    if (topics[:, : sample.extra_prior.shape[1]].sum(0) < DEAD * topics.sum() / n_topics).any():
        return topics, None  # a seeded theme that the corpus lacks has no words of its own
    mixing, prior = _mixing(topics), sample.doc_prior(n_topics)
    if mixing.median(1).values.median() * (n_topics - 1) < _LEAST_MIXED:
        return topics, None
    batches = sample.division(sample.n_large_batches)
    first = batches.stacked(np.zeros(1, int)).to(sample.device)
    for number in range(_ROUNDS):
        pure = normalize(topics, 1, dim=0) @ torch.linalg.pinv(mixing.cpu()).T.to(topics)
        pure = normalize(pure.clamp_min(0), 1, dim=0) * topics.sum(0)
        last, prior = prior, _prior(sample, pure, first, prior)
        if number == 0 and prior.median() < _LEAST_PRIOR:
            return topics, None
        if prior.sum() > 0.75 * length:  # the documents cannot tell so large a prior from a larger one
            return topics, last if number else None
        topics = sample.fit(pure, batches, _STEPS, 0.5, shrink_under(prior, sample.schedule.shrink), rng, prior)
        mixing = _mixing(topics)
        if prior.sum() < 1.03 * last.sum():
            break
    return topics, prior


def shrink_under(prior: Tensor, shrink: float) -> float:
    """Shrinkage takes some tokens from every topic of a document. Where it has them all, that would mix them again."""
    return 0.3 + (shrink - 0.3) / (1 + (2 * float(prior.median())) ** 2)


def _mixing(topics: Tensor) -> Tensor:
    """(K, K) row k holds the parts of the pure topics that make up topic k, with its own as 1."""
    phi = normalize(topics, 1, dim=0)
    exclusive = torch.where(topics > _LEAST_COUNT, phi / (phi.sum(1, keepdim=True) + TINY), 0) * phi**0.1
    anchors = exclusive.topk(min(_ANCHORS, max(1, len(phi) // phi.shape[1] // 4)), dim=0).indices
    chances = phi[anchors]  # (anchors, the topic that they anchor, K)
    ratios = chances / (chances.diagonal(dim1=1, dim2=2)[..., None] + TINY)
    return ratios.quantile(0.5, dim=0).T.clamp_max(0.9).fill_diagonal_(1)


def _prior(sample: Sample, topics: Tensor, batch: Counts, prior: Tensor) -> Tensor:
    for _ in range(4):
        counts = sample.topic_counts(batch, topics, prior)
        for _ in range(4):
            total = prior.sum()
            prior = (prior_draws(prior, counts) * total / prior_draws(total, batch.lengths)).clamp(1e-3, 100)
    return prior
