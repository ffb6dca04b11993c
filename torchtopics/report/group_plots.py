"""Topic shares by group and over time, and the effects of covariates, as matplotlib figures."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from torchtopics.analysis.effects import contrast_names
from torchtopics.errors import InputError
from torchtopics.figures import ACCENT, MUTED, SECOND, new_figure, plain
from torchtopics.report.plots import percent

MAX_GROUPS = 60
_MAX_PANELS = 100
_COLORS = (ACCENT, SECOND, "#2a8f5b", "#b13b8c", "#7a5cc7", "#8c6d31", "#17a2b8", "#c92a2a", "#555d68", "#9aa800")
_MARKED_PERIODS = 40
_LEAST_TOP = 0.01  # of an axis of shares, so that a tiny topic looks tiny
_STRAY = 0.0025  # of the documents, at each end of the time axis
_LEAST_P = 1e-6
_Panel = tuple[Axes, pd.DataFrame]


def plot_topic_shares(table: pd.DataFrame, topics: Sequence[int]) -> Figure:
    """A panel a topic: lines along the table's axis if it has one, with one for each group, or else a point a group.

    The shares are those of periods and groups, or predicted ones.
    """
    keys, axis = _keys(table, "topic")
    table, note = _of_topics(table, topics), ""
    if axis and "documents" in table:
        table, note = _without_strays(table, axis)
    labels = _labels(table[[key for key in keys if key != axis]])
    figure = _share_points(table, labels) if axis is None else _curves(table, "share", axis, labels)
    weights = {"documents": "Mean share per document", "tokens": "Share of the tokens"}
    whole = weights.get(table.attrs.get("weight", ""), "Share") if "documents" in table else "Predicted share"
    _caption(figure, f"{whole} by {plain(' and '.join(keys), 60)}{_with_intervals(table.dropna(subset='share'))}{note}")
    return figure


def plot_topic_effects(table: pd.DataFrame, topics: Sequence[int]) -> Figure:
    """Contrasts along an axis as a curve a topic. Other comparisons and joint tests get a panel each, with a point for
    each topic, in colour if it passes the corrected test."""
    keys, axis = _keys(table, "covariate")
    table = _of_topics(table, topics)
    contrasts = pd.Series(contrast_names(table, " less "), table.index)
    where = _labels(table[[key for key in keys if key != axis]], named=True)
    if axis:
        is_one = contrasts.nunique() == 1
        labels = where if is_one else (contrasts + ", " + where).str.removesuffix(", ")
        figure, what = _curves(table, "estimate", axis, labels), f"{table['covariate'].iloc[0]}"
        what += f": {contrasts.iloc[0]}" * is_one
        text = f"Difference in share ({plain(what, 70)}) by {plain(axis)}, in percentage points"
        _caption(figure, text + _with_intervals(table.dropna(subset="estimate")))
        return figure

    order = table.drop_duplicates("topic").set_index("topic")["name"]
    is_spline = table["estimate"].isna() & table["p_value"].notna()
    estimated, drawn = table[table["estimate"].notna()], []
    for covariate, rows in table.groupby("covariate", sort=False):
        if not is_spline[rows.index].any():
            for (contrast, place), part in rows.groupby([contrasts, where], sort=False):
                drawn.append((_effect_points, part, [covariate, contrast, *filter(None, [place])]))
        if "p_joint" in table and (is_spline[rows.index].any() or rows["topic"].duplicated().any()):
            drawn.append((_test_points, rows.drop_duplicates("topic"), [covariate, "joint test"]))
    _check_room(len(order), MAX_GROUPS, "topics")
    _check_room(len(drawn), _MAX_PANELS, "comparisons")
    size = 6.8 if len(drawn) == 1 else 3.8, 1.5 + 0.22 * len(order)
    figure, panels = new_figure(len(drawn), panel_size=size, sharey=True)
    for axes, (draw, rows, title) in zip(panels, drawn, strict=True):
        draw(axes, rows, order.index)
        axes.set_title("\n".join(plain(line, 36) for line in title), fontsize="medium", loc="left")
        _name_rows(axes, order.tolist())
    changes = f"Change in share, in percentage points{_with_intervals(estimated)}\n" if len(estimated) else ""
    _caption(figure, f"{changes}Those in blue pass the corrected test.")
    return figure


def _keys(table: pd.DataFrame, end: str) -> tuple[list[str], str | None]:
    """The columns before `end`, and the one among them that is an axis."""
    keys = list(table.columns[: table.columns.get_loc(end)])
    dated = [key for key in keys if table[key].dtype.kind == "M"]
    return keys, next((key for key in [*table.attrs.get("axes", ()), *dated] if key in keys), None)


def _of_topics(table: pd.DataFrame, topics: Sequence[int]) -> pd.DataFrame:
    """Their rows, with the topics in the given order."""
    places = pd.Index(topics).get_indexer(table["topic"])
    table = table.iloc[np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :]].reset_index(drop=True)
    _check_room(table["topic"].nunique(), _MAX_PANELS, "topics")
    return table


def _topic_panels(table: pd.DataFrame, size: tuple[float, float], **shared: bool) -> tuple[Figure, list[_Panel]]:
    topics = table.groupby("topic", sort=False)
    size = size if len(topics) > 1 else (6.4, max(2.6, 1.4 * size[1]))
    figure, panels = new_figure(len(topics), panel_size=size, **shared)
    for axes, (_, rows) in zip(panels, topics, strict=True):
        axes.set_title(plain(rows["name"].iloc[0], 26), fontsize="medium", loc="left")
    return figure, [(axes, rows) for axes, (_, rows) in zip(panels, topics, strict=True)]


def _share_points(table: pd.DataFrame, labels: pd.Series) -> Figure:
    order = pd.Index(labels.unique())
    _check_room(len(order), MAX_GROUPS, "groups")
    figure, panels = _topic_panels(table, (3.2, 0.9 + 0.22 * len(order)), sharey=True)
    for axes, rows in panels:
        _points(axes, rows, "share", order.get_indexer(labels[rows.index]))
        _name_rows(axes, list(order))
        axes.set_xlim(0, max(_LEAST_TOP, axes.get_xlim()[1]))
        axes.xaxis.set_major_formatter(percent())
    return figure


def _curves(table: pd.DataFrame, column: str, axis: str, labels: pd.Series) -> Figure:
    """A panel a topic, with a line along `axis` for each of the `labels`."""
    order = list(labels.unique())
    _check_room(len(order), len(_COLORS), "groups")
    figure, panels = _topic_panels(table, (3.4, 2.3), sharex=True)
    step = _step(table[axis]) if "documents" in table else None
    for axes, rows in panels:
        for label, color in zip(order, _COLORS, strict=False):
            _line(axes, rows[labels[rows.index] == label].set_index(axis).sort_index(), column, step, color)
        axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
        mark_axis(axes, table[axis])
        if column == "share":
            # The wide intervals of a few thin periods run off the top, so that they do not flatten the line.
            top = np.nanmax([_LEAST_TOP, 1.3 * rows["share"].max(), 1.3 * rows["high"].fillna(0).median()])
            top = top if "documents" in table else np.nanmax([top, rows["high"].max()])
            axes.set_ylim(0, 1.08 * min(1, top))
            axes.yaxis.set_major_formatter(percent())
        else:
            axes.axhline(0, color="black", linewidth=0.6)
            axes.yaxis.set_major_formatter(FuncFormatter(_in_points))
    if order != [""]:
        handles = [Line2D([], [], color=color) for color in _COLORS[: len(order)]]
        n_columns = max(1, min(5, int(figure.get_figwidth() / (0.8 + 0.08 * max(len(plain(one)) for one in order)))))
        figure.legend(handles, list(map(plain, order)), loc="outside upper center", ncols=n_columns, frameon=False)
    return figure


def _effect_points(axes: Axes, rows: pd.DataFrame, order: pd.Index) -> None:
    for significant, part in rows.groupby("significant"):
        _points(axes, part, "estimate", order.get_indexer(part["topic"]), ACCENT if significant else MUTED)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.xaxis.set_major_formatter(FuncFormatter(_in_points))


def _test_points(axes: Axes, rows: pd.DataFrame, order: pd.Index) -> None:
    """The corrected p-values, with the clearest on the right."""
    level, p_values = 1 - rows.attrs.get("confidence", 0.95), rows["p_joint_adjusted"]
    colors = np.where(p_values < level, ACCENT, MUTED)
    axes.scatter(p_values.clip(lower=_LEAST_P), order.get_indexer(rows["topic"]), s=20, c=colors)
    axes.axvline(level, color="black", linewidth=0.6)
    axes.set(xscale="log", xlim=(2, _LEAST_P / 3), xlabel="corrected p-value")
    axes.set_xticks([1, 1e-2, 1e-4, _LEAST_P], ["1", "0.01", "0.0001", "≤ 0.000001"])
    axes.minorticks_off()


def _in_points(value: float, _: object) -> str:
    return f"{100 * value:+.4g}" if abs(value) > 1e-12 else "0"


def _caption(figure: Figure, text: str) -> None:
    lines = (fill(line, int(12.5 * figure.get_figwidth())) for line in text.splitlines())
    figure.supxlabel("\n".join(lines), fontsize="medium")


def _without_strays(table: pd.DataFrame, time: str) -> tuple[pd.DataFrame, str]:
    """Leave out a few documents dated far from the rest, which would squeeze the line into a corner, and say so."""
    sizes = table[table["topic"] == table["topic"].iloc[0]].groupby(time)["documents"].sum()
    kept = sizes[np.minimum(sizes.cumsum(), sizes[::-1].cumsum()[::-1]) > _STRAY * sizes.sum()]
    first, last = kept.index[0], kept.index[-1]
    if len(kept) < 2 or last - first >= (sizes.index[-1] - sizes.index[0]) / 2:
        return table, ""
    note = f"\nNot shown: {sizes.sum() - kept.sum():,} of {sizes.sum():,} documents, dated far from the rest."
    return table[table[time].between(first, last)], note


def _labels(groups: pd.DataFrame, named: bool = False) -> pd.Series:
    """A number says little without its column's name."""

    def text(name: str, value: Any) -> str:
        kind = groups[name].dtype.kind
        shown = {"f": "{:.6g}", "M": "{:%Y-%m-%d}"}.get(kind, "{}").format(value)
        return f"{name} = {shown}" if named or kind in "biuf" else shown

    texts = [", ".join(map(text, groups.columns, values)) for values in groups.astype(object).to_numpy()]
    return pd.Series(texts, groups.index, dtype=object)


