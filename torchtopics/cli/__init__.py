"""The `torchtopics` command.

Subcommands import torch and pandas inside `run`, so that `--help` and a mistyped flag answer at once.
"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from torchtopics.cli import commands
from torchtopics.errors import DataWarning, InputError

COMMANDS = sorted((module.name for module in iter_modules(commands.__path__)), key=lambda name: name != "train")


def _show_warning(shown: set[str], message: Any, category: type[Warning], *_: Any) -> None:
    from tqdm import tqdm  # which writes above a progress bar

    if str(message) not in shown:
        shown.add(str(message))
        tqdm.write(f"{'Note' if category is DataWarning else category.__name__}: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="torchtopics", description="Topic models on PyTorch and Pyro.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    try:
        for name in COMMANDS:
            module = import_module(f"{commands.__name__}.{name}")
            subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
            module.add_arguments(subparser)
        arguments = parser.parse_args(argv)
        module = import_module(f"{commands.__name__}.{arguments.command}")
        if hasattr(module, "configure"):
            module.configure(subparsers.choices[arguments.command], arguments)
            arguments = parser.parse_args(argv)
        with warnings.catch_warnings():
            warnings.simplefilter("default", DataWarning)
            warnings.showwarning = partial(_show_warning, set())
            return module.run(arguments) or 0
    except BrokenPipeError:
        return 1
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
