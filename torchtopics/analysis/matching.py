"""Pairing the topics of two models by their words."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from torchtopics.errors import InputError

_TOP_WORDS = 10


def match_topics(a: Any, b: Any) -> pd.DataFrame:
    """Pair the topics of two fitted models, one to one, for the greatest total similarity.

    Similarity is the cosine of two topics' word probabilities. Words are matched by spelling, and a word that one
    vocabulary lacks has no probability there.

    Returns:
        A row for each topic of `a`, in order, and then for each of `b` that is left over: `topic_a`, `name_a`,
        `topic_b`, `name_b`, `similarity`, and `shared_words`, which are among the ten top words of both. A topic with
        no partner has missing values for it.
    """
    if not all(hasattr(model, "lexicon_") for model in (a, b)):
        raise InputError("match_topics takes two fitted models. Fit them, or open saved ones with torchtopics.load.")
    ours, theirs = _shared_columns(a, b)
    norms = np.outer(*(np.linalg.norm(model.components_, axis=1) for model in (a, b)))
    similarities = (a.components_[:, ours] @ b.components_[:, theirs].T / norms).astype(np.float64).clip(0, 1)
    rows, columns = linear_sum_assignment(similarities, maximize=True)

    places = dict(zip(ours.tolist(), theirs.tolist(), strict=True))
    top_a, top_b = (model.module_.topics.top_words(_TOP_WORDS).tolist() for model in (a, b))
    shared = [
        ", ".join(a.vocabulary_[v] for v in top_a[row] if places.get(v) in top_b[column])
        for row, column in zip(rows, columns, strict=True)
    ]
    pairs = pd.DataFrame(
        {"topic_a": rows, "topic_b": columns, "similarity": similarities[rows, columns], "shared_words": shared}
    )
    table = _named(a, "a").merge(pairs, "left").merge(_named(b, "b"), "outer").sort_values(["topic_a", "topic_b"])
    table = table[["topic_a", "name_a", "topic_b", "name_b", "similarity", "shared_words"]].reset_index(drop=True)
    return table.astype({name: "Int64" if table[name].hasnans else "int64" for name in ("topic_a", "topic_b")})


def _named(model: Any, side: str) -> pd.DataFrame:
    return pd.DataFrame({f"topic_{side}": range(len(model.components_)), f"name_{side}": model.topic_names})


def _shared_columns(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray]:
    """The columns, in each model, of the words that both have."""
    if a.lexicon_.vocabulary is None or b.lexicon_.vocabulary is None:
        if a.n_features_in_ != b.n_features_in_:
            raise InputError(
                f"The models have {a.n_features_in_:,} and {b.n_features_in_:,} columns, and one has no vocabulary to "
                "match them by. Fit both on counts with their words."
            )
        return np.arange(a.n_features_in_), np.arange(b.n_features_in_)
    places = {word: column for column, word in enumerate(b.vocabulary_)}
    pairs = [(column, places[word]) for column, word in enumerate(a.vocabulary_) if word in places]
    if not pairs:
        raise InputError("The two models share no word. Fit them on texts in one language, cut into words alike.")
    ours, theirs = np.array(pairs).T
    return ours, theirs
