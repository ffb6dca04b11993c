"""Top words, topic shares and the ELBO, as matplotlib figures."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from torchtopics.figures import ACCENT, SECOND, new_figure, plain

_MAX_NAMED_TOPICS = 60


def _bars(axes: Axes, labels: Sequence[str], shares: Sequence[float] | np.ndarray, limit: int) -> None:
    axes.barh(range(len(labels)), shares, color=ACCENT, height=0.72)
    axes.set_yticks(range(len(labels)), [plain(label, limit) for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    axes.xaxis.set_major_formatter(percent())


def percent() -> FuncFormatter:
    return FuncFormatter(lambda value, _: f"{100 * value:.6g}%")


def plot_top_words(topics: Mapping[str, pd.Series]) -> Figure:
    """A panel for each named topic, from a series of its words' probabilities, indexed by word."""
    n_words = max(map(len, topics.values()))
    figure, panels = new_figure(len(topics), panel_size=(3.2, 0.9 + 0.2 * n_words))
    for axes, (name, words) in zip(panels, topics.items(), strict=True):
        _bars(axes, list(words.index), words.to_numpy(), limit=18)
        axes.set_title(plain(name, 26), fontsize="medium", loc="right")
    figure.supxlabel("Share of the topic's tokens", fontsize="medium")
    return figure


def plot_shares(names: Sequence[str], shares: np.ndarray, unit: str = "tokens") -> Figure:
    """Each topic's share (K,) of the tokens. Where there are too many to name, they go by their numbers."""
    label = f"Share of the training {unit}"
    if len(names) > _MAX_NAMED_TOPICS:
        figure, (axes,) = new_figure()
        axes.stairs(shares, np.arange(len(shares) + 1) - 0.5, fill=True, color=ACCENT)
        axes.set(xlabel="Topic", ylabel=label, xlim=(-1, len(shares)))
        axes.yaxis.set_major_formatter(percent())
        return figure
    figure, (axes,) = new_figure(panel_size=(7.0, 0.9 + 0.22 * len(names)))
    order = np.argsort(-shares, kind="stable")
    _bars(axes, [names[k] for k in order], shares[order], limit=40)
    axes.set_xlabel(label)
    return figure


def plot_elbo(history: pd.DataFrame) -> Figure:
    """The ELBO per token by step, and the held-out perplexity if it was logged."""
    figure, panels = new_figure(1 + ("perplexity/validation" in history), panel_size=(5.0, 3.4))
    for part, color in (("train", ACCENT), ("validation", SECOND)):
        for axes, name in zip(panels, (f"elbo/{part}", f"perplexity/{part}"), strict=False):
            if name in history:
                axes.plot(history[name].dropna(), color=color, label=part, marker="o", markevery=[-1], markersize=4)
    for axes, label in zip(panels, ("ELBO per token", "Held-out perplexity"), strict=False):
        axes.set(xlabel="Step", ylabel=label)
    panels[0].legend(frameon=False)
    return figure
