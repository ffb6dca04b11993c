import numpy as np
import pytest

from torchtopics.data import TextOptions, as_corpus


@pytest.fixture(scope="session")
def count():
    """Counts documents with no frequency limits, unless the options set some."""
    return lambda documents, **options: as_corpus(documents, TextOptions(**{"min_df": 1, "max_df": 1.0} | options))


@pytest.fixture(scope="session")
def bags():
    """A corpus's rows, as dictionaries from words to counts."""
    return lambda corpus: [
        {corpus.vocabulary[column]: int(n) for column, n in zip(row.indices, row.data, strict=True)}
        for row in corpus.counts
    ]


@pytest.fixture(scope="session")
def news():
    """Three phrases that recur, and some of their words apart, among words that are drawn at random."""
    rng = np.random.default_rng(0)
    words = [f"word{letter}{other}" for letter in "abcdef" for other in "abcdefghij"]
    parts = ["the White House", "the secretary of state", "a white, house", "a house", "white paint"]
    return [" ".join([*rng.choice(words, 8), parts[n % 5], *rng.choice(words, 8)]) + "." for n in range(100)]
