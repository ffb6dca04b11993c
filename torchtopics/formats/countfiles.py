"""Parsers for count matrices, in formats where every fault has a line number."""

import io
import re
import sys
import zipfile
import zlib
from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.formats.entries import Entries
from torchtopics.formats.files import count_lines, first_lines, opened, read_lines
from torchtopics.formats.options import MAX_FILE_ROWS, MAX_UNPACKED_BYTES, MAX_WORDS, ReadOptions
from torchtopics.formats.threads import in_threads

Line = tuple[int, str]  # its number and its text

_BLOCK_CHARACTERS = 2_000_000


def read_pairs(
    path: Path, kind: str, options: ReadOptions, n_words: int | None, entries: Entries
) -> tuple[sparse.csr_matrix, list[str], int]:
    """LDA-C or SVMlight: a line a document, of `word:count` pairs after a first field.

    Returns those fields too, and the number of the first word. `n_words` is the size of the vocabulary, if known.
    """
    firsts: list[str] = []
    base = 0 if options.first_index is None and kind == "ldac" else options.first_index
    if base is None:  # scikit-learn may say it in a comment
        said = re.search(r"^# Column indices are (zero|one)", "".join(first_lines(path, options.encoding, 5)), re.M)
        base = None if said is None else int(said[1] == "one")
    highest, highest_line = 0, 0
    for block in _blocks(enumerate(read_lines(path, options.encoding), 1), "#"):
        fields, lengths, columns, values = _parse_pairs(path, kind, block)
        rows = np.repeat(np.arange(len(block)), lengths)
        base = 0 if base is None and columns.min(initial=1) == 0 else base
        if fault := _first_fault(columns, values, 1 if base is None else base, n_words or MAX_WORDS):
            raise InputError(f"{path}, line {block[rows[fault[0]]][0]}: {fault[1]}")
        if columns.max(initial=0) > highest:
            highest, highest_line = int(columns.max()), block[rows[columns.argmax()]][0]
        entries.add(rows + len(firsts), columns, values)
        firsts += fields
    if base is None and 0 < highest < (n_words or 0):
        raise InputError(
            f"{path} uses neither word 0 nor word {n_words}, so its words may be numbered from zero or from one. "
            "Pass --first-index 0 if scikit-learn wrote it, or --first-index 1 for SVMlight, LIBSVM and gensim."
        )
    base = 1 if base is None else base
    width = n_words or max(1, highest + 1 - base)
    if fault := _first_fault(np.array([highest or base]), np.ones(1), base, width):  # a word 0 may have come late
        raise InputError(f"{path}, line {highest_line}: {fault[1]}")
    if not firsts:
        raise InputError(f"{path} has no documents.")
    return entries.matrix(len(firsts), width, base), firsts, base


def declared_shape(path: Path, encoding: str) -> list[int]:
    """The rows and columns that a UCI or Matrix Market file declares."""
    lines = first_lines(path, encoding)
    return _read_shape(path, enumerate(lines, 1), 2 if lines and " array " in lines[0].lower() else 3)[0][:2]


def read_triples(path: Path, kind: str, encoding: str, entries: Entries) -> sparse.csr_matrix:
    """UCI bag-of-words or Matrix Market: the shape, and then a line for each `row column count`, from 1."""
    lines = enumerate(read_lines(path, encoding), 1)
    banner = next(lines, (1, ""))
    style = banner[1].lower().split()[2:] if kind == "mm" else ["coordinate", "real", "general"]
    if len(style) != 3 or style[1] == "complex" or style[2] not in ("general", "symmetric"):
        raise InputError(f"{path}, line 1: expected '%%MatrixMarket matrix coordinate real general', or integer.")
    shape, header_line = _read_shape(path, chain([banner], lines), 2 if style[0] == "array" else 3)
    if style[0] == "array" or style[2] == "symmetric":
        matrix = _read_rare_market(path, shape)
        if fault := _first_fault(matrix.col, matrix.data, 0, shape[1]):
            raise InputError(f"{path}: {fault[1]}")
        entries.add(matrix.row, matrix.col, matrix.data)
        return entries.matrix(shape[0], shape[1])
    n_found, blocks = 0, _numbered(islice(read_lines(path, encoding, header_line), header_line, None), header_line + 1)
    for found in in_threads(partial(_triples, path, 2 if style[1] == "pattern" else 3, shape), blocks):
        entries.add(*found)
        n_found += len(found[0])
    if n_found != shape[2]:
        raise InputError(
            f"{path}, line {header_line}: the header declares {shape[2]:,} entries, but {n_found:,} follow. "
            "The file is cut short, or the header is wrong."
        )
    return entries.matrix(shape[0], shape[1])


