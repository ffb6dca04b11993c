"""Choosing the number of topics by held-out perplexity."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from tqdm import tqdm

from torchtopics.data import Corpus
from torchtopics.errors import InputError, whole_number
from torchtopics.evaluation.coherence import npmi
from torchtopics.evaluation.scores import completion_scores
from torchtopics.evaluation.words import diversity
from torchtopics.fitted import Fitted
from torchtopics.models.topics import MAX_TOPICS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ENOUGH = 0.95  # of the best fit's gain in log likelihood over one topic
_SIZES, _SMALL_SIZES = (5, 10, 20, 40, 80), (2, 3, 5, 10, 20)
_SMALL_CORPUS = 30_000  # non-zeros
_RETRIES = 2
_MAX_TEST_DOCUMENTS = 5_000


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The result of `select`.

    Attributes:
        table: A row for each `n_topics`, with its held-out `perplexity`, `npmi`, `diversity` and a fit's `seconds`.
        recommended: One of the table's `n_topics`.
        reason: Why, in words.
        baseline_perplexity: That of one topic.
    """

    table: pd.DataFrame
    recommended: int
    reason: str
    baseline_perplexity: float

    def plot(self) -> "Figure":
        from torchtopics.evaluation.selection_plot import plot_selection

        return plot_selection(self.table, self.recommended, self.baseline_perplexity)

    def __repr__(self) -> str:
        formats = {"perplexity": "{:,.1f}", "npmi": "{:.3f}", "diversity": "{:.2f}", "seconds": "{:.1f}"}
        table = self.table.to_string(index=False, formatters={name: form.format for name, form in formats.items()})
        return f"{table}\n\nRecommended: {self.recommended} topics.\n{self.reason}"


def split_rows(corpus: Corpus, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The sorted training and test rows. A document and its exact duplicates stay on one side.

    A tenth of the documents are for testing, up to a fifth of a small corpus, and at most 5,000.
    """
    n_docs = len(corpus)
    test = corpus.validation_rows(min(_MAX_TEST_DOCUMENTS, max(n_docs // 10, min(n_docs // 5, 100))), seed)
    if len(test) < 2:
        raise InputError(f"{n_docs:,} documents are too few to hold some out. It takes at least 10 different ones.")
    return np.delete(np.arange(n_docs), test), test


def split(corpus: Corpus, seed: int = 0) -> tuple[Corpus, Corpus]:
    """The training and test documents of `split_rows`, in memory."""
    train, test = split_rows(corpus, seed)
    return corpus[train], corpus[test]


def select(
    corpus: Corpus,
    n_topics: Iterable[int] | None,
    refit: Callable[[Corpus, int, int], Fitted],
    seed: int,
    progress: bool,
) -> Selection:
    """Try each of `n_topics` on one split. `refit` takes the documents, K and a seed."""
    if n_topics is None:
        n_topics = _SMALL_SIZES if corpus.counts.nnz < _SMALL_CORPUS else _SIZES
    wanted = n_topics if isinstance(n_topics, Iterable) else [n_topics]
    sizes = sorted({whole_number("n_topics", size, 1, MAX_TOPICS) for size in wanted})
    if len(sizes) < 2:
        raise InputError("Give at least two different numbers of topics to choose from, such as 10, 20 and 50.")
    train, test = split(corpus, seed)

    def fit(size: int, attempt: int) -> dict[str, float]:
        began = time.perf_counter()
        fitted = refit(train, size, seed + attempt)
        seconds, top = time.perf_counter() - began, fitted.top_columns(10)
        words = {"npmi": float(npmi(top, train.counts).mean()), "diversity": diversity(top)}
        return completion_scores(fitted, test, refine=False) | words | {"seconds": seconds}

    return search(sizes, fit, progress)


def search(sizes: list[int], fit: Callable[[int, int], dict[str, float]], progress: bool) -> Selection:
    """Try each of the rising `sizes`. `fit(n_topics, attempt)` gives its scores, with `baseline_perplexity`.

    One fit can merge two topics by bad luck, which would push the choice up. So the size just below the choice gets
    more attempts and keeps its best, until the choice stands.
    """
    best: dict[int, dict[str, float]] = {}
    with tqdm(total=len(sizes), unit="fit", disable=not progress) as bar:

        def attempt(size: int, number: int) -> None:
            bar.set_description(f"{size} topics{', again' if number else ''}")
            scores = fit(size, number)
            if size not in best or scores["perplexity"] < best[size]["perplexity"]:
                best[size] = scores
            bar.update()

        def choice() -> int:
            return fewest_enough(np.array([best[size]["perplexity"] for size in sizes]), baseline)

        for size in sizes:
            attempt(size, 0)
        baseline, retried = min(scores["baseline_perplexity"] for scores in best.values()), {-1}
        while (below := choice() - 1) not in retried:
            retried.add(below)
            bar.total += _RETRIES
            for number in range(1, _RETRIES + 1):
                attempt(sizes[below], number)
    table = pd.DataFrame([{"n_topics": size} | best[size] for size in sizes]).drop(columns="baseline_perplexity")
    return Selection(table, sizes[choice()], _reason(table, choice(), baseline), baseline)


def fewest_enough(perplexities: np.ndarray, baseline: float) -> int:
    """The first place whose gain over the baseline is `ENOUGH` of the best one. Past the true K the curve is flat."""
    gains = np.log(baseline / perplexities)
    return int(np.argmax(gains >= ENOUGH * gains.max()))


def _reason(table: pd.DataFrame, place: int, baseline: float) -> str:
    sizes, perplexities = table["n_topics"].tolist(), table["perplexity"].to_numpy()
    chosen, best, coherent = sizes[place], int(perplexities.argmin()), int(table["npmi"].argmax())
    if perplexities[best] > 0.99 * baseline:
        return (
            f"No fit predicts held-out words clearly better than one topic does (perplexity {baseline:,.1f}). "
            "The documents may be too few, too short or too alike for topics."
        )
    lines = [f"Held-out perplexity falls from {baseline:,.1f} with one topic to {perplexities[place]:,.1f}."]
    if place == best:
        lines.append(f"That is the lowest, and no smaller number has {ENOUGH:.0%} of this gain." if place else "")
    else:
        part = math.log(baseline / perplexities[place]) / math.log(baseline / perplexities[best])
        lines.append(
            f"These are the fewest topics with {ENOUGH:.0%} of the best gain: they have {part:.1%} of that of "
            f"{sizes[best]} topics ({perplexities[best]:,.1f})."
        )
    if best == len(sizes) - 1:
        lines.append(f"Perplexity is lowest at the largest number tried, so more than {sizes[-1]} may predict better.")
    if place == 0 and chosen > 2:
        lines.append("This is the smallest number tried, so fewer may do as well.")
    if coherent < place and table["npmi"][coherent] > table["npmi"][place] + 0.01:
        lines.append(f"Coherence is highest at {sizes[coherent]} topics, which may be easier to read.")
    return "\n".join(filter(None, lines))
