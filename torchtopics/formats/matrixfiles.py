"""A count file together with the files beside it that name its rows and columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.errors import InputError
from torchtopics.formats import cells
from torchtopics.formats.columns import unique_names
from torchtopics.formats.companions import (
    check_length,
    fields,
    files_of_10x,
    read_list,
    read_vocabulary,
    vocabulary_beside,
)
from torchtopics.formats.countfiles import declared_shape, read_npz, read_pairs, read_triples
from torchtopics.formats.entries import Entries, stack
from torchtopics.formats.files import suffix
from torchtopics.formats.found import Counts, Known
from torchtopics.formats.layout import Account
from torchtopics.formats.matrices import as_counts
from torchtopics.formats.options import ReadOptions


def read_matrix(
    path: Path, kind: str, options: ReadOptions, known: Known, account: Account, scratch: Path | None
) -> Counts:
    """With a `scratch` folder, counts from text are mapped from files there, and never held in memory."""
    if kind == "h5ad" or suffix(path) == ".h5":
        return cells.read_hdf5(path, options, known, account)
    if kind == "10x" or (kind == "mm" and not options.format and not options.vocabulary and files_of_10x(path)):
        account.settle(format="10x")
        account.note("Cells are documents, and genes are words.")
        return _read_10x(path, options, known, account, scratch)
    account.settle(format=kind, vocabulary=options.vocabulary)
    source = Path(options.vocabulary) if options.vocabulary else vocabulary_beside(path)
    words = None if source is None else read_vocabulary(source, options.encoding)
    table = None
    if kind == "npz":
        matrix, inside = read_npz(path)
        if inside is not None and not options.vocabulary:
            source, words = path, inside
        counts = _checked(path, matrix)
        if _is_transposed(counts.shape, len(words) if words else None, options, account):
            counts = _checked(path, counts.T)
    elif kind in ("uci", "mm"):
        shape = declared_shape(path, options.encoding)
        transpose = _is_transposed(shape, len(words) if words else None, options, account)
        counts = read_triples(path, kind, options.encoding, Entries(scratch, transpose))
    else:
        width = known.n_words if words is None else len(words)
        counts, labels, first_index = read_pairs(path, kind, options, width, Entries(scratch))
        account.settle(first_index=first_index)
        if kind == "svmlight":
            table = pd.DataFrame({"id": range(len(labels)), "label": labels})
    if source is None or words is None:
        account.note("No vocabulary lies beside the counts, so words are shown by number; --vocabulary names a file.")
        return Counts(counts, table=table)
    check_length(source, words, counts.shape[1], f"columns of {path}")
    account.note(f"The vocabulary is from {source.name}.")
    return Counts(counts, unique_names(words), table)


def join(parts: Sequence[Counts], names: Sequence[str], scratch: Path | None) -> Counts:
    """The counts of several files, matched by word, with each document's file in a column."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if len({part.vocabulary is None for part in parts}) > 1:
        raise InputError("Some of the count files have a vocabulary and others have none. Pass --vocabulary.")
    places: dict[Any, int] = {}
    targets = [
        np.array([places.setdefault(word, len(places)) for word in part.vocabulary or range(part.matrix.shape[1])])
        for part in parts
    ]
    matrix = stack([(part.matrix, own) for part, own in zip(parts, targets, strict=True)], len(places), scratch)
    tables = [pd.DataFrame(index=range(p.matrix.shape[0])) if p.table is None else p.table for p in parts]
    renamed = [table.rename(columns={p.id_column: first.id_column}) for p, table in zip(parts, tables, strict=True)]
    table = pd.concat(renamed, ignore_index=True)
    if all(first.id_column not in own or own[first.id_column].tolist() == list(range(len(own))) for own in renamed):
        table = table.drop(columns=first.id_column, errors="ignore")
        table.insert(0, first.id_column, range(len(table)))
    table[unique_names(["file"], list(table.columns))[0]] = np.repeat(names, list(map(len, tables)))
    return Counts(matrix, first.vocabulary and list(places), table, first.id_column, first.item_kind)


def _is_transposed(shape: Sequence[int], n_words: int | None, options: ReadOptions, account: Account) -> bool:
    """Words are the columns, unless the vocabulary fits the rows alone."""
    transpose = shape[0] == n_words != shape[1] if options.transpose is None else options.transpose
    account.settle(transpose=transpose)
    return transpose


def _read_10x(path: Path, options: ReadOptions, known: Known, account: Account, scratch: Path | None) -> Counts:
    if not (beside := files_of_10x(path)):
        raise InputError(f"{path} has no features.tsv or genes.tsv beside it. Pass --format mm and --vocabulary.")
    genes, barcodes = _rows(beside[0], options.encoding), _rows(beside[1], options.encoding) if beside[1] else []
    shape = declared_shape(path, options.encoding)
    # Cell Ranger has a row for each gene, and other tools a column. The list of genes may have a header.
    fitting = [axis for n_genes in (len(genes), len(genes) - 1) for axis in (0, 1) if shape[axis] == n_genes]
    transpose = fitting[:1] != [1] if options.transpose is None else options.transpose
    account.settle(transpose=transpose)
    n_cells, n_genes = shape[::-1] if transpose else shape
    genes = _without_header(beside[0], genes, n_genes, f"genes of {path}", account)
    table = None
    if beside[1] and barcodes:
        barcodes = _without_header(beside[1], barcodes, n_cells, f"cells of {path}", account)
        is_numbered = all(len(row) > 1 and row[0].isdecimal() for row in barcodes)
        table = pd.DataFrame({"id": [row[is_numbered] for row in barcodes]})
    counts = read_triples(path, "mm", options.encoding, Entries(scratch, transpose))
    found = Counts(counts, unique_names([row[:2][-1] for row in genes]), table, item_kind="genes")
    return cells.of_one_type(found, [row[2] if len(row) > 2 else "" for row in genes], options, known, account, scratch)


def _rows(path: Path, encoding: str) -> list[list[str]]:
    separator = "," if suffix(path) == ".csv" else "\t"
    return [fields(line, separator) for line in read_list(path, encoding)]


def _without_header(path: Path, rows: list[list[str]], expected: int, what: str, account: Account) -> list[list[str]]:
    names = {"x", "0", "1", "v1", "v2", "id", "name", "symbol", "index"}
    is_name = [
        cell.lower() in names or cell.lower().startswith(("gene", "feature", "barcode", "cell")) for cell in rows[0]
    ]
    if len(rows) == expected + 1 and any(is_name):
        account.skip(f"{path.name} line 1", "a header")
        rows = rows[1:]
    check_length(path, rows, expected, what)
    return rows


def _checked(path: Path, matrix: Any) -> Any:
    try:
        return as_counts(matrix)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
