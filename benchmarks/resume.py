"""Compare a plain run with one that is killed and resumed, shared between two ranks, sorted, or fitted in halves.

python benchmarks/resume.py DATA_FOLDER [--topics 50] [--kills 20] [--seeds 3]

The corpus is 20 Newsgroups.
"""

import argparse
import multiprocessing
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import scipy.sparse
from common import Split, read_split
from tqdm import tqdm

from torchtopics import LDA, Corpus, DataWarning, cli, load
from torchtopics.checkpoints import Checkpoint

TRAIN = Path(__file__).parents[1] / "train.py"


def train(argv: list[str]) -> None:
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process leaks
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as errors:
        status = cli.main(["train", *argv])
    sys.exit(errors.getvalue() if status else 0)


def kill_and_resume(flags: list[str], scratch: Path, n_kills: int) -> None:
    """The runs are forked after the imports, and checkpoint often, so that many kills land within a write."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torchtopics.cli.training", "torchtopics.report.tensorboard"])

    def run(folder: Path, kill_after: float | None = None) -> float:
        argv = [*flags, "--checkpoint-seconds", "0.05", "--resume", "--out", str(folder)]
        process = context.Process(target=train, args=(argv,))
        process.start()
        while process.is_alive() and not folder.exists():
            time.sleep(0.001)
        began = time.perf_counter()
        process.join(kill_after)
        process.kill()
        process.join()
        if kill_after is None and process.exitcode:
            sys.exit("A run failed.")
        return time.perf_counter() - began

    span = min(run(scratch / name) for name in ("warm", "unbroken"))
    expected, steps, differences = load(scratch / "unbroken").components_, [], []
    for number, moment in enumerate(np.sort(np.random.default_rng(0).uniform(0, span, n_kills))):
        folder = scratch / f"killed{number}"
        run(folder, moment)
        steps.append((Checkpoint(folder / "checkpoint.safetensors").record() or {"step": 0})["step"])
        run(folder)
        differences.append(np.abs(load(folder).components_ - expected).max())
    print(f"Killed {n_kills} times and resumed from steps {steps}: the topics differ by at most {max(differences):g}")


def on_two_ranks(flags: list[str], folder: Path) -> LDA:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    subprocess.run([sys.executable, *torchrun, TRAIN, *flags, "--out", folder], check=True, capture_output=True)
    return load(folder)


def compare(split: Split, flags: list[str], scratch: Path, n_topics: int, n_seeds: int) -> None:
    counts, test, labels = split.train.astype(np.float32), split.observed + split.held_out, split.labels
    Corpus(counts[np.argsort(labels, kind="stable")]).save(scratch / "sorted")
    scores: dict[str, list[float]] = {}
    for seed in range(n_seeds):
        shuffled, half = counts[np.random.default_rng(seed).permutation(len(labels))], len(labels) // 2
        scipy.sparse.save_npz(scratch / "shuffled.npz", shuffled, compressed=False)
        same = [str(scratch / "shuffled.npz"), *flags[1:], "--seed", str(seed), "--validation-docs", "0"]
        plain, stored, grown = (LDA(n_topics, random_state=seed, device="cpu") for _ in range(3))
        models = {
            "shuffled, in memory, one rank": plain.fit(shuffled),
            "two ranks": on_two_ranks(same, scratch / f"two{seed}"),
            "sorted by label, from a store": stored.fit(Corpus.read(scratch / "sorted")),
            "one half, then partial_fit": grown.fit(shuffled[:half]).partial_fit(shuffled[half:]),
        }
        for name, model in models.items():
            scores.setdefault(name, []).append(model.perplexity(test))
    base = np.mean(next(iter(scores.values())))
    for name, values in scores.items():
        print(f"{name:32} perplexity {np.mean(values):7.1f} ({np.mean(values) / base - 1:+.2%})", np.round(values))
    print(f"A step all-reduces {plain.module_.topics.table.nbytes:,} bytes.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--topics", type=int, default=50)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    split = read_split(args.data, "20newsgroups")
    with tempfile.TemporaryDirectory() as scratch:
        scipy.sparse.save_npz(f"{scratch}/train.npz", split.train, compressed=False)
        flags = [f"{scratch}/train.npz", "--topics", str(args.topics), "--device", "cpu"]
        if args.kills:
            kill_and_resume(flags, Path(scratch), args.kills)
        if args.seeds:
            compare(split, flags, Path(scratch), args.topics, args.seeds)


if __name__ == "__main__":
    main()
