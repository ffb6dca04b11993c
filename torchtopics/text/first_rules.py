"""The stop lists and the choice of language under `word_rules=1`. A run that began under them needs them to go on.

Those rules differ from the newest in these ways:

- `ß` is `ss`, `I` is `i`, and an underscore or a line's end parts words.
- There is one language, whose list is that of stopwordsiso unless it is English or Japanese. Those lists remove many
  nouns.
- A stop or keep entry of several words means each of them, and there are no base forms by default.
- Chinese needs a tokenizer, whose punctuation counts as words.
- Counts keep all their columns, and a warning names the options that went unused.
"""

from functools import cache

from torchtopics.text import stoplists
from torchtopics.text.limits import Frequencies

# What these rules' English and Japanese lists have beyond those in stoplists.txt.
_ENGLISH = frozenset({"back", "mine"})
_JAPANESE = frozenset({"人", "円", "月", "点"})
_NAMES = "english japanese german french spanish italian portuguese dutch russian chinese korean jp"


def language_codes(language: str) -> list[str]:
    """These rules know fewer languages by name, and take only one."""
    name = language.lower().replace("_", "-").partition("-")[0]
    return stoplists.language_codes(name) if name in _NAMES.split() else [name]


@cache
def stop_list(code: str) -> frozenset[str]:
    if code == "en":
        return stoplists.stop_list("en") | _ENGLISH
    if code == "ja":
        return (stoplists.stop_list("ja") - stoplists.commonest("ja") - {"つの"}) | _JAPANESE | stop_list("en")
    import stopwordsiso

    return frozenset(word.lower().replace("ß", "ss") for word in stopwordsiso.stopwords(code))


def detect(counted: Frequencies, is_text: bool) -> tuple[list[str], bool]:
    """The one language, and whether the text is in a language with no list."""
    import stopwordsiso

    top, total = counted.top(300), counted.totals.sum()

    def coverage(code: str) -> float:
        found = [top[word] for word in top.keys() & stop_list(code)]
        return sum(found) / total if len(found) >= 5 else 0.0

    if coverage("en") >= 0.25:
        return ["en"], False
    best = max(["en", *sorted(stopwordsiso.langs())], key=coverage)
    if coverage(best) >= 0.2 and len(stop_list(best).intersection(list(top)[:10])) >= 6:
        return [best], False
    return ["en" if is_text else "none"], counted.is_prose() and coverage("en") < 0.1
