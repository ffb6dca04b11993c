"""What names say of the rows or columns that they stand for."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal

from torchtopics.formats.columns import TEXT_NAMES, n_words

_ITEM = r"#?(?:gene|word|term|token|feature|otu|asv|symbol|ensembl)s?"
ITEM_NAME = re.compile(rf"{_ITEM}(?:[ _.]?(?:id|name|symbol))?", re.IGNORECASE)
_NUMBERED_ITEM = re.compile(rf"(?i:{_ITEM}|[gw])(?:[ _.-]?\d+|[ _.-]\w+)|[Gg]ene[A-Z]+").fullmatch
_DOCUMENT = re.compile(r"(?:doc|document|text|sample|cell|gsm|srr)[ _.-]?\d+.*|.*\.txt", re.IGNORECASE).fullmatch
_SYMBOL = re.compile(r"[A-Z](?:[A-Z]{1,7}|[a-z]{1,6}|\d+orf)(?:\d{1,4}[A-Za-z]{0,3}\d?\d?)?(?:[.-]\w{1,4})?").fullmatch
_IDENTIFIER = re.compile(r"\w*(?:[^\W\d]\d|_|[a-z][A-Z]|\w\.\w)[\w.]*").fullmatch


def _words(text: str) -> set[str]:
    return set(text.split())


_TITLE_WORDS = _words("title name headline heading subject doc document file filename book")
_TEXT_WORDS = TEXT_NAMES | _words("question description summary feedback note tweet post sentence speech story query")
_HEADING_WORDS = _TITLE_WORDS | _TEXT_WORDS | _words("id label date time article")
_REMARK_WORDS = _words(
    "i i'm we it it's is was am not no none nothing yes very too so really thanks thank ok okay n/a "
    "fine good great bad nice poor excellent awful terrible love loved hate hello hi"
)
_MEASURES = _words(
    "like retweet repost replies quote vote upvote downvote up down view share click score star rating comment award "
    "favorite favourite follower friend mention hashtag citation answer point age year month day hour rank total"
)

Kind = Literal["items", "symbols", "words", "documents", "series", "other"]


def kind_of(names: Sequence[str]) -> Kind:
    """What most of the names are: items (gene1), symbols (CD3E), words, documents (doc1), a series (A1), or other."""
    names = names[:: len(names) // 500 + 1]

    def share(test: Callable[[str], Any]) -> float:
        return sum(bool(test(name)) for name in names) / max(len(names), 1)

    if share(_NUMBERED_ITEM) > 0.8:
        return "items"
    if len(names) > 1 and share(_DOCUMENT) == 1:
        return "documents"
    if share(lambda name: name.isalpha() and not name[0].isupper()) > 0.6:
        return "words"
    numbered, stems = share(re.compile(r"\d").search), Counter(re.sub(r"\d+", "", name) for name in names)
    if numbered > 0.8 and len(stems) <= len(names) / 2:
        return "series"
    are_varied = len(names) >= 5 and len(set(map(len, names))) > 1
    return "symbols" if are_varied and numbered >= 0.2 and share(_SYMBOL) > 0.7 else "other"


def may_be_counted(name: str) -> bool:
    """Whether a column of numbers is named as a word or a gene is, and not as a question or a measure of the row."""
    return bool(name.isalpha() or _NUMBERED_ITEM(name) or _SYMBOL(name)) and not _ends_in(name, _MEASURES)


def holds_titles(name: str, values: list[Any]) -> bool:
    """Whether a column is named as titles are, or has texts as short as titles and is not named as texts are."""
    sizes = list(map(n_words, values))
    are_short = max(sizes) <= 25 and sum(sizes) <= 12 * len(sizes)
    return _ends_in(name, _TITLE_WORDS) or (are_short and not _ends_in(name, _TEXT_WORDS))


def is_heading(cell: str) -> bool:
    """Whether a few words are written as a column's name is."""
    return bool(_ends_in(cell, _HEADING_WORDS) or _IDENTIFIER(cell) or cell.endswith(":")) and not is_remark(cell)


def is_remark(cell: str) -> bool:
    """Whether a few words are written as a text is: they end as a sentence does, or are an opinion."""
    words = re.findall(r"[\w'/]+", cell.casefold())
    is_sentence = cell.endswith(("!", "！", "。", "…", "...")) or (cell.endswith(".") and len(cell) > 4)
    return is_sentence or (bool(words) and words[0] in _REMARK_WORDS and not _IDENTIFIER(cell))


def _ends_in(name: str, words: set[str]) -> bool:
    last = re.split("[ _.]", name.casefold())[-1]
    return last in words or last.removesuffix("s") in words
