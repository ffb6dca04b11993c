"""Chinese words, by jieba-rs."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from torchtopics.errors import InputError

_NUMBER = re.compile(r"第?[\d〇零一二三四五六七八九十百千万萬亿億两兩几幾]+[多余餘]?.?").fullmatch


def content_words(text: str) -> Iterator[tuple[str, str]]:
    """Each word, as its surface and as itself, but for numbers and for single characters that are not nouns."""
    for word, tag in _segmenter().tag(text):
        # The dictionary has one tag a word, and it is too often wrong to judge a longer word by.
        if tag.startswith("n") or (len(word) > 1 and not (tag in ("m", "mq", "x", "eng") and _NUMBER(word))):
            yield word, word


@cache
def _segmenter() -> Any:
    try:
        from rjieba import Jieba
    except ImportError as error:
        raise InputError("Chinese text needs the extra `zh`. Run: pip install rjieba") from error
    return Jieba()  # one of our own, since a program may add words to the shared one
