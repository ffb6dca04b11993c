"""Pairing the topics of two models by their words."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from torchtopics.errors import InputError
from torchtopics.fitted import Fitted

_TOP_WORDS = 10


def match_topics(a: Fitted, b: Fitted) -> pd.DataFrame:
    """The table of `torchtopics.match_topics`."""
    ours, theirs = _shared_columns(a, b)
    norms = np.outer(*(np.linalg.norm(model.components, axis=1) for model in (a, b)))
    similarities = (a.components[:, ours] @ b.components[:, theirs].T / norms).astype(np.float64).clip(0, 1)
    rows, columns = linear_sum_assignment(similarities, maximize=True)

    places = dict(zip(ours.tolist(), theirs.tolist(), strict=True))
    top_a, top_b = (model.top_columns(_TOP_WORDS).tolist() for model in (a, b))
    shared = [
        ", ".join(a.vocabulary[v] for v in top_a[row] if places.get(v) in top_b[column])
        for row, column in zip(rows, columns, strict=True)
    ]
    pairs = pd.DataFrame(
        {"topic_a": rows, "topic_b": columns, "similarity": similarities[rows, columns], "shared_words": shared}
    )
    table = _named(a, "a").merge(pairs, "left").merge(_named(b, "b"), "outer").sort_values(["topic_a", "topic_b"])
    table = table[["topic_a", "name_a", "topic_b", "name_b", "similarity", "shared_words"]].reset_index(drop=True)
    return table.astype({name: "Int64" if table[name].hasnans else "int64" for name in ("topic_a", "topic_b")})


def _named(model: Fitted, side: str) -> pd.DataFrame:
    return pd.DataFrame({f"topic_{side}": range(model.n_topics), f"name_{side}": model.topic_names})


def _shared_columns(a: Fitted, b: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """The columns, in each model, of the words that both have."""
    if a.lexicon.vocabulary is None or b.lexicon.vocabulary is None:
        if a.lexicon.n_words != b.lexicon.n_words:
            raise InputError(
                f"The models have {a.lexicon.n_words:,} and {b.lexicon.n_words:,} columns, and one has no vocabulary "
                "to match them by. Fit both on counts with their words."
            )
        return np.arange(a.lexicon.n_words), np.arange(b.lexicon.n_words)
    places = {word: column for column, word in enumerate(b.vocabulary)}
    pairs = [(column, places[word]) for column, word in enumerate(a.vocabulary) if word in places]
    if not pairs:
        raise InputError("The two models share no word. Fit them on texts in one language, cut into words alike.")
    ours, theirs = np.array(pairs).T
    return ours, theirs
