"""Topic shares by group and over time, and the effects of covariates, as matplotlib figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from torchtopics.errors import InputError
from torchtopics.figures import ACCENT, MUTED, SECOND, new_figure, plain
from torchtopics.report.plots import percent

MAX_GROUPS = 60
_MAX_PANELS = 100
_COLORS = (ACCENT, SECOND, "#2a8f5b", "#b13b8c", "#7a5cc7", "#8c6d31", "#17a2b8", "#c92a2a", "#555d68", "#9aa800")
_MARKED_PERIODS = 40
_LEAST_TOP = 0.01  # of an axis of shares, so that a tiny topic looks tiny
_STRAY = 0.0025  # of the documents, at each end of the time axis


def plot_topic_shares(table: pd.DataFrame, topics: Sequence[int]) -> Figure:
    """A panel a topic: lines over time if the table has dates, with one for each group, or else a point a group."""
    keys = list(table.columns[: table.columns.get_loc("topic")])
    time = next((key for key in keys if table[key].dtype.kind == "M"), None)
    groups = [key for key in keys if key != time]
    table = table[table["topic"].isin(topics)]
    _check_room(table["topic"].nunique(), _MAX_PANELS, "topics")
    table, note = _without_strays(table, time) if time else (table, "")
    labels = _labels(table[groups])
    order, most = list(labels.unique()), MAX_GROUPS if time is None else len(_COLORS)
    _check_room(len(order), most, "groups")

    size = (3.4, 2.3) if time else (3.2, 0.9 + 0.22 * len(order))
    topics = [topic for topic in topics if topic in set(table["topic"])]
    figure, panels = new_figure(
        len(topics),
        panel_size=size if len(topics) > 1 else (6.4, max(2.6, 1.4 * size[1])),
        sharex=bool(time),
        sharey=not time,
    )
    for axes, topic in zip(panels, topics, strict=True):
        rows = table[table["topic"] == topic]
        axes.set_title(plain(rows["name"].iloc[0], 26), fontsize="medium", loc="left")
        if time is None:
            _points(axes, rows, "share", pd.Index(order).get_indexer(labels[rows.index]))
            _name_rows(axes, order)
            axes.set_xlim(0, max(_LEAST_TOP, axes.get_xlim()[1]))
            axes.xaxis.set_major_formatter(percent())
        else:
            for label, color in zip(order, _COLORS, strict=False):
                _line(axes, rows[labels[rows.index] == label].set_index(time), _step(table[time]), color)
            _time_axes(axes, rows)
    if time and groups:
        handles = [Line2D([], [], color=color) for color in _COLORS[: len(order)]]
        figure.legend(handles, list(map(plain, order)), loc="outside upper center", ncols=5, frameon=False)
    whole = {"documents": "Mean share per document", "tokens": "Share of the tokens"}.get(
        table.attrs.get("weight", ""), "Share"
    )
    figure.supxlabel(f"{whole} by {plain(' and '.join(keys), 60)}{_with_intervals(table)}{note}", fontsize="medium")
    return figure


def plot_topic_effects(table: pd.DataFrame, topics: Sequence[int]) -> Figure:
    """A panel a comparison, with a point for each topic. Those that pass the corrected test are in colour."""
    table = table[table["topic"].isin(topics)]
    names = table.drop_duplicates("topic").set_index("topic")["name"]
    order = pd.Index([topic for topic in topics if topic in names])
    comparisons = table.groupby(["covariate", "level", "reference"], sort=False, dropna=False)
    _check_room(len(order), MAX_GROUPS, "topics")
    _check_room(len(comparisons), _MAX_PANELS, "comparisons")
    size = 6.8 if len(comparisons) == 1 else 3.8, 1.3 + 0.22 * len(order)
    figure, panels = new_figure(len(comparisons), panel_size=size, sharey=True)
    for axes, ((covariate, level, reference), rows) in zip(panels, comparisons, strict=True):
        for significant, part in rows.groupby("significant"):
            _points(axes, part, "estimate", order.get_indexer(part["topic"]), ACCENT if significant else MUTED)
        unit = table.attrs.get("units", {}).get(covariate, "unit")
        contrast = f"per {unit}" if pd.isna(level) else f"{plain(level, 16)} less {plain(reference, 16)}"
        axes.set_title(f"{plain(covariate, 26)}\n{contrast}", fontsize="medium", loc="left")
        axes.axvline(0, color="black", linewidth=0.6)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:+.4g}" if value else "0"))
        _name_rows(axes, names[order].tolist())
    label = f"Change in share, in percentage points{_with_intervals(table)}.\nThose in blue pass the corrected test."
    figure.supxlabel(label, fontsize="medium")
    return figure


def _without_strays(table: pd.DataFrame, time: str) -> tuple[pd.DataFrame, str]:
    """Leave out a few documents dated far from the rest, which would squeeze the line into a corner, and say so."""
    sizes = table[table["topic"] == table["topic"].iloc[0]].groupby(time)["documents"].sum()
    kept = sizes[np.minimum(sizes.cumsum(), sizes[::-1].cumsum()[::-1]) > _STRAY * sizes.sum()]
    first, last = kept.index[0], kept.index[-1]
    if len(kept) < 2 or last - first >= (sizes.index[-1] - sizes.index[0]) / 2:
        return table, ""
    note = f".\nNot shown: {sizes.sum() - kept.sum():,} of {sizes.sum():,} documents, dated far from the rest."
    return table[table[time].between(first, last)], note


def _labels(groups: pd.DataFrame) -> pd.Series:
    return pd.Series([", ".join(map(str, values)) for values in groups.to_numpy(object)], groups.index, dtype=object)


def _check_room(count: int, most: int, things: str) -> None:
    if not 0 < count <= most:
        raise InputError(f"This plot has room for 1 to {most} {things}, not {count:,}. Plot a part of the table.")


def _with_intervals(table: pd.DataFrame) -> str:
    return f", with {100 * table.attrs['confidence']:g}% intervals" if "confidence" in table.attrs else ""


def _points(axes: Axes, rows: pd.DataFrame, column: str, places: np.ndarray, color: str = ACCENT) -> None:
    axes.hlines(places, rows["low"], rows["high"], color=color, linewidth=1.4)
    axes.plot(rows[column], places, "o", color=color, markersize=4.5)
    axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])


def _name_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), [plain(label, 30) for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color=MUTED, alpha=0.25, linewidth=0.6)


def _step(starts: pd.Series) -> np.timedelta64:
    """The shortest time between two periods."""
    gaps = np.diff(np.unique(starts))
    return gaps.min() if len(gaps) else np.timedelta64(1, "D")


def _line(axes: Axes, rows: pd.DataFrame, step: np.timedelta64, color: str) -> None:
    """A line with its band. Periods with no documents break it, and a period that is left alone gets a bar."""
    gaps = np.diff(rows.index.to_numpy()) > step * 3 // 2 + np.timedelta64(1, "h")
    alone = np.append(gaps, True)[: len(rows)] & np.insert(gaps, 0, True)[: len(rows)]
    axes.vlines(rows.index[alone], rows["low"][alone], rows["high"][alone], color=color, alpha=0.25, linewidth=2)
    axes.plot(rows["share"][alone], "o", color=color, markersize=2.5)
    rows = rows.reindex(rows.index.union(rows.index[:-1][gaps] + step))
    axes.fill_between(rows.index, rows["low"], rows["high"], color=color, alpha=0.2, linewidth=0)
    axes.plot(rows["share"], color=color, linewidth=1.3, marker="o" * (len(rows) <= _MARKED_PERIODS), markersize=2.5)


def _time_axes(axes: Axes, rows: pd.DataFrame) -> None:
    """The wide intervals of a few thin periods run off the top, so that they do not flatten the line."""
    axes.set_ylim(0, 1.08 * min(1, np.nanmax([_LEAST_TOP, 1.3 * rows["share"].max(), rows["high"].median() * 1.3])))
    axes.locator_params(axis="y", nbins=4, steps=[1, 2, 5, 10])
    axes.yaxis.set_major_formatter(percent())
    locator = dates.AutoDateLocator(minticks=2, maxticks=6)
    axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
