import sys
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import linear_sum_assignment


def pytest_configure(config):
    """`-m gpu` needs only the package's dependencies, though its tests share files with tests of properties."""
    if config.option.markexpr == "gpu" and not find_spec("hypothesis"):
        stand_in = MagicMock(given=lambda *_, **__: pytest.mark.skip(reason="needs hypothesis"))
        stand_in.settings = stand_in.example = lambda *_, **__: lambda test: test
        for name in ("", ".strategies", ".extra", ".extra.numpy"):
            sys.modules[f"hypothesis{name}"] = stand_in


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` does not import the files that have no such test. Those in tests/gpu may get the mark from a fixture."""
    if config.option.markexpr == "gpu" and collection_path.match("test_*.py") and collection_path.parent.name != "gpu":
        return "mark.gpu" not in collection_path.read_text(encoding="utf-8") or None
    return None


@pytest.fixture(scope="session")
def planted():
    """Draws a corpus from LDA, or from Gamma-Poisson if given a `rate`.

    Its `match(topics)` gives the fitted topic for each true one, and their total variation distances.
    """

    def draw(n_docs=600, n_words=200, n_topics=5, length=80, prior=0.2, rate=None, seed=0):
        rng = np.random.default_rng(seed)
        topics = rng.dirichlet(np.full(n_words, 0.05), n_topics)
        prior = np.broadcast_to(prior, n_topics)
        if rate is None:
            doc_topics = rng.dirichlet(prior, n_docs)
            counts = rng.multinomial(length, doc_topics @ topics)
        else:
            doc_topics = rng.gamma(prior, 1 / np.asarray(rate), (n_docs, n_topics))
            counts = rng.poisson(doc_topics @ topics)

        def match(fitted):
            distances = np.abs(topics[:, None] - np.asarray(fitted)[None]).sum(-1) / 2
            rows, order = linear_sum_assignment(distances)
            return order, distances[rows, order]

        return SimpleNamespace(
            counts=scipy.sparse.csr_matrix(counts), topics=topics, doc_topics=doc_topics, match=match
        )

    return draw
