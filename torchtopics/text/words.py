"""The pipeline: all that a corpus or a model keeps of how its text became words.

`US`, `WHO` and `IT` keep their capitals, unless the next or previous word is in capitals too, and `U.S.` is `US`.
In Turkish, a capital I becomes a dotless one and `İstanbul'da` is `istanbul`. A word that a Turkish dictionary lacks,
such as `Iphone`, keeps its `i`.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import regex

from torchtopics.errors import InputError
from torchtopics.text import lemmas
from torchtopics.text.cutting import ACRONYMS, GAP, UNSPACED, Cutter, locate
from torchtopics.text.markup import BROKEN, join_lines, lower_pronouns, mask
from torchtopics.text.options import RULES_VERSION, Tokenizer
from torchtopics.text.phrases import Phrase, PhraseFinder
from torchtopics.text.spelling import mend
from torchtopics.text.wordlists import FEW, WordList

MAX_WORD_CHARACTERS = 60

_ENDINGS = "st|nd|rd|th|am|pm|s"
_NUMBER = re.compile(rf"[\W\d_]*(?:(?<=\d)(?:{_ENDINGS}))?")
_MARKUP = frozenset({"rt", "http", "https", "www"})
_PUNCTUATION = regex.compile(r"[\p{P}\p{Sm}\p{Sk}\p{Sc}\p{Cf}\s]+").fullmatch  # emoji are none of these

Span = tuple[int, int, str]


@dataclass(frozen=True)
class Pipeline:
    """All that it takes to cut new text into the same words again.

    Attributes:
        language: The main language's code, or "none".
        source: "rules" for the built-in word rules, "tokenizer" for the user's function, "tokens" for documents that
            came as lists, and "counts" for counts that word options were applied to.
        cased: The words that keep their capitals.
        rules: The version of the word rules.
        spaced: Whether Chinese and its like come cut by spaces.
        lemmas: Whether a word that is not in `forms` goes to its base form.
        forms: Words, each with the word that it is counted as.
        phrases: Runs of such words, each with its name. Where two overlap in a text, the earlier one here is taken.
        options: The `TextOptions.given` that have been applied.
        dropped: The columns of the original counts that were removed.
    """

    language: str = "en"
    source: str = "rules"
    stop_words: frozenset[str] = frozenset()
    cased: frozenset[str] = ACRONYMS
    tokenizer: Tokenizer | None = None
    rules: int = RULES_VERSION
    other_languages: tuple[str, ...] = ()
    spaced: bool = False
    lemmas: bool = False
    forms: dict[str, str] = field(default_factory=dict, repr=False)
    phrases: dict[Phrase, str] = field(default_factory=dict, repr=False)
    options: dict[str, Any] = field(default_factory=dict)
    dropped: tuple[int, ...] = field(default=(), repr=False)

    @property
    def languages(self) -> tuple[str, ...]:
        return self.language, *self.other_languages

    @cached_property
    def cutter(self) -> Cutter:
        return Cutter(self.rules, self.languages, self.cased, self.spaced)

    @cached_property
    def finder(self) -> PhraseFinder:
        return PhraseFinder(self.phrases)

    def mask(self, text: str) -> str:
        """The text as the word rules see it, with every character in its place."""
        return self.finish_mask(mask(text))

    def finish_mask(self, text: str) -> str:
        """The part of `mask` that comes after the markup is blanked out."""
        return lower_pronouns(text) if self.rules == 1 else join_lines(lower_pronouns(text))

    def chunks(self, text: str) -> Iterable[str]:
        """The pieces of a text that the cutter takes, or the tokens of the user's tokenizer."""
        if self.source == "rules":
            return self.mask(text).split()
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

    def base(self, word: str, vocabulary: Container[str] = ()) -> str:
        """The word that a word is counted as."""
        if BROKEN in word and word not in self.forms and self.rules > 1 and self.source == "rules":
            word = mend(word, lambda spelling: spelling in vocabulary or spelling in self.forms)
        if word in self.forms:
            return self.forms[word]
        if not self.lemmas or self.reason_to_remove(word):
            return word
        base = lemmas.base_form(word, self.languages)
        return word if base in self.stop_words else self.forms.get(base, base)

    def entry(self, text: str) -> list[str]:
        """The words of a word or phrase that a user typed, with the gaps between them."""
        if self.source != "rules":
            is_one = self.tokenizer is None or len(text.split()) < 2
            return text.split() if is_one else list(self.chunks(text))
        words = [word for chunk in text.split() for word in self.cutter.sequence(chunk)]
        places = [place for place, word in enumerate(words) if word != GAP]
        return words[places[0] : places[-1] + 1] if places else []

    def spans(self, text: str, vocabulary: Container[str] = ()) -> list[Span]:
        """The start, end and counted word of each word or phrase of a text, in order."""
        spans = [(start, end, self.base(word, vocabulary)) for start, end, word in self._spans(text)]
        joined, done = [], 0
        for first, stop, name in self.finder.find([word for _, _, word in spans]):
            joined += [*spans[done:first], (spans[first][0], spans[stop - 1][1], name)]
            done = stop
        return [span for span in joined + spans[done:] if span[0] < span[1]]

    def reason_to_remove(self, word: str) -> str | None:
        """Why a word is removed however often it occurs, or None."""
        if word in self.stop_words:
            return "stop word"
        if self.source != "rules":
            return "blank" if not word.strip() else "punctuation" if self.rules > 1 and _PUNCTUATION(word) else None
        if word == UNSPACED:
            return "needs a tokenizer"
        if word.isdecimal() or (not word[:1].isalpha() and _NUMBER.fullmatch(word)):
            return "number"
        if len(word) == 1 and word < "\u3400":  # one kanji or Hangul syllable can be a word
            return "single letter"
        if len(word) > MAX_WORD_CHARACTERS and " " not in word:
            return "too long"
        return "markup" if word in _MARKUP else None

    def reasons_to_remove(self, words: WordList) -> dict[str, np.ndarray]:
        """`reason_to_remove` as a mask for each reason, without a call for the plain words and numbers."""
        reasons, doubtful = defaultdict[str, np.ndarray](lambda: np.zeros(len(words), bool)), np.arange(len(words))
        if len(words) >= FEW:
            sizes, initials, _ = words.outlines
            is_sure = ~words.among(self.stop_words | _MARKUP) & (sizes > 1) & (sizes <= MAX_WORD_CHARACTERS)
            numeric = np.flatnonzero(is_sure & (initials - ord("0") < 10) & (self.source == "rules"))
            numeric = numeric[words.take(numeric).are_ascii()]
            reasons["number"][numeric] = words.take(numeric).matching(rf"^[^A-Za-z]*(?:[0-9](?:{_ENDINGS}))?$")
            is_sure &= (initials | 0x20) - ord("a") < 26
            is_sure[numeric] = True
            doubtful = np.flatnonzero(~is_sure)
        for place, reason in zip(doubtful.tolist(), map(self.reason_to_remove, words.take(doubtful)), strict=True):
            if reason:
                reasons[reason][place] = True
        return reasons

    def are_removed(self, words: WordList) -> np.ndarray:
        """A mask of the words that have a `reason_to_remove`."""
        return np.any([np.zeros(len(words), bool), *self.reasons_to_remove(words).values()], axis=0)

    def cuts_like(self, other: "Pipeline") -> bool:
        """Whether the two give the same counts for any word that both keep."""
        names = ["source", "language", "lemmas", "forms", "phrases"]
        names += ["rules", "cased", "spaced", "other_languages"] if self.source == "rules" else []
        return self is other or all(getattr(self, name) == getattr(other, name) for name in names)

    def to_json(self) -> dict[str, Any]:
        return {
            "rules": self.rules,
            "language": self.language,
            "source": self.source,
            "stop_words": sorted(self.stop_words),
            "cased": sorted(self.cased),
            "other_languages": list(self.other_languages),
            "spaced": self.spaced,
            "lemmas": self.lemmas,
            "forms": self.forms,
            "phrases": [[name, *words] for words, name in self.phrases.items()],
            "options": self.options,
            "dropped": list(self.dropped),
        }

    @classmethod
    def from_json(cls, state: dict[str, Any], tokenizer: Tokenizer | None = None) -> "Pipeline":
        if not 1 <= state["rules"] <= RULES_VERSION:
            raise InputError(f"The text was cut by word rules of version {state['rules']}. Upgrade torchtopics.")
        return cls(
            state["language"],
            state["source"],
            frozenset(state["stop_words"]),
            frozenset(state["cased"]),
            tokenizer,
            state["rules"],
            tuple(state.get("other_languages", ())),
            state.get("spaced", False),
            state.get("lemmas", False),
            dict(state.get("forms", {})),
            {tuple(words): name for name, *words in state.get("phrases", ())},
            dict(state.get("options", {})),
            tuple(state.get("dropped", ())),
        )

    def _spans(self, text: str) -> Iterator[Span]:
        """Words as they are cut. If there are phrases to find, the gaps are among them, and are empty."""
        if self.source != "rules":
            tokens = list(self.chunks(text))
            yield from ((*place, token) for place, token in zip(locate(text, tokens, 0), tokens, strict=True))
            return
        for chunk in re.finditer(r"\S+", self.mask(text)):
            surfaces, words = self.cutter.find(chunk[0])
            places = locate(chunk[0], surfaces, chunk.start())
            for word in self.cutter.sequence(chunk[0]) if self.phrases else words:
                yield (0, 0, GAP) if word == GAP else (*next(places), word)
