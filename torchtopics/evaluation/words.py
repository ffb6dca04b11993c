"""Ways to rank the words of `topics` (K, V), whose rows sum to 1, and scores of the lists that they give."""

import numpy as np

_TINY = 1e-30  # a model with no word prior can give a word no chance at all


def relevance(topics: np.ndarray, shares: np.ndarray, weight: float = 0.6) -> np.ndarray:
    """(K, V) weight log p(v | k) + (1 - weight) log(p(v | k) / p(v)), of Sievert and Shirley (2014).

    `shares` (K,) are the topics' shares of the tokens. A weight of 1 ranks by probability, and 0 by lift.
    """
    return np.log(topics + _TINY) - (1 - weight) * np.log(shares @ topics + _TINY**0.5)


def frex(topics: np.ndarray, weight: float = 0.5) -> np.ndarray:
    """(K, V) the harmonic mean of a word's quantiles, within its topic, of exclusivity and of probability.

    It is that of Bischof and Airoldi (2012). `weight` is exclusivity's part, as in R's stm.
    """
    from scipy.stats import rankdata

    totals, scores = topics.sum(0) + _TINY, np.empty(topics.shape)
    for topic, out in zip(topics, scores, strict=True):
        exclusive, frequent = rankdata([topic / totals, topic], axis=1) / len(topic)
        out[:] = 1 / (weight / exclusive + (1 - weight) / frequent)
    return scores


def top_columns(scores: np.ndarray, n: int) -> np.ndarray:
    """(K, n) the columns of each row's highest `scores` (K, V), highest first."""
    n = min(n, scores.shape[1])
    best = np.sort(np.argpartition(scores, -n)[:, -n:])
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), kind="stable"), 1)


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
