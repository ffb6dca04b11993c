"""Japanese content words, by SudachiPy."""

import re
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

from torchtopics.errors import InputError

# Sudachi takes 49,149 bytes a call, and a character has up to four.
_PIECE = re.compile(r".{1,10000}\Z|.{1,10000}[。、]|.{1,10000}", re.DOTALL)
_per_thread = threading.local()


def content_words(text: str) -> Iterator[tuple[str, str]]:
    """The surface and base form of each noun, verb and adjective."""
    dictionary, is_content, is_number, is_counter = _dictionary()
    if not hasattr(_per_thread, "tokenizer"):  # a tokenizer cannot be shared between threads
        _per_thread.tokenizer = dictionary.tokenizer()
    for piece in _PIECE.findall(text):
        after_number = False
        for morpheme in _per_thread.tokenizer.tokenize(piece):
            if is_content(morpheme) and not (after_number and is_counter(morpheme)):
                yield morpheme.surface(), morpheme.dictionary_form()
            after_number = is_number(morpheme)


@cache
def _dictionary() -> tuple[Any, ...]:
    try:
        from sudachipy import Dictionary

        dictionary = Dictionary(dict="core")
    except ImportError as error:
        raise InputError("Japanese text needs the extra `ja`. Run: pip install sudachipy sudachidict-core") from error
    tests = (_is_content, lambda part: part[1] == "数詞", lambda part: part[2] == "助数詞可能")
    return dictionary, *map(dictionary.pos_matcher, tests)


def _is_content(part: tuple[str, ...]) -> bool:
    return part[0] in ("名詞", "動詞", "形容詞", "形状詞") and part[1] not in ("数詞", "助動詞語幹")
