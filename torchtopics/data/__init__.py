"""Files, texts and matrices in; counts out. Names load on first use, so that `--help` need not import pandas."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .options import ReadOptions, TextOptions

if TYPE_CHECKING:
    from .corpus import Corpus
    from .inputs import as_corpus
    from .lexicon import Lexicon
    from .matrices import weigh
    from .reading import prepare
    from .summary import Summary
    from .writing import write_embeddings, write_table

_MODULES = {
    "Corpus": "corpus",
    "Lexicon": "lexicon",
    "Summary": "summary",
    "as_corpus": "inputs",
    "prepare": "reading",
    "weigh": "matrices",
    "write_embeddings": "writing",
    "write_table": "writing",
}
__all__ = [
    "Corpus",
    "Lexicon",
    "ReadOptions",
    "Summary",
    "TextOptions",
    "as_corpus",
    "prepare",
    "weigh",
    "write_embeddings",
    "write_table",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
