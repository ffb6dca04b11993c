"""Restarts for topics that are dead or that repeat another, which gradual steps never mend."""

import torch
from torch import Tensor

from torchtopics.inference.documents import Documents
from torchtopics.inference.trainer import Extension, Trainer
from torchtopics.models.base import TopicModel
from torchtopics.models.topics import Topics
from torchtopics.ops import Counts
from torchtopics.ops.reference import TINY, gamma

DEAD = 0.1  # of an even share of the tokens
_COMPARED_WORDS = 1024
_TOO_CLOSE = 0.45  # of the median distance from a topic to its nearest


def _hellinger(columns: Tensor) -> Tensor:
    """(K, K) squared Hellinger distances between the columns, each normalised."""
    roots = (columns / (columns.sum(0) + TINY)).sqrt()
    return 1 - roots.T @ roots


def _common_words(topics: Topics) -> Tensor:
    """The rows of the table that are enough to compare topics by."""
    common = topics.table.sum(1).topk(min(_COMPARED_WORDS, topics.n_words)).indices
    return topics.table[common][:, : topics.n_topics]


def _to_larger(distances: Tensor, shares: Tensor) -> Tensor:
    """(K,) the distance from each topic to the nearest one that is larger."""
    return distances.masked_fill(shares[:, None] >= shares, torch.inf).amin(1)


def in_use(topics: Topics) -> Tensor:
    """(K,) whether a topic is seeded, or explains a fair part of the tokens with words unlike any larger topic's."""
    shares, distances = topics.shares(), _hellinger(_common_words(topics))
    used = (shares >= DEAD / topics.n_topics) & (_to_larger(distances, shares) > 0.4 * distances.median())
    used[: topics.n_seeded] = True
    return used


class Revival(Extension):
    def __init__(self, module: TopicModel, documents: Documents, seed: int) -> None:
        self.sample = documents.batch(documents.sample(max(384, module.topics.n_topics), seed + 2)).to(module.device)

    def after_move(self, trainer: Trainer, seed: int) -> None:
        if trainer.schedule.revives(trainer.step):
            revive(trainer.module, self.sample, seed)


def revive(module: TopicModel, sample: Counts, seed: int) -> None:
    """Judge the topics on a `sample` of documents, and restart up to an eighth of them, each as half of a broad one.

    Seeded topics are left alone. Nothing is read back from a GPU.
    """
    topics = module.topics
    n_topics, n_seeded, shares = topics.n_topics, topics.n_seeded, topics.shares()
    if n_topics - n_seeded < 3:
        return
    proportions = module.proportions(sample)
    tokens = proportions * sample.lengths[:, None]

    # Merging two topics costs nothing if they have the same words, or if they come in the same documents.
    common = _common_words(topics)
    distances = _hellinger(common) * _hellinger(tokens)
    typical = distances.topk(2, largest=False).values[:, 1].sort().values[n_topics // 2]
    worth = torch.where(shares < DEAD / n_topics, 0, _to_larger(distances, shares))[n_seeded:]
    worth, spare = worth.topk(max(1, len(worth) // 8), largest=False)
    spare, chosen = spare + n_seeded, worth < _TOO_CLOSE * typical
    if chosen.is_cpu and not chosen.any():
        return

    # A topic that holds two themes is spread over twice the words. The greatest of weight / Exponential is a draw by
    # weight, which picks the parents, and for each of them a document that leans on it.
    spread = torch.special.entr(common / common.sum(0)).sum(0)
    keys = (shares.log() + 6 * spread - gamma(tokens.new_ones(1, n_topics), seed)[0].log()).index_fill(
        0, spare, -torch.inf
    )
    parents = keys[n_seeded:].topk(len(spare)).indices + n_seeded
    leanings = (tokens * proportions).index_select(1, parents)
    examples = (leanings / gamma(torch.ones_like(leanings), seed ^ 1)).argmax(0)
    picked = (torch.arange(len(sample), device=examples.device)[:, None] == examples) / (sample.lengths[:, None] + TINY)
    words = sample.transposed
    inherited = (topics.table.index_select(1, parents) - topics.prior[:, None]).clamp_min(0)
    fresh = topics.prior[:, None] + 0.4 * inherited + 0.1 * inherited.sum(0) * words.weighted_sum(words.values, picked)
    columns = torch.where(chosen, fresh, topics.table.index_select(1, spare))
    topics.table[:, spare], topics.totals[spare] = columns, columns.sum(0)
