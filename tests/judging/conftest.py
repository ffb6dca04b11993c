from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from torchtopics import LDA, GammaPoisson

THEMES = {
    "sea": "boat harbour sailor anchor wave storm island tide",
    "farm": "tractor wheat barn cattle harvest field plough orchard",
    "court": "judge jury verdict lawyer witness appeal trial sentence",
}


@pytest.fixture(scope="session")
def stories():
    """120 texts, each mostly on one of three themes, and a model of the first 90."""
    rng, rows = np.random.default_rng(0), []
    for number in range(120):
        theme = list(THEMES)[number % 3]
        words = [*rng.choice(THEMES[theme].split(), 8 + number % 20), rng.choice(" ".join(THEMES.values()).split())]
        rows.append({"id": f"{number:03}", "text": "The " + " ".join(words), "theme": theme})
    frame = pd.DataFrame(rows)
    model = LDA(3, random_state=0, effort=0.3, max_df=1.0).fit(frame[:90])
    topic = {theme: int(model.transform([words]).argmax()) for theme, words in THEMES.items()}
    return SimpleNamespace(frame=frame, train=frame[:90], test=frame[90:], model=model, topic=topic, themes=THEMES)


@pytest.fixture(scope="session", params=[LDA, GammaPoisson])
def fitted(request, planted):
    """A model of 500 planted documents of varied length, and 100 more."""
    counts = planted(rate=[0.01, 0.02, 0.02, 0.03, 0.05], prior=0.3).counts
    counts = counts[np.diff(counts.indptr) > 0]
    model = request.param(5, random_state=0, effort=0.3).fit(counts[100:])
    return SimpleNamespace(model=model, train=counts[100:], test=counts[:100])
