"""The stop lists in stoplists.txt, and the codes of their languages."""

import re
import unicodedata
from functools import cache
from importlib.resources import files

_NAMES = """
afrikaans:af arabic:ar armenian:hy basque:eu bengali:bn breton:br bulgarian:bg catalan:ca chinese:zh croatian:hr
danish:da dutch:nl english:en esperanto:eo estonian:et finnish:fi french:fr galician:gl german:de greek:el gujarati:gu
hausa:ha hebrew:he hindi:hi hungarian:hu indonesian:id irish:ga italian:it japanese:ja korean:ko kurdish:ku latin:la
latvian:lv lithuanian:lt malay:ms marathi:mr norwegian:no persian:fa polish:pl portuguese:pt romanian:ro russian:ru
slovak:sk slovenian:sl somali:so sotho:st spanish:es swahili:sw swedish:sv tagalog:tl thai:th turkish:tr ukrainian:uk
urdu:ur vietnamese:vi yoruba:yo zulu:zu czech:cs jp:ja cn:zh nb:no nn:no fil:tl
"""
_CODES = dict(pair.split(":") for pair in _NAMES.split())
# Letters that are often typed in another way.
_VARIANTS = str.maketrans({"ß": "ss", "ё": "е", "ș": "ş", "ț": "ţ", "ی": "ي", "ک": "ك", "أ": "ا", "إ": "ا"})


def language_codes(language: str) -> list[str]:
    """`en` for `English`, `en-GB` or `en_US`, and both codes for `de+en` or `de, en`."""
    names = [name.strip().replace("_", "-").partition("-")[0] for name in re.split("[+,]", language.lower())]
    return list(dict.fromkeys(_CODES.get(name, name) for name in names))


def languages() -> list[str]:
    """The codes that have a stop list."""
    return list(_sections())


@cache
def stop_list(code: str) -> frozenset[str]:
    """A language's stop words, in lower case; empty where there is no list."""
    text = _sections().get(code, "")
    if not text.isascii():
        text = f"{text} {unicodedata.normalize('NFKC', text)} {text.translate(_VARIANTS)}"
    return frozenset(text.split())


@cache
def commonest(code: str) -> frozenset[str]:
    """A dozen or so words that any running text in the language is full of."""
    return frozenset(_sections()[code].partition("\n")[0].split())


@cache
def _sections() -> dict[str, str]:
    text = files(__package__).joinpath("stoplists.txt").read_text(encoding="utf-8")
    _, *parts = re.split(r"\n\[(\w+)\]\n", text)
    return dict(zip(parts[::2], parts[1::2], strict=True))
