"""The names of the files that can be written. Standard library only, so that a command checks them at once."""

from collections.abc import Sequence
from pathlib import Path

from torchtopics.errors import InputError

TABLE_SUFFIXES = (".csv", ".parquet", ".xlsx")
EMBEDDING_SUFFIXES = (*TABLE_SUFFIXES, ".npy")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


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
