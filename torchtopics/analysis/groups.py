"""Topics across groups and time."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.analysis import effects, shares
from torchtopics.analysis.documents import proportions
from torchtopics.data import Corpus
from torchtopics.data.covariates import typed
from torchtopics.data.periods import in_periods
from torchtopics.data.variables import Units, units, variables
from torchtopics.fitted import Fitted

_FLOATS = 1 << 21  # of proportions held at a time


def topic_shares(
    fitted: Fitted,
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
    corpus = fitted.corpus(data)
    groups = in_periods(variables(corpus, by, "by"), freq, date_format)
    chosen = units(corpus, groups, fitted.lengths(corpus), weight, cluster)
    table = shares.topic_shares(_proportions(fitted, corpus, chosen), chosen, fitted.topic_names, confidence)
    table.attrs = {"weight": weight, "confidence": confidence}
    return table


def topic_effects(
    fitted: Fitted,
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
    corpus, reference = fitted.corpus(data), {} if reference is None else reference
    columns = typed(variables(corpus, covariates, "covariates"), reference, date_format)
    chosen = units(corpus, columns, fitted.lengths(corpus), weight, cluster)
    blocks = _proportions(fitted, corpus, chosen)
    table = effects.topic_effects(blocks, chosen, fitted.topic_names, reference, correction, confidence)
    table.attrs |= {"weight": weight, "confidence": confidence, "units": columns.attrs["units"]}
    return table


def _proportions(fitted: Fitted, corpus: Corpus, chosen: Units) -> Iterator[np.ndarray]:
    """The chosen documents' embeddings, scaled to sum to 1, in blocks."""
    size = max(1, _FLOATS // fitted.n_topics)
    for first in range(0, len(chosen.rows), size):
        yield proportions(fitted.embed(replace(corpus, texts=None)[chosen.rows[first : first + size]]))
