"""The figure for choosing the number of topics."""

import pandas as pd
from matplotlib.figure import Figure

from torchtopics.figures import ACCENT, MUTED, SECOND, new_figure

_SELECTION_PANELS = {
    "perplexity": "Held-out perplexity (lower is better)",
    "npmi": "NPMI coherence (higher is better)",
    "diversity": "Diversity (higher is better)",
    "seconds": "Seconds to fit",
}
_MAX_TICKS = 8


def plot_selection(table: pd.DataFrame, recommended: int, baseline: float | None = None) -> Figure:
    """A panel for each score in `table`, which has a row for each `n_topics`, with the `recommended` one marked."""
    table = (table if "n_topics" in table else table.reset_index()).sort_values("n_topics")
    columns = [name for name in _SELECTION_PANELS if name in table]
    figure, panels = new_figure(len(columns), columns=2, panel_size=(4.2, 2.8), sharex=True)
    sizes = table["n_topics"]
    for axes, name in zip(panels, columns, strict=True):
        axes.axvline(recommended, color=MUTED, linestyle="--", linewidth=1)
        axes.plot(sizes, table[name], color=ACCENT, marker="o", markersize=4)
        axes.plot(sizes[sizes == recommended], table[name][sizes == recommended], "o", color=SECOND, markersize=8)
        if name == "perplexity" and baseline is not None:
            axes.axhline(baseline, color=SECOND, linestyle=":", linewidth=1.2, label="one topic")
            axes.legend(frameon=False, fontsize="small")
        axes.set_title(_SELECTION_PANELS[name], fontsize="medium")
    if sizes.max() >= 8 * sizes.min():
        panels[0].set_xscale("log")
        panels[0].minorticks_off()
    ticks = sizes.unique()[:: -(-sizes.nunique() // _MAX_TICKS)]
    panels[0].set_xticks(ticks, map(str, ticks))
    figure.suptitle(f"Recommended: {recommended} topics")
    figure.supxlabel("Number of topics", fontsize="medium")
    return figure
