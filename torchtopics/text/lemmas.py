"""Base forms, by simplemma's dictionaries and the corpus's own use of capitals.

A dictionary does not see a word's sentence, so each spelling has one base form in a corpus. A word that mostly has a
capital inside a sentence stays a name or a German noun, and no word becomes a stop word. A stop entry removes all the
forms of its word, and a keep entry stays as it is written. The corpus's own forms are saved, so a later version of the
dictionary changes only forms that the corpus lacked.

Where base forms are on by default, a form that has nine tenths of its word's tokens gives the column its name, so
`daten` does not become `datum`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import regex

# The languages whose nouns and adjectives have so many forms that a topic's top words would be a few words, repeated.
BY_DEFAULT = frozenset({"cs", "de", "el", "fi", "hr", "hu", "lt", "lv", "pl", "ru", "sk", "sl", "tr", "uk"})

_DICTIONARIES = {"no": "nb", "hr": "hbs", "bs": "hbs", "sr": "hbs"}
_MANY_WORDS = 100_000  # from here it pays to unpack a dictionary, which takes seconds and hundreds of megabytes
_is_word = regex.compile(r"\p{L}[\p{L}\p{M}\u200c-]*").fullmatch
_WORD = re.compile(r"[^\W\d_][\w-]*")
_IN_SENTENCE = re.compile(r"(?<=[\w,;]\s)[^\W\d_a-z][\w-]*")


@cache
def dictionaries(languages: tuple[str, ...]) -> tuple[str, ...]:
    """simplemma's names for those of the languages that it has."""
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    codes = (_DICTIONARIES.get(language, language) for language in languages)
    return tuple(code for code in codes if code in SUPPORTED_LANGUAGES)


def is_known(word: str, language: str) -> bool:
    return _packed().is_dictionary_member(word, language)


def base_form(word: str, languages: tuple[str, ...]) -> str:
    """The base form of a word that the corpus tells nothing of."""
    return _spelled_like(word, _look_up(_packed(), word, dictionaries(languages), None))


class Lemmas:
    """The base forms of a corpus's words, whose tokens are in `totals`. `usual` has each word's `base_form`."""

    def __init__(self, totals: Mapping[str, float], languages: tuple[str, ...], texts: Iterable[str]) -> None:
        from simplemma.strategies import DefaultDictionaryFactory, DefaultStrategy

        is_large = len(totals) > _MANY_WORDS
        strategy = DefaultStrategy(dictionary_factory=DefaultDictionaryFactory()) if is_large else _packed()
        capitals, codes = _capitals(texts), dictionaries(languages)
        self._totals, self._bases, self.usual = totals, {}, {}
        for word in totals:
            self._bases[word] = base = _look_up(strategy, word, codes, None)
            self.usual[word] = _spelled_like(word, base)
            if (has_capital := capitals.get(word.lower())) is not None and has_capital != base[0].isupper():
                self._bases[word] = _look_up(strategy, word, codes, has_capital)

    def forms(self, stop_words: Container[str], keep_words: Container[str], always_base: bool) -> dict[str, str]:
        """Each word with the word that stands for all its forms.

        That is their base form, unless the corpus uses it as another word, as `Link` is beside `linke`. Then it is
        their commonest form, which without `always_base` also stands for them where it is nearly the only one in use.
        """
        totals, groups = self._totals, defaultdict(list)
        for word, base in self._bases.items():
            # A word that is on no stop list is more than a form of one that is: `estado` is the state.
            is_own = base.lower() in stop_words or (word in keep_words and base.lower() != word)
            groups[word if is_own else base].append(word)
        forms: dict[str, str] = {}
        for base, words in groups.items():
            name, commonest = _spelled_like(words[0], base), min(words, key=lambda word: (-totals[word], word))
            is_alone = totals[commonest] > 0.9 * sum(map(totals.__getitem__, words))  # as `Daten` is, beside `Datum`
            if (name in totals and name not in words) or (is_alone and not always_base and name not in keep_words):
                name = commonest
            forms |= dict.fromkeys([name, *words], name)
        return forms


def _look_up(strategy: Any, word: str, codes: Sequence[str], has_capital: bool | None) -> str:
    """The dictionary's form, which has a capital for a name or a German noun. Those never become other words."""
    if not _is_word(word) or word.isupper():
        return word
    if has_capital or (has_capital is None and codes[0] == "de"):
        base = _lemma(strategy, word.title(), codes)
        if base[0].isupper():
            return base.capitalize()
        if has_capital:
            return word.capitalize()
    base = _lemma(strategy, word.lower(), codes)
    return base.capitalize() if base[0].isupper() else base


def _lemma(strategy: Any, word: str, codes: Sequence[str]) -> str:
    """By the first language that has the word, or else by the rules of the main one."""
    known = (code for code in codes if len(codes) > 1 and strategy.is_dictionary_member(word, code))
    base = strategy.get_lemma(word, next(known, codes[0]))
    return base if base and len(base) > 1 and _is_word(base) else word


def _spelled_like(word: str, base: str) -> str:
    """A user's own tokens may have capitals, and then the base form keeps its own."""
    if word.lower() == base.lower():
        return word
    return base.replace("İ", "i").lower() if word.islower() else base


def _capitals(texts: Iterable[str]) -> dict[str, bool]:
    """Whether each word mostly has a capital inside a sentence. Text all in lower or in title case tells nothing."""
    anywhere: Counter[str] = Counter()
    inside: Counter[str] = Counter()
    for text in texts:
        anywhere.update(_WORD.findall(text))
        inside.update(_IN_SENTENCE.findall(text))
    votes: Counter[str] = Counter()
    for word, count in anywhere.items():
        if word[0].islower():
            votes[word.lower()] -= count
        elif word[0].isupper() and word in inside:
            votes[word.lower()] += inside[word]
    share = sum(count for word, count in anywhere.items() if word[0].isupper()) / max(anywhere.total(), 1)
    return {word: vote > 0 for word, vote in votes.items()} if 0.02 < share < 0.7 else {}


@cache
def _packed() -> Any:
    from simplemma.strategies import DefaultStrategy

    return DefaultStrategy(low_memory=True)
