"""What a user may say about files, and the limits on them. Standard library only."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from torchtopics.errors import InputError

MAX_DOCUMENT_CHARACTERS = 100_000_000
MAX_WORDS = 20_000_000
MAX_FILE_ROWS = 200_000_000


@dataclass(frozen=True)
class ReadOptions:
    """How a file is read."""

    text_column: str | None = None
    """The column that holds the documents. By default, the one that plainly does."""
    id_column: str | None = None
    """The column that identifies documents. By default the one named id, or else row numbers."""
    encoding: str = "utf-8"
    """The file's encoding, such as cp1252, cp932 or utf-16."""
    format: str | None = None
    """csv, tsv, xlsx, parquet, json, jsonl, lines, ldac, uci, mm, svmlight or npz. By default, from the file's name."""
    passage_words: int | None = None
    """Cut documents into passages of about this many words."""
    vocabulary: str | None = None
    """A file that names a count matrix's columns, one a line. By default, the one beside the matrix."""
    sheet: str | None = None
    """The worksheet of a spreadsheet. By default, the one with the most rows."""
    user_column: str | None = None
    """In a long table of counts, the column whose values become rows."""
    item_column: str | None = None
    """In a long table of counts, the column whose values become words."""
    count_column: str | None = None
    """In a long table of counts, the column of counts. Without one, each line counts once."""

    def __post_init__(self) -> None:
        check_count("passage_words", self.passage_words)


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def check_count(name: str, value: Any) -> None:
    if value is not None and not is_count(value):
        raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")
