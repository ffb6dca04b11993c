"""Files, texts and matrices in; counts out. Names load on first use, so that `--help` need not import pandas."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from torchtopics.formats.options import ReadOptions
from torchtopics.text.options import TextOptions

if TYPE_CHECKING:
    from .corpus import Corpus, as_corpus, prepare
    from .lexicon import Lexicon
    from .summary import Summary

_MODULES = {
    "Corpus": "corpus",
    "Lexicon": "lexicon",
    "Summary": "summary",
    "as_corpus": "corpus",
    "prepare": "corpus",
}
__all__ = [
    "Corpus",
    "Lexicon",
    "ReadOptions",
    "Summary",
    "TextOptions",
    "as_corpus",
    "prepare",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
