"""The map of topics: circles that never overlap, each beside those that favour the same words.

Topics are compared by the centred square roots of their leading words' probabilities, placed by t-SNE, and moved apart
until none overlap. Colours are Ward clusters.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform
from scipy.special import entr, softmax

from torchtopics.models.ranking import top_columns

MAX_MAPPED = 1000  # the largest topics; more could not be told apart
N_FAMILIES = 8  # the page's colours
_N_SIMILAR = 3
_ASPECT = 1.5  # the map's width over its height
_COVERED = 0.66  # the part of the map that the circles take up


@dataclass(frozen=True)
class TopicMap:
    circles: np.ndarray  # (K, 3) x, y and radius, about the origin; NaN for topics that are left out
    families: np.ndarray  # (K,) clusters of similar topics, numbered from 0
    similar: list[list[int]]  # each topic's nearest others, nearest first


def topic_map(topics: np.ndarray, shares: np.ndarray) -> TopicMap:
    """Lay out `topics` (K, words), which need only their leading words, with areas that follow `shares` (K,)."""
    mapped = np.argsort(-shares, kind="stable")[:MAX_MAPPED]
    cosines = similarities(topics, mapped)
    points = _coordinates(cosines[mapped])
    families = np.zeros(1, int)
    if len(mapped) > 1:
        families = cut_tree(linkage(pdist(points), "ward"), min(N_FAMILIES, len(mapped)))[:, 0]
    circles = np.full((len(topics), 3), np.nan)
    circles[mapped] = pack(_flatten(points), shares[mapped])
    cosines[mapped, np.arange(len(mapped))] = np.inf  # a mapped topic is its own nearest, even if it has a twin
    nearest = top_columns(cosines, _N_SIMILAR + 1)
    similar = [
        [int(mapped[j]) for j in row if mapped[j] != k and cosines[k, j] > 0][:_N_SIMILAR]
        for k, row in enumerate(nearest)
    ]
    return TopicMap(circles, families[nearest[:, 0]], similar)


def similarities(topics: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(K, others) cosines between the topics' square roots, less their mean.

    Without the mean this would be Hellinger's affinity, by which a topic of common words is near to all the rest.
    """
    roots = np.sqrt(topics)
    roots -= roots.mean(0)
    roots /= np.linalg.norm(roots, axis=1, keepdims=True) + 1e-12
    return (roots @ roots[others].T).astype(np.float64)


def _coordinates(cosines: np.ndarray) -> np.ndarray:
    """(n, at most 50) points with these cosines, on their principal axes."""
    values, vectors = np.linalg.eigh(cosines)
    return (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :50]


def _flatten(points: np.ndarray) -> np.ndarray:
    """(n, 2) places that keep neighbours together. Principal axes alone would heap most topics in one corner.

    It is exact t-SNE (van der Maaten and Hinton 2008). To import scikit-learn's takes longer than most whole reports.
    """
    n = len(points)
    if n < 5 or np.ptp(points[:, 0]) < 1e-3:
        return np.pad(points, ((0, 0), (0, 1)))[:, :2]
    wanted = _neighbour_chances(points, perplexity=min(n / 3, 1.2 * n**0.5)).astype(np.float32)
    places = (points[:, :2] / points[:, 0].std() * 1e-2).astype(np.float32)
    velocity, ones = np.zeros_like(places), np.ones((n, 1), np.float32)
    for exaggeration, steps in (4, 50), (1, 250):
        attraction = exaggeration * wanted
        for _ in range(steps):
            squares = (places**2).sum(1, keepdims=True)
            nearness = 1 / (np.hstack([places, squares + 1, ones]) @ np.hstack([-2 * places, ones, squares]).T)
            pulls = (attraction - nearness / (nearness.sum() - n)) * nearness
            np.fill_diagonal(pulls, 0)
            velocity = 0.8 * velocity + n / exaggeration * (pulls @ places - pulls.sum(1, keepdims=True) * places)
            places += velocity
    return places.astype(np.float64)


def _neighbour_chances(points: np.ndarray, perplexity: float) -> np.ndarray:
    """(n, n), symmetric and summing to 1: a Gaussian about each point, as wide as holds `perplexity` neighbours."""
    distances = squareform(pdist(points, "sqeuclidean"))
    np.fill_diagonal(distances, np.inf)
    log_precisions = np.zeros((len(points), 1))
    for halving in range(16):
        chances = softmax(-distances * np.exp(log_precisions), axis=1)
        log_precisions += np.sign(entr(chances).sum(1, keepdims=True) - np.log(perplexity)) * 8 / 2**halving
    return (chances + chances.T) / (2 * len(points))


def pack(places: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(n, 3) circles near `places` (n, 2) that do not overlap. Areas follow `shares`, down to a visible size."""
    radii = np.sqrt(np.maximum(shares / shares.sum(), 0.02 / len(shares)) * _COVERED / np.pi)
    places = places - places.mean(0)
    places = places @ np.linalg.eigh(places.T @ places)[1][:, ::-1]
    # Points spread evenly over a unit square have a standard deviation of 1 / sqrt(12).
    places = places / (places.std(0) + 1e-6) * np.sqrt(np.array([_ASPECT, 1 / _ASPECT]) / 12)
    # Halfway to even spacing along each axis, which closes the gaps and leaves room for labels.
    ranks = places.argsort(0).argsort(0)
    places = (places + ((ranks + 0.5) / len(places) - 0.5) * np.sqrt([_ASPECT, 1 / _ASPECT])) / 2
    places += np.random.default_rng(0).normal(0, 1e-4, places.shape)  # twins have no direction in which to part
    gap = 0.06 * radii.mean()
    for _ in range(300):
        i, j = KDTree(places).query_pairs(2 * radii.max() + gap, output_type="ndarray").T
        apart = places[i] - places[j]
        distances = np.linalg.norm(apart, axis=1)
        overlaps = (radii[i] + radii[j] + gap - distances).clip(0)
        if overlaps.max(initial=0) < gap / 2:
            break
        pushes = apart * (0.8 * overlaps / distances / (radii[i] + radii[j]))[:, None]
        np.add.at(places, i, pushes * radii[j, None])
        np.add.at(places, j, -pushes * radii[i, None])
    else:
        radii *= min(1, (distances / (radii[i] + radii[j])).min())
    centre = ((places + radii[:, None]).max(0) + (places - radii[:, None]).min(0)) / 2
    return np.column_stack([places - centre, radii])
