"""What the models of columns gain and cost, how surely their topics recur, and how well `batch` mixes cells.

python benchmarks/columns.py DATA_FOLDER [--parts fits batch labels]
"""

import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from common import parts_parser, timed
from search import shared
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

from torchtopics import LDA, Corpus, GammaPoisson
from torchtopics.evaluation.selection import split

CASES = [
    ("poliblog", {}, 20, [{"prevalence": "rating + bs(day, df=8)", "correlated": True}, {"content": "rating"}]),
    ("sotu", {"passage_words": 200}, 30, [{"prevalence": "bs(year, df=8)", "correlated": True}, {"time": "decade"}]),
]
LABELLED = [
    ("20newsgroups", "label", 12_000, 50),
    ("livedoor", "label", 5000, 30),
    ("stackoverflow", "label", 12_000, 30),
    ("poliblog", "blog", 3500, 20),
]


def fits(data: Path) -> None:
    """Three default fits of each, and one with a random column in place of the real one."""
    for name, reading, n_topics, cases in CASES:
        corpus = Corpus.read(data / name / f"{name}.jsonl.gz", **reading)
        shuffled = corpus.columns.sample(frac=1, random_state=0).reset_index(drop=True)
        (train, test), noisy = split(corpus), split(Corpus.from_counts(corpus.counts, columns=shuffled))
        LDA(n_topics, effort=0.1, **cases[0]).fit(train)
        for options in {}, *cases:
            runs = [timed(lambda: LDA(n_topics, random_state=seed, **options).fit(train)) for seed in range(3)]  # noqa: B023
            seconds, perplexity = np.median([(seconds, model.perplexity(test)) for model, seconds in runs], axis=0)
            recur = np.mean([shared(first[0], second[0]) for first, second in combinations(runs, 2)])
            noise = LDA(n_topics, random_state=0, **options | {"correlated": False}).fit(noisy[0]).perplexity(noisy[1])
            print(
                f"{name} {options}: {seconds:.2f} s, perplexity {perplexity:.0f}, {recur:.2f} recur; noise {noise:.0f}"
            )


def batch(data: Path) -> None:
    """The part of a cell's 15 neighbours that have its batch, and its type. Means over three plantings."""
    counts, types = Corpus.read(data / "pbmc").counts, pd.read_csv(data / "pbmc/labels.csv")["celltype"].to_numpy(str)
    rows = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        batches = (rng.random(len(types)) < np.where(np.char.startswith(types, "CD4"), 0.7, 0.4)).astype(int)
        kept, cells = np.exp(-np.abs(rng.normal(0, 0.7, (2, counts.shape[1])))), counts.tocoo()
        for name, differs, column in ("thinned alike", 0, None), ("not corrected", 1, None), ("batch", 1, "batch"):
            thinned = counts.copy()
            thinned.data[:] = rng.binomial(cells.data.astype(int), kept[differs * batches[cells.row], cells.col])
            corpus = Corpus.from_counts(thinned, columns={"batch": batches})
            for kind in LDA, GammaPoisson:
                scores = kind(10, batch=column, random_state=seed).fit_transform(corpus)
                roots = np.sqrt(scores / scores.sum(1, keepdims=True))
                near = NearestNeighbors(n_neighbors=15).fit(roots).kneighbors()[1]
                rows.append((name, kind.__name__, *(np.mean(own[near] == own[:, None]) for own in (batches, types))))
    print(
        pd.DataFrame(rows, columns=["", "model", "own batch", "own type"]).groupby(["", "model"]).agg(["mean", "max"])
    )


def labels(data: Path) -> None:
    """`predict` on 1,500 new texts, beside a logistic regression on the roots of the same model's proportions."""
    for name, column, n_train, n_topics in LABELLED:
        table = pd.read_json(data / name / f"{name}.jsonl.gz", lines=True).sample(frac=1, random_state=1)
        train, test = table[:n_train], table[n_train : n_train + 1500]
        model = LDA(n_topics, prevalence=f"C({column})", random_state=0).fit(train)
        chances, (seen, new) = model.predict_proba(test["text"]), (model.transform(t["text"]) for t in (train, test))
        right = np.mean(model.classes_[chances.argmax(1)].astype(str) == test[column].astype(str))
        peer = LogisticRegression(C=10, max_iter=1000).fit(seen**0.5, train[column]).score(new**0.5, test[column])
        print(f"{name}: {right:.3f} right, {chances.max(1).mean():.3f} sure; the regression {peer:.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fits, batch, labels)}
    arguments = parts_parser(__doc__, parts).parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        parts[part](arguments.data)
