"""What a user may say about files, and the limits on them. Standard library only."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from torchtopics.errors import InputError

MAX_DOCUMENT_CHARACTERS = 100_000_000
MAX_WORDS = 20_000_000
MAX_FILE_ROWS = 200_000_000
MAX_UNPACKED_BYTES = 64 << 30
BATCH_CHARACTERS = 16_000_000
BATCH_DOCUMENTS = 100_000

SUFFIXES = {
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "xlsx": ".xlsx .xlsm .xlsb .xls .ods",
    "parquet": ".parquet .pq",
    "arrow": ".arrow .feather",
    "json": ".json",
    "jsonl": ".jsonl .ndjson",
    "markup": ".sgm .sgml .xml",
    "mbox": ".mbox",
    "mallet": ".mallet",
    "fasttext": "",
    "lines": "",
    "files": "",
    "ldac": ".ldac .lda-c .blei",
    "uci": ".uci",
    "mm": ".mm .mtx",
    "svmlight": ".svmlight .svm .libsvm",
    "npz": ".npz",
    "10x": ".h5",
    "h5ad": ".h5ad",
}
_CHOICES: dict[str, tuple[Any, ...]] = {
    "format": tuple(SUFFIXES),
    "quote": ("double", "backslash", "single", "none"),
    "table": ("texts", "wide", "long"),
    "header": (True, False),
    "transpose": (True, False),
    "first_index": (0, 1),
}


@dataclass(frozen=True)
class ReadOptions:
    """How a file is read."""

    text_column: str | None = None
    """The column that holds the documents. By default, the one that plainly does."""
    id_column: str | None = None
    """The column that identifies documents, or none. By default the one named id, or else row numbers."""
    encoding: str = "utf-8"
    """The file's encoding, such as cp1252, cp932 or utf-16."""
    format: str | None = None
    """csv, tsv, xlsx, parquet, arrow, json, jsonl, markup, mbox, mallet, fasttext, lines, files, ldac, uci, mm,
    svmlight, npz, 10x or h5ad. By default, from the file's name or its first lines."""
    passage_words: int | None = None
    """Cut documents into passages of about this many words."""
    vocabulary: str | None = None
    """A file that names a count matrix's columns, one a line. By default, the one beside the matrix."""
    sheet: str | None = None
    """The worksheet of a spreadsheet. By default, the visible one with the most rows."""
    user_column: str | None = None
    """In a long table of counts, the column whose values become rows."""
    item_column: str | None = None
    """In a long table of counts, the column whose values become words."""
    count_column: str | None = None
    """In a long table of counts, the column of counts. Without one, each line counts once."""
    separator: str | None = None
    """What separates a table's fields: any characters, or tab, space or none. By default, the one that fits."""
    quote: str | None = None
    """How fields are quoted: double, backslash (double, with escapes as Spark writes them), single or none."""
    header: bool | None = None
    """Whether a table's first row names its columns. By default it does, unless it looks like the rows under it."""
    first_line: int | None = None
    """The line on which a table starts, from 1. By default, the first that is not blank or a title."""
    header_rows: int | None = None
    """The number of rows in the header, of which the first gives the names. Qualtrics writes three."""
    table: str | None = None
    """What a table holds: texts, wide (counts with a column a word) or long (a line a count)."""
    transpose: bool | None = None
    """Whether counts are stored with a row for each word or gene, and a column for each document or cell."""
    layer: str | None = None
    """Where AnnData holds the raw counts: a layer's name, raw or X. Default: X."""
    feature_type: str | None = None
    """The single-cell features to read, such as "Antibody Capture", or all. Default: Gene Expression."""
    first_index: int | None = None
    """The number of the first word in an SVMlight or LDA-C file: 0 or 1."""
    document_tag: str | None = None
    """In SGML or XML, the element that holds one document."""

    def __post_init__(self) -> None:
        for name in ("passage_words", "first_line", "header_rows"):
            check_count(name, getattr(self, name))
        for name, choices in _CHOICES.items():
            value = getattr(self, name)  # pandas' header=0 equals False, but means the opposite
            if value is not None and not (isinstance(value, type(choices[0])) and value in choices):
                raise InputError(f"There is no {name} {value!r}. Choose from {', '.join(map(str, choices))}.")
        if self.separator is not None and (not self.separator or set(self.separator) & set('"\r\n')):
            raise InputError(f"{self.separator!r} cannot separate fields. Pass a character, or tab, space or none.")


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def check_count(name: str, value: Any) -> None:
    if value is not None and not is_count(value):
        raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")
