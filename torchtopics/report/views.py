"""The report, the plots and the notebook's table of a fitted model. Each imports its libraries when it is asked for.

Plots are returned, and neither shown nor known to pyplot.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from torchtopics.analysis.columns import topic_correlations, wording_of
from torchtopics.analysis.documents import proportions
from torchtopics.errors import InputError, warn, whole_number
from torchtopics.evaluation.words import top_words
from torchtopics.fitted import Fitted
from torchtopics.formats.files import staged

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOTEBOOK_TOPICS, _NOTEBOOK_WORDS = 20, 8
_DEFAULT_PANELS, _MAX_PANELS, _MAX_BARS = 12, 100, 100
_PANELS, _ROWS = 20, 30  # topics in a plot of shares, and in one of effects


def report(
    fitted: Fitted,
    path: str | os.PathLike[str],
    data: Any = None,
    *,
    text: bool = True,
    by: str | Sequence[str] = (),
    freq: str | None = None,
    date_format: str | None = None,
    intervals: str | os.PathLike[str] | None = None,
    title: str | None = None,
) -> Path:
    """Write one HTML file that works offline, and return its path.

    Args:
        data: The documents, as `transform` takes them. Without them there are no top documents and no coherence.
        text: False leaves out the excerpts of the top documents.
        by: Columns of `data`. The page shows each topic's share in the groups or periods of each. Left out, they
            are those that the model uses.
        freq, date_format: For a time axis, as in `topic_shares`.
        intervals: This model's run folder. What `torchtopics intervals` wrote there, if anything, is shown.
    """
    from torchtopics.report.breakdowns import groups_of
    from torchtopics.report.columns import own_groups
    from torchtopics.report.contents import contents
    from torchtopics.report.intervals import read_intervals
    from torchtopics.report.page import render_report

    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError('The report is an HTML file, so its name must end in .html, as "report.html" does.')
    by = [by] if isinstance(by, str) else list(() if by is None else by)
    corpus = None if data is None else fitted.corpus(data)
    if corpus is None and by:
        raise InputError("Shares by a column need the documents that have it. Pass them as data.")
    if corpus is not None and not corpus.counts.nnz:
        raise InputError("None of these documents has any of the model's words. Pass others, or leave them out.")
    groups = pd.DataFrame()
    if corpus is not None:
        groups = groups_of(corpus, by, freq, date_format) if by else own_groups(fitted, corpus, freq, date_format)
    sampled = None if intervals is None else read_intervals(intervals)
    if sampled and sampled.summary["fingerprint"] != (corpus.fingerprint() if corpus else fitted.fingerprint):
        message = f"The intervals in {intervals} were sampled on other documents, so the report leaves them out."
        warn(message)
        sampled = None
    page = render_report(contents(fitted, corpus, title or "Topics", text, groups, sampled))
    with staged(Path(path)) as stage:
        stage.write_bytes(page)
    return Path(path)


def plot_top_words(
    fitted: Fitted, topics: Any = None, n: int = 10, by: str | None = None, weight: float | None = None
) -> "Figure":
    """Bars of the `top_words` of some `topics`, given by number or name. Left out, they are the first 12."""
    from torchtopics.report.plots import plot_top_words

    ranked, names = top_words(fitted, whole_number("n", n, 1, _MAX_BARS), by, weight), fitted.topic_names
    numbers = fitted.topic_numbers(topics, range(len(names))[:_DEFAULT_PANELS])
    if len(numbers) > _MAX_PANELS:
        raise InputError(f"One figure has room for 1 to {_MAX_PANELS} topics, not {len(numbers):,}.")
    columns = {word: column for column, word in enumerate(fitted.vocabulary)}
    return plot_top_words(
        {names[k]: pd.Series(fitted.components[k, [columns[word] for word in ranked[k]]], ranked[k]) for k in numbers}
    )


def plot_shares(fitted: Fitted) -> "Figure":
    """Each topic's share of the training tokens."""
    from torchtopics.report.plots import plot_shares

    return plot_shares(fitted.topic_names, fitted.token_shares, fitted.unit)


def plot_elbo(fitted: Fitted) -> "Figure":
    """The ELBO per token by step, and the held-out perplexity if documents were held out."""
    from torchtopics.report.plots import plot_elbo

    return plot_elbo(pd.DataFrame(fitted.history).set_index("step"))