def _check_room(count: int, most: int, things: str) -> None:
    if not 0 < count <= most:
        remedy = "Name some of them" if things == "topics" else "Merge some, or in Python plot a part of the table"
        raise InputError(f"This plot has room for 1 to {most} {things}, not {count:,}. {remedy}.")


def _with_intervals(table: pd.DataFrame) -> str:
    """The end of a sentence, which tells of the intervals that are drawn."""
    drawn = int(table["low"].notna().sum())
    if not drawn:
        return ".\nThere are no intervals, since each point rests on a single document or cluster."
    level = f"{100 * table.attrs['confidence']:g}% " if "confidence" in table.attrs else ""
    if drawn == len(table):
        return f", with {level}intervals."
    return f".\nOf {len(table):,} points, {drawn:,} have {level}intervals. The others rest on one document or cluster."


def _points(axes: Axes, rows: pd.DataFrame, column: str, places: np.ndarray, color: str = ACCENT) -> None:
    axes.hlines(places, rows["low"], rows["high"], color=color, linewidth=1.4)
    axes.plot(rows[column], places, "o", color=color, markersize=4.5)
    axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])


def _name_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), [plain(label, 30) for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color=MUTED, alpha=0.25, linewidth=0.6)


def _step(starts: pd.Series) -> Any:
    """The shortest distance between two periods, or None if there is only one."""
    return min(np.diff(np.unique(starts)), default=None)


