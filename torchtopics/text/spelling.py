"""Spellings that only the rest of the corpus can settle: a word broken at a line's end, and SS for ß."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from torchtopics.text.markup import BROKEN

# A hyphen before these waits for a later word, as in `pre- and post-war` and `Ein- und Ausfuhr`.
_CONJUNCTIONS = frozenset({"and", "or", "und", "oder", "bzw", "sowie", "och", "og", "eller"})
_WITH_SS = re.compile(r"(?<!\w)(?=\w*?(?:ss|SS))\w+")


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
    if not twins.keys() & totals.keys():
        return twins
    written = Counter(found for text in texts() for found in _WITH_SS.findall(text))
    shouted = {word.lower() for word in written if word.isupper()}
    shouted -= {word.lower() for word in written if not word.isupper()}
    return {twin: word for twin, word in twins.items() if twin in shouted or twin not in totals}
