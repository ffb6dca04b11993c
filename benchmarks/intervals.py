"""The sampler beside Stan, the coverage of its 80% intervals, and its memory on 20 Newsgroups.

python benchmarks/intervals.py DATA [--parts stan coverage simulated small memory] [--corpora 20] [--length 150]
    [--free-priors] [--source ap/ap.dat.gz] [--topics 20] [--models LDA GammaPoisson] [--thin N]
"""

import argparse
import resource
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from common import FILES
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from torchtopics import LDA, Corpus, DataWarning, GammaPoisson

N_DOCS, N_WORDS, N_TOPICS, SHAPE, WORD_PRIOR = 100, 144, 10, 0.8, 0.2
SMALL = [("kos", 4, 0.2, 340, 10), ("ap", 8, 0.08, 500, 12), ("stackoverflow", 10, 0.03, 600, 5)]  # K, prior, size
MODELS, TOP_WORDS = {"LDA": LDA, "GammaPoisson": GammaPoisson}, 20


def fitted(kind: type, counts: np.ndarray, length: int, seed: int, free: bool) -> LDA | GammaPoisson:
    priors = {"doc_topic_prior": SHAPE, "topic_word_prior": WORD_PRIOR}
    if kind is GammaPoisson:
        priors["doc_topic_rate"] = SHAPE * N_TOPICS / length
    return kind(N_TOPICS, random_state=seed, **({} if free else priors)).fit(counts)


