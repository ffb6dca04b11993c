"""Time each way of using torchtopics on a small and a large corpus, beside a peer where there is one.

python benchmarks/interfaces.py DATA_FOLDER [--parts python commands embedding kernels]
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import scipy.sparse
import torch
from common import CORES, FILES, parts_parser, read_split, timed
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neighbors import NearestNeighbors

from torchtopics import LDA, Corpus, load
from torchtopics.inference.elbo import elbo_terms
from torchtopics.models.encoder import N_SWEEPS, SweepEncoder
from torchtopics.models.randomness import seeded
from torchtopics.ops import Counts, cpu, simd, threads

SMALL, LARGE = "gadarian/gadarian.csv", FILES["20newsgroups"]
COMMAND = [sys.executable, "-c", "from torchtopics.cli import main; raise SystemExit(main())"]
PEER_SCRIPT = """
import gzip, json, sys, numpy, tomotopy
from sklearn.feature_extraction.text import CountVectorizer
texts = [json.loads(line)["text"] for line in gzip.open(sys.argv[1])]
model = tomotopy.LDAModel(k=50, eta=0.05, seed=1)
for row in CountVectorizer(stop_words="english", min_df=5, max_df=0.3, token_pattern="[a-z]{3,}").fit_transform(texts):
    model.add_doc(numpy.repeat(row.indices, row.data).astype(str).tolist())
