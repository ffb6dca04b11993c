"""Topics across groups and time."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm import tqdm

from torchtopics.analysis import effects, shares
from torchtopics.analysis.retrieval import proportions
from torchtopics.analysis.stability import SAME_TOPIC, stability
from torchtopics.analysis.variables import Units, units, variables
from torchtopics.data import Corpus
from torchtopics.errors import InputError
from torchtopics.estimators import checks
from torchtopics.estimators.base import BaseTopicEstimator
from torchtopics.formats.matrices import take_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FLOATS = 1 << 21  # of proportions held at a time
_PANELS, _ROWS = 20, 30  # topics in a plot of shares, and in one of effects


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
        chosen = units(corpus, groups, self._lengths(corpus), weight, cluster)
        table = shares.topic_shares(self._proportions(corpus, chosen), chosen, self.topic_names, confidence)
        table.attrs = {"weight": weight, "confidence": confidence}
        return table

    def plot_topic_shares(self, shares: pd.DataFrame, topics: Any = None) -> "Figure":
        """A panel for each of some `topics`, by number or name, from the table of `topic_shares`. By default, 20."""
        from torchtopics.report.shares import plot_topic_shares

        _check_table(shares, "share", "topic_shares")
        first = shares["topic"].unique()[:_PANELS]
        return plot_topic_shares(shares, checks.topic_numbers(topics, self.topic_names, first))

    def topic_effects(
        self,
        data: Any,
        covariates: Any,
        cluster: Any = None,
        *,
        reference: Mapping[str, Any] | None = None,
        weight: str = "documents",
        correction: str = "holm",
        date_format: str | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """How each topic's share differs between groups, or moves with a number, with the other covariates held fixed.

        Args:
            covariates: Names of columns of `data`, a frame or mapping of columns, or a value for each document.
                Groups give differences, numbers a slope per unit, and dates a slope per year.
            reference: Maps a covariate to the group that its others are compared with, by default the first in order.
                It also makes a covariate of numbers one of groups.
            correction: For testing many topics: "holm", "bonferroni", "fdr_bh", "fdr_by" or "none".
            data, cluster, weight, date_format, confidence: As in `topic_shares`.

        Returns:
            A row for each comparison and topic: `covariate`, `level` and `reference` (missing for a slope), `topic`,
            `name`, `estimate`, `low`, `high`, `std_error`, `p_value`, `p_adjusted` and `significant`. The intervals
            are not corrected. `attrs` holds the settings, and the numbers of `documents` and `clusters`.
        """
        corpus, reference = self._corpus(data), {} if reference is None else reference
        typed = effects.typed(variables(corpus, covariates, "covariates"), reference, date_format)
        chosen = units(corpus, typed, self._lengths(corpus), weight, cluster)
        blocks = self._proportions(corpus, chosen)
        table = effects.topic_effects(blocks, chosen, self.topic_names, reference, correction, confidence)
        table.attrs |= {"weight": weight, "confidence": confidence, "units": typed.attrs["units"]}
        return table

    def plot_topic_effects(self, effects: pd.DataFrame, topics: Any = None) -> "Figure":
        """A panel for each comparison, from the table of `topic_effects`. By default, the 30 most affected topics."""
        from torchtopics.report.shares import plot_topic_effects

        _check_table(effects, "p_value", "topic_effects")
        clearest = effects.sort_values("p_value")["topic"].unique()[:_ROWS]
        return plot_topic_effects(effects, checks.topic_numbers(topics, self.topic_names, np.sort(clearest)))

    def stability(
        self, data: Any, refits: int = 5, *, threshold: float = SAME_TOPIC, progress: bool = False
    ) -> pd.DataFrame:
        """Fit copies of this estimator from other random starts, and tell which topics recur. It stays as it is.

        The topics are this model's or, if it is not fitted, those that `fit` would give. One recurs in a refit if its
        partner there, by `match_topics`, has a similarity of `threshold` or more.

        Returns:
            A row a topic: `topic`, `name`, `share`, `recurs` (in how many of the `refits`), and its partners' mean
            `similarity` and `least_similarity`.
        """
        refits, fitted = checks.whole_number("refits", refits, 1), hasattr(self, "module_")
        if checks.positive_number("threshold", threshold) > 1:
            raise InputError(f"threshold is a similarity, so it must be at most 1, not {threshold!r}.")
        corpus = self._corpus(data) if fitted else self._training_corpus(data)
        first = checks.seed_of(self.random_state)
        same = self._fitted_arguments | {"weighting": self.weighting_} if fitted else {}
        with tqdm(range(first + fitted, first + refits + 1), unit="fit", disable=not progress) as seeds:
            fits = (clone(self).set_params(**same, random_state=seed, log_dir=None).fit(corpus) for seed in seeds)
            return stability(self if fitted else next(fits), fits, threshold)

    def _proportions(self, corpus: Corpus, chosen: Units) -> Iterator[np.ndarray]:
        """The chosen documents' embeddings, scaled to sum to 1, in blocks."""
        size = max(1, _FLOATS // len(self.components_))
        for first in range(0, len(chosen.rows), size):
            block = self._embed(take_rows(corpus.counts, chosen.rows[first : first + size]))
            yield proportions(block)


def _check_table(table: Any, column: str, method: str) -> None:
    if not isinstance(table, pd.DataFrame) or not {"topic", "name", "low", "high", column} <= set(table.columns):
        raise InputError(f"This plots the table that {method} returns. Call that first, and pass its result.")
