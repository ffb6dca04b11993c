"""Base forms, by simplemma's dictionaries and the corpus's own use of capitals."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

# The languages whose nouns and adjectives have so many forms that a topic's top words would be a few words, repeated.
BY_DEFAULT = frozenset({"de", "cs", "pl", "ru", "sk", "sl", "uk", "hr", "lt", "lv", "et", "fi", "hu", "tr", "el", "la"})

_DICTIONARIES = {"no": "nb", "hr": "hbs", "bs": "hbs", "sr": "hbs"}
_WORD = re.compile(r"[^\W\d_][\w-]*")
_IN_SENTENCE = re.compile(r"(?<=[\w,;]\s)[^\W\d_a-z][\w-]*")


def dictionaries(languages: Sequence[str]) -> tuple[str, ...]:
    """simplemma's names for those of the languages that it has."""
    return _dictionaries(tuple(languages))


def is_known(word: str, language: str) -> bool:
    return _strategy().is_dictionary_member(word, language)


def base_form(word: str, languages: Sequence[str]) -> str:
    """The base form of a word that the corpus tells nothing of."""
    return _spelled_like(word, _look_up(word, dictionaries(languages), None))


def learn(
    totals: Mapping[str, float],
    languages: Sequence[str],
    texts: Iterable[str],
    stop_words: Container[str],
    always_base: bool,
    keep_words: Container[str],
) -> dict[str, str]:
    """Each word of `totals` with the word that stands for all its forms.

    That is their base form, unless the corpus uses it as another word, as `Link` is beside `linke`. Then it is their
    commonest form, which without `always_base` also stands for itself alone, or where it is nearly the only one in use.
    """
    capitals, codes = _capitals(texts), dictionaries(languages)
    groups = defaultdict(list)
    for word in totals:
        base = _look_up(word, codes, capitals.get(word.lower()))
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


def _look_up(word: str, codes: tuple[str, ...], has_capital: bool | None) -> str:
    """The dictionary's form, which has a capital for a name or a German noun. Those never become other words."""
    if not word.replace("-", "").isalpha() or word.isupper():
        return word
    if has_capital or (has_capital is None and codes[0] == "de"):
        base = _lemma(word.title(), codes)
        if base[0].isupper():
            return base.capitalize()
        if has_capital:
            return word.capitalize()
    base = _lemma(word.lower(), codes)
    return base.capitalize() if base[0].isupper() else base


def _lemma(word: str, codes: tuple[str, ...]) -> str:
    known = [code for code in codes if len(codes) > 1 and is_known(word, code)]
    base = _strategy().get_lemma(word, (known or codes)[0])
    return base if base and len(base) > 1 and base.replace("-", "").isalpha() else word


def _spelled_like(word: str, base: str) -> str:
    """A user's own tokens may have capitals, and then the base form keeps them."""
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
        elif word in inside:
            votes[word.lower()] += inside[word]
    share = sum(count for word, count in anywhere.items() if word[0].isupper()) / max(anywhere.total(), 1)
    return {word: vote > 0 for word, vote in votes.items()} if 0.02 < share < 0.7 else {}


@cache
def _dictionaries(languages: tuple[str, ...]) -> tuple[str, ...]:
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    codes = (_DICTIONARIES.get(language, language) for language in languages)
    return tuple(code for code in codes if code in SUPPORTED_LANGUAGES)


@cache
def _strategy() -> Any:
    from simplemma.strategies import DefaultStrategy

    return DefaultStrategy(low_memory=True)  # it loads in half the time, and each word is looked up only once
