"""A count file together with the files beside it that name its rows and columns."""

from pathlib import Path
from typing import Any

import pandas as pd

from torchtopics.data.corpus import Corpus
from torchtopics.errors import InputError
from torchtopics.formats.columns import unique_names
from torchtopics.formats.countfiles import read_npz, read_pairs, read_triples
from torchtopics.formats.entries import Entries
from torchtopics.formats.files import plain_name, read_lines
from torchtopics.formats.matrices import as_counts
from torchtopics.formats.options import ReadOptions

KINDS = ("ldac", "svmlight", "uci", "mm", "npz", "10x")


def read_matrix(path: Path, kind: str, options: ReadOptions, n_words: int | None, scratch: Path | None) -> Corpus:
    """`n_words` is a model's width, which a file that does not declare its own is given.

    With a `scratch` folder, the counts are mapped from files there, and never held in memory.
    """
    if kind == "10x":
        return _read_10x(path if path.is_dir() else path.parent, options.encoding, scratch)
    source = Path(options.vocabulary) if options.vocabulary else _vocabulary_beside(path)
    words = None if source is None else [line.strip() for line in _read_list(source, options.encoding)]
    table = None
    if kind == "npz":
        matrix, inside = read_npz(path)
        counts = _checked(path, matrix)
        if inside is not None and not options.vocabulary:
            source, words = path, inside
    elif kind in ("uci", "mm"):
        counts = read_triples(path, kind, options.encoding, Entries(scratch))
    else:
        width = n_words if words is None else len(words)
        counts, labels = read_pairs(path, kind, options.encoding, width, Entries(scratch))
        if kind == "svmlight":
            table = pd.DataFrame({"id": range(len(labels)), "label": labels})
    if words is None:
        note = "No vocabulary lies beside the counts, so words are shown by number; --vocabulary names a file."
        return Corpus(counts, notes=[note], _table=table)
    _check_length(source, words, counts.shape[1], f"columns of {path}")
    return Corpus(counts, unique_names(words), notes=[f"The vocabulary is from {source}."], _table=table)


def files_of_10x(folder: Path) -> list[Path]:
    """The matrix, the genes and the cells, or nothing if one is missing."""
    choices = (["matrix.mtx"], ["features.tsv", "genes.tsv"], ["barcodes.tsv"])
    paths = [path for names in choices if (path := _existing(folder, *names))]
    return paths if len(paths) == len(choices) else []


def _read_10x(folder: Path, encoding: str, scratch: Path | None) -> Corpus:
    matrix, features, barcodes = files_of_10x(folder)
    counts = read_triples(matrix, "mm", encoding, Entries(scratch, transpose=True))
    genes = [line.split("\t")[:2][-1] for line in _read_list(features, encoding)]
    cells = _read_list(barcodes, encoding)
    _check_length(features, genes, counts.shape[1], f"genes of {matrix}")
    _check_length(barcodes, cells, counts.shape[0], f"cells of {matrix}")
    notes = ["Read a 10x folder: cells are documents, and genes are words."]
    return Corpus(counts, unique_names(genes), notes=notes, _table=pd.DataFrame({"id": cells}))


def _vocabulary_beside(path: Path) -> Path | None:
    name, stem = plain_name(path).name, plain_name(path).stem
    names = [f"{name}.vocab", f"{stem}.vocab", f"{stem}.vocab.txt", f"{stem}_vocab.txt", f"{stem}.tokens"]
    if "docword" in name:
        names.insert(0, name.replace("docword", "vocab"))
    return _existing(path.parent, *names, f"vocab.{stem}.txt", "vocab.txt", "vocabulary.txt", "vocab.dat")


def _existing(folder: Path, *names: str) -> Path | None:
    return next((path for name in names for path in (folder / name, folder / f"{name}.gz") if path.is_file()), None)


def _read_list(path: Path, encoding: str) -> list[str]:
    lines = [line.rstrip("\r\n") for line in read_lines(path, encoding)]
    while lines and not lines[-1].strip():
        lines.pop()
    if not lines:
        raise InputError(f"{path} is empty. It should hold one name a line.")
    return lines


def _check_length(path: Path | None, names: list[str], expected: int, what: str) -> None:
    if len(names) != expected:
        raise InputError(f"{path} has {len(names):,} names for the {expected:,} {what}. Do the files belong together?")


def _checked(path: Path, matrix: Any) -> Any:
    try:
        return as_counts(matrix)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
