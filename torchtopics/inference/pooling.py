"""The topics on which many short fits agree, and how surely they agree."""

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

_MOST_CLUSTERED = 2048  # topics in Ward's method, whose cost is their square. The others join the nearest cluster.
_STRAY = 0.15  # the part of the topics, those that the other fits support least, that is left out of Ward's method
_ROUNDS = 3
_HALVES = 4
_EVEN_ODDS, _SOFTNESS = 0.85, 0.04  # of a cosine. Settling on all the words parts two searches a little further.


def sketch(counts: Tensor) -> Tensor:
    """(K, some hundreds) unit vectors with about the cosines of the topics `counts` (words, K), on the host."""
    n_words, n_topics = counts.shape
    width = 512 if n_words <= 4096 else 1024
    if n_words > width:
        rng = np.random.default_rng(0)
        signs = counts.new_tensor(rng.choice([-1.0, 1.0], (n_words, 1)))
        counts = pad(counts * signs, (0, 0, 0, -n_words % width)).view(-1, width, n_topics).sum(0)
    return normalize(counts.T.cpu())


def cluster(sketches: Tensor, n_clusters: int) -> Tensor:
    """(fits, K) the cluster of each topic of `sketches` (fits, K, width): Ward's, then moved to the nearest mean."""
    n_fits, n_topics, width = sketches.shape
    points, first = sketches.reshape(-1, width), sketches[: max(1, _MOST_CLUSTERED // n_topics)].reshape(-1, width)
    cosines, n_first = first @ first.T, len(first) // n_topics
    if n_first > 4:  # every fit has a few stray mixtures, and together they would take clusters from true topics
        support = cosines.view(len(first), n_first, n_topics).amax(2).topk(max(2, n_first // 4), 1).values.mean(1)
        kept = support >= support.quantile(_STRAY)
        first, cosines = first[kept], cosines[kept][:, kept]
    labels = torch.arange(len(first))
    if len(first) > n_clusters:
        distances = (2 - 2 * cosines).clamp_min_(0).sqrt_().numpy()
        labels = _cut(linkage(squareform(distances, checks=False), "ward"), n_clusters)
    centres = normalize(first.new_zeros(n_clusters, width).index_add_(0, labels, first))
    for _ in range(_ROUNDS):
        nearness = points @ centres.T
        labels = nearness.argmax(1)
        sums = torch.zeros_like(centres).index_add_(0, labels, points)
        centres = torch.where(sums.any(1, keepdim=True), normalize(sums), centres)
    return labels.view(n_fits, n_topics)


def _cut(tree: np.ndarray, n_clusters: int) -> Tensor:
    tree[:, 2] = np.arange(len(tree))  # equal heights would make fewer clusters
    return torch.from_numpy(fcluster(tree, n_clusters, "maxclust") - 1).long()


def pool(fits: list[Tensor], labels: Tensor, n_clusters: int) -> Tensor:
    """(words, clusters) the counts that a cluster has in an average fit."""
    total = fits[0].new_zeros(len(fits[0]), n_clusters)
    for fit, own in zip(fits, labels, strict=True):
        total += fit @ one_hot(own, n_clusters).to(fit)  # on a card, `index_add_` would add in any order
    return total / len(fits)


def recurrence(topics: Tensor, sketches: Tensor, rng: np.random.Generator) -> Tensor:
    """(K,) the chance that each of `topics` (K, width) comes back in another search, from the fits' `sketches`.

    Random halves of the fits stand for other searches. Each is less sure than a whole one, but shares its fits with
    this one, and the two errors about cancel.
    """
    chances, usual = torch.zeros(len(topics)), topics @ normalize(topics.sum(0), dim=0)
    if len(topics) == 1:
        return chances + 1
    even = (0.25 + 0.75 * usual).clamp_min(_EVEN_ODDS)  # a copy of the corpus as a whole is no topic
    for number in range(_HALVES):
        if number % 2 == 0:
            halves = np.array_split(rng.permutation(len(sketches)), 2)
        half = sketches[halves[number % 2]]
        sums = torch.zeros_like(topics).index_add_(0, cluster(half, len(topics)).flatten(), half.flatten(0, 1))
        cosines = topics @ normalize(sums).T
        chances += ((cosines[linear_sum_assignment(cosines, maximize=True)] - even) / _SOFTNESS).sigmoid()
    return chances / _HALVES
