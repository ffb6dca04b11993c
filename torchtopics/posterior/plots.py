"""Tables of medians and credible intervals, as matplotlib figures."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PLOTTED_TOPICS = 60
_PLOTTED_DOCUMENTS = 100


def coverage(table: pd.DataFrame) -> float:
    """The share of a table's `true` values that lie in their intervals."""
    known = table.dropna(subset="true")
    return float(known["true"].between(known["low"], known["high"]).mean())


def plot_topic_words(table: pd.DataFrame, level: float = 0.8) -> "Figure":
    """A panel for each topic of `Posterior.topic_words_table`, with a line for each word."""
    from torchtopics.figures import plain

    n_words = int(table.groupby("topic").size().max())
    figure, panels = _panels(table, (3.0, 0.8 + 0.17 * n_words))
    for panel, rows in panels:
        places = np.arange(len(rows))
        _draw(panel, places, rows, upright=False)
        panel.set_yticks(places, [plain(word, 20) for word in rows["word"]], fontsize=8)
        panel.set_ylim(len(rows) - 0.5, -0.5)
        panel.set_xlim(left=0)
    figure.supxlabel("probability of the word in the topic", fontsize=10)
    return _with_legend(figure, table, level)


def plot_doc_topics(table: pd.DataFrame, level: float = 0.8, unit: str = "score") -> "Figure":
    """A panel for each topic of `Posterior.doc_topics_table`, with its documents by falling median.

    Of more than 100 documents, it shows that many at evenly spaced ranks.
    """
    from torchtopics.figures import plain

    figure, panels = _panels(table, (3.6, 2.4))
    for panel, rows in panels:
        places = np.unique(np.linspace(0, len(rows) - 1, _PLOTTED_DOCUMENTS).round().astype(int))
        rows = rows.sort_values("median", ascending=False, kind="stable").iloc[places]
        _draw(panel, places + 1, rows, upright=True)
        panel.set_ylim(bottom=0)
        if len(rows) <= 20:
            panel.set_xticks(places + 1, [plain(name, 12) for name in rows.iloc[:, 1]], rotation=90, fontsize=8)
    figure.supxlabel("documents, by falling median", fontsize=10)
    figure.supylabel(unit, fontsize=10)
    return _with_legend(figure, table, level)


def _panels(table: pd.DataFrame, size: tuple[float, float]) -> tuple["Figure", list[tuple["Axes", pd.DataFrame]]]:
    from torchtopics.figures import new_figure, plain

    topics = [rows for _, rows in table.groupby("topic")]
    figure, axes = new_figure(len(topics), columns=5, panel_size=size if len(topics) > 1 else (6.4, 1 + size[1]))
    for panel, rows in zip(axes, topics, strict=True):
        panel.set_title(plain(rows["name"].iloc[0], 28) + ("" if rows["vouched"].all() else " (rough)"), fontsize=10)
        panel.tick_params(labelsize=8)
    return figure, list(zip(axes, topics, strict=True))


def _draw(panel: "Axes", places: np.ndarray, rows: pd.DataFrame, upright: bool) -> None:
    from torchtopics.figures import ACCENT, SECOND

    width = 1.3 if len(rows) > 40 else 3
    lines = panel.vlines if upright else panel.hlines
    lines(places, rows["low"], rows["high"], color=ACCENT, alpha=0.4, linewidth=width, label="interval")
    for column, marker, color, label in ("median", "o", ACCENT, "median"), ("true", "x", SECOND, "true value"):
        if column in rows:
            x, y = (places, rows[column]) if upright else (rows[column], places)
            panel.plot(x, y, marker, color=color, markersize=width + (1.5 if column == "true" else 0.5), label=label)


def _with_legend(figure: "Figure", table: pd.DataFrame, level: float) -> "Figure":
    handles, labels = figure.axes[0].get_legend_handles_labels()
    labels[0] = f"{level:.0%} interval"
    if "true" in table and table["true"].notna().any():
        labels[2] += f" ({coverage(table):.0%} are inside)"
    title = None if table["vouched"].all() else "The chains have not converged on the topics marked as rough."
    figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False, fontsize=9, title=title)
    return figure