model.train(500, workers=int(sys.argv[2]))
"""


def show(name: str, work: Callable[[], Any], repeats: int = 3, **peer: Callable[[], Any]) -> None:
    seconds = timed(work, repeats)[1]
    line = f"  {name:40} {seconds:9.4f} s"
    for peer_name, peer_work in peer.items():
        peer_seconds = timed(peer_work, repeats if seconds < 0.1 else 1)[1]
        line += f"   {peer_name} {peer_seconds:.4f} s, {peer_seconds / seconds:.1f} times as long"
    print(line, flush=True)


def run(*command: Any) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def python(data: Path, scratch: Path) -> None:
    for name, n_topics in (SMALL, 5), (LARGE, 50):
        print(f"{name}, K = {n_topics}")
        python_on(data / name, n_topics, scratch)


def python_on(path: Path, n_topics: int, scratch: Path) -> None:
    corpus, model = Corpus.read(path), LDA(n_topics, random_state=0, device="cpu")
    texts, test = list(corpus.texts), corpus[::10]
    show("Corpus.read", lambda: Corpus.read(path), counting=lambda: CountVectorizer(min_df=2).fit_transform(texts))
    show("fit from texts", lambda: model.fit(texts))
    logged = LDA(n_topics, random_state=0, device="cpu", log_dir=scratch / "log")
    show("fit from counts, logged", lambda: logged.fit(corpus))
    show("fit from counts", lambda: model.fit(corpus))
    model.save(scratch / "model")
    show("load", lambda: load(scratch / "model", "cpu"))
    show("evaluate a tenth", lambda: model.evaluate(test))
    show("select among K/2, K and 2K", lambda: model.select(corpus, [n_topics // 2, n_topics, 2 * n_topics]), 1)
    show("report", lambda: model.report(scratch / "report.html", corpus))
    show("recommend for a tenth", lambda: model.recommend(test.counts))
    show(
        "similar, embedding the corpus too",
        lambda: model.similar(0, corpus),
        sklearn=lambda: (
            NearestNeighbors(n_neighbors=10, metric="cosine").fit(corpus.counts).kneighbors(corpus.counts[0])
        ),
    )


def commands(data: Path, scratch: Path) -> None:
    show("torchtopics --help", lambda: run(*COMMAND, "--help"))
    for name, n_topics in (SMALL, 5), (LARGE, 50):
        print(f"{name}, K = {n_topics}")
        commands_on(data / name, n_topics, scratch / str(n_topics))


def commands_on(path: Path, n_topics: int, out: Path) -> None:
    train = [sys.executable, Path(__file__).parents[1] / "train.py", path, "--topics", n_topics, "--device", "cpu"]
    run(*train, "--out", out)
    peer = {"script": lambda: run(sys.executable, "-c", PEER_SCRIPT, path, CORES)} if n_topics == 50 else {}
    show("train.py, from start to report", lambda: run(*train, "--out", tempfile.mkdtemp(dir=out)), **peer)
    show("topics", lambda: run(*COMMAND, "topics", out), 1)
    show("embed", lambda: run(*COMMAND, "embed", out, path, "--out", out / "again.parquet"), 1)
    show("evaluate", lambda: run(*COMMAND, "evaluate", out, path), 1)
    show("report", lambda: run(*COMMAND, "report", out), 1)


def embedding(data: Path, scratch: Path) -> None:
    corpus = Corpus.read(data / LARGE)
    model, counts = LDA(50, random_state=0, device="cpu").fit(corpus), corpus.counts
    peer = LatentDirichletAllocation(50, max_iter=5, n_jobs=CORES, random_state=0).fit(counts)
    show("transform 18,846 rows of counts", lambda: model.transform(counts), 5, sklearn=lambda: peer.transform(counts))
    show("the same, refined", lambda: model.transform(counts, refine=True))
    texts = [" ".join(words[:150]) for words in map(str.split, corpus.texts) if len(words) >= 150]
    each = iter(texts)
    show("transform one new 150-word text", lambda: model.transform([next(each)]), 1000)
    million = (texts * 200)[:1_000_000]
    show("transform a million such texts", lambda: model.transform(million), 1)

    split = read_split(data, "20newsgroups")
    model, test = LDA(50, random_state=0, device="cpu").fit(split.train), split.observed + split.held_out
    print(f"  perplexity {model.perplexity(test):.0f}, and refined {model.perplexity(test, refine=True):.0f}")
    for name in ("trained", "starting"):
        with torch.no_grad(), seeded(0, model.module_.device):
            likelihood, divergence = elbo_terms(model.module_, Counts.of(test))
        print(f"  held-out ELBO per token with the {name} encoder {(likelihood - divergence) / test.sum():.3f}")
        model.module_.encoder = SweepEncoder()
    tenfold = scipy.sparse.vstack([split.train] * 10)
    show("fit", lambda: model.fit(split.train), tenfold=lambda: model.fit(tenfold))


@threads.kernel
def multiply_adds(rounds: int, out: Any) -> None:
    """Twelve independent chains in registers, which is as many operations as a core can do."""
    x = simd.load(simd.address(out), 0)
    a, b, c, d, e, f = x + 1, x + 2, x + 3, x + 4, x + 5, x + 6
    g, h, i, j, k, m = x + 7, x + 8, x + 9, x + 10, x + 11, x + 12
    for _ in range(rounds):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
        g, h, i, j, k, m = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, m * x + x
    simd.store(simd.address(out), 16, a + b + c + d + e + f + g + h + i + j + k + m)


@patch.object(LDA.module_class, "searches", False)
def kernels(data: Path, scratch: Path) -> None:
    """In a fit without the search, whose steps are all alike."""
    rounds, out = 50_000_000, np.full(32, 0.5, np.float32)
    limit = CORES * rounds * 12 * 32 / timed(lambda: multiply_adds(rounds, out), 3)[1]
    print(f"  the cores' limit is {limit / 1e9:.0f} GFLOP/s")
    counts, launch, inside = read_split(data, "20newsgroups").train, cpu.launch, Counter()

    def clocked(kernel: Any, *arguments: Any) -> None:
        began = time.perf_counter()
        launch(kernel, *arguments)
        inside[kernel.__name__] += time.perf_counter() - began

    for n_topics in (50, 200):
        model = LDA(n_topics, random_state=0, device="cpu").fit(counts)
        inside.clear()
        with patch.object(cpu, "launch", clocked):
            seconds = timed(lambda model=model: model.fit(counts))[1]
        # A sweep is two multiply-adds for each non-zero and topic. The update reads and writes the whole table.
        useful = 15 * counts.nnz * N_SWEEPS * 4 * n_topics / inside["encode"]
        moved = 240 * 2 * model.module_.topics.table.nbytes / inside["update"]
        table = np.ones(model.module_.topics.table.shape, np.float32)
        streamed = CORES * 2 * table.nbytes / timed(lambda table=table: np.negative(table, table), 9)[1]
        print(
            f"  K = {n_topics}: {seconds:.2f} s, {1 - inside.total() / seconds:.0%} outside the kernels. "
            f"Sweeps: {inside['encode']:.2f} s, {useful / 1e9:.0f} GFLOP/s, {useful / limit:.0%} of the limit. "
            f"Update: {inside['update']:.2f} s, {moved / 1e9:.0f} GB/s, {moved / streamed:.0%} of a bare pass's."
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (python, commands, embedding, kernels)}
    arguments = parts_parser(__doc__, parts).parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        print(f"\n{part}")
        with tempfile.TemporaryDirectory() as folder:
            parts[part](arguments.data, Path(folder))
