"""What is shown of fitted topics: their leading words, their names and their groups. It needs NumPy and not torch."""

import re
from collections.abc import Sequence

import numpy as np

NAME_WORDS = 3
_HOUSEKEEPING = re.compile(r"RP[LS]\d+[A-Z]?\d?|RPLP\d|RPSA|MT-.*|MALAT1", re.IGNORECASE)


def top_columns(scores: np.ndarray, n: int) -> np.ndarray:
    """(K, n) the columns of each row's highest `scores` (K, V), highest first."""
    n = min(n, scores.shape[1])
    best = np.sort(np.argpartition(scores, -n)[:, -n:])
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), kind="stable"), 1)


def gene_scores(components: np.ndarray, genes: Sequence[str]) -> np.ndarray:
    """(K, V) the log of a gene's ratio to the other topics, discounted where it is rare.

    Those of the ribosome and the mitochondria, and MALAT1, lead every topic of cells and tell nothing of their type,
    so they come last.
    """
    topics = components * len(genes) + 1e-20  # 1 is an average gene's
    others = (topics.sum(0) - topics).clip(0) / max(1, len(topics) - 1)
    scores = topics / (topics + 2) * np.log(topics / (others + 0.1))
    scores[:, [bool(_HOUSEKEEPING.fullmatch(gene)) for gene in genes]] -= 100
    return scores


def default_names(columns: np.ndarray, vocabulary: Sequence[str]) -> list[str]:
    """Each topic's number, and the words in its row of `columns` (K, NAME_WORDS)."""
    return ["_".join([str(k), *(vocabulary[v] for v in row)]) for k, row in enumerate(columns)]


def is_given(name: str, default: str) -> bool:
    """Whether a name is a user's. A default one stays when a stream or a refinement shifts the topic's top words."""
    return name != default and not re.match(rf"{default.partition('_')[0]}(_[^_]+){{{NAME_WORDS}}}", name)


def held_topics(
    super_topic_prior: np.ndarray, doc_topic_prior: np.ndarray, min_held: float = 0.25
) -> dict[str, np.ndarray]:
    """The columns of `Pachinko.super_topics` but for the names, from its priors (S,) and (S, K)."""
    shares = super_topic_prior / super_topic_prior.sum()
    weights = doc_topic_prior / doc_topic_prior.sum(1, keepdims=True)
    held = shares[:, None] * weights
    held /= held.sum(0)
    pairs = np.nonzero((held >= min_held) | (held == held.max(0)))
    order = np.lexsort([-weights[pairs], pairs[0]])
    supers, topics = pairs = pairs[0][order], pairs[1][order]
    return {
        "super_topic": supers,
        "share": shares[supers],
        "topic": topics,
        "weight": weights[pairs],
        "held": held[pairs],
    }
