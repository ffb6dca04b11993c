"""What a user may say about files and words, and the limits on them. Standard library only."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from torchtopics.errors import InputError

MAX_DOCUMENT_CHARACTERS = 100_000_000
MAX_WORDS = 20_000_000
MAX_FILE_ROWS = 200_000_000

Tokenizer = Callable[[str], Iterable[str]]


@dataclass(frozen=True)
class TextOptions:
    """How texts become words, and which words are kept."""

    language: str = "auto"
    """Language of the stop list, as a code such as en, ja or de; auto to tell it from the text; none for no list."""
    stop_words: Sequence[str] | None = None
    """Words to remove, besides the language's own."""
    keep_words: Sequence[str] | None = None
    """Words to keep, whatever the stop list and the frequency limits say."""
    min_df: int | float | None = None
    """Remove words in fewer documents than this number, or this fraction. By default it scales with the corpus."""
    max_df: int | float | None = None
    """Remove words in more documents than this number, or this fraction. By default, half of a sizeable corpus."""
    max_words: int | None = None
    """Keep at most this many words, the most widespread. By default it scales with the corpus."""
    tokenizer: Tokenizer | None = None
    """A function from a text to its tokens, in place of the built-in word rules."""

    def __post_init__(self) -> None:
        if not isinstance(self.language, str):
            raise InputError(f"language must be a code such as 'en', or 'auto' or 'none', not {self.language!r}.")
        for name in ("stop_words", "keep_words"):
            words = getattr(self, name)
            if words is not None and (isinstance(words, str) or not isinstance(words, Collection)):
                raise InputError(f"{name} must be a list of words, not {words!r}. For a stop list, set language.")
        for name in ("min_df", "max_df"):
            limit: Any = getattr(self, name)
            if limit is not None and not (_is_count(limit) or (isinstance(limit, Real) and 0 <= float(limit) <= 1)):
                raise InputError(f"{name} must be a whole number of documents or a fraction up to 1.0, not {limit!r}.")
        _check_count("max_words", self.max_words)
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise InputError(f"tokenizer must be a function from a text to its tokens, not {self.tokenizer!r}.")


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
        _check_count("passage_words", self.passage_words)


def split_options(options: dict[str, Any]) -> tuple[ReadOptions, TextOptions]:
    """Sort keyword arguments into the two kinds, and refuse any other."""
    read, text = ([field.name for field in fields(kind)] for kind in (ReadOptions, TextOptions))
    if unknown := options.keys() - {*read, *text}:
        raise InputError(f"Unknown option {min(unknown)!r}. The options are {', '.join(read + text)}.")
    return (
        ReadOptions(**{name: options[name] for name in read if options.get(name) is not None}),
        TextOptions(**{name: options[name] for name in text if options.get(name) is not None}),
    )


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _check_count(name: str, value: Any) -> None:
    if value is not None and not _is_count(value):
        raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")
