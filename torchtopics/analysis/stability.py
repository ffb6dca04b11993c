"""Which of a model's topics come back when it is fitted again from other random starts."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from torchtopics.analysis.matching import match_topics
from torchtopics.fitted import Fitted

SAME_TOPIC = 0.8  # the least similarity


def stability(model: Fitted, refits: Iterable[Fitted], threshold: float) -> pd.DataFrame:
    """A row for each topic of `model`. The `refits` are read one at a time, and none is kept."""
    similarities = np.array([match_topics(model, refit)["similarity"] for refit in refits])
    # With no structure in the data, every topic is much like the corpus as a whole, and so like any other.
    from sklearn.preprocessing import normalize  # it loads scipy.stats, which training does without

    topics, usual = normalize(model.components), normalize([model.token_shares @ model.components])[0]
    least = np.maximum(threshold, topics @ usual if model.n_topics > 1 else 0)
    table = pd.DataFrame(
        {
            "topic": range(model.n_topics),
            "name": model.topic_names,
            "share": model.token_shares,
            "recurs": (similarities >= least).sum(0),
            "refits": len(similarities),
            "similarity": similarities.mean(0),
            "least_similarity": similarities.min(0),
        }
    )
    table.attrs = {"threshold": threshold}
    return table
