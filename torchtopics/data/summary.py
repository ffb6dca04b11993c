"""The figures to look at before training."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Summary:
    """`duplicates` counts documents with the same words as an earlier one. `removed` is (word, count, reason)."""

    documents: int
    tokens: int
    vocabulary: int
    empty: int
    duplicates: int
    removed: list[tuple[str, int, str]] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [
            f"{self.documents:,} documents, {self.tokens:,} tokens, a vocabulary of {self.vocabulary:,}; "
            f"{self.empty:,} empty, {self.duplicates:,} exact duplicates"
        ]
        by_reason: dict[str, list[str]] = {}
        for word, _, reason in self.removed:
            by_reason.setdefault(reason, []).append(word if len(word) <= 30 else word[:30] + "…")
        lines += [f"Removed ({reason}): {', '.join(words)}" for reason, words in by_reason.items()]
        return "\n".join(lines)
