"""The figures to look at before training."""

from dataclasses import dataclass, field

from torchtopics.formats.layout import Skipped, printable


@dataclass(frozen=True)
class Summary:
    """`duplicates` counts documents with the same words as an earlier one. `removed` is (word, count, reason).

    `skipped` has the rows and files that are not documents, by reason.
    """

    documents: int
    tokens: int
    vocabulary: int
    empty: int
    duplicates: int
    removed: list[tuple[str, int, str]] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [
            f"{_counted(self.documents, 'document')}, {_counted(self.tokens, 'token')}, "
            f"a vocabulary of {self.vocabulary:,}; {self.empty:,} empty, {_counted(self.duplicates, 'exact duplicate')}"
        ]
        lines += map(str, self.skipped)
        by_reason: dict[str, list[str]] = {}
        for word, _, reason in self.removed:
            by_reason.setdefault(reason, []).append(word if len(word) <= 30 else word[:30] + "…")
        lines += [f"Removed ({reason}): {', '.join(words)}" for reason, words in by_reason.items()]
        return "\n".join(map(printable, lines))


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
