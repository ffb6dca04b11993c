"""Train and embed planted stores of two sizes, and print the time a pass and the memory. Linux only.

python benchmarks/scale.py SCRATCH_FOLDER [--tokens 300_000_000]

It needs 3 GB of disk, and 5 GB of memory to draw the larger store. Memory of its own is the peak of RssAnon, which
leaves out the mapped store: the system takes those pages back when it needs them.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse
from scipy.optimize import linear_sum_assignment

from torchtopics import Corpus, load
from torchtopics.checkpoints import Checkpoint

N_WORDS, N_TOPICS, LENGTH, PIECE = 50_000, 50, 200, 25_000
TRAIN = Path(__file__).parents[1] / "train.py"


def plant(folder: Path, n_documents: int) -> np.ndarray:
    """Write a store drawn from LDA, and return its topics. Each is a bag of words, so a draw is one look-up."""
    rng = np.random.default_rng(0)
    zipf = 1 / np.arange(10, 10 + N_WORDS)
    bags = np.array(
        [rng.permutation(N_WORDS)[rng.choice(N_WORDS, 1 << 16, p=zipf / zipf.sum())] for _ in range(N_TOPICS)]
    )
    pieces = []
    for first in range(0, n_documents, PIECE):
        size = min(PIECE, n_documents - first)
        topic_counts = rng.multinomial(LENGTH, rng.dirichlet(np.full(N_TOPICS, 0.1), size))
        topics = np.tile(np.arange(N_TOPICS), size).repeat(topic_counts.ravel())
        words = np.sort(bags[topics, rng.integers(1 << 16, size=len(topics))].astype(np.int32).reshape(size, LENGTH))
        cells = np.ones(words.size, np.float32), words.ravel(), np.arange(size + 1) * LENGTH
        pieces.append(scipy.sparse.csr_matrix(cells, (size, N_WORDS)))
        pieces[-1].sum_duplicates()
    Corpus(scipy.sparse.vstack(pieces, "csr")).save(folder)
    return np.array([np.bincount(bag, minlength=N_WORDS) / len(bag) for bag in bags])


def measure(*command: object) -> tuple[str, float, float]:
    """A Python command's output, its seconds, and its peak memory in GB."""
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, *map(str, command)], stdout=log, stderr=log)
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.01)
        log.seek(0)
        output = log.read()
    if process.returncode:
        sys.exit(output)
    return output, time.perf_counter() - began, peak * 1024 / 1e9


def figures(folder: Path, n_tokens: int) -> dict[str, float]:
    store, run = folder / "store", folder / "run"
    topics = plant(store, n_tokens // LENGTH)
    output, _, training = measure(TRAIN, store, "--topics", N_TOPICS, "--device", "cpu", "--out", run)
    embed = "import sys; from torchtopics.cli import main; sys.exit(main())"
    _, embed_seconds, embedding = measure("-c", embed, "embed", run, store, "--out", folder / "embeddings.npy")
    schedule = Checkpoint(run / "checkpoint.safetensors").record()["schedule"]
    passes, seconds = schedule["n_steps"] / schedule["n_batches"], float(re.search(r"Fitted in (\S+) s", output)[1])
    distances = np.array([np.abs(topics - fitted).sum(1) / 2 for fitted in load(run, "cpu").components_])
    return {
        "million tokens": n_tokens / 1e6,
        "passes": passes,
        "seconds to fit": seconds,
        "seconds a pass": seconds / passes,
        "GB to train": training,
        "seconds to embed": embed_seconds,
        "GB to embed": embedding,
        "median distance to planted": float(np.median(distances[linear_sum_assignment(distances)])),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", help="a folder on a disk, not in memory")
    parser.add_argument("--tokens", type=int, default=300_000_000)
    args = parser.parse_args()
    results = []
    for n_tokens in (args.tokens // 10, args.tokens):
        with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
            results.append(figures(Path(folder), n_tokens))
    print(f"{'':28}{'a tenth':>10}{'whole':>10}{'ratio':>10}")
    for name, small in results[0].items():
        print(f"{name:28}{small:10.2f}{results[1][name]:10.2f}{results[1][name] / small:10.2f}")


if __name__ == "__main__":
    main()
