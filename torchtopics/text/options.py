"""What a user may say about words. Standard library only."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from torchtopics.errors import InputError
from torchtopics.formats.options import check_count, is_count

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
            if limit is not None and not (is_count(limit) or (isinstance(limit, Real) and 0 <= float(limit) <= 1)):
                raise InputError(f"{name} must be a whole number of documents or a fraction up to 1.0, not {limit!r}.")
        check_count("max_words", self.max_words)
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise InputError(f"tokenizer must be a function from a text to its tokens, not {self.tokenizer!r}.")
