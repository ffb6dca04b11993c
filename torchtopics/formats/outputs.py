"""The names of the files that are written. Standard library only, so that a command checks them at once."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from torchtopics.errors import InputError

REPORT = "report.html"
TABLE_SUFFIXES = (".csv", ".parquet", ".xlsx")
EMBEDDING_SUFFIXES = (*TABLE_SUFFIXES, ".npy")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def quoted(path: Path) -> str:
    """A path as one word of a command that the user may paste. Both of Windows' shells take double quotes."""
    if sys.platform == "win32":
        return str(path) if re.fullmatch(r"[\w.:\\/-]+", str(path)) else f'"{path}"'
    return shlex.quote(str(path))


def check_suffix(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        choices = " or ".join(filter(None, [", ".join(suffixes[:-1]), suffixes[-1]]))
        raise InputError(f"Cannot tell how to write {path}. End its name in {choices}.")


def check_new(path: Path | None, flag: str, suffixes: Sequence[str]) -> None:
    """Refuse a `flag`'s file, if there is one, before any work is done."""
    if path is not None:
        if path.exists():
            raise InputError(f"{path} exists. Choose another {flag}, or remove it first.")
        check_suffix(path, suffixes)
