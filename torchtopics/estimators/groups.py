"""Topics across groups and time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.data import Corpus
from torchtopics.data.matrices import take_rows
from torchtopics.estimators.base import BaseTopicEstimator
from torchtopics.evaluation import shares
from torchtopics.evaluation.variables import Units, units, variables

_FLOATS = 1 << 21  # of proportions held at a time


class Groups(BaseTopicEstimator):
    """Topics across groups and time."""

    def topic_shares(
        self,
        data: Any,
        by: Any,
        freq: str | None = None,
        *,
        weight: str = "documents",
        cluster: Any = None,
        date_format: str | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Each topic's share in each group or period, with an interval. Documents weigh equally, by default.

        Args:
            data: A data frame, a `Corpus`, or anything else that `transform` takes.
            by: The name of a column of `data`, several names, or a value for each document.
            freq: For dates, "day", "week", "month", "quarter" or "year". Left out, it follows from their span.
            weight: What weighs equally: "documents", or "tokens", so that long documents count for more.
            cluster: A column, or values, that are equal for documents which are not independent. Left out, it is the
                id, which passages share with their source. False makes every document independent.
            date_format: How the dates are written, such as "%d/%m/%Y". Needed only where they leave it open.
            confidence: The intervals' level.

        Returns:
            A row for each group and topic: the columns of `by`, `topic`, `name`, `share`, `low`, `high` and
            `documents`. A period goes by its first day. `attrs` holds the `weight` and the `confidence`.
        """
        corpus = self._corpus(data)
        groups = shares.grouping(variables(corpus, by, "by"), freq, date_format)
        chosen = self._units(corpus, groups, weight, cluster)
        table = shares.topic_shares(self._proportions(corpus, chosen), chosen, self.topic_names, confidence)
        table.attrs = {"weight": weight, "confidence": confidence}
        return table

    def _units(self, corpus: Corpus, table: pd.DataFrame, weight: str, cluster: Any) -> Units:
        lengths = [block @ np.ones(block.shape[1]) for block in self._blocks(corpus.counts)]
        return units(corpus, table, np.concatenate([np.zeros(0), *lengths]), weight, cluster)

    def _proportions(self, corpus: Corpus, chosen: Units) -> Iterator[np.ndarray]:
        """The chosen documents' embeddings, scaled to sum to 1, in blocks."""
        size = max(1, _FLOATS // len(self.components_))
        for first in range(0, len(chosen.rows), size):
            block = self._embed(take_rows(corpus.counts, chosen.rows[first : first + size]))
            yield block / block.sum(1, keepdims=True)
