"""Fit all six models to planted corpora of short and of long documents, and see how much of the truth each finds.

python examples/six_models.py [--out FOLDER] [--seed N]
"""

import argparse
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import torchtopics
from torchtopics.report.intervals import coverage

N_DOCUMENTS, N_WORDS, N_TOPICS = 100, 144, 10
LENGTHS = (20, 150)
SHAPE, WORD_PRIOR = 0.8, 0.2


@dataclass
class Planted:
    """A corpus from the Gamma-Poisson model. Given their lengths, its documents are also LDA's."""

    length: int
    topics: np.ndarray  # (K, V)
    scores: np.ndarray  # (documents, K)
    counts: np.ndarray  # (documents, V)
    new_counts: np.ndarray  # more documents from the same topics

    @classmethod
    def draw(cls, topics: np.ndarray, length: int, rng: np.random.Generator) -> "Planted":
        scores = rng.gamma(SHAPE, length / (SHAPE * N_TOPICS), (N_DOCUMENTS + 500, N_TOPICS))
        counts = rng.poisson(scores @ topics)
        return cls(length, topics, scores[:N_DOCUMENTS], counts[:N_DOCUMENTS], counts[N_DOCUMENTS:])


def proportions(scores: np.ndarray) -> np.ndarray:
    return scores / scores.sum(1, keepdims=True)


def fit(name: str, corpus: Planted, seed: int) -> Any:
    """LDA and Gamma-Poisson get the true priors, as they would in Stan. The others get the word prior, if any."""
    priors = {
        "lda": {"doc_topic_prior": SHAPE},
        "gamma-poisson": {"doc_topic_prior": SHAPE, "doc_topic_rate": SHAPE * N_TOPICS / corpus.length},
    }.get(name, {})
    if name != "plsa":
        priors["topic_word_prior"] = WORD_PRIOR
    model = getattr(torchtopics, torchtopics.MODELS[name])(N_TOPICS, random_state=seed, **priors)
    return model.fit(corpus.counts, corpus.scores.argmax(1))  # only naive Bayes reads the labels


def recovery(topics: np.ndarray, scores: np.ndarray, corpus: Planted) -> dict[str, Any]:
    """Match estimated topics to the true ones, and measure how far apart the topics and the documents are."""
    distances = cdist(corpus.topics, proportions(topics), "cityblock") / 2
    true, found = linear_sum_assignment(distances)
    pairs = proportions(corpus.scores)[:, true].ravel(), proportions(scores)[:, found].ravel()
    each = distances[true, found]
    return {"each": each, "topic distance": each.mean(), "document correlation": np.corrcoef(*pairs)[0, 1]}


def with_intervals(name: str, model: Any, corpus: Planted, out: Path) -> dict[str, Any]:
    """Sample the posterior, and plot its medians and 80% intervals with the true values."""
    posterior = model.sample_posterior(corpus.counts)
    truth = corpus.scores if name == "gamma-poisson" else proportions(corpus.scores)
    posterior.plot_doc_topics(truth).savefig(out / f"{name}-{corpus.length}-documents.png", dpi=80)
    posterior.plot_topic_words(corpus.topics).savefig(out / f"{name}-{corpus.length}-topics.png", dpi=80)
    return recovery(posterior.topic_words(0.5), posterior.doc_topics(0.5), corpus) | {
        "topics covered": coverage(posterior.topic_words_table(truth=corpus.topics)),
        "documents covered": coverage(posterior.doc_topics_table(truth=truth)),
        "chains converged": "yes" if posterior.converged else "no",
    }


def study(corpus: Planted, seed: int, out: Path) -> pd.DataFrame:
    """A row for each model, and one for the medians of each model that has a sampler."""
    rows = {}
    for name in torchtopics.MODELS:
        model = fit(name, corpus, seed)
        rows[name] = recovery(model.components_, model.transform(corpus.counts), corpus)
        rows[name]["perplexity"] = model.perplexity(corpus.new_counts)
        if hasattr(model, "sample_posterior"):
            rows[f"{name}, sampled"] = with_intervals(name, model, corpus, out)
    return pd.DataFrame.from_dict(rows, orient="index")


def plot_recovery(tables: dict[int, pd.DataFrame]) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for panel, (length, table) in zip(figure.subplots(1, len(tables), sharey=True), tables.items(), strict=True):
        dots = table["each"].explode()
        panel.plot(dots.to_numpy(float), dots.index, "o", alpha=0.35, label="one topic")
        panel.plot(table["topic distance"], table.index, "k|", markersize=16, label="mean")
        panel.set(title=f"About {length} words a document", xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
    figure.supxlabel("total variation distance from the true topic (0 is exact)", fontsize=10)
    figure.axes[0].legend(loc="lower left", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/six-models"), help="the folder for the plots")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", torchtopics.DataWarning)  # the table says which chains have converged

    began, rng = time.perf_counter(), np.random.default_rng(arguments.seed)
    topics, tables = rng.dirichlet(np.full(N_WORDS, WORD_PRIOR), N_TOPICS), {}
    for length in LENGTHS:
        tables[length] = table = study(Planted.draw(topics, length, rng), arguments.seed, arguments.out)
        print(f"{N_DOCUMENTS} documents of about {length} words, {N_WORDS} words in all, {N_TOPICS} topics")
        print(table.drop(columns="each").to_string(na_rep="", float_format="{:,.2f}".format), end="\n\n")
    plot_recovery(tables).savefig(arguments.out / "recovery.png", dpi=120)
    print("Distance is total variation, from 0 (exact) to 1. 80% intervals should cover 0.80 of the true values.")
    print(f"Done in {time.perf_counter() - began:.0f} s. The plots are in {arguments.out}.")


if __name__ == "__main__":
    main()
