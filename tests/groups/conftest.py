from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from torchtopics import LDA

THEMES = ("tax", "goal", "virus", "rain")


@pytest.fixture(scope="session")
def news():
    """1,000 texts on four themes, with the words tax0, tax1, ... by falling frequency, and some words of no theme.

    The first theme has 10% of desk "a" and 15% of desk "b".
    """
    rng = np.random.default_rng(0)
    words = np.array([f"{theme}{rank}" for theme in (*THEMES, "stray") for rank in range(60)])
    profile = 1 / np.arange(3, 63)
    topics = np.kron(np.c_[0.98 * np.eye(4), np.full(4, 0.02)], profile / profile.sum())
    shares = np.concatenate([rng.dirichlet(2 * np.array([s, *[(1 - s) / 3] * 3]), 500) for s in (0.10, 0.15)])
    counts = rng.multinomial(rng.integers(40, 120, 1000), shares @ topics)
    frame = pd.DataFrame(
        {
            "id": [f"n{row}" for row in range(1000)],
            "text": [" ".join(words.repeat(row)) for row in counts],
            "desk": np.repeat(["a", "b"], 500),
            "date": (np.datetime64("2023-11-01") + rng.integers(0, 120, 1000)).astype(str),
            "age": rng.normal(40, 10, 1000),
        }
    )
    model = LDA(4, seed_words={"economy": ["tax0", "tax1"]}, max_df=1.0, random_state=0, effort=0.5).fit(frame)
    corpus = model.lexicon_.corpus(frame)
    return SimpleNamespace(frame=frame, shares=shares, model=model, corpus=corpus, fitted=model.transform(corpus))
