"""A config that lists several values: a run for each combination, in the folders of one folder."""

import argparse
import hashlib
import math
import os
import re
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

from torchtopics.cli import sources, tables
from torchtopics.cli.config import Alternatives, write_config
from torchtopics.cli.terminal import say
from torchtopics.errors import InputError
from torchtopics.formats.outputs import quoted

MAX_RUNS = 100
SWEEP, SUMMARY = "sweep.yaml", "runs.csv"
_FIGURES = {"perplexity/validation": "perplexity", "elbo/train": "elbo"}
_NAME_CHARACTERS = 120


def swept(arguments: argparse.Namespace) -> dict[str, Alternatives]:
    return {name: values for name, values in vars(arguments).items() if isinstance(values, Alternatives)}


def sweep(arguments: argparse.Namespace, train: Callable[[argparse.Namespace, bool], int]) -> int:
    """Call `train` with each run's arguments, and whether it is the first. Returns the exit status."""
    from torchtopics.cli.folders import RunFolder
    from torchtopics.formats.files import staged

    runs = _combinations(arguments)
    name = f"{sources.short_name(arguments.data or 'demo')}-sweep"
    folder = _checked(Path(arguments.out), arguments.resume) if arguments.out else RunFolder.new(name).path
    with staged(folder / SWEEP) as stage:
        write_config(stage, arguments)
    status = 1
    try:
        for number, (name, settings) in enumerate(runs.items(), 1):
            say(f"\nRun {number} of {len(runs)}: {name}")
            status = 1
            if status := train(
                argparse.Namespace(**vars(arguments) | settings | {"out": str(folder / name)}), number == 1
            ):
                return status
    finally:
        if status and list(folder.iterdir()) == [folder / SWEEP]:  # nothing was trained, so nothing is left behind
            (folder / SWEEP).unlink()
            if not arguments.out:
                folder.rmdir()
        elif status:
            say(f"To go on with all the runs, give --resume --out {quoted(folder)}")
    _summarize(folder, {name: (settings, RunFolder(folder / name).result() or {}) for name, settings in runs.items()})
    return 0


def _combinations(arguments: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Each run's own settings, by the name of its folder."""
    lists = swept(arguments)
    if (count := math.prod(map(len, lists.values()))) > MAX_RUNS:
        raise InputError(
            f"The values of {', '.join(lists)} make {count:,} runs, and the limit is {MAX_RUNS}. List fewer."
        )
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError(f"Under torchrun, a config gives one run. Give {', '.join(lists)} one value.")
    if arguments.data is not None and not sources.can_read_again(arguments.data):
        raise InputError(
            f"Each run reads DATA, so it must be files that exist, not {sources.described(arguments.data)}."
        )
    runs = (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))
    return {_name(settings): settings for settings in runs}


def _shown(value: Any) -> str:
    return "default" if value is None else "+".join(map(str, value)) if isinstance(value, list) else str(value)


def _name(settings: dict[str, Any]) -> str:
    """Such as `topics=10,seed=1`. Where that may not tell the values apart, a hash of them follows."""
    pairs = [(name, re.sub(r"[^\w.-]+", "_", _shown(value))) for name, value in settings.items()]
    name = ",".join(map("=".join, pairs))
    is_plain = all(text == _shown(settings[key]) and settings[key] != "default" for key, text in pairs)
    if is_plain and len(name.encode()) <= _NAME_CHARACTERS:
        return name
    start = name.encode()[:_NAME_CHARACTERS].decode(errors="ignore")
    return f"{start}-{hashlib.sha256(repr(settings).encode()).hexdigest()[:8]}"


def _checked(folder: Path, resume: bool) -> Path:
    if (folder / SWEEP).exists():
        if not resume:
            raise InputError(f"{folder} holds runs already. Choose another --out, or add --resume to go on with them.")
    elif folder.is_file() or any(folder.glob("[!.]*")):
        raise InputError(f"{folder} is not an empty folder, and these runs need one. Choose another --out.")
    return folder


def _summarize(folder: Path, runs: dict[str, tuple[dict[str, Any], dict[str, Any]]]) -> None:
    """From each run's settings and result."""
    import pandas as pd

    from torchtopics.formats.writing import write_table

    table = pd.DataFrame(
        {"run": name}
        | {key: _shown(value) for key, value in settings.items()}
        | {shown: result["figures"][key] for key, shown in _FIGURES.items() if key in result["figures"]}
        for name, (settings, result) in runs.items()
    )
    write_table(folder / SUMMARY, table)
    print()
    tables.print_table(table, {"perplexity": "{:,.1f}", "elbo": "{:.3f}"})
    print(f"\n  table       {folder / SUMMARY}")
    print(f"  curves      tensorboard --logdir {quoted(folder)}")
