"""Fit each of the four further models beside its peers.

python benchmarks/family.py DATA_FOLDER [--models pachinko ...]

Perplexity is of the test documents' held-out halves, from each system's own proportions for the other halves.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special
from common import parts_parser, read_split, sample_topics, timed, token_lists

from torchtopics import PLSA, NaiveBayes, Pachinko, UnigramMixture


def perplexity(counts: Any, doc_topics: np.ndarray, topics: np.ndarray) -> float:
    cells, sizes = counts.tocoo(), topics.sum(1)
    rates = np.einsum("ik,ki->i", doc_topics[cells.row], topics[:, cells.col]) / (doc_topics @ sizes + 1e-30)[cells.row]
    return float(np.exp(-cells.data @ np.log(rates + 1e-12) / cells.data.sum()))


def show(title: str, ours: tuple[float, float], peer_name: str, peer: tuple[float, float]) -> None:
    print(
        f"{title}\n  torchtopics {ours[0]:8.2f} s {ours[1]:10,.1f}\n  {peer_name:11} {peer[0]:8.2f} s {peer[1]:10,.1f}"
    )
    print(f"  {peer[0] / ours[0]:.1f} times as fast, at {ours[1] / peer[1]:.3f} of the perplexity", flush=True)


def pachinko(data: Path) -> None:
    """The peer takes 500 sweeps, and averages five samples of its topics."""
    import tomotopy

    train, observed, held_out, _ = read_split(data, "ap")
    model, seconds = timed(lambda: Pachinko(50, n_super_topics=5, random_state=0, device="cpu").fit(train), 3)
    peer = tomotopy.PAModel(k1=5, k2=50, eta=0.05, seed=1)
    topics, peer_seconds = sample_topics(peer, train, 50)
    # One inference is one sample, so the mean of several is fairer to it.
    documents = [peer.make_doc(tokens or ["0"]) for tokens in token_lists(observed)]
    inferred = np.mean([[found[1] for found in peer.infer(documents, 100 + 5 * i)[0]] for i in range(10)], 0)
    ours = seconds, perplexity(held_out, model.transform(observed), model.components_)
    show("Pachinko, AP, 5 x 50", ours, "tomotopy", (peer_seconds, perplexity(held_out, inferred, topics)))


def unigram_mixture(data: Path) -> None:
    """The peer is GSDMM, a Gibbs sampler on one thread, with its default 30 sweeps and our word prior's mean."""
    import topica

    for name in ("stackoverflow", "20newsgroups"):
        train, observed, held_out, _ = read_split(data, name)
        model, seconds = timed(lambda train=train: UnigramMixture(20, random_state=0, device="cpu").fit(train), 3)
        peer = topica.GSDMM(20, beta=float(model.topic_word_prior_.mean()))
        corpus = topica.Corpus.from_documents(token_lists(train))
        peer_seconds = timed(lambda peer=peer, corpus=corpus: peer.fit(corpus, progress=False))[1]
        topics = np.full((peer.num_topics, train.shape[1]), 1e-12)
        topics[:, np.array(peer.vocabulary, int)] = peer.topic_word
        posterior = scipy.special.softmax(observed @ np.log(topics).T + np.log(peer.doc_topic.mean(0)), 1)
        ours = seconds, perplexity(held_out, model.transform(observed), model.components_)
        show(f"UnigramMixture, {name}, K = 20", ours, "topica", (peer_seconds, perplexity(held_out, posterior, topics)))


def plsa(data: Path) -> None:
    """NMF under the KL loss is PLSA. Both maximise the training likelihood, so that is what they are scored by."""
    from sklearn.decomposition import NMF

    train = read_split(data, "ap").train
    model, seconds = timed(lambda: PLSA(50, random_state=0, device="cpu").fit(train), 3)
    peer = NMF(50, beta_loss="kullback-leibler", solver="mu", init="nndsvda", random_state=0)
    scores, peer_seconds = timed(lambda: peer.fit_transform(train.astype(np.float32)))
    ours = seconds, perplexity(train, model.transform(train), model.components_)
    theirs = peer_seconds, perplexity(train, scores, peer.components_)
    show("PLSA, AP, K = 50, training perplexity", ours, "sklearn NMF", theirs)


def naive_bayes(data: Path) -> None:
    from sklearn.naive_bayes import MultinomialNB

    train, observed, held_out, labels = read_split(data, "20newsgroups")
    model, seconds = timed(lambda: NaiveBayes(topic_word_prior=0.1, device="cpu").fit(train, labels), 5)
    peer, peer_seconds = timed(lambda: MultinomialNB(alpha=0.1).fit(train, labels), 5)
    ours = seconds, perplexity(held_out, model.predict_proba(observed), model.components_)
    theirs = peer_seconds, perplexity(held_out, peer.predict_proba(observed), np.exp(peer.feature_log_prob_))
    show("NaiveBayes, 20newsgroups", ours, "sklearn", theirs)
    counts = scipy.sparse.vstack([train, observed + held_out])
    difference = np.abs(model.predict_proba(counts) - peer.predict_proba(counts)).max()
    print(f"  probabilities differ by at most {difference:.1e}")


def main() -> None:
    races = {"pachinko": pachinko, "unigram-mixture": unigram_mixture, "plsa": plsa, "naive-bayes": naive_bayes}
    arguments = parts_parser(__doc__, races, "--models").parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.models:
        races[name](arguments.data)


if __name__ == "__main__":
    main()
