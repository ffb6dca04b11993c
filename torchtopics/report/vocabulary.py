"""The words that the page needs for its slider and its search. They are far fewer than K x V."""

import numpy as np

from torchtopics.models.ranking import top_columns

SHOWN_WORDS = 20
SLIDER_STEP = 0.05
SEARCHABLE_WORDS = 30_000  # the commonest, beside those that a topic shows
_TOPICS_OF_WORD = 8
_LEAST_USE = 0.02  # of a word's uses, for a topic to be listed
_CELLS = 1 << 21


def slider_words(topics: np.ndarray, frequencies: np.ndarray) -> list[np.ndarray]:
    """For each of `topics` (K, V), the columns that are among its most relevant at any position of the slider."""
    weights = np.linspace(0, 1, round(1 / SLIDER_STEP) + 1)[:, None]
    log_frequencies, chosen = np.log(frequencies + 1e-15), []
    for topic in topics:
        high = np.log(topic + 1e-30)  # relevance at the slider's two ends
        low = high - log_frequencies
        # Relevance is linear in its weight, so a word that some top list beats at both ends is beaten all the way.
        best = top_columns((high + low)[None], SHOWN_WORDS)[0]
        rivals = np.flatnonzero((high >= high[best].min()) | (low >= low[best].min()))
        scores = weights * high[rivals] + (1 - weights) * low[rivals]
        chosen.append(rivals[np.unique(top_columns(scores, SHOWN_WORDS))])
    return chosen


def searchable_words(frequencies: np.ndarray, shown: list[np.ndarray]) -> np.ndarray:
    """The columns that the search knows, commonest first."""
    order = np.argsort(-frequencies, kind="stable")
    return order[(np.arange(len(order)) < SEARCHABLE_WORDS) | np.isin(order, np.concatenate(shown))]


def topics_of_words(topics: np.ndarray, shares: np.ndarray, columns: np.ndarray) -> list[list[int]]:
    """For each of `columns`, its main topics, largest first: a topic, its thousandths of the word's uses, and so on."""
    lists = []
    for part in np.array_split(columns, 1 + len(columns) * len(topics) // _CELLS):
        uses = topics.T[part] * shares
        uses /= uses.sum(1, keepdims=True) + 1e-30
        best = top_columns(uses, _TOPICS_OF_WORD)
        uses = np.take_along_axis(uses, best, 1)
        pairs = np.dstack([best, np.rint(1000 * uses).astype(int)]).reshape(len(part), -1).tolist()
        sizes = (uses >= _LEAST_USE).sum(1).clip(1).tolist()
        lists += [row[: 2 * size] for row, size in zip(pairs, sizes, strict=True)]
    return lists
