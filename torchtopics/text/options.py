"""What a user may say about words. Standard library only."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from torchtopics.errors import InputError
from torchtopics.formats.options import check_count, is_count

Tokenizer = Callable[[str], Iterable[str]]

RULES_VERSION = 2


@dataclass(frozen=True)
class TextOptions:
    """How texts become words, and which words are kept."""

    language: str = "auto"
    """Language of the text, as a code such as en, ja or de, or several, as de+en; auto to tell it; none for no list."""
    stop_words: Sequence[str] | None = None
    """Words and phrases to remove, besides the language's function words."""
    keep_words: Sequence[str] | None = None
    """Words and phrases to keep, whatever the stop list and the frequency limits say."""
    min_df: int | float | None = None
    """Remove words in fewer documents than this number, or this fraction. For texts it scales with the corpus."""
    max_df: int | float | None = None
    """Remove words in more documents than this number, or this fraction. For texts, half of a sizeable corpus."""
    max_words: int | None = None
    """Keep at most this many words, the most widespread. For texts it scales with the corpus."""
    tokenizer: Tokenizer | None = None
    """A function from a text to its tokens, in place of the built-in word rules."""
    phrases: bool | Sequence[str] | None = None
    """Count phrases such as 'white house' as one word: those that you list, or else those learned from the corpus."""
    lemmas: bool | None = None
    """Count each word under its base form. By default, in German and other languages that inflect heavily."""
    deduplicate: bool | None = None
    """Train on one of each set of documents with the same words. Every document is still embedded."""
    word_rules: int | None = None
    """Version of the word rules and stop lists. By default the newest; 1 gives the vocabulary of torchtopics 0.1."""

    def __post_init__(self) -> None:
        if not isinstance(self.language, str):
            raise InputError(f"language must be a code such as 'en', or 'auto' or 'none', not {self.language!r}.")
        for name in ("stop_words", "keep_words"):
            if (words := getattr(self, name)) is not None and not _is_list(words):
                raise InputError(f"{name} must be a list of words, not {words!r}. For a stop list, set language.")
        for name in ("min_df", "max_df"):
            limit: Any = getattr(self, name)
            if limit is not None and not (is_count(limit) or (isinstance(limit, Real) and 0 <= float(limit) <= 1)):
                raise InputError(f"{name} must be a whole number of documents or a fraction up to 1.0, not {limit!r}.")
        check_count("max_words", self.max_words)
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise InputError(f"tokenizer must be a function from a text to its tokens, not {self.tokenizer!r}.")
        if not (all(isinstance(p, str) for p in self.phrases) if _is_list(self.phrases) else _is_flag(self.phrases)):  # type: ignore[union-attr]
            raise InputError(f"phrases must be True, or a list such as ['white house'], not {self.phrases!r:.80}.")
        for name in ("lemmas", "deduplicate"):
            if not _is_flag(getattr(self, name)):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if self.word_rules is not None and not (is_count(self.word_rules) and 1 <= self.word_rules <= RULES_VERSION):
            raise InputError(f"word_rules must be a version from 1 to {RULES_VERSION}, not {self.word_rules!r}.")

    def given(self) -> dict[str, Any]:
        """The options that were set, but for the tokenizer, as JSON values. Lists are sorted and hold strings."""
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "tokenizer"}
        plain = {name: _plain(name, value) for name, value in values.items() if value is not None}
        return {name: value for name, value in plain.items() if value not in ("auto", [])}


def _plain(name: str, value: Any) -> Any:
    if _is_list(value):
        return sorted(set(map(str, value)))
    if name in ("phrases", "lemmas", "deduplicate"):
        return bool(value)
    return value if isinstance(value, str) else int(value) if isinstance(value, Integral) else float(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str)


def _is_flag(value: Any) -> bool:
    return not _is_list(value) and value in (None, True, False)
