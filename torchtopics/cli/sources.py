"""DATA: one source as a string, or several as a list. A source is a path, a glob, or `-` for standard input."""

import argparse
import glob
import math
import os
from pathlib import Path
from typing import Any

from torchtopics.cli import flags

Data = str | list[str]

_STANDARD_INPUT = ("-", "/dev/stdin")
_DESCRIPTORS = ("/dev/fd/", "/proc/self/fd/")


def add_data(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    """DATA is optional if there is a `default`: a sentence on what is read without it."""
    text = f"Texts or counts: files, folders, globs, or - for standard input. {default or ''}"
    parser.add_argument("data", default=None, help=text, **flags.several(_data, "DATA", "*" if default else "+"))


def absolute(data: Data) -> Data:
    """The same sources, from any working folder."""
    return _data([_absolute(source) for source in _each(data)])


def are_same(data: Data, other: Data) -> bool:
    """Whether they name the same files. Two pipes are never the same."""
    paths = [list(map(os.path.realpath, _each(absolute(one)))) for one in (data, other)]
    return paths[0] == paths[1] and can_read_again(data)


def can_read_again(data: Data) -> bool:
    return all(map(_can_read_again, _each(data)))


def file_bytes(data: Data | None) -> float:
    """The size of sources that are all plain files. That of any others is not known, and counts as infinite."""
    if data is None or not can_read_again(data):
        return math.inf
    return sum(path.stat().st_size if path.is_file() else math.inf for path in map(Path, _each(data)))


def is_store(data: Data) -> bool:
    from torchtopics.data.store import MANIFEST

    return isinstance(data, str) and data not in ("", *_STANDARD_INPUT) and Path(data, MANIFEST).is_file()


def names(data: Data) -> list[str]:
    """The sources without their folders."""
    return [Path(source).name for source in _each(data)]


def short_name(data: Data) -> str:
    """For a run's folder: the first source's name without its suffixes, or the folder that a glob starts from."""
    source = _each(data)[0]
    if source in _STANDARD_INPUT:
        return "stdin"
    path = Path(source)
    while _is_glob(str(path)):
        path = path.parent
    return path.absolute().name.split(".")[0] or "run"


def described(data: Data) -> str:
    return ", ".join("standard input" if source in _STANDARD_INPUT else source for source in _each(data))


def _data(value: Any) -> Data:
    sources = flags.texts(value)
    if not sources:
        raise ValueError("Name at least one source.")
    return sources[0] if len(sources) == 1 else sources


def _each(data: Data) -> list[str]:
    return list(map(str, data if isinstance(data, list) else [data]))


def _is_glob(source: str) -> bool:
    return glob.escape(source) != source and not os.path.lexists(source)


def _absolute(source: str) -> str:
    if source in ("", *_STANDARD_INPUT):
        return source
    return str(Path(glob.escape(str(Path.cwd())), source) if _is_glob(source) else Path(source).absolute())


def _can_read_again(source: str) -> bool:
    if source in ("", *_STANDARD_INPUT) or source.startswith(_DESCRIPTORS):
        return False
    paths = glob.iglob(source, recursive=True) if _is_glob(source) else [source]  # noqa: PTH207
    return any(path.is_file() or path.is_dir() for path in map(Path, paths))
