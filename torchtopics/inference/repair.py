"""Mending topics that gradual steps never would: one that holds two themes, two that hold one, and a missing one.

A round adds topics, fits them all, and merges the cheapest pairs until K are left. It changes nothing unless a new
topic is clearly worth more than an old one, so it does not stir topics that are as good as any.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from torchtopics.inference.pooling import sketch
from torchtopics.inference.short_fits import Sample
from torchtopics.ops import Counts
from torchtopics.ops.reference import TINY

_SPLIT_STEPS, _BIRTH_STEPS, _SETTLING_STEPS = 32, 32, 8
_OLD_PAIR = 4.0  # times the cost of merging them
_UNCHANGED = 0.95  # a cosine


def repair(sample: Sample, topics: Tensor, n_rounds: int, rng: np.random.Generator) -> Tensor:
    """Split every topic, and start new ones, by turns. It ends early when neither has helped."""
    n_topics, shrink, idle = topics.shape[1], sample.schedule.shrink, 0
    batches, halves = sample.division(sample.n_large_batches), sample.judged(n_topics)
    for number in range(n_rounds):
        if number % 2:
            n_new = max(4, n_topics // 3)
            grown, n_steps = torch.cat([topics, sample.start(n_new, rng) * (0.3 * n_new / n_topics)], 1), _BIRTH_STEPS
        else:
            grown, n_steps = split_all(sample, topics, halves[0], rng), _SPLIT_STEPS
        grown = sample.fit(grown, batches, n_steps, 0.75, shrink, rng)
        merged, n_changed = _merge(sample, grown, halves, n_topics)
        idle = 0 if n_changed else idle + 1
        if n_changed:
            merged = sample.fit(merged, batches, _SETTLING_STEPS, 0.5, shrink, rng)
            same = (normalize(merged, dim=0) * normalize(topics, dim=0)).sum(0) > _UNCHANGED
            topics = torch.where(same, topics, merged)
        if idle == 2:
            break
    return topics


def repair_bytes(sample: Sample, n_topics: int) -> int:
    """At the peak, `_merge` has three copies of twice the topics, with their words and two halves of documents."""
    return 4 * 3 * 2 * n_topics * (len(sample.words) + 2 * sample.n_judged(n_topics))


def split_all(sample: Sample, topics: Tensor, batch: Counts, rng: np.random.Generator) -> Tensor:
    """(words, 2 K) two children of each topic. Each leans toward what its parent explains in one document."""
    counts = sample.topic_counts(batch, topics) + 1e-6
    phi, children = normalize(topics + sample.prior[:, None], 1, dim=0), []
    leanings = (counts.square() / (batch.lengths[:, None] + 1)).T.contiguous().cumsum_(1)
    for _ in range(2):
        points = leanings[:, -1:] * leanings.new_tensor(rng.random((len(leanings), 1)))
        rows = torch.searchsorted(leanings, points)[:, 0].clamp_max(len(counts) - 1)
        words = torch.from_numpy(batch.to_scipy()[rows.cpu().numpy()].toarray()).to(phi).T
        explained = words * phi / (phi @ counts[rows].T + TINY)
        children.append(0.35 * topics + 0.15 * topics.sum(0) * normalize(explained, 1, dim=0))
    return torch.cat(children, 1)


def merge_costs(topics: Tensor, first: Tensor, second: Tensor) -> np.ndarray:
    """(K, K) what is lost by merging each pair of `topics` (words, K), given their counts in two halves of documents.

    Two topics are one if they have the same words, or if each predicts the other in a document's other half as well as
    it predicts itself. Within one half, chance alone would make them look apart.
    """
    own = profiles(topics, first, second)
    costs = costs_between(own, own)
    np.fill_diagonal(costs, np.inf)
    return costs


def profiles(topics: Tensor, first: Tensor, second: Tensor) -> list[Tensor]:
    """All that `merge_costs` needs of each topic, with a row for each: its size, its words, and its two halves."""
    return [topics.sum(0).cpu() + TINY, sketch(topics.sqrt()), first.sqrt().T, second.sqrt().T]


def costs_between(some: list[Tensor], others: list[Tensor]) -> np.ndarray:
    """`merge_costs` for the pairs of two sets of `profiles`."""
    together = (some[2] @ others[3].T).numpy(force=True)
    if some is others:
        back, owns = together.T, [together.diagonal()] * 2
    else:
        back = (some[3] @ others[2].T).numpy(force=True)
        owns = [torch.einsum("kd,kd->k", *own[2:]).numpy(force=True) for own in (some, others)]
    apart = (1 - (together + back) / 2 / (np.sqrt(owns[1]) + TINY) / (np.sqrt(owns[0]) + TINY)[:, None]).clip(0.01)
    sizes, alike = (some[0].numpy()[:, None], others[0].numpy()), (some[1] @ others[1].T).numpy()
    return sizes[0] * sizes[1] / (sizes[0] + sizes[1]) * (1 - alike).clip(0) * apart**2


def _merge(sample: Sample, grown: Tensor, halves: tuple[Counts, Counts], n_topics: int) -> tuple[Tensor, int]:
    """K topics, and how many are new. The first K of `grown` are the old ones, which keep their places."""
    parts = torch.cat([grown.T, *(sample.topic_counts(half, grown).T for half in halves)], 1)
    places, n_seeded, sizes = np.arange(grown.shape[1]), sample.extra_prior.shape[1], [len(grown), *map(len, halves)]
    while len(places) > n_topics:
        costs, n_old = merge_costs(*parts.T.split(sizes)), np.count_nonzero(places < n_topics)
        costs[:n_old, :n_old] *= _OLD_PAIR
        costs[:n_seeded, :n_seeded] = np.inf
        partners, into, wanted = costs.argmin(1), np.arange(len(places)), -(-(len(places) - n_topics) // 2)
        is_free, least = np.ones(len(places), bool), costs.min(1)
        # A pair that has lost its cheapest partner waits for the next turn, and dearer ones must not go first.
        for one in np.argsort(least, kind="stable")[: 2 * wanted]:
            low, high = sorted((one, partners[one]))
            if wanted and is_free[low] and is_free[high]:
                is_free[[low, high]], into[high], wanted = False, low, wanted - 1
        kept = into == np.arange(len(places))
        parts[into[~kept]] += parts[np.flatnonzero(~kept)]
        parts, places = parts[np.flatnonzero(kept)], places[kept]
    is_new = places >= n_topics
    places[is_new] = np.setdiff1d(np.arange(n_topics), places)
    return parts[np.argsort(places), : len(grown)].T.contiguous(), int(is_new.sum())
