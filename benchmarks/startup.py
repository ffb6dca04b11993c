"""Time what the commands spend around their work on 20 Newsgroups, in units of `python -c "import torch"`.

python benchmarks/startup.py DATA_FOLDER [--repeats 5]

The fit that `train.py` prints includes loading the kernels, TensorBoard and the checkpoint. A bare fit has none.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import FILES, timed

from torchtopics import LDA, Corpus

TRAIN = Path(__file__).parents[1] / "train.py"
COMMAND = ["-c", "from torchtopics.cli import main; raise SystemExit(main())"]
N_TOPICS = 50


def run(*arguments: Any, **variables: str) -> tuple[str, float]:
    """What Python printed, and its seconds. It keeps its bytecode, as an installed package does."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    command = [sys.executable, *map(str, arguments)]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True, text=True, env=environment).stdout)


def train(path: Path, out: Path, **variables: str) -> tuple[float, float]:
    """The seconds of a whole run, and those that it prints for its fit."""
    printed, seconds = run(TRAIN, path, "--topics", N_TOPICS, "--device", "cpu", "--out", out, **variables)
    return seconds, float(re.findall(r"Fitted in ([\d.]+) s", printed)[0])


def one_round(path: Path, corpus: Corpus, scratch: Path) -> dict[str, float]:
    """Two imports stand about the warm run, since a machine's speed drifts."""
    before = run("-c", "import torch")[1]
    whole, fit = train(path, scratch / "warm")
    return {
        "import torch": (before + run("-c", "import torch")[1]) / 2,
        "train.py": whole,
        "  less the fit that it prints": whole - fit,
        "  less a bare fit in Python": whole
        - timed(lambda: LDA(N_TOPICS, random_state=0, device="cpu").fit(corpus))[1],
        "  added by an empty numba cache": train(path, scratch / "first", NUMBA_CACHE_DIR=str(scratch))[0] - whole,
        "torchtopics topics": run(*COMMAND, "topics", scratch / "warm")[1],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    path = arguments.data / FILES["20newsgroups"]
    corpus = Corpus.read(path)
    LDA(N_TOPICS, effort=0.2, device="cpu").fit(corpus)
    with tempfile.TemporaryDirectory() as folder:
        train(path, Path(folder, "unmeasured"))
        rounds = [one_round(path, corpus, Path(folder, str(n))) for n in range(arguments.repeats)]
    for name in rounds[0]:
        seconds = statistics.median(one[name] for one in rounds)
        imports = statistics.median(one[name] / one["import torch"] for one in rounds)
        print(f"{name:34}{seconds:5.2f} s {imports:5.2f} imports")