def in_true_order(posterior, phi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 10%, 50% and 90% quantiles of theta and of phi."""
    doc_topics, topics = posterior.doc_topics(), posterior.topic_words()
    order = linear_sum_assignment(cdist(phi, topics[1], "cityblock"))[1]
    return doc_topics[..., order], topics[:, order]


def stan(args: argparse.Namespace) -> None:
    planted = np.load(args.data / "planted/long.npz")
    for run in ("first", "warm"):
        start = time.perf_counter()
        model = fitted(GammaPoisson, planted["counts"], 150, 0, free=False)
        middle = time.perf_counter()
        posterior = model.sample_posterior(planted["counts"])
        quantiles = in_true_order(posterior, planted["phi"])
        print(f"{run}: fit {middle - start:.2f} s, posterior {time.perf_counter() - middle:.2f} s (Stan 215 s)")
    print(posterior.verdict)
    for name, ours in zip(("theta", "phi"), quantiles, strict=True):
        theirs = planted[f"stan_{name}"]
        correlation = np.corrcoef(ours[1].ravel(), theirs[1].ravel())[0, 1]
        widths = (ours[2] - ours[0]).mean() / (theirs[2] - theirs[0]).mean()
        print(f"{name}: medians correlate with Stan's at {correlation:.4f}; mean width is {widths:.3f} of Stan's")


def coverage(args: argparse.Namespace) -> None:
    for kind in map(MODELS.get, args.models):
        covered, converged, start = [], 0, time.perf_counter()
        for seed in range(args.corpora):
            rng = np.random.default_rng(seed)
            phi = rng.dirichlet(np.full(N_WORDS, WORD_PRIOR), N_TOPICS)
            theta = rng.gamma(SHAPE, args.length / (SHAPE * N_TOPICS), (N_DOCS, N_TOPICS))
            if kind is LDA:
                theta /= theta.sum(1, keepdims=True)
            counts = rng.multinomial(args.length, theta @ phi) if kind is LDA else rng.poisson(theta @ phi)
            posterior = fitted(kind, counts, args.length, seed, args.free_priors).sample_posterior(counts)
            pairs = zip(in_true_order(posterior, phi), (theta, phi), strict=True)
            covered.append([((low <= true) & (true <= high)).mean() for (low, _, high), true in pairs])
            converged += posterior.converged
        documents, topics = np.mean(covered, 0)
        print(
            f"{kind.__name__}: 80% intervals cover {documents:.1%} of theta and {topics:.1%} of phi; {converged} of "
            f"{args.corpora} runs converged, in {(time.perf_counter() - start) / args.corpora:.1f} s each"
        )


def simulated(args: argparse.Namespace) -> None:
    """Fit a real corpus, simulate one of its size from the fit, fit that from another seed, and sample."""
    corpus = Corpus.read(args.data / args.source)
    lengths = np.asarray(corpus.counts.sum(1)).ravel().astype(int)
    for kind, seed in product(map(MODELS.get, args.models), range(args.simulations)):
        source = kind(args.topics, random_state=0).fit(corpus)
        fake = source.simulate(len(lengths), lengths, random_state=seed)
        model, start = kind(args.topics, random_state=1).fit(fake.counts), time.process_time()
        posterior = model.sample_posterior(fake.counts, thin=args.thin)
        print(f"{kind.__name__}: {time.process_time() - start:.0f} CPU s, {posterior.plan}\n  {posterior.verdict}")
        documents = posterior.doc_topics_table(truth=fake.columns[source.topic_names])
        words = posterior.topic_words_table(truth=source.components_)
        for name, table in ("documents", documents), ("words", words), ("top", words.groupby("topic").head(TOP_WORDS)):
            inside = table["true"].between(table["low"], table["high"])
            parts = inside.groupby(table["vouched"].map({True: "vouched for", False: "rough"})).mean()
            print(
                f"  {name}: {inside.mean():.1%}", *(f"{label} {share:.1%}" for label, share in parts.items()), sep="; "
            )


def small(args: argparse.Namespace) -> None:
    """Corpora of a survey's size, drawn from the topics of large real ones over their 400 commonest words."""
    for name, n_topics, prior, n_docs, length in SMALL:
        corpus = Corpus.read(args.data / FILES[name])
        phi = LDA(n_topics, random_state=0).fit(corpus).components_[:, np.argsort(-corpus.counts.sum(0).A1)[:400]]
        phi = phi / phi.sum(1, keepdims=True, dtype=float)
        for kind in map(MODELS.get, args.models):
            covered = []
            for rng in map(np.random.default_rng, range(args.corpora // 4)):
                if kind is LDA:
                    theta = rng.dirichlet(np.full(n_topics, prior), n_docs)
                    counts = rng.multinomial(1 + rng.poisson(length - 1, n_docs), theta @ phi)
                else:
                    theta = rng.gamma(prior, length / (prior * n_topics), (n_docs, n_topics))
                    counts = rng.poisson(theta @ phi)
                posterior = kind(n_topics, random_state=1).fit(counts).sample_posterior(counts, thin=args.thin)
                tables = posterior.doc_topics_table(truth=theta), posterior.topic_words_table(truth=phi)
                covered.append(
                    [*(one["true"].between(one["low"], one["high"]).mean() for one in tables), posterior.vouched.mean()]
                )
            (documents, words, vouched), own = np.mean(covered, 0), np.array(covered)[:, 0]
            print(
                f"{name}, {kind.__name__}: documents {documents:.1%} ({own.min():.0%} to {own.max():.0%}); "
                f"words {words:.1%}; {vouched:.0%} of the topics vouched for",
                flush=True,
            )


def memory(args: argparse.Namespace) -> None:
    def peak() -> str:
        return f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB"

    corpus = Corpus.read(args.data / "20newsgroups/20newsgroups.jsonl.gz")
    model = LDA(50, random_state=0).fit(corpus)
    print(f"{corpus}, 50 topics: {peak()} after the fit")
    start = time.perf_counter()
    posterior = model.sample_posterior(corpus)
    posterior.doc_topics(), posterior.topic_words()
    print(f"{posterior.plan} and all quantiles: {time.perf_counter() - start:.0f} s, {peak()}\n{posterior.verdict}")


def main() -> None:
    parts = {part.__name__: part for part in (stan, coverage, simulated, small, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds planted/, ap/ and 20newsgroups/")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--corpora", type=int, default=20, help="for each model's coverage")
    parser.add_argument("--length", type=int, default=150, help="words in a document of those corpora")
    parser.add_argument(
        "--free-priors", action="store_true", help="sample their priors, instead of giving the true ones"
    )
    parser.add_argument("--source", default="ap/ap.dat.gz", help="the corpus in DATA whose fit is simulated")
    parser.add_argument("--topics", type=int, default=20, help="of that fit")
    parser.add_argument("--simulations", type=int, default=1, help="corpora from that fit")
    parser.add_argument("--thin", type=int, help="for the simulated corpus, instead of the default")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    args = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)  # the verdicts are printed
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
