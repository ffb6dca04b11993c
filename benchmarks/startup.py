"""Time the commands' start and end on 20 Newsgroups, in units of `python -c "import torch"`.

python benchmarks/startup.py DATA_FOLDER [--parts warm first topics] [--repeats 3]
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import FILES, parts_parser, timed

TRAIN = Path(__file__).parents[1] / "train.py"
COMMAND = ["-c", "from torchtopics.cli import main; raise SystemExit(main())"]


def run(*arguments: Any, **variables: str) -> tuple[str, float]:
    """What Python printed, and its seconds. It keeps its bytecode, as an installed package does."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    command = [sys.executable, *map(str, arguments)]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True, text=True, env=environment).stdout)


def train(data: Path, out: Path, **variables: str) -> tuple[float, float]:
    """The seconds of a whole run, and those that it gives for its fit."""
    flags = "--topics", 50, "--device", "cpu", "--out", out
    printed, seconds = run(TRAIN, data / FILES["20newsgroups"], *flags, **variables)
    return seconds, float(re.findall(r"Fitted in ([\d.]+) s", printed)[0])


def one_round(data: Path, scratch: Path, parts: list[str]) -> dict[str, float]:
    seconds = {"import torch": run("-c", "import torch")[1]}
    whole, fit = train(data, scratch / "warm")
    seconds |= {"train.py": whole, "its fit": fit, "train.py less its fit": whole - fit}
    if "first" in parts:
        seconds["added by an empty numba cache"] = (
            train(data, scratch / "first", NUMBA_CACHE_DIR=str(scratch))[0] - whole
        )
    if "topics" in parts:
        seconds["torchtopics topics"] = run(*COMMAND, "topics", scratch / "warm")[1]
    return seconds


if __name__ == "__main__":
    parser = parts_parser(__doc__, ["warm", "first", "topics"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        train(arguments.data, Path(folder, "unmeasured"))
        rounds = [one_round(arguments.data, Path(folder, str(n)), arguments.parts) for n in range(arguments.repeats)]
    medians = {name: statistics.median(seconds[name] for seconds in rounds) for name in rounds[0]}
    for name, seconds in medians.items():
        print(f"{name:32} {seconds:5.2f} s {seconds / medians['import torch']:5.2f} imports")
