"""The files beside a count matrix that name its rows and columns."""

import json
import re
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from torchtopics.errors import InputError
from torchtopics.formats.columns import is_number
from torchtopics.formats.files import plain_name, read_lines, suffix

_COMPRESSIONS = ("", ".gz", ".bz2", ".xz", ".zst")


def companions(path: Path) -> list[Path]:
    """The files that are read along with a matrix."""
    return [other for other in files_of_10x(path) or [vocabulary_beside(path)] if other]


def files_of_10x(matrix: Path) -> tuple[Path, Path | None] | None:
    """The genes and, if they are there, the cells: `GSM1_matrix.mtx` goes with `GSM1_features.tsv`."""
    if suffix(matrix) != ".mtx":
        return None

    def rest(path: Path, role: str) -> str:
        return re.sub(rf"{role}|[\W_]", "", plain_name(path).stem.lower())

    lists = [path for path in sorted(matrix.parent.iterdir()) if suffix(path) in (".tsv", ".txt", ".csv")]
    sample = {rest(matrix, "matrix"), rest(matrix, "matrix|counts?|umis?")}

    def find(*roles: str) -> Path | None:
        return next((p for role in roles for p in lists if role in p.name.lower() and rest(p, role) in sample), None)

    genes, cells = find("features", "genes"), find("barcodes", "cells")
    is_single_cell = genes and (cells or "genes" in genes.name or suffix(genes) == ".tsv")
    return (genes, cells) if genes and is_single_cell else None


def vocabulary_beside(path: Path) -> Path | None:
    name, stem = plain_name(path).name, plain_name(path).stem
    names = [f"{name}.vocab", f"{stem}.vocab", f"{stem}.vocab.txt", f"{stem}_vocab.txt", f"{stem}.tokens"]
    if "docword" in name:
        names.insert(0, name.replace("docword", "vocab"))
    names += [f"vocab.{stem}.txt", "vocab.txt", "vocabulary.txt", "vocab.dat"]
    names += [f"{stem.removesuffix('_bow')}_wordids.txt"]  # as gensim names it
    return next(
        (other for name in names for end in _COMPRESSIONS if (other := path.parent / (name + end)).is_file()), None
    )


def read_vocabulary(path: Path, encoding: str) -> list[str]:
    """A word a line, or words with their numbers, as gensim, scikit-learn, pandas and R write them."""
    if suffix(path) == ".json":
        try:
            content = json.loads("".join(read_lines(path, encoding)))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON ({error}).") from error
        return as_vocabulary(content)
    lines = read_list(path, encoding)
    for separator in "\t, ":
        for start in (0, 1):  # gensim starts with the number of documents, and tables with a header
            if words := _by_number([fields(line, separator) for line in lines[start:]]):
                return words
    rows = [line.split("\t") for line in lines]
    has_figures = all(len(row) > 1 and all(map(is_number, row[1:])) for row in rows)
    return [row[0].strip() for row in rows] if has_figures else [line.strip() for line in lines]


def as_vocabulary(words: Any) -> list[str]:
    """Words in order, from a list or from a mapping between words and their columns, in either direction."""
    if isinstance(words, Mapping):
        pairs = [(key, value) if isinstance(value, Integral) else (value, key) for key, value in words.items()]
        by_column = {str(column): str(word) for word, column in pairs}
        if by_column.keys() != set(map(str, range(len(pairs)))):
            raise InputError(f"The vocabulary must number its words from 0 to {len(pairs) - 1}, each once.")
        return [by_column[str(column)] for column in range(len(pairs))]
    if isinstance(words, str | bytes | set | frozenset) or not hasattr(words, "__iter__"):
        raise InputError(f"The vocabulary must list the words in the columns' order, but is a {type(words).__name__}.")
    return [word.decode() if isinstance(word, bytes) else str(word) for word in words]


def read_list(path: Path, encoding: str) -> list[str]:
    lines = [line.rstrip("\r\n") for line in read_lines(path, encoding)]
    while lines and not lines[-1].strip():
        lines.pop()
    if not lines:
        raise InputError(f"{path} is empty. It should hold one name a line.")
    return lines


def fields(line: str, separator: str) -> list[str]:
    return [
        field[1:-1] if len(field) > 1 and field[0] == field[-1] == '"' else field for field in line.split(separator)
    ]


def check_length(source: Any, names: list[Any], expected: int, what: str) -> None:
    if len(names) != expected:
        raise InputError(f"{source} has {len(names):,} names for the {expected:,} {what}. Do they belong together?")


def _by_number(rows: list[list[str]]) -> list[str] | None:
    """The words in order, if the first or second field of each row is its number, from 0 or from 1."""
    if len(rows) < 2 or any(len(row) < 2 for row in rows):
        return None
    for place in (0, 1):
        by_number = {row[place]: row[1 - place] for row in rows}
        for first in (0, 1):
            numbers = list(map(str, range(first, first + len(rows))))
            if by_number.keys() == set(numbers):
                return [by_number[number] for number in numbers]
    return None
