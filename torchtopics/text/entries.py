"""The words and phrases that a user lists, as a pipeline spells them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from torchtopics.text.phrases import Phrase, name_of
from torchtopics.text.words import Pipeline


@dataclass
class Entries:
    """`words` holds single words and the names of the `phrases`, which are as they are cut, not as base forms."""

    words: set[str] = field(default_factory=set)
    phrases: dict[Phrase, str] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Iterable[str], pipeline: Pipeline, as_phrases: bool = True) -> "Entries":
        """Without `as_phrases`, an entry of several words stands for each of them."""
        found = cls(set(given))
        for entry in sorted(found.words):
            words = pipeline.entry(entry)
            if len(words) > 1 and as_phrases:
                found.add_phrase(words)
            elif pipeline.source == "rules":
                found.words.update(filter(None, words))
        return found

    def add_phrase(self, words: Sequence[str]) -> None:
        """`St. Louis` is also found without its full stop."""
        self.words.add(name := name_of(words))
        for phrase in (tuple(words), tuple(filter(None, words))):
            if len(phrase) > 1:
                self.phrases[phrase] = name
