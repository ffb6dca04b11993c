"""Which of a model's topics come back when it is fitted again from other random starts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.analysis.matching import match_topics

SAME_TOPIC = 0.8  # the least similarity


def stability(model: Any, refits: Iterable[Any], threshold: float) -> pd.DataFrame:
    """A row for each topic of `model`. The `refits` are read one at a time, and none is kept."""
    similarities = np.array([match_topics(model, refit)["similarity"] for refit in refits])
    table = pd.DataFrame(
        {
            "topic": range(len(model.components_)),
            "name": model.topic_names,
            "share": model.token_shares_,
            "recurs": (similarities >= threshold).sum(0),
            "refits": len(similarities),
            "similarity": similarities.mean(0),
            "least_similarity": similarities.min(0),
        }
    )
    table.attrs = {"threshold": threshold}
    return table
