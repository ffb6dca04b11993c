"""`Embedding` beside TF-IDF with a truncated SVD, and beside a sentence transformer. See docs/embeddings.md.

    python benchmarks/embeddings.py DATA_FOLDER [--parts quality speed tuning] [--corpora 20newsgroups ...]

The transformer needs the package sentence-transformers, which downloads it.
"""

import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import FILES, parts_parser, timed
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from torchtopics import LDA, Corpus, DataWarning, Embedding
from torchtopics.ops import Counts

SIZE = 64
CORPORA = {name: FILES[name] for name in ("20newsgroups", "stackoverflow", "imdb", "livedoor")} | {
    "german": "german/german.jsonl.gz",
    "chinese": "chinese/chinese.jsonl.gz",
    "poliblog": "poliblog/poliblog.jsonl.gz",
    "pbmc": "pbmc",
}
COLUMNS = {"poliblog": "blog"}
WITH_TRANSFORMER = "20newsgroups", "stackoverflow"
SCORED = {"20newsgroups": (2560, 768)}  # training and test documents, where the transformer would take long


@cache
def transformer() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")


def encode(texts: list[str]) -> np.ndarray:
    return transformer().encode(texts)


def read(data: Path, name: str) -> tuple[list[Any], list[np.ndarray]]:
    """The training and test documents, as texts if they have any, and their labels. A fifth are for the test."""
    corpus = Corpus.read(data / CORPORA[name])
    labels = (
        pd.read_csv(data / "pbmc/labels.csv")["celltype"]
        if name == "pbmc"
        else corpus.column(COLUMNS.get(name, "label"))
    )
    order = np.random.default_rng(0).permutation(len(corpus))
    parts = order[len(order) // 5 :], order[: len(order) // 5]
    documents = [corpus[rows] if corpus.texts is None else list(corpus[rows].texts) for rows in parts]
    return documents, [labels.to_numpy(str)[rows] for rows in parts]


def scores(vectors: list[np.ndarray], labels: list[np.ndarray]) -> str:
    """Logistic regression's accuracy, and the share of ten nearest training documents that have the same label."""
    train, test = map(normalize, vectors)
    accuracy = LogisticRegression(C=10, max_iter=300).fit(train, labels[0]).score(test, labels[1])
    nearest = np.argpartition(-(test @ train.T), 10, axis=1)[:, :10]
    return f"{accuracy:.3f} / {(labels[0][nearest] == labels[1][:, None]).mean():.3f}"


def quality(name: str, documents: list[Any], labels: list[np.ndarray]) -> None:
    model = Embedding(SIZE, random_state=0).fit(documents[0])
    svd = make_pipeline(TfidfTransformer(sublinear_tf=True), TruncatedSVD(SIZE, random_state=0))
    svd.fit(model.lexicon_.corpus(documents[0]).counts)
    if name in SCORED:
        documents, labels = (
            [part[:n] for part, n in zip(both, SCORED[name], strict=True)] for both in (documents, labels)
        )
    corpora = [model.lexicon_.corpus(part) for part in documents]
    systems = {"Embedding": map(model.transform, corpora), "SVD": (svd.transform(part.counts) for part in corpora)}
    if name in WITH_TRANSFORMER:
        systems["MiniLM"] = map(encode, documents)
    print(name, *(f"{system} {scores(list(parts), labels)}" for system, parts in systems.items()), sep="; ")


def speed(name: str, documents: list[Any], labels: list[np.ndarray]) -> None:
    """From raw text. Each system takes the median of three runs."""
    texts, model = documents[0], Embedding(SIZE, random_state=0)
    corpus = model.training_corpus(texts)
    ours, theirs = (timed(lambda one=one: one.fit(corpus), 3)[1] for one in (model, LDA(SIZE, random_state=0)))
    print(f"{name}: fitting takes {ours:.2f} s, and LDA {theirs:.2f} s")
    if name in WITH_TRANSFORMER:
        words = TfidfVectorizer(sublinear_tf=True, vocabulary=sorted({word.lower() for word in model.vocabulary_}))
        svd = make_pipeline(words, TruncatedSVD(SIZE, n_iter=0)).fit(texts)
        few = texts[: max(64, 40_000 * len(texts) // sum(map(len, texts)))]
        for system, embed, part in (
            ("Embedding", model.transform, texts),
            ("SVD", svd.transform, texts),
            ("MiniLM", encode, few),
        ):
            print(f"  {system}: {len(part) / timed(lambda: embed(part), 3)[1]:,.0f} documents a second")  # noqa: B023


def tuning(name: str, documents: list[Any], labels: list[np.ndarray]) -> None:
    """Held-out accuracy before and after five passes of fine-tuning, under a linear layer."""
    model = Embedding(SIZE, random_state=0).fit(documents[0])
    train, test = (model.lexicon_.corpus(part) for part in documents)
    before = [model.transform(part) for part in (train, test)]
    fitted = LogisticRegression(C=10, max_iter=300).fit(before[0], labels[0])
    classes, codes = np.unique(labels[0], return_inverse=True)
    module, head = model.module, torch.nn.Linear(SIZE, len(classes))
    head.weight.data[-len(fitted.coef_) :], head.bias.data[-len(fitted.coef_) :] = map(
        torch.tensor, (fitted.coef_, fitted.intercept_)
    )
    optimizer, rng = torch.optim.Adam([*module.parameters(), *head.parameters()], 1e-3), np.random.default_rng(0)
    for _ in range(5):
        for rows in np.array_split(rng.permutation(len(train)), max(8, len(train) // 256)):
            batch = Counts.of(train.counts[rows])
            cells = torch.stack([batch.rows, batch.columns])
            counts = torch.sparse_coo_tensor(cells, batch.values, batch.shape, check_invariants=True)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(head(module(counts)), torch.tensor(codes[rows])).backward()
            optimizer.step()
    model.module = module
    after = [model.transform(part) for part in (train, test)]
    print(f"{name}: {scores(before, labels)}, and fine-tuned {scores(after, labels)}")


def main() -> None:
    parts = {"quality": quality, "speed": speed, "tuning": tuning}
    parser = parts_parser(__doc__, parts)
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=list(CORPORA))
    args = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    for name in args.corpora:
        data = read(args.data, name)
        for part in args.parts:
            parts[part](name, *data)


if __name__ == "__main__":
    main()
