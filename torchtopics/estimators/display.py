"""Plots, the report and the notebook view."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from torchtopics.errors import DataWarning, InputError
from torchtopics.estimators import checks
from torchtopics.estimators.base import BaseTopicEstimator
from torchtopics.formats.files import staged

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOTEBOOK_TOPICS, _NOTEBOOK_WORDS = 20, 8
_DEFAULT_PANELS, _MAX_PANELS, _MAX_BARS = 12, 100, 100


class Display(BaseTopicEstimator):
    """Plots, the report and the notebook view. Plots are returned, and neither shown nor known to pyplot."""

    def report(
        self,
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
            by: Columns of `data`. The page shows each topic's share in the groups or periods of each.
            freq, date_format: For a column of dates, as in `topic_shares`.
            intervals: This model's run folder. What `torchtopics intervals` wrote there, if anything, is shown.
        """
        from torchtopics.report.breakdowns import groups_of
        from torchtopics.report.contents import contents
        from torchtopics.report.intervals import read_intervals
        from torchtopics.report.page import render_report

        self._check_fitted()
        if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (".html", ".htm"):
            raise InputError('The report is an HTML file, so its name must end in .html, as "report.html" does.')
        by = [by] if isinstance(by, str) else list(() if by is None else by)
        corpus = None if data is None else self._corpus(data)
        if corpus is None and by:
            raise InputError("Shares by a column need the documents that have it. Pass them as data.")
        if corpus is not None and not corpus.counts.nnz:
            raise InputError("None of these documents has any of the model's words. Pass others, or leave them out.")
        groups = pd.DataFrame() if corpus is None else groups_of(corpus, by, freq, date_format)
        sampled = None if intervals is None else read_intervals(intervals)
        if sampled and sampled.summary["fingerprint"] != (corpus.fingerprint() if corpus else self.fingerprint_):
            message = f"The intervals in {intervals} were sampled on other documents, so the report leaves them out."
            warnings.warn(message, DataWarning, stacklevel=2)
            sampled = None
        page = render_report(contents(self, corpus, title or "Topics", text, groups, freq, sampled))
        with staged(Path(path)) as stage:
            stage.write_bytes(page)
        return Path(path)

    def plot_top_words(
        self: Any, topics: Any = None, n: int = 10, by: str = "probability", weight: float | None = None
    ) -> "Figure":
        """Bars of the `top_words` of some `topics`, given by number or name. Left out, they are the first 12."""
        from torchtopics.report.plots import plot_top_words

        ranked, names = self.top_words(checks.whole_number("n", n, 1, _MAX_BARS), by, weight), self.topic_names
        numbers = checks.topic_numbers(topics, names, range(len(names))[:_DEFAULT_PANELS])
        if len(numbers) > _MAX_PANELS:
            raise InputError(f"One figure has room for 1 to {_MAX_PANELS} topics, not {len(numbers):,}.")
        columns = {word: column for column, word in enumerate(self.vocabulary_)}
        return plot_top_words(
            {
                names[k]: pd.Series(self.components_[k, [columns[word] for word in ranked[k]]], ranked[k])
                for k in numbers
            }
        )

    def plot_shares(self) -> "Figure":
        """Each topic's share of the training tokens."""
        from torchtopics.report.plots import plot_shares

        return plot_shares(self.topic_names, self.token_shares_, self._unit())

    def plot_elbo(self) -> "Figure":
        """The ELBO per token by step, and the held-out perplexity if documents were held out."""
        from torchtopics.report.plots import plot_elbo

        return plot_elbo(self.history_)

    def _unit(self) -> str:
        """What the topics' shares are shares of."""
        return {"counts": "tokens", "binary": "non-zeros"}.get(self.weighting_, "weighted counts")

    def _repr_html_inner(self) -> str:
        """scikit-learn's hook for notebooks: its own diagram until the model is fitted, and then the topics."""
        if not hasattr(self, "module_"):
            return super()._repr_html_inner()
        from torchtopics.report.page import render_table

        rows = list(zip(self.topic_names, self.token_shares_, self.top_words(_NOTEBOOK_WORDS), strict=True))
        return render_table(repr(self), self._unit(), rows[:_NOTEBOOK_TOPICS], len(rows[_NOTEBOOK_TOPICS:]))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        html = getattr(self, "_repr_html_", None)  # absent under sklearn.set_config(display="text")
        return {"text/plain": repr(self)} | ({"text/html": html()} if html else {})
