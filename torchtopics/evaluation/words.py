"""Ways to rank the words of `topics` (K, V), whose rows sum to 1, and scores of the lists that they give."""

from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from torchtopics.errors import InputError, whole_number
from torchtopics.models.ranking import top_columns

if TYPE_CHECKING:
    from torchtopics.fitted import Fitted

_TINY = 1e-30  # a model with no word prior can give a word no chance at all


def top_words(fitted: "Fitted", n: int = 10, by: str | None = None, weight: float | None = None) -> list[list[str]]:
    """Each topic's `n` best words, best first.

    Args:
        by: "probability"; or "relevance" or "frex", which favour the words that other topics lack. Left out,
            it is probability, but genes go by how distinctive they are.
        weight: From 0 to 1. For relevance, the part of probability (0.6); for FREX, that of exclusivity (0.5).
    """
    if by not in (None, "probability", "relevance", "frex"):
        raise InputError(f"by must be probability, relevance or frex, not {by!r}.")
    if by in (None, "probability"):
        if weight is not None:
            raise InputError("A weight applies only to words ranked by relevance or by frex. Choose one of them.")
        ranked = (fitted.top_columns if by else fitted.telling_columns)(whole_number("n", n, 1))
        return [[fitted.vocabulary[v] for v in row] for row in ranked]
    if weight is not None and not (isinstance(weight, Real) and 0 <= weight <= 1):
        raise InputError(f"weight must be a number from 0 to 1, not {weight!r}.")
    given = () if weight is None else (weight,)
    topics = fitted.components
    scores = frex(topics, *given) if by == "frex" else relevance(topics, fitted.token_shares, *given)
    return [[fitted.vocabulary[v] for v in row] for row in top_columns(scores, whole_number("n", n, 1))]


def relevance(topics: np.ndarray, shares: np.ndarray, weight: float = 0.6) -> np.ndarray:
    """(K, V) weight log p(v | k) + (1 - weight) log(p(v | k) / p(v)), of Sievert and Shirley (2014).

    `shares` (K,) are the topics' shares of the tokens. A weight of 1 ranks by probability, and 0 by lift.
    """
    return np.log(topics + _TINY) - (1 - weight) * np.log(shares @ topics + _TINY**0.5)


def frex(topics: np.ndarray, weight: float = 0.5) -> np.ndarray:
    """(K, V) the harmonic mean of a word's quantiles, within its topic, of exclusivity and of probability.

    It is that of Bischof and Airoldi (2012). `weight` is exclusivity's part, as in R's stm.
    """
    totals, scores = topics.sum(0) + _TINY, np.empty(topics.shape)
    for topic, out in zip(topics, scores, strict=True):
        out[:] = 1 / (weight / _quantiles(topic / totals) + (1 - weight) / _quantiles(topic))
    return scores


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Ranks over their number, with ties at their mean. SciPy's `rankdata` takes longer to import than FREX to run."""
    _, places, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (sizes.cumsum() - (sizes - 1) / 2)[places] / len(values)


def diversity(top_columns: np.ndarray) -> float:
    """The share of the top words (K, n) that are distinct: 1 if no two topics share one, 1 / K if all are alike."""
    return len(np.unique(top_columns)) / top_columns.size


def exclusivity(top_columns: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """(K,) the mean over a topic's top words (K, n) of its part of the word's probability in all topics."""
    return (np.take_along_axis(topics, top_columns, 1) / (topics.sum(0)[top_columns] + _TINY)).mean(1)


def word_topics(embedding: np.ndarray, topics: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(words, K) p(topic | word, document) for the words in `columns`, given the document's `embedding` (K,)."""
    weights = (topics[:, columns].T.astype(np.float64) + _TINY) * embedding
    return weights / weights.sum(1, keepdims=True)
