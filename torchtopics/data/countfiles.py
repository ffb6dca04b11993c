"""Parsers for count matrices, in formats where every fault has a line number."""

import io
import zipfile
import zlib
from array import array
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from torchtopics.errors import InputError

from .files import opened, read_lines
from .options import MAX_FILE_ROWS, MAX_WORDS

_BLOCK_LINES = 200_000
_MAX_NPZ_BYTES = 64 << 30


def read_pairs(path: Path, kind: str, encoding: str, n_words: int | None) -> tuple[sparse.csr_matrix, list[str]]:
    """LDA-C or SVMlight: a line a document, of `word:count` pairs after a first field. Returns those fields too.

    `n_words` is the size of the vocabulary, if known. SVMlight numbers words from 1, unless a word 0 occurs.
    """
    firsts, lines, indptr, columns, values = [], [], [0], array("i"), array("f")
    for number, line in enumerate(read_lines(path, encoding), 1):
        fields = line.partition("#")[0].split()
        if not fields:
            continue
        first, pairs = ("", fields) if ":" in fields[0] else (fields[0], fields[1:])
        if kind == "ldac" and first != str(len(pairs)):
            raise InputError(
                f"{path}, line {number}: it declares {first or 'no'} distinct words, but lists {len(pairs)}. "
                "Correct the count, or pass --format if the file is not LDA-C."
            )
        try:
            for pair in pairs:
                column, _, value = pair.partition(":")
                if column != "qid":
                    columns.append(int(column))
                    values.append(float(value))
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path}, line {number}: expected word:count, such as 3:1, not {pair[:40]!r}.") from error
        firsts.append(first)
        lines.append(number)
        indptr.append(len(columns))
    indices, data = np.array(columns, np.int32), np.array(values, np.float32)
    base = int(kind == "svmlight" and indices.all())
    if (fault := _first_fault(indices, data, base, n_words or MAX_WORDS)) is not None:
        raise InputError(f"{path}, line {lines[np.searchsorted(indptr, fault[0], side='right') - 1]}: {fault[1]}")
    width = n_words or int(indices.max(initial=base)) + 1 - base
    return sparse.csr_matrix((data, indices - base, indptr), shape=(len(lines), width)), firsts


def read_triples(path: Path, kind: str, encoding: str) -> sparse.coo_matrix:
    """UCI bag-of-words or Matrix Market: the shape, and then a line for each `row column count`, from 1."""
    lines = enumerate(read_lines(path, encoding), 1)
    banner = next(lines, (1, ""))
    style = banner[1].lower().split()[2:] if kind == "mm" else ["coordinate", "real", "general"]
    if style[:1] == ["array"] or style[2:] == ["symmetric"]:
        return _read_rare_market(path, _read_shape(path, lines, 2 if style[0] == "array" else 3)[0])
    if style[:1] != ["coordinate"] or style[2:] != ["general"] or style[1] == "complex":
        raise InputError(f"{path}, line 1: expected '%%MatrixMarket matrix coordinate real general', or integer.")
    (n_rows, n_columns, n_entries), header_line = _read_shape(path, chain([banner], lines), 3)
    n_fields = 2 if style[1] == "pattern" else 3
    parts = [(np.zeros(0, np.float32), np.zeros(0, np.int32), np.zeros(0, np.int32))]
    while block := list(islice(lines, _BLOCK_LINES)):
        if not (block := [(number, line) for number, line in block if line.strip() and line[0] != "%"]):
            continue
        entries = _parse_block(path, block, n_fields)
        values = entries[:, 2] if n_fields == 3 else np.ones(len(entries))
        fault = _first_fault(entries[:, 0], values, 1, n_rows, "row") or _first_fault(
            entries[:, 1], values, 1, n_columns
        )
        if fault is not None:
            raise InputError(f"{path}, line {block[fault[0]][0]}: {fault[1]}")
        parts.append(
            (values.astype(np.float32), entries[:, 0].astype(np.int32) - 1, entries[:, 1].astype(np.int32) - 1)
        )
    data, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    if len(data) != n_entries:
        raise InputError(
            f"{path}, line {header_line}: the header declares {n_entries:,} entries, but {len(data):,} follow. "
            "The file is cut short, or the header is wrong."
        )
    return sparse.coo_matrix((data, (rows, columns)), shape=(n_rows, n_columns))


