"""Topic models on PyTorch and Pyro. Names load on first use, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from torchtopics.errors import DataWarning, InputError

if TYPE_CHECKING:
    from torchtopics.data import Corpus
    from torchtopics.estimators.admixtures import LDA, GammaPoisson
    from torchtopics.estimators.comparing import compare, match_topics
    from torchtopics.estimators.embedding import Embedding
    from torchtopics.estimators.family import PLSA, NaiveBayes, Pachinko, UnigramMixture
    from torchtopics.estimators.loading import load

_MODULES = {
    "Corpus": "data",
    "LDA": "estimators.admixtures",
    "GammaPoisson": "estimators.admixtures",
    "UnigramMixture": "estimators.family",
    "NaiveBayes": "estimators.family",
    "PLSA": "estimators.family",
    "Pachinko": "estimators.family",
    "Embedding": "estimators.embedding",
    "compare": "estimators.comparing",
    "load": "estimators.loading",
    "match_topics": "estimators.comparing",
}
MODELS = {
    "lda": "LDA",
    "gamma-poisson": "GammaPoisson",
    "unigram-mixture": "UnigramMixture",
    "naive-bayes": "NaiveBayes",
    "plsa": "PLSA",
    "pachinko": "Pachinko",
}
"""Each estimator's name on the command line, and its class."""

__all__ = [
    "LDA",
    "PLSA",
    "Corpus",
    "DataWarning",
    "Embedding",
    "GammaPoisson",
    "InputError",
    "NaiveBayes",
    "Pachinko",
    "UnigramMixture",
    "compare",
    "load",
    "match_topics",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