def plot_topic_shares(fitted: Fitted, shares: pd.DataFrame, topics: Any = None) -> "Figure":
    """A panel for each of some `topics`, by number or name, from the table of `topic_shares`. By default, 20."""
    from torchtopics.report.group_plots import plot_topic_shares

    _check_table(shares, "share", "topic_shares")
    first = shares["topic"].unique()[:_PANELS]
    return plot_topic_shares(shares, fitted.topic_numbers(topics, first))


def plot_topic_effects(fitted: Fitted, effects: pd.DataFrame, topics: Any = None) -> "Figure":
    """Any table of `topic_effects`. By default, the 30 most affected topics, or 20 where each has a panel."""
    from torchtopics.report.group_plots import plot_topic_effects, plot_topic_shares

    is_predicted = {"share", "std_error"} <= set(getattr(effects, "columns", ()))
    _check_table(effects, "share" if is_predicted else "p_value", "topic_effects")
    if is_predicted:
        shares = effects.groupby("topic")["share"]
        clearest = (shares.min() - shares.max()).sort_values().index[:_PANELS]
        return plot_topic_shares(effects, fitted.topic_numbers(topics, np.sort(clearest)))
    clearest = effects.sort_values("p_value")["topic"].unique()[: _PANELS if effects.attrs.get("axes") else _ROWS]
    return plot_topic_effects(effects, fitted.topic_numbers(topics, np.sort(clearest)))


def plot_wording(
    fitted: Fitted, topic: int | str, words: Any = None, column: str | None = None, n: int = 10
) -> "Figure":
    """A topic's chance of some `words` along `time`, or in the ten largest groups of `content`.

    Left out, the words are the `n` that differ most. `column` is needed if the model has both.
    """
    from torchtopics.report.column_plots import plot_drift, plot_perspectives

    (role, chances), name = wording_of(fitted, topic, words, column, n), fitted.topic_names[fitted.topic_number(topic)]
    return (plot_drift if role == "time" else plot_perspectives)(chances, name)


def plot_topic_correlations(fitted: Fitted) -> "Figure":
    """A heat map of `topic_correlations_`."""
    from torchtopics.report.column_plots import plot_correlations

    if not fitted.arguments.get("correlated"):
        raise InputError("This model has no correlations between its topics. Fit it with correlated=True.")
    return plot_correlations(topic_correlations(fitted), fitted.topic_names)


def to_pyldavis(fitted: Fitted, data: Any, **options: Any) -> Any:
    """What `pyLDAvis.display` and `save_html` take, with the topics in our order. `options` go to its `prepare`.

    Its page takes 0 to mean no topic, so our topic 0 is its topic 1.
    """
    try:
        import pyLDAvis
    except ImportError as error:
        raise ImportError("to_pyldavis needs pyLDAvis. Run: pip install pyLDAvis") from error
    corpus = fitted.corpus(data)
    lengths = fitted.lengths(corpus)
    if fitted.n_topics < 2 or not lengths.any():
        raise InputError("pyLDAvis needs at least two topics, and a document with some of the model's words.")
    topics, embeddings = fitted.components.astype(np.float64), fitted.embed(corpus).astype(np.float64)
    return pyLDAvis.prepare(
        proportions(topics.clip(1e-30)),
        proportions(embeddings.clip(1e-30)),
        lengths,
        fitted.vocabulary,
        fitted.documents(corpus).frequencies,
        **{"sort_topics": False, "n_jobs": 1} | options,
    )


def notebook_table(fitted: Fitted, title: str) -> str:
    from torchtopics.report.page import render_table

    rows = list(zip(fitted.topic_names, fitted.token_shares, top_words(fitted, _NOTEBOOK_WORDS), strict=True))
    return render_table(title, fitted.unit, rows[:_NOTEBOOK_TOPICS], len(rows[_NOTEBOOK_TOPICS:]))


def _check_table(table: Any, column: str, method: str) -> None:
    if not isinstance(table, pd.DataFrame) or not {"topic", "name", "low", "high", column} <= set(table.columns):
        raise InputError(f"This plots the table that {method} returns. Call that first, and pass its result.")
