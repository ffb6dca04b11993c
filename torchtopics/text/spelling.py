"""Spellings that only the rest of the corpus can settle: a word broken at a line's end, and SS for ß.

`eco-` at a line's end and then `nomic` is `economic`. The hyphen stays if the corpus prefers that spelling, as in
`well-known`, and in `EU-Kommission` or `covid-19`. `Maße` and `Masse` are two words. `STRASSE` is `straße` if the
corpus has `Straße`, and `strasse` only in capitals.
"""

import re
from collections.abc import Callable, Iterable, Mapping

from torchtopics.text.markup import BROKEN

# A hyphen before these waits for a later word, as in `pre- and post-war` and `Ein- und Ausfuhr`.
_CONJUNCTIONS = frozenset({"and", "or", "und", "oder", "bzw", "sowie", "och", "og", "eller"})
_WORD = re.compile(r"\w+")


def readings(word: str) -> list[str]:
    """The spellings whose frequencies `mend` and `sharp_s` ask for."""
    whole = [word.replace(BROKEN, ""), word.replace(BROKEN, "-")]
    return whole + [spelling.replace("ß", "ss") for spelling in whole]


def mend(word: str, frequency: Callable[[str], float]) -> str:
    """A broken word with its hyphen if that spelling is the commoner, and otherwise without."""
    joined, hyphenated = word.replace(BROKEN, ""), word.replace(BROKEN, "-")
    if frequency(hyphenated) > frequency(joined):
        return hyphenated
    head, _, tail = word.rpartition(BROKEN)
    return head.replace(BROKEN, "") if tail in _CONJUNCTIONS and not frequency(joined) else joined


def sharp_s(totals: Mapping[str, float], words: Iterable[str], texts: Callable[[], Iterable[str]]) -> dict[str, str]:
    """For each of `words` with ß, its spelling with ss, unless `texts` have that outside capitals, as `Masse`."""
    twins = {word.replace("ß", "ss"): word for word in words if "ß" in word}
    doubtful = twins.keys() & totals.keys()
    if doubtful:
        capitals = {twin.upper() for twin in doubtful}
        shouted = {word.lower() for text in texts() if "SS" in text for word in capitals & set(_WORD.findall(text))}
        for text in texts() if shouted else ():
            shouted -= {word.lower() for word in _WORD.findall(text) if "ss" in word}
        doubtful -= shouted
    return {twin: word for twin, word in twins.items() if twin not in doubtful}
