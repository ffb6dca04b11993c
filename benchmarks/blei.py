"""Repeat two findings of Blei, Ng and Jordan (2003): perplexity falls with K, and topics help when labels are few.

python benchmarks/blei.py DATA_FOLDER

The paper classified Reuters stories with a support vector machine. This takes 20 Newsgroups in their place.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.svm import LinearSVC

from torchtopics import LDA, Corpus
from torchtopics.evaluation.selection import split


def perplexities(corpus: Corpus) -> pd.DataFrame:
    train, test = split(corpus)
    scores = {k: LDA(k, random_state=0).fit(train).evaluate(test) for k in (1, 5, 10, 20, 50, 100, 200)}
    return pd.DataFrame(scores).T[["bound_perplexity", "perplexity"]].rename_axis("topics")


def accuracies(corpus: Corpus) -> pd.DataFrame:
    """As in the paper, 50 topics are fitted on all documents without their labels. Each figure is a mean of 3 draws."""
    corpus = corpus[np.diff(corpus.counts.indptr) > 0]
    labels, rows = corpus.columns["label"].to_numpy(), {}
    topics = LDA(50, random_state=0).fit(corpus).transform(corpus)
    features = {
        "topics": topics,
        "roots of topics": np.sqrt(topics),
        "word counts": corpus.counts,
        "TF-IDF": TfidfTransformer(sublinear_tf=True).fit_transform(corpus.counts),
    }
    for share in (0.005, 0.01, 0.05, 0.2):
        draws = list(StratifiedShuffleSplit(3, train_size=share, random_state=0).split(labels, labels))
        rows[f"{share:.1%}"] = {
            name: np.mean([LinearSVC(random_state=0).fit(x[a], labels[a]).score(x[b], labels[b]) for a, b in draws])
            for name, x in features.items()
        }
    return pd.DataFrame(rows).T.rename_axis("labelled")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds ap/ and 20newsgroups/")
    data = parser.parse_args().data
    warnings.simplefilter("ignore", ConvergenceWarning)  # liblinear is slow to settle on raw counts
    print("AP, held-out perplexity by the paper's bound and by document completion")
    print(perplexities(Corpus.read(data / "ap/ap.dat.gz")).round().astype(int).to_string())
    print("\n20 Newsgroups, accuracy of a linear SVM on the unlabelled posts")
    print(accuracies(Corpus.read(data / "20newsgroups/20newsgroups.jsonl.gz")).round(3).to_string())


if __name__ == "__main__":
    main()
