"""Cutting long documents into passages."""

import re

import numpy as np

_CJK = "\u3040-\u30ff\u3400-\u9fff"
# Two characters stand for one Japanese word.
_WORD = re.compile(rf"[{_CJK}]{{1,2}}[。、！？」』）]*\s*|[^\s{_CJK}]+\s*")
_PARAGRAPH_END = re.compile(r"\n\s*\n")
_SENTENCE_END = re.compile(r"""(?:(?<!\bMr)(?<!\bMrs)(?<!\bDr)(?<!\b[A-Z])[.!?]["'”’)]*\s+|[。！？][」』）]*\s*)\Z""")


def cut_passages(text: str, size: int) -> list[str]:
    """Pieces of `size` words, give or take a half, that join back to the text.

    Each ends at the nearest paragraph end in that range, or else sentence end, or else between two words.
    """
    ends = np.fromiter((word.end() for word in _WORD.finditer(text)), np.int64)
    cuts, done, slack = [0], 0, size // 2
    while len(ends) - done > size + slack:
        nearby = range(done + size - slack, min(done + size + slack, len(ends) - slack) + 1)
        target = done + size
        done = max(nearby, key=lambda n: (_strength(text, ends, n), -abs(n - target)))
        cuts.append(int(ends[done - 1]))
    return [text[start:end] for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)]


def length_notes(n_docs: int, tokens: float, longest: float) -> list[str]:
    """A pointer to passages, where whole documents would give poor topics."""
    remedy = "Topics come out better from passages: try --passage-words 200."
    if n_docs < 200 and tokens / n_docs > 500:
        return [f"The corpus is {n_docs} long document{'s' * (n_docs > 1)}. {remedy}"]
    if tokens / n_docs > 1_000:
        return [f"The documents are long, with {tokens / n_docs:,.0f} counted words on average. {remedy}"]
    if longest > 2_000 and longest > tokens / 10:
        return [f"One document holds {longest / tokens:.0%} of all words. {remedy}"]
    return []


def _strength(text: str, ends: np.ndarray, n_words: int) -> int:
    """How good a cut after the first `n_words` is."""
    word = text[ends[n_words - 2] if n_words > 1 else 0 : ends[n_words - 1]]
    return 2 if _PARAGRAPH_END.search(word) else 1 if _SENTENCE_END.search(word) else 0
