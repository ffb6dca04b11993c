"""The word rules: from a *chunk*, which is the text between two spaces, to its words.

The rules see one chunk at a time, so counting runs them once for each distinct chunk.
"""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import regex

from torchtopics.errors import InputError
from torchtopics.text import japanese
from torchtopics.text.markup import mask, mask_tags
from torchtopics.text.options import Tokenizer

RULES_VERSION = 1
ACRONYMS = frozenset({"US", "WHO", "IT"})
UNSPACED = "(text without spaces)"
MAX_WORD_CHARACTERS = 60
EDGES = "\"'()[]{}<>,.:!?*-_|"  # punctuation that means nothing at either end of a chunk

_KANA = r"\p{Hiragana}\p{Katakana}"
_NO_SPACES = _KANA + r"ー\p{Han}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# Numbers stay in a run, because they tell a counter such as 歳 from a noun.
_RUN = regex.compile(
    rf"((?:(?<![A-Za-z0-9.-])[0-9]++)?[{_NO_SPACES}](?:[{_NO_SPACES}、。]++|[0-9]++(?=[{_NO_SPACES}]))*+)"
)
_HAS_KANA = regex.compile(rf"[{_KANA}]")
_INVISIBLE = str.maketrans({"’": "'", "ʼ": "'", "‐": "-"} | dict.fromkeys("\u00ad\u200d\u2060\ufeff\ufe0f"))
_LINK = re.compile(
    r"""(?:https?|ftp)://[!-~]* | \bwww\.[!-~]+
      | (?<![\w.+%!-])[\w.+%!-]*+@[\w.-]+
      | (?<![\w.-])(?:[\w-]++\.){1,8}(?:com|org|net|edu|gov|io|ly|co\.[a-z]{2})\b(?<!asp\.net)(?<!vb\.net)(?:/[!-~]*)?
    """,
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_LINK_HINT = re.compile(r"\.(?:(?<=www\.)|co|org|net|edu|gov|io|ly)", re.IGNORECASE).search
_WORD = r"(?:{L}\.)+{L}(?!{W})|{L}(?:\+\+|#)(?!{W})|{L}&{L}(?!{W})|{W}+(?:(?:['\u200c-]|(?<=\d)\.(?=\d)){W}+)*"
_ASCII_WORD = re.compile(_WORD.format(L="[A-Za-z]", W="[A-Za-z0-9]"))
_ANY_WORD = regex.compile(_WORD.format(L=r"\p{L}", W=r"[\p{L}\p{M}\p{N}]"))
_CLITICS = re.compile(
    r"^(?:[cdjlmnst]|qu|jusqu|lorsqu|un|(?:de|a|ne|da|su)ll)'(?=[aeiouyhàâéèêîô])|(?:'(?:s|d|m|ll|re|ve))+$"
)
_NUMBER = re.compile(r"[\W\d_]*(?:(?<=\d)(?:st|nd|rd|th|am|pm|s))?")
_THREE_SYMBOLS = re.compile(r"(?:[^][\\^<>$%=@#*+`]*+.){3}").match
_SIMPLE = re.compile(r"([A-Za-z0-9]++(?:-[A-Za-z0-9]++)*+)(?:'s|;)?").fullmatch
_UNIT = regex.compile(r"&#?\w+;|\X")


def normalize(chunk: str) -> str:
    """Resolve entities, widths, ligatures and typographic apostrophes."""
    if "&" in chunk:
        chunk = html.unescape(html.unescape(chunk))  # scraped text is often escaped twice
    return chunk if chunk.isascii() else unicodedata.normalize("NFKC", chunk.replace("´", "'")).translate(_INVISIBLE)


def is_japanese(texts: Sequence[str]) -> bool:
    """Whether kana stand in a tenth of a sample of the texts."""
    sample = [text[:2000] for text in texts[:: len(texts) // 500 + 1] if text]
    found = sum(not text.isascii() and len(_HAS_KANA.findall(text)) > len(text) / 50 for text in sample)
    return found > len(sample) / 10


@dataclass(frozen=True)
class Pipeline:
    """All that it takes to cut new text into the same words again.

    `source` is "rules" for the built-in word rules, "tokenizer" for the user's function, and "tokens" for documents
    that came as lists. `cased` holds the words that keep their capitals.
    """

    language: str = "en"
    source: str = "rules"
    stop_words: frozenset[str] = frozenset()
    cased: frozenset[str] = ACRONYMS
    tokenizer: Tokenizer | None = None

    def chunks(self, text: str) -> Iterable[str]:
        """The pieces of a text that `words` takes, or the tokens of the user's tokenizer."""
        if self.source == "rules":
            return mask(text).split()
        if not text:
            return ()
        if self.source == "tokens":
            raise InputError("This model was fitted on lists of tokens. Pass lists of tokens, cut in the same way.")
        if self.tokenizer is None:
            raise InputError(
                "This model was fitted with your own tokenizer, which is not saved with it. "
                "Pass the same function as tokenizer= when you load it, or pass lists of tokens."
            )
        tokens = self.tokenizer(text)
        if isinstance(tokens, str) or not isinstance(tokens, Iterable):
            raise InputError(f"The tokenizer must return a list of strings, not a {type(tokens).__name__}.")
        return tokens

    def words(self, chunk: str) -> list[str]:
        """A chunk's words, stop words among them."""
        # For most chunks the full rules have nothing to do.
        if chunk.isalnum() and chunk.isascii():
            word = chunk
        elif simple := _SIMPLE(chunk.strip(EDGES)):
            word = simple[1]
        elif chunk.isascii():
            return self._find(chunk)[1]
        else:  # the scanner knows only ASCII spaces
            return [word for part in chunk.split() for word in self._find(part)[1]]
        return [word if word in self.cased else word.lower()]

    def spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, end and word of each word of a text, in order."""
        if self.source != "rules":
            yield from _locate(text, ((token, token) for token in self.chunks(text)), 0)
            return
        for chunk in re.finditer(r"\S+", mask(text)):
            yield from _locate(chunk[0], zip(*self._find(chunk[0]), strict=True), chunk.start())

    def reason_to_remove(self, word: str) -> str | None:
        """Why a word is removed however often it occurs, or None."""
        if word in self.stop_words:
            return "stop word"
        if self.source != "rules":
            return None if word.strip() else "blank"
        if 4 < len(word) <= MAX_WORD_CHARACTERS and word.isalpha() and word != "https":
            return None
        if word == UNSPACED:
            return "needs a tokenizer"
        if not word.isalpha() and _NUMBER.fullmatch(word):
            return "number"
        if len(word) == 1 and word < "\u3400":  # one kanji or Hangul syllable can be a word
            return "single letter"
        if len(word) > MAX_WORD_CHARACTERS:
            return "too long"
        return "markup" if word in ("rt", "http", "https", "www") else None

    def to_json(self) -> dict[str, Any]:
        return {
            "rules": RULES_VERSION,
            "language": self.language,
            "source": self.source,
            "stop_words": sorted(self.stop_words),
            "cased": sorted(self.cased),
        }

    @classmethod
    def from_json(cls, state: dict[str, Any], tokenizer: Tokenizer | None = None) -> "Pipeline":
        if state["rules"] > RULES_VERSION:
            raise InputError(f"The text was cut by word rules of version {state['rules']}. Upgrade torchtopics.")
        return cls(
            state["language"], state["source"], frozenset(state["stop_words"]), frozenset(state["cased"]), tokenizer
        )

    def _find(self, chunk: str) -> tuple[list[str], list[str]]:
        """The normalised surfaces of a chunk's words, and the words."""
        chunk = chunk.strip(EDGES)
        if chunk.isupper() and chunk.isascii() and _THREE_SYMBOLS(chunk):  # uuencoded binary
            return [], []
        plain = normalize(chunk)
        if "<" in plain and "&" in chunk:
            plain = mask_tags(plain)
        if "@" in plain or "://" in plain or ("." in plain and _LINK_HINT(plain)):
            plain = _LINK.sub(" ", plain)
        if plain.isascii():
            surfaces = _ASCII_WORD.findall(plain)
            return surfaces, list(map(self._fold, surfaces))
        found: list[tuple[str, str]] = []
        for position, part in enumerate(_RUN.split(plain)):
            if position % 2 == 0:
                found += [(surface, self._fold(surface)) for surface in _ANY_WORD.findall(part)]
            elif self.language == "ja":
                found += japanese.content_words(part)
            else:
                found.append((part, UNSPACED))
        return [surface for surface, _ in found], [word for _, word in found]

    def _fold(self, surface: str) -> str:
        if surface.isalnum() and surface.isascii():
            return surface if surface in self.cased else surface.lower()
        is_abbreviation = surface[1:2] == "." and surface[0].isalpha()
        surface = surface.replace(".", "") if is_abbreviation else surface.removesuffix("'s")
        if surface in self.cased:
            return surface
        word = _lower(surface)
        if "'" in word:
            word = _CLITICS.sub("", word)
        return "not" if word.endswith("n't") else word


def _lower(surface: str) -> str:
    """Case folding that spells words as a reader expects: no loose dot after Turkish İ, and final sigmas kept."""
    return surface.lower() if surface.isascii() else surface.replace("İ", "i").lower().replace("ß", "ss")


def _locate(text: str, found: Iterable[tuple[str, str]], offset: int) -> Iterator[tuple[int, int, str]]:
    """Trace normalised surfaces back to their places in the original text."""
    units = _UNIT.findall(text)
    plain = [normalize(unit).lower() for unit in units]
    edges = list(accumulate(map(len, units), initial=offset))
    unit_at = [index for index, unit in enumerate(plain) for _ in unit]
    searched, done = "".join(plain), 0
    for surface, word in found:
        surface = normalize(surface).lower()
        if surface and (start := searched.find(surface, done)) >= 0:
            done = start + len(surface)
            yield edges[unit_at[start]], edges[unit_at[done - 1] + 1], word
