import numpy as np
import pytest


@pytest.fixture(scope="session")
def themes():
    """Six topics over 360 words. The last has most of its tokens on 60 words that no other has."""
    rng = np.random.default_rng(0)
    topics = np.pad(rng.dirichlet(np.full(300, 0.05), 6), ((0, 0), (0, 60)))
    topics[-1] = np.concatenate([0.3 * topics[-1, :300], 0.7 * rng.dirichlet(np.ones(60))])
    return topics


@pytest.fixture(scope="session")
def draw_tokens():
    def draw(topics, n_documents, seed):
        rng, words = np.random.default_rng(seed), np.array([f"w{v}" for v in range(topics.shape[1])])
        counts = rng.multinomial(50, rng.dirichlet(np.full(len(topics), 0.1), n_documents) @ topics)
        return [words.repeat(row).tolist() for row in counts]

    return draw
