"""Topics across groups and time."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.analysis import effects, shares
from torchtopics.analysis.documents import proportions
from torchtopics.analysis.grids import Values
from torchtopics.analysis.regression import Outcomes
from torchtopics.analysis.response import Response, calibrated
from torchtopics.analysis.terms import Terms, as_formula
from torchtopics.data import Corpus
from torchtopics.data.covariates import as_part, typed
from torchtopics.data.dates import date_columns
from torchtopics.data.formula import formula_columns, grouped_columns
from torchtopics.data.periods import in_periods
from torchtopics.data.variables import Units, units, variables
from torchtopics.errors import warn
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
        freq: The length of a period, such as "month" or "5 years", or a width for numbers. Left out, it is the model's
            for its `time` column, and otherwise follows from the span.
        weight: What weighs equally: "documents", or "tokens", so that long documents count for more.
        cluster: A column, or values, that are equal for documents which are not independent. Left out, it is the
            id, which passages share with their source. False makes every document independent.
        date_format: How the dates are written, such as "%d/%m/%Y". Needed only where they leave it open.
        confidence: The intervals' level.

    Returns:
        A row for each group and topic: the columns of `by`, `topic`, `name`, `share`, `low`, `high` and
        `documents`. A period goes by its first day. `attrs` holds the `weight`, the `confidence` and the time `axes`.
    """
    corpus = fitted.corpus(data)
    groups = _groups(fitted, corpus, by, freq, date_format)
    chosen = units(corpus, groups, fitted.lengths(corpus), weight, cluster)
    table = shares.topic_shares(_proportions(fitted, corpus, chosen), chosen, fitted.topic_names, confidence)
    axes = [shown for name, shown in zip(groups, table, strict=False) if name in groups.attrs["axes"]]
    table.attrs = {"weight": weight, "confidence": confidence, "axes": axes}
    return table


def _groups(fitted: Fitted, corpus: Corpus, by: Any, freq: str | None, date_format: str | None) -> pd.DataFrame:
    """`in_periods`. With no `freq`, the model's `time` column has the model's periods, if it is given by its name."""
    values, time = variables(corpus, by, "by"), fitted.roles.get("time")
    if freq is not None or not isinstance(by, str | list | tuple) or time is None or time.name not in values:
        return in_periods(values, freq, date_format)
    written = date_format or fitted.arguments["date_format"] if time.kind == "dates" else None
    own, others = in_periods(values[[time.name]], time.freq, written, needed=True), values.drop(columns=time.name)
    has_dates = date_columns(others, False) or (len(others.columns) and time.kind != "dates")
    others = in_periods(others, None, date_format if has_dates else None)
    table = own.join(others)[values.columns]
    table.attrs["axes"] = [*own.attrs["axes"], *others.attrs["axes"]]
    return table


def topic_effects(
    fitted: Fitted,
    data: Any,
    covariates: Any,
    cluster: Any = None,
    *,
    over: Any = None,
    contrast: Any = None,
    reference: Mapping[str, Any] | None = None,
    weight: str = "documents",
    correction: str = "holm",
    as_fitted: bool = False,
    date_format: str | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """How each topic's share differs between groups, or moves with a number, with the other covariates held fixed.

    Args:
        covariates: A formula such as "party * bs(year, df=8)", names of columns of `data`, a frame or mapping of
            columns, or a value for each document. Groups give differences, numbers a slope per unit, and dates a
            slope per year.
        over: Covariates to predict the shares over, or a mapping from them to their values. The others are averaged.
        contrast: A covariate whose groups are compared at each value of `over`, or a mapping from one covariate to
            two values: that to compare, and its reference.
        reference: Maps a covariate to the group that its others are compared with, by default the first that has
            two documents. It also makes a covariate of numbers one of groups.
        correction: For testing many topics: "holm", "bonferroni", "fdr_bh", "fdr_by" or "none".
        as_fitted: Take the topics and the documents' proportions as exact. That is quicker, but effects on short
            documents are understated, and the intervals cover only the sampling of documents.
        data, cluster, weight, date_format, confidence: As in `topic_shares`.

    Returns:
        A row for each comparison and topic: `covariate`, `level` and `reference` (missing for a slope), `topic`,
        `name`, `estimate`, `low`, `high`, `std_error`, `p_value`, `p_adjusted` and `significant`, and the test of the
        whole term in `p_joint` and `p_joint_adjusted`. A spline has only that test. The intervals are not corrected.
        With `over` alone, a row for each value and topic: the columns of `over`, `topic`, `name`, `share`, `low`,
        `high` and `std_error`. `attrs` holds the settings, and the numbers of `documents` and `clusters`.
    """
    corpus, reference = fitted.corpus(data), {} if reference is None else reference
    if formula := as_formula(covariates, available := list(corpus.columns)):
        covariates = corpus.columns[formula_columns(formula, available)]
        if isinstance(reference, Mapping):
            reference = {**dict.fromkeys(grouped_columns(formula, available)), **reference}
    given = variables(corpus, covariates, "covariates")
    batch = fitted.roles.get("batch")
    if batch is not None and batch.name in given and isinstance(reference, Mapping):
        reference = {batch.name: None, **reference}  # its numbers name groups
        warn(f"{batch.name!r} is the model's batch, so its own effects may be only what the correction has left.")
    columns, lengths = typed(given, reference, date_format), fitted.lengths(corpus)
    chosen = units(corpus, columns, lengths, weight, cluster)

    def outcomes() -> Outcomes:
        model, found = (
            (fitted, Response(np.zeros(fitted.n_topics))) if as_fitted else calibrated(fitted, corpus, lengths)
        )
        values, bands = np.empty((len(chosen.rows), fitted.n_topics), np.float32), found.bands(lengths[chosen.rows])
        # A column in a document's prior would pull its proportions toward the column's own effect.
        for rows, block in shares.placed(_proportions(model, corpus, chosen, "population")):
            values[rows] = found.restore(block, bands[rows])
        return Outcomes(values, bands, found)

    terms = Terms.of(chosen.variables, formula, reference)
    study = effects.Study(terms, chosen, outcomes, fitted.topic_names, confidence, correction)
    if over is None and contrast is None:
        table = study.effects()
    else:
        values = Values(terms, list(columns.attrs["units"]), date_format)
        table = study.predictions(values, over) if contrast is None else study.contrasts(values, contrast, over)
    table.attrs |= {"weight": weight, "confidence": confidence, "units": columns.attrs["units"]} | study.facts
    return table


def _proportions(fitted: Fitted, corpus: Corpus, chosen: Units, prior: str = "own") -> Iterator[np.ndarray]:
    """The chosen documents' embeddings, scaled to sum to 1, in blocks."""
    fitted.note_gaps(corpus, prior)
    size, corpus = max(1, _FLOATS // fitted.n_topics), as_part(replace(corpus, texts=None))
    for first in range(0, len(chosen.rows), size):
        yield proportions(fitted.embed(corpus[chosen.rows[first : first + size]], prior=prior))
