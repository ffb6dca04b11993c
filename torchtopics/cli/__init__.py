"""The `torchtopics` command.

Subcommands import torch and pandas inside `run`, so that `--help` and a mistyped flag answer at once.
"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, NoReturn

from torchtopics.cli import commands, process
from torchtopics.cli.terminal import Escaping, escaped, say
from torchtopics.errors import DataWarning, InputError

COMMANDS = sorted((module.name for module in iter_modules(commands.__path__)), key=lambda name: name != "train")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments: ") and not message.startswith("unrecognized arguments: -"):
            message += '. A value with spaces needs quotes, as in --prevalence "party + year".'
        super().error(escaped(message))


def _show_warning(shown: set[str], message: Any, category: type[Warning], *_: Any) -> None:
    if str(message) not in shown:
        shown.add(str(message))
        say(f"{'Note' if category is DataWarning else category.__name__}: {message}")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Without `argv`, the process is taken to be the command's own."""
    return process.run_as_own(partial(_run, sys.argv[1:])) if argv is None else _run(list(argv))


def _run(argv: list[str]) -> int:
    parser = _Parser(prog="torchtopics", description="Topic models on PyTorch and Pyro.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    try:
        for name in COMMANDS:
            module = import_module(f"{commands.__name__}.{name}")
            subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
            if name in argv:  # declaring every command's flags would take a fifth of the quickest one's time
                module.add_arguments(subparser)
        arguments = parser.parse_args(argv)
        module = import_module(f"{commands.__name__}.{arguments.command}")
        if hasattr(module, "configure"):
            module.configure(subparsers.choices[arguments.command], arguments)
            arguments = parser.parse_args(argv)
        with warnings.catch_warnings(), redirect_stdout(Escaping(sys.stdout)):
            warnings.simplefilter("default", DataWarning)
            warnings.showwarning = partial(_show_warning, set())
            return module.run(arguments) or 0
    except BrokenPipeError:
        return 1
    except (InputError, OSError) as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130
