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


@pytest.fixture(scope="session")
def draw_worded():
    """Draws a corpus with the columns party, year, lab and noise. The arguments scale what each does to the topics.

    Its `topics(party, year)` are the true ones, in no lab.
    """
    from torchtopics import Corpus

    def draw(content=0.0, time=0.0, batch=0.0, gap=0.0, n_docs=1500, length=80, seed=0):
        rng = np.random.default_rng(seed)
        shared = rng.dirichlet(np.full(150, 0.1), 4)
        party, year, lab = rng.integers([2, 6, 2], size=(n_docs, 3)).T
        by_party, by_lab = rng.normal(0, content, (2, 4, 150)), rng.normal(0, batch, (2, 150))
        by_year = rng.normal(0, time, (6, 4, 150)).cumsum(0)
        by_year -= by_year.mean(0)

        def topics(party, year):
            chances = shared * np.exp(by_party[party] + by_year[year])
            return chances / chances.sum(-1, keepdims=True)

        means = 0.25 + (party[:, None] - 0.5) * gap * np.array([1, -1 / 3, -1 / 3, -1 / 3])
        doc_topics = rng.gamma(means)
        doc_topics /= doc_topics.sum(1, keepdims=True)
        rates = np.einsum("dk,dkv->dv", doc_topics, topics(party, year)) * np.exp(by_lab[lab])
        counts = rng.multinomial(length, rates / rates.sum(1, keepdims=True))
        columns = {
            "party": np.array(["left", "right"])[party],
            "year": 2000 + year,
            "lab": np.array(["A", "B"])[lab],
            "noise": rng.integers(8, size=n_docs),
        }

        def order(model):
            return linear_sum_assignment(np.abs(shared[:, None] - model.components_).sum(-1))[1]

        corpus = Corpus.from_counts(counts, [f"w{v}" for v in range(150)], columns)
        return SimpleNamespace(corpus=corpus, topics=topics, doc_topics=doc_topics, party=party, lab=lab, order=order)

    return draw


@pytest.fixture(scope="session")
def worded(draw_worded):
    return draw_worded(content=0.4, time=0.2, batch=0.3, gap=0.15, n_docs=800)
