"""The figure that every plot draws on. It uses neither pyplot nor rcParams, so it leaves the user's state alone."""

import io
import math
import warnings
from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from torchtopics.errors import warn

ACCENT, SECOND, MUTED = "#2b63c6", "#d1600f", "#aab3c0"

# For the scripts that matplotlib's own font lacks, as Linux, macOS and Windows name them.
_FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans JP", "IPAexGothic", "IPAGothic", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("Hiragino Sans", "Apple SD Gothic Neo", "Arial Unicode MS"),
    *("Yu Gothic", "Meiryo", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
)
_NO_FONT = (
    "No installed font has some of this plot's characters, so they are drawn as boxes. For Japanese, Chinese or "
    "Korean, install Noto Sans CJK."
)


@cache
def _installed_fallbacks() -> list[str]:
    """matplotlib's list of fonts is as old as its first run, so those installed since are added."""
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in font_manager.fontManager.ttflist}:
        with suppress(OSError, RuntimeError):  # as it does for a font that it cannot read
            font_manager.fontManager.addfont(path)
    installed = set(font_manager.get_font_names())
    return [name for name in _FALLBACK_FONTS if name in installed]


class TopicFigure(Figure):
    """A `Figure` that finds a font for users' words, and that a notebook shows without pyplot."""

    _lacks_font = False

    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text):
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_installed_fallbacks()])))
        with warnings.catch_warnings(record=True) as raised:
            warnings.filterwarnings("always", "Glyph .* missing")
            super().draw(renderer)
        others = [one for one in raised if not str(one.message).startswith("Glyph ")]
        if len(others) < len(raised) and not self._lacks_font:  # matplotlib warns of each character, at each draw
            self._lacks_font = True
            warn(_NO_FONT)
        for one in others:
            warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(
    n_panels: int = 1, *, columns: int = 4, panel_size: tuple[float, float] | None = None, **subplots: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and a flat list of its `n_panels` axes, in rows of at most `columns`.

    `panel_size` is one panel's width and height in inches. `subplots`, such as `sharex`, go to `Figure.subplots`.
    """
    rows = math.ceil(n_panels / columns)
    columns = math.ceil(n_panels / rows)
    width, height = panel_size or ((6.4, 3.8) if n_panels == 1 else (3.2, 2.6))
    figure = TopicFigure(figsize=(width * columns, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **subplots).flat)
    for place in range(n_panels, len(axes)):
        axes[place].remove()
        axes[place - columns].tick_params(labelbottom=True)  # a shared axis had its labels on the removed panel
    for panel in axes[:n_panels]:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes[:n_panels]


def plain(text: object, limit: int = 40) -> str:
    """A user's word or name as a label of at most `limit` characters, which matplotlib draws as it is written."""
    line = "".join(character if character.isprintable() else " " for character in str(text))
    if len(line) > limit:
        line = line[: limit - 1] + "…"
    # Dollar signs would start mathematics, and a legend leaves out a label that begins with an underscore.
    return ("\u200b" if line.startswith("_") else "") + line.replace("$", r"\$")
