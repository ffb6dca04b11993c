"""Scripts that are written without spaces: which of them a corpus is in, and whether it was cut into words already."""

from collections.abc import Sequence

import regex

_KANA = r"\p{Hiragana}\p{Katakana}"
_ALPHABETS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
NO_SPACES = _KANA + r"ー\p{Han}" + _ALPHABETS

KANA = regex.compile(rf"[{_KANA}]")
HAN = regex.compile(r"\p{Han}")
LETTERS = regex.compile(rf"[{NO_SPACES}]+")
_THAI = regex.compile(r"\p{Thai}")
_RUN_AND_SPACE = regex.compile(rf"([{NO_SPACES}]++)( ?)")
_ONE_WORD = regex.compile(rf"\p{{Han}}{{1,4}}|.{{1,3}}|[\p{{Katakana}}ー]{{1,12}}|[{_ALPHABETS}]{{1,12}}").fullmatch


def sample(texts: Sequence[str]) -> list[str]:
    """The beginnings of up to 500 evenly spaced texts."""
    return [text[:2000] for row in range(0, len(texts), len(texts) // 500 + 1) if (text := texts[row])]


def is_japanese(texts: list[str]) -> bool:
    """Whether kana stand in a tenth of the texts."""
    return len(_written_in(KANA, texts, 1 / 50)) > len(texts) / 10


def unspaced_languages(texts: list[str]) -> list[str]:
    """Those of Japanese, Chinese and Thai that a tenth of the texts are in."""
    found = ["ja"] if is_japanese(texts) else []
    # A short Japanese title may be all kanji.
    chinese = [text for text in _written_in(HAN, texts, 1 / 5) if not KANA.search(text) and len(text) > 20 * len(found)]
    candidates = {"zh": chinese, "th": _written_in(_THAI, texts, 1 / 5)}
    return found + [code for code, written in candidates.items() if len(written) > len(texts) / 10]


def is_spaced(texts: list[str]) -> bool:
    """Whether the text in these scripts comes in runs as short as words, with spaces between them."""
    written = _written_in(LETTERS, texts, 0)
    runs = [run for text in written for run in _RUN_AND_SPACE.findall(text[:500])]
    in_words = sum(len(run) for run, _ in runs if _ONE_WORD(run))
    n_spaces = sum(len(space) for _, space in runs)
    is_common = len(written) > len(texts) / 10
    return is_common and in_words > 0.8 * sum(len(run) for run, _ in runs) and n_spaces >= len(runs) / 3


def _written_in(script: "regex.Pattern[str]", texts: list[str], share: float) -> list[str]:
    return [text for text in texts if not text.isascii() and len(script.findall(text)) > len(text) * share]
