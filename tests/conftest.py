from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import linear_sum_assignment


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
