"""Fit LDA beside gensim, scikit-learn, tomotopy and topica, and score every system's topics by one rule.

python benchmarks/peers.py DATA_FOLDER [--parts curves table] [--plot FILE]

`curves` draws held-out perplexity against time on 20 Newsgroups. `table` races the two samplers on each corpus.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import CORES, Split, parts_parser, read_split, sample_topics, timed, token_lists

from torchtopics import LDA, GammaPoisson
from torchtopics.evaluation.coherence import npmi
from torchtopics.evaluation.completion import log_likelihood
from torchtopics.figures import new_figure
from torchtopics.models.lda import LDAModel
from torchtopics.ops import Counts

CASES = [("20newsgroups", 50), ("20newsgroups", 200), ("imdb", 100), ("ap", 50), ("ap", 500), ("kos", 50)]
CASES += [("stackoverflow", 20), ("livedoor", 30)]
Fit = tuple[np.ndarray, float]  # K x V topics, and seconds


def ours(counts: Any, n_topics: int, effort: float = 1, seed: int = 0, kind: type = LDA) -> Fit:
    model, seconds = timed(lambda: kind(n_topics, effort=effort, random_state=seed, device="cpu").fit(counts))
    return model.components_, seconds


def tomotopy(counts: Any, n_topics: int, sweeps: int = 500) -> Fit:
    from tomotopy import LDAModel

    return sample_topics(LDAModel(k=n_topics, eta=0.05, seed=1), counts, n_topics, sweeps)


def topica(counts: Any, n_topics: int, sweeps: int = 300) -> Fit:
    from topica import LDA, Corpus

    corpus, topics = Corpus.from_documents(token_lists(counts)), np.zeros((n_topics, counts.shape[1]))
    peer = LDA(n_topics, num_threads=CORES, beta=0.05, optimize_interval=10, burn_in=20)
    _, seconds = timed(
        lambda: peer.fit(corpus, iters=sweeps, sample_interval=10, keep_theta_draws=False, progress=False)
    )
    topics[:, np.array(peer.vocabulary, int)] = peer.topic_word
    return topics, seconds


def gensim(counts: Any, n_topics: int, passes: int) -> Fit:
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    counts = counts[np.random.default_rng(0).permutation(counts.shape[0])]  # it learns online, and files are sorted
    corpus, words = list(Sparse2Corpus(counts, documents_columns=False)), dict(enumerate(range(counts.shape[1])))
    peer, seconds = timed(lambda: LdaModel(corpus, n_topics, words, passes=passes, eval_every=None, random_state=0))
    return peer.get_topics(), seconds


def scikit_learn(counts: Any, n_topics: int, passes: int) -> Fit:
    from sklearn.decomposition import LatentDirichletAllocation

    peer = LatentDirichletAllocation(n_topics, max_iter=passes, n_jobs=CORES, random_state=0)
    return timed(lambda: peer.fit(counts).components_)


@torch.no_grad()
def score(split: Split, topics: np.ndarray, seconds: float) -> dict[str, float]:
    """Only the topics count. Documents are folded in to convergence, under the best of a few priors."""
    module, halves = LDAModel(*topics.shape), (Counts.of(split.observed), Counts.of(split.held_out))
    module.topics.assign(torch.from_numpy(topics.T / topics.sum(1) + 1e-12))
    module.doc_topic_prior.fill_(2 / len(topics))
    usage, likelihoods = module(halves[0], refine=True).mean(0), []
    for total in (0.5, 1, 2, 4, 8, 16):
        module.doc_topic_prior.copy_(total * usage)
        likelihoods.append(log_likelihood(module, [halves], refine=True))
    top = module.topics.top_words(10).numpy()
    return {
        "seconds": seconds,
        "perplexity": float(np.exp(-max(likelihoods))),
        "npmi": float(npmi(top, split.train) @ usage.numpy()),
        "diversity": len(np.unique(top)) / top.size,
    }


def curves(arguments: argparse.Namespace) -> None:
    split, (figure, (axes,)) = read_split(arguments.data, "20newsgroups"), new_figure(panel_size=(7, 4))
    ours(split.train[:200], 50)
    budgets = {ours: (0.2, 0.5, 1, 3, 10), tomotopy: (60, 160, 500), topica: (40, 100, 300)}
    for system, amounts in (budgets | {scikit_learn: (2, 5, 10), gensim: (1, 3, 10)}).items():
        name = "torchtopics" if system is ours else system.__name__.replace("_", "-")
        scores = pd.DataFrame([score(split, *system(split.train, 50, amount)) for amount in amounts], amounts)
        print(f"\n{name}\n{scores.round(3)}", flush=True)
        axes.plot("seconds", "perplexity", "o-", data=scores, label=name, linewidth=2.5 if system is ours else 1.2)
    axes.set(xscale="log", xlabel="seconds to fit", ylabel="held-out perplexity (lower is better)")
    axes.set_title(f"20 Newsgroups, 50 topics, {CORES} CPU cores")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(frameon=False)
    figure.savefig(arguments.plot, dpi=110)


def table(arguments: argparse.Namespace) -> None:
    """Our figures are medians over three seeds."""
    for name, n_topics in CASES:
        split, rows = read_split(arguments.data, name), {}
        ours(split.train[:200], n_topics)
        for label, kind, effort in ("LDA", LDA, 1), ("GammaPoisson", GammaPoisson, 1), ("LDA, effort 0.2", LDA, 0.2):
            fits = (ours(split.train, n_topics, effort, seed, kind) for seed in range(3))
            rows[label] = pd.DataFrame(score(split, *fit) for fit in fits).median().to_dict()
        rows |= {peer.__name__: score(split, *peer(split.train, n_topics)) for peer in (tomotopy, topica)}
        scores = pd.DataFrame(rows).T
        scores["ratio"] = scores["seconds"].iloc[3:].min() / scores["seconds"]
        print(f"\n{name}, K = {n_topics}, {split.train.sum():,} tokens\n{scores.round(3)}", flush=True)


if __name__ == "__main__":
    parts = {"curves": curves, "table": table}
    parser = parts_parser(__doc__, parts)
    parser.add_argument("--plot", default=Path(__file__).parents[1] / "docs/images/race.png")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        parts[part](arguments)
