"""The topics on which many short fits agree, and how surely they agree."""

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from torchtopics.ops import backend_for, cpu
from torchtopics.ops.threads import side_by_side

_MOST_CLUSTERED = 1400  # topics in Ward's method, whose cost is their square. The others join the nearest cluster.
_STRAY = 0.15  # the part of the topics, those that the other fits support least, that is left out of Ward's method
_ROUNDS, _PIECE = 3, 352
_SPLITS = 2
_EVEN_ODDS, _SOFTNESS = 0.85, 0.04  # of a cosine. Settling on all the words parts two searches a little further.


def sketch(counts: Tensor) -> Tensor:
    """(..., K, some hundreds) unit vectors with about the cosines of the topics (..., words, K), on the host."""
    n_words = counts.shape[-2]
    width = 512 if n_words <= 4096 else 1024
    if n_words > width:
        signs = counts.new_tensor(np.random.default_rng(0).choice([-1.0, 1.0], (n_words, 1)))
        whole, rest = (counts * signs).tensor_split([n_words // width * width], -2)
        counts = whole.unflatten(-2, (-1, width)).sum(-3)
        counts[..., : n_words % width, :] += rest
    return normalize(counts.mT.cpu(), dim=-1)


def sketch_all(fits: list[Tensor]) -> Tensor:
    """(fits, K, some hundreds), in few operations on a card."""
    if backend_for(fits[0]) is cpu:
        return torch.stack(side_by_side(sketch, fits))
    return sketch(torch.stack(fits))


def cluster(sketches: Tensor, n_clusters: int) -> Tensor:
    """(fits, K) the cluster of each topic of `sketches` (fits, K, width): Ward's, then moved to the nearest mean."""
    n_fits, n_topics, width = sketches.shape
    if n_fits == 1 and n_topics == n_clusters:
        return torch.arange(n_topics)[None]
    points, first = sketches.reshape(-1, width), sketches[: max(1, _MOST_CLUSTERED // n_topics)].reshape(-1, width)
    n_first = len(first) // n_topics
    cosines = _products(first, first) if len(first) > n_clusters else first[:0]
    if n_first > 4:  # every fit has a few stray mixtures, and together they would take clusters from true topics
        support = cosines.view(len(first), n_first, n_topics).amax(2).topk(max(2, n_first // 4), 1).values.mean(1)
        kept = support >= support.quantile(_STRAY)
        first, cosines = first[kept], torch.from_numpy(cosines.numpy()[kept].compress(kept, 1))
    labels = torch.arange(len(first))
    if len(first) > n_clusters:
        distances = np.sqrt((2 - 2 * squareform(cosines.numpy(), checks=False)).clip(0))
        labels = _cut(linkage(distances, "ward"), n_clusters)
    centres = normalize(first.new_zeros(n_clusters, width).index_add_(0, labels, first))
    for _ in range(_ROUNDS):
        last, labels = labels, _products(points, centres).argmax(1)
        if labels.equal(last):
            break
        sums = torch.zeros_like(centres).index_add_(0, labels, points)
        centres = torch.where(sums.any(1, keepdim=True), normalize(sums), centres)
    return labels.view(n_fits, n_topics)


def _products(left: Tensor, right: Tensor) -> Tensor:
    """`left` @ `right`.T, in pieces that are the same on any number of cores, and so round alike."""
    out = left.new_empty(len(left), len(right))
    pieces = zip(left.split(_PIECE), out.split(_PIECE), strict=True)
    side_by_side(lambda piece: torch.mm(piece[0], right.T, out=piece[1]), pieces)
    return out


def _cut(tree: np.ndarray, n_clusters: int) -> Tensor:
    tree[:, 2] = np.arange(len(tree))  # equal heights would make fewer clusters
    return torch.from_numpy(fcluster(tree, n_clusters, "maxclust") - 1).long()


def pool(fits: list[Tensor], labels: Tensor, n_clusters: int) -> Tensor:
    """(words, clusters) the counts that a cluster has in an average fit."""
    if backend_for(fits[0]) is not cpu:  # on a card, `index_add_` would add in any order
        return torch.cat(fits, 1) @ (one_hot(labels.flatten(), n_clusters).to(fits[0]) / len(fits))
    total = fits[0].new_zeros(len(fits[0]), n_clusters)
    for fit, own in zip(fits, labels, strict=True):
        total.scatter_add_(1, own.expand_as(fit), fit)
    return total.div_(len(fits))


def recurrence(topics: Tensor, sketches: Tensor, rng: np.random.Generator) -> Tensor:
    """(K,) the chance that each of `topics` (K, width) comes back in another search, from the fits' `sketches`.

    Random halves of the fits stand for other searches. Each is less sure than a whole one, but shares its fits with
    this one, and the two errors about cancel.
    """
    usual = topics @ normalize(topics.sum(0), dim=0)
    if len(topics) == 1:
        return torch.ones(1)
    even = (0.25 + 0.75 * usual).clamp_min(_EVEN_ODDS)  # a copy of the corpus as a whole is no topic

    def chances(fits: np.ndarray) -> Tensor:
        half = sketches[fits]
        sums = torch.zeros_like(topics).index_add_(0, cluster(half, len(topics)).flatten(), half.flatten(0, 1))
        cosines = topics @ normalize(sums).T
        return ((cosines[linear_sum_assignment(cosines, maximize=True)] - even) / _SOFTNESS).sigmoid()

    n_splits = 1 if len(sketches) < 4 else _SPLITS
    halves = [half for _ in range(n_splits) for half in np.array_split(rng.permutation(len(sketches)), 2)]
    return torch.stack(side_by_side(chances, halves)).mean(0)