def read_npz(path: Path) -> tuple[Any, list[str] | None]:
    """A SciPy sparse matrix, or a dense array named `counts` or alone, and the array `vocabulary` if there is one."""
    with opened(path) as file:
        content = io.BytesIO(file.read())
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_NPZ_BYTES:
                raise InputError(f"{path} unpacks to over the limit of {_MAX_NPZ_BYTES >> 30} GB. Split it.")
        content.seek(0)
        with np.load(content, allow_pickle=False) as arrays:
            words = next((arrays[name] for name in ("vocabulary", "vocab") if name in arrays), None)
            vocabulary = None if words is None else words.astype(str).tolist()
            if "format" in arrays and "shape" in arrays:
                _check_shape(str(path), arrays["shape"].tolist())
                content.seek(0)
                matrix = sparse.load_npz(content)
                if hasattr(matrix, "check_format"):
                    matrix.check_format(full_check=True)
                return matrix, vocabulary
            names = [name for name in arrays if name not in ("vocabulary", "vocab")]
            if "counts" not in names and len(names) != 1:
                raise InputError(f"{path} holds the arrays {', '.join(names)}. Name the one to read 'counts'.")
            return arrays["counts" if "counts" in names else names[0]], vocabulary
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, MemoryError) as error:
        raise InputError(f"{path} is truncated, or is not a matrix ({error}). Write it with save_npz.") from error


def _read_shape(path: Path, lines: Iterator[tuple[int, str]], n_numbers: int) -> tuple[list[int], int]:
    """The header's numbers, on one line or several, and the last of those lines."""
    fields: list[str] = []
    number = 1
    for number, line in lines:  # noqa: B007
        fields += [] if line.startswith("%") else line.split()
        if len(fields) >= n_numbers:
            break
    if len(fields) != n_numbers or not all(field.isdecimal() and len(field) < 30 for field in fields):
        raise InputError(f"{path}, line {number}: expected the numbers of documents, words and entries.")
    shape = list(map(int, fields))
    _check_shape(f"{path}, line {number}", shape)
    return shape, number


def _check_shape(where: str, shape: list[int]) -> None:
    if len(shape) < 2 or shape[0] > MAX_FILE_ROWS or shape[1] > MAX_WORDS:
        raise InputError(
            f"{where}: the declared shape {tuple(shape[:2])} is not within the limits of {MAX_FILE_ROWS:,} rows and "
            f"{MAX_WORDS:,} columns. Correct it, or split the file."
        )


def _read_rare_market(path: Path, shape: list[int]) -> sparse.coo_matrix:
    """Dense and symmetric Matrix Market files, which SciPy allocates by their header."""
    from scipy.io import mmread

    with opened(path) as file:
        content = file.read()
    if (shape[2] if len(shape) == 3 else shape[0] * shape[1] // 2) > len(content):
        raise InputError(f"{path}: the header declares more entries than the file can hold. Is it cut short?")
    try:
        return sparse.coo_matrix(mmread(io.BytesIO(content), spmatrix=False))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _parse_block(path: Path, block: list[tuple[int, str]], n_fields: int) -> np.ndarray:
    """The numbers of some lines, lines x n_fields. On a fault, halve the block until its line is found."""
    try:
        entries = np.loadtxt([line for _, line in block], comments=None, ndmin=2)
        if entries.shape[1] == n_fields:
            return entries
    except ValueError:
        pass
    if len(block) == 1:
        number, line = block[0]
        raise InputError(f"{path}, line {number}: expected a row, a column and a count, not {line.strip()[:40]!r}.")
    half = len(block) // 2
    return np.concatenate([_parse_block(path, part, n_fields) for part in (block[:half], block[half:])])


def _first_fault(
    indices: np.ndarray, values: np.ndarray, base: int, size: int, what: str = "word"
) -> tuple[int, str] | None:
    """The place of the first entry that cannot be, and what is wrong with it."""
    if (outside := (indices < base) | (indices >= size + base) | (indices != np.floor(indices))).any():
        place = int(outside.argmax())
        return place, (
            f"{what} {indices[place]:.12g} is outside the range {base} to {size + base - 1}. "
            "Check that the file, its header and its vocabulary belong together."
        )
    if (invalid := ~((values >= 0) & (values <= np.finfo(np.float32).max))).any():
        place = int(invalid.argmax())
        return place, f"the count {values[place]:g} is negative or not finite. Counts must be 0 or more."
    return None
