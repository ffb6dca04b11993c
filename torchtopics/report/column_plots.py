"""A topic's wording by group or period, and the topics' correlations, as matplotlib figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage

from torchtopics.figures import MUTED, new_figure, plain
from torchtopics.report.group_plots import mark_axis
from torchtopics.report.plots import percent

_MOST_NAMED = 60
_MARKERS = "osD^v"


def plot_drift(chances: pd.DataFrame, title: str) -> Figure:
    """A line for each column of `chances`, which is a word, along its index of periods."""
    figure, (axes,) = new_figure(panel_size=(7.5, 3.8))
    for place, (word, values) in enumerate(chances.items()):
        axes.plot(values, label=plain(word, 20), linestyle="-" if place < 10 else "--")
    mark_axis(axes, chances.index.to_series())
    axes.set(title=plain(title, 60), xlabel=plain(chances.index.name), ylabel="Share of the topic's tokens", ylim=0)
    axes.yaxis.set_major_formatter(percent())
    figure.legend(frameon=False, loc="outside right center")
    return figure


def plot_perspectives(chances: pd.DataFrame, title: str) -> Figure:
    """A row for each column of `chances`, which is a word, with a mark for each group of its index."""
    rows = np.arange(chances.shape[1])
    figure, (axes,) = new_figure(panel_size=(6.4, 1.3 + 0.24 * len(rows)))
    axes.hlines(rows, chances.min(), chances.max(), color=MUTED, zorder=1)
    for place, (group, values) in enumerate(chances.iterrows()):
        axes.scatter(values, rows, label=plain(group, 20), marker=_MARKERS[place % len(_MARKERS)])
    axes.set_yticks(rows, [plain(word, 20) for word in chances.columns])
    axes.set(title=plain(title, 60), xlabel="Share of the topic's tokens", xlim=0, ylim=(len(rows) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(percent())
    figure.legend(frameon=False, loc="outside right center", title=plain(chances.index.name, 20))
    return figure


def plot_correlations(correlations: np.ndarray, names: Sequence[str]) -> Figure:
    """A heat map, in an order that keeps correlated topics together."""
    size = len(names)
    order = (
        leaves_list(linkage(1 - correlations[np.triu_indices(size, 1)], "average")) if size > 1 else np.zeros(1, int)
    )
    shown = np.where(np.eye(size), np.nan, correlations[order][:, order])
    side, reach = min(12, 2.5 + 0.2 * size), np.nanmax(np.abs(shown), initial=0.1)
    figure, (axes,) = new_figure(panel_size=(side + 3, side))
    figure.colorbar(axes.imshow(shown, cmap="RdBu_r", vmin=-reach, vmax=reach), label="Correlation", shrink=0.6)
    named = order if size <= _MOST_NAMED else order[:0]
    axes.set_yticks(range(len(named)), [plain(names[k], 32) for k in named], fontsize="small")
    axes.set_xticks(range(len(named)), list(map(str, named)), fontsize="small", rotation=90)
    return figure