def read_npz(path: Path) -> tuple[Any, list[str] | None]:
    """A SciPy sparse matrix, or a dense array named `counts` or alone, and the array `vocabulary` if there is one."""
    with opened(path) as file:
        content = io.BytesIO(file.read())
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES >> 30} GB. Split it.")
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


def _blocks(lines: Iterator[Line], comment: str) -> Iterator[list[Line]]:
    """The lines that are not blank or comments, a few megabytes at a time."""
    block, size = [], 0
    for number, line in lines:
        if (line := line.strip()) and line[0] != comment:
            block.append((number, line))
            size += len(line)
        if size >= _BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    if block:
        yield block


def _parse_pairs(path: Path, kind: str, block: list[Line]) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    """Each line's first field and number of pairs, and then all the words and all the counts."""
    firsts, indptr, columns, values = [], [0], array("i"), array("d")
    for number, line in block:
        fields = line.partition("#")[0].split()
        first, pairs = ("", fields) if ":" in fields[0] else (fields[0], fields[1:])
        if kind == "ldac" and first != str(len(pairs)):
            raise InputError(
                f"{path}, line {number}: it declares {first[:40] or 'no'} distinct words, but lists {len(pairs)}. "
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
        firsts.append(sys.intern(first))
        indptr.append(len(columns))
    return firsts, np.diff(indptr), np.array(columns), np.array(values)


def _read_shape(path: Path, lines: Iterator[Line], n_numbers: int) -> tuple[list[int], int]:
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
    if len(shape) < 2 or not (0 < shape[0] <= MAX_FILE_ROWS and 0 < shape[1] <= MAX_WORDS):
        raise InputError(
            f"{where}: the declared shape {tuple(shape[:2])} is not within the limits of 1 to {MAX_FILE_ROWS:,} rows "
            f"and 1 to {MAX_WORDS:,} columns. Correct it, or split the file."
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


def _numbered(blocks: Iterator[str], number: int) -> Iterator[Line]:
    for block in blocks:
        yield number, block
        number += count_lines(block)


def _triples(path: Path, n_fields: int, shape: list[int], block: Line) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and columns, from 0, and the counts in a block of lines.

    Arrow parses lines with single spaces, without the GIL. It counts no lines, so a block with a fault is read again.
    """

    def checked(rows: np.ndarray, columns: np.ndarray, values: Any = None) -> tuple[Any, Any]:
        values = np.ones(len(rows)) if values is None else values
        fault = _first_fault(rows, values, 1, shape[0], "row") or _first_fault(columns, values, 1, shape[1])
        return (rows - 1, columns - 1, values), fault

    kinds = dict.fromkeys(["row", "column", "count"][:n_fields], pa.float64())
    with suppress(pa.ArrowInvalid):
        table = csv.read_csv(
            pa.BufferReader(f"\n{block[1]}".encode(errors="replace")),
            csv.ReadOptions(column_names=list(kinds), use_threads=False),
            csv.ParseOptions(delimiter=" ", quote_char=False),
            csv.ConvertOptions(column_types=kinds, null_values=[]),
        )
        found, fault = checked(*(column.to_numpy() for column in table.columns))
        if not fault:
            return found
    lines = list(chain.from_iterable(_blocks(enumerate(io.StringIO(block[1], newline=""), block[0]), "%")))
    found, fault = checked(*(_parse_triples(path, lines, n_fields) if lines else np.zeros((0, n_fields))).T)
    if fault:
        raise InputError(f"{path}, line {lines[fault[0]][0]}: {fault[1]}")
    return found


def _parse_triples(path: Path, block: list[Line], n_fields: int) -> np.ndarray:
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
    return np.concatenate([_parse_triples(path, part, n_fields) for part in (block[:half], block[half:])])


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