def _line(axes: Axes, rows: pd.DataFrame, column: str, step: Any, color: str) -> None:
    """A line with its band. Periods of a `step` with no documents break it, and a lone interval is drawn as a bar."""
    is_marked = step is not None and len(rows) <= _MARKED_PERIODS
    if step is not None:
        rows = rows.reindex(rows.index.union(rows.index[:-1][np.diff(rows.index.to_numpy()) / step > 1.5] + step))
    points, bars = (rows[_is_alone(rows[name].notna().to_numpy())] for name in (column, "low"))
    axes.vlines(bars.index, bars["low"], bars["high"], color=color, alpha=0.25, linewidth=2)
    axes.plot(points[column], "o", color=color, markersize=2.5)
    axes.fill_between(rows.index, rows["low"], rows["high"], color=color, alpha=0.2, linewidth=0)
    axes.plot(rows[column], color=color, linewidth=1.3, marker="o" * is_marked, markersize=2.5)


def _is_alone(present: np.ndarray) -> np.ndarray:
    padded = np.pad(present, 1)
    return present & ~padded[:-2] & ~padded[2:]


def mark_axis(axes: Axes, values: pd.Series) -> None:
    if values.dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=values.dtype.kind in "iu"))
        axes.ticklabel_format(axis="x", useOffset=False)
