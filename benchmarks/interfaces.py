"""Time each way of using torchtopics on a small and a large corpus, beside a peer where there is one.

python benchmarks/interfaces.py DATA_FOLDER [--parts python commands embedding scaling]
"""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import scipy.sparse
import torch
from common import CORES, FILES, parts_parser, read_split, timed
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neighbors import NearestNeighbors

from torchtopics import LDA, Corpus, load
from torchtopics.inference.elbo import elbo_terms
from torchtopics.models.encoder import SweepEncoder
from torchtopics.models.randomness import seeded
from torchtopics.ops import Counts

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
        "similar",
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


def scaling(data: Path, scratch: Path) -> None:
    """Fits of 20 Newsgroups on one thread and on all, and with ten times the topics."""
    split = read_split(data, "20newsgroups")
    LDA(200, effort=0.1, device="cpu").fit(split.train[:2000])
    for n_topics, effort, n_threads in [(50, 1, 1), *((k, e, CORES) for e in (1, 0.2) for k in (50, 100, 1000))]:
        torch.set_num_threads(n_threads)
        model = LDA(n_topics, effort=effort, random_state=0, device="cpu")
        seconds = timed(lambda model=model: model.fit(split.train), 1 if n_topics > 100 else 5)[1]
        perplexity = model.perplexity(split.observed + split.held_out)
        print(f"  K = {n_topics}, effort {effort}, {n_threads} threads: {seconds:.2f} s, perplexity {perplexity:.0f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (python, commands, embedding, scaling)}
    arguments = parts_parser(__doc__, parts).parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        print(f"\n{part}")
        with tempfile.TemporaryDirectory() as folder:
            parts[part](arguments.data, Path(folder))
