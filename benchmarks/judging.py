"""Check coherence, the choice of K, search and recommendation against gensim, planted truth and baselines.

python benchmarks/judging.py DATA_FOLDER [--only coherence select similar recommend]
"""

import argparse
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import scipy.sparse

from torchtopics import LDA, Corpus, GammaPoisson
from torchtopics.evaluation.coherence import Cooccurrence, npmi
from torchtopics.evaluation.selection import split
from torchtopics.evaluation.windows import sliding_windows

_WINDOWED_POSTS = 1000  # gensim takes minutes to slide a window over all of them


def coherence(corpus: Corpus, model: LDA) -> None:
    from gensim.corpora import Dictionary
    from gensim.models import CoherenceModel
    from gensim.topic_coherence.text_analysis import WordOccurrenceAccumulator

    dictionary, vocabulary = Dictionary(), np.array(model.vocabulary_, object)
    dictionary.token2id = {word: column for column, word in enumerate(vocabulary)}
    topics = model.top_words(10)
    top = np.array([[dictionary.token2id[word] for word in topic] for topic in topics])

    def peer(measure: str, texts: list, window: int, topics: list = topics) -> tuple[np.ndarray, float]:
        began = time.perf_counter()
        options = {"coherence": measure, "window_size": window, "processes": 1}
        scores = CoherenceModel(topics=topics, texts=texts, dictionary=dictionary, **options).get_coherence_per_topic()
        return np.array(scores), time.perf_counter() - began

    # A window longer than any document makes gensim count documents too.
    bags = [vocabulary[row].tolist() for row in np.split(corpus.counts.indices, corpus.counts.indptr[1:-1])]
    began = time.perf_counter()
    npmi(top, corpus.counts)
    seconds = time.perf_counter() - began
    pairs = Cooccurrence(top).add(corpus.counts)
    for measure, ours in (("c_npmi", pairs.npmi()), ("u_mass", pairs.umass()), ("c_v", pairs.c_v())):
        theirs, peer_seconds = peer(measure, bags, len(vocabulary) + 1)
        gap = np.abs(ours - theirs).max()
        print(f"{measure} by document: {ours.mean():.4f}, gensim {theirs.mean():.4f}, largest gap in a topic {gap:.1e}")
        if measure == "c_npmi":
            print(f"  {seconds:.3f} s, gensim {peer_seconds:.2f} s, ratio {peer_seconds / seconds:.0f}")

    texts = list(corpus[:: len(corpus) // _WINDOWED_POSTS].texts)
    words = [[vocabulary[column] for _, column in model.lexicon_.tokens(text) if column >= 0] for text in texts]
    slide = WordOccurrenceAccumulator._slide_window
    for measure, window, score in (("c_npmi", 10, Cooccurrence.npmi), ("c_v", 110, Cooccurrence.c_v)):
        pairs = Cooccurrence(top)
        for block in sliding_windows(texts, model.lexicon_, top, window):
            pairs.add(block)
        whole = np.flatnonzero(pairs.pairs.diagonal(axis1=1, axis2=2).all(1))  # gensim has no score for the others
        kept = [topics[k] for k in whole]
        # gensim drops a word when one copy of it leaves the window, though another may still be inside.
        with patch.object(WordOccurrenceAccumulator, "_slide_window", lambda self, run, _: slide(self, run, object())):
            recounted = peer(measure, words, window, kept)[0].mean()
        print(
            f"{measure} in windows of {window}: {score(pairs)[whole].mean():.4f}, gensim "
            f"{peer(measure, words, window, kept)[0].mean():.4f}, gensim counting each window afresh {recounted:.4f}"
        )


def select() -> None:
    for true in (10, 40):
        sizes, found = [round(true * part) for part in (0.25, 0.5, 0.7, 0.9, 1, 1.1, 1.3, 1.5, 2)], []
        for seed in range(3):
            rng = np.random.default_rng(seed)
            chances = rng.dirichlet(np.full(true, 0.1), 2000) @ rng.dirichlet(np.full(1000, 0.05), true)
            counts = scipy.sparse.csr_matrix(rng.multinomial(100, chances))
            found.append(LDA(random_state=seed).select(counts, sizes).recommended)
        print(f"select among {sizes} on three planted corpora with K = {true}: {found}")


def similar(corpus: Corpus, model: LDA) -> None:
    labels, queries = corpus.columns["label"].to_numpy(), np.flatnonzero(np.diff(corpus.counts.indptr))[::4]
    near = model.similar(corpus[queries], corpus, 11)
    near = near[near["row"] != queries[near["query"]]].groupby("query").head(10)
    agreeing = np.mean(labels[near["row"]] == labels[queries[near["query"]]])
    print(f"similar, for {len(queries):,} posts: {agreeing:.1%} of the ten nearest share the label")


def recommend(corpus: Corpus) -> None:
    rng = np.random.default_rng(0)
    tastes = rng.dirichlet(0.1 * 2000 * rng.dirichlet(np.ones(2000)) + 1e-3, 20)
    table = Corpus(scipy.sparse.csr_matrix(rng.poisson(rng.gamma(0.2, 10, (5000, 20)) @ tastes), dtype=np.float32))
    for name, data, n_topics in (("a planted table", table, 20), ("20 Newsgroups", corpus, 50)):
        train, test = split(data)
        scores = GammaPoisson(n_topics, weighting="binary", random_state=0).fit(train).evaluate(test)
        for key in ("precision_at_10", "ndcg_at_10"):
            print(f"recommend on {name}: {key} {scores[key]:.3f}, popularity {scores[f'popular_{key}']:.3f}")


def main() -> None:
    parts = {
        "coherence": lambda: coherence(corpus, model),
        "select": select,
        "similar": lambda: similar(corpus, model),
        "recommend": lambda: recommend(corpus),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds 20newsgroups/")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    corpus = Corpus.read(args.data / "20newsgroups/20newsgroups.jsonl.gz")
    model = LDA(50, random_state=0).fit(corpus)
    for name in args.only:
        parts[name]()


if __name__ == "__main__":
    main()
