"""Finding the best documents of a corpus, a piece at a time."""

from collections.abc import Iterable

import numpy as np

from torchtopics.evaluation.words import top_columns


def proportions(embeddings: np.ndarray) -> np.ndarray:
    """(documents, K) embeddings scaled to sum to 1."""
    return embeddings / embeddings.sum(1, keepdims=True)


def hellinger(queries: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """(queries, documents) Hellinger distances between proportions: 0 if they are equal, 1 if they share no topic."""
    left, right = (np.sqrt(proportions(side.astype(np.float64))) for side in (queries, embeddings))
    return np.sqrt(np.maximum(1 - left @ right.T, 0))


def highest(scores: Iterable[np.ndarray], n: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the values, each (queries, n), of the highest scores, which come in blocks (queries, documents)."""
    rows, values, done = None, None, 0
    for block in scores:
        numbers = np.broadcast_to(done + np.arange(block.shape[1]), block.shape)
        done += block.shape[1]
        if rows is not None and values is not None:
            numbers, block = np.hstack([rows, numbers]), np.hstack([values, block])
        best = top_columns(block, n)
        rows, values = np.take_along_axis(numbers, best, 1), np.take_along_axis(block, best, 1)
    assert rows is not None and values is not None
    return rows, values
