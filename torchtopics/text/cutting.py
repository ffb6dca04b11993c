"""The word rules: from a *chunk*, which is the text between two spaces, to its words.

The rules see one chunk at a time, so counting runs them once for each distinct chunk.
"""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import regex

from torchtopics.text import chinese, japanese, lemmas, scripts
from torchtopics.text.markup import BROKEN, mask_tags
from torchtopics.text.scripts import NO_SPACES

ACRONYMS = frozenset({"US", "WHO", "IT"})
UNSPACED = "(text without spaces)"
EDGES = "\"'()[]{}<>,.:!?*-_|"  # punctuation that means nothing at either end of a chunk
SYMBOLS = "][\\^<>$%=@#*+`"  # three of these among capitals are uuencoded binary
DOMAINS = ("co", "org", "net", "edu", "gov", "io", "ly")
GAP = ""  # stands in a sequence of words for whatever, besides spaces, comes between two of them

# Numbers stay in a run, because they tell a counter such as 歳 from a noun.
_RUN = regex.compile(
    rf"((?:(?<![A-Za-z0-9.-])[0-9]++)?[{NO_SPACES}](?:[{NO_SPACES}、。]++|[0-9]++(?=[{NO_SPACES}]))*+)"
)
_INVISIBLE = str.maketrans({"’": "'", "ʼ": "'", "‐": "-"} | dict.fromkeys("\u00ad\u200d\u2060\ufeff\ufe0f"))
_LINK = re.compile(
    r"""(?:https?|ftp)://[!-~]* | \bwww\.[!-~]+
      | (?<![\w.+%!-])[\w.+%!-]*+@[\w.-]+
      | (?<![\w.-])(?:[\w-]++\.){1,8}(?:com|org|net|edu|gov|io|ly|co\.[a-z]{2})\b(?<!asp\.net)(?<!vb\.net)(?:/[!-~]*)?
    """,
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_LINK_HINT = re.compile(rf"\.(?:(?<=www\.)|{'|'.join(DOMAINS)})", re.IGNORECASE).search
# A word of letters and digits, then the abbreviations, `c++` and `r&d`. Long words come first, for speed.
_WORD = r"{W}{W}++{MORE}|(?:{L}\.)+{L}(?!{W})|{L}(?:\+\+|#)(?!{W})|{L}&{L}(?!{W})|{W}{MORE}".replace(
    "{MORE}", r"(?:(?:[{J}]|(?<=\d)\.(?=\d)){W}++)*"
)
JOINERS = {1: "'\u200c-", 2: f"'\u200c_{BROKEN}-"}  # by version of the rules
_CLITICS = re.compile(
    r"^(?:[cdjlmnst]|qu|jusqu|lorsqu|un|(?:de|a|ne|da|su)ll)'(?=[aeiouyhàâéèêîô])|(?:'(?:s|d|m|ll|re|ve))+$"
)
_THREE_SYMBOLS = re.compile(rf"(?:[^{re.escape(SYMBOLS)}]*+.){{3}}").match
_SIMPLE = re.compile(r"([A-Za-z0-9]++(?:-[A-Za-z0-9]++)*+)(?:'s|;)?").fullmatch
_TURKISH_LETTER = re.compile("[ğĞıİşŞ]").search
_UNIT = regex.compile(r"&#?\w+;|\X")


def normalize(chunk: str) -> str:
    """Resolve entities, widths, ligatures and typographic apostrophes."""
    if "&" in chunk:
        chunk = html.unescape(html.unescape(chunk))  # scraped text is often escaped twice
    return chunk if chunk.isascii() else unicodedata.normalize("NFKC", chunk.replace("´", "'")).translate(_INVISIBLE)


class Cutter:
    """One version of the rules, for some languages.

    `cased` holds the words that keep their capitals. `spaced` says that Chinese and its like come cut by spaces.
    """

    def __init__(self, version: int, languages: Sequence[str], cased: frozenset[str], spaced: bool) -> None:
        self._version, self._languages, self._cased, self._spaced = version, languages, cased, spaced
        self.is_turkish = version > 1 and "tr" in languages
        self._ascii_words = re.compile(_WORD.format(L="[A-Za-z]", W="[A-Za-z0-9]", J=JOINERS[version]))
        self._any_words = regex.compile(_WORD.format(L=r"\p{L}", W=r"[\p{L}\p{M}\p{N}]", J=JOINERS[version]))

    def words(self, chunk: str) -> list[str]:
        """A chunk's words, stop words among them."""
        # For most chunks the full rules have nothing to do.
        if chunk.isalnum() and chunk.isascii():
            word = chunk
        elif simple := _SIMPLE(chunk.strip(EDGES)):
            word = simple[1]
        elif chunk.isascii():
            return self.find(chunk)[1]
        else:  # the scanner knows only ASCII spaces
            return [word for part in chunk.split() for word in self.find(part)[1]]
        return [word if word in self._cased else self._lower(word) if self.is_turkish else word.lower()]

    def spell(self, chunks: Iterable[bytes]) -> list[bytes]:
        """`words` for many chunks in UTF-8, with a line's end after each word."""
        cut = map(self.words, [chunk.decode(errors="surrogatepass") for chunk in chunks])
        return ["\n".join([*words, ""]).encode(errors="surrogatepass") for words in cut]

    def sequence(self, chunk: str) -> list[str]:
        """A chunk's words, with a `GAP` wherever something else stands before, between or after them."""
        if chunk.isalnum() and chunk.isascii():
            return self.words(chunk)
        plain, found, done = normalize(chunk), [], 0
        for surface, word in zip(*self.find(chunk), strict=True):
            start = plain.find(surface, done)
            found += [word] if start == done else [GAP, word]
            done = max(start, done) + len(surface)
        return found if found and done >= len(plain) else [*found, GAP]

    def find(self, chunk: str) -> tuple[list[str], list[str]]:
        """The normalised surfaces of a chunk's words, and the words."""
        chunk = chunk.strip(EDGES)
        if chunk.isupper() and chunk.isascii() and _THREE_SYMBOLS(chunk):  # uuencoded binary
            return [], []
        plain = chunk if chunk.isascii() and "&" not in chunk else normalize(chunk)
        if "<" in plain and "&" in chunk:
            plain = mask_tags(plain)
        if "@" in plain or "://" in plain or ("." in plain and _LINK_HINT(plain)):
            plain = _LINK.sub(" ", plain)
        if plain.isascii():
            surfaces = self._ascii_words.findall(plain)
            as_is, fold = self._cased, self._fold
            if self.is_turkish:
                return surfaces, list(map(fold, surfaces))
            return surfaces, [s.lower() if s.isalnum() and s not in as_is else fold(s) for s in surfaces]
        found: list[tuple[str, str]] = []
        for position, part in enumerate(_RUN.split(plain)):
            if position % 2 == 0:
                found += [(surface, self._fold(surface)) for surface in self._any_words.findall(part)]
            else:
                found += self._segment(part, plain)
        return [surface for surface, _ in found], [word for _, word in found]

    def _segment(self, run: str, chunk: str) -> Iterable[tuple[str, str]]:
        """The surfaces and words of a run of a script that has no spaces."""
        if self._spaced:
            return [(word, word) for word in self._any_words.findall(run)]
        is_chinese = self._version > 1 and "zh" in self._languages
        if "ja" in self._languages and (not is_chinese or scripts.KANA.search(chunk)):
            return japanese.content_words(run)
        if not is_chinese or not scripts.HAN.search(run):
            return [(run, UNSPACED)]
        is_label = len(run) == 1 and f"({run}" in chunk  # as in (图) and (上)
        return [] if is_label else chinese.content_words(run)

    def _fold(self, surface: str) -> str:
        if surface.isalnum():
            return surface if surface in self._cased else self._lower(surface)
        is_abbreviation = surface[1:2] == "." and surface[0].isalpha()
        surface = surface.replace(".", "") if is_abbreviation else surface.removesuffix("'s")
        if surface in self._cased:
            return surface
        word = self._lower(surface)
        if "'" in word:
            word = _CLITICS.sub("", word)
        if word.endswith("n't"):
            return "not"
        return word.partition("'")[0] if self.is_turkish else word  # Turkish puts a name's endings after one

    def _lower(self, surface: str) -> str:
        """Case folding that spells words as a reader expects: no loose dot after İ, and final sigmas kept."""
        word = surface.replace("İ", "i").lower()
        if self._version == 1:
            return word.replace("ß", "ss")
        if "I" in surface and (self.is_turkish or _TURKISH_LETTER(surface)):
            dotless, stem = surface.replace("I", "ı").replace("İ", "i").lower(), surface.partition("'")[0]
            # Foreign words such as Instagram keep their i, and so does Romanian, which has ş too.
            is_sure = not stem.isascii() if self.is_turkish else any(letter in stem for letter in "ğĞıİ")
            if is_sure or lemmas.is_known(dotless.partition("'")[0], "tr"):
                return dotless
        return word


def locate(text: str, surfaces: Iterable[str], offset: int) -> Iterator[tuple[int, int]]:
    """Trace normalised surfaces back to their starts and ends in the original text. One that is not there is empty."""
    units = _UNIT.findall(text)
    plain = [normalize(unit).lower() for unit in units]
    edges = list(accumulate(map(len, units), initial=offset))
    unit_at = [index for index, unit in enumerate(plain) for _ in unit]
    searched, done, end = "".join(plain), 0, offset
    for surface in surfaces:
        surface, start = normalize(surface).lower(), end
        if surface and (found := searched.find(surface, done)) >= 0:
            done = found + len(surface)
            start, end = edges[unit_at[found]], edges[unit_at[done - 1] + 1]
        yield start, end
