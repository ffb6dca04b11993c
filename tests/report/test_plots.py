"""The matplotlib figures and the notebook view."""

import copy
import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
import sklearn

from torchtopics import LDA, DataWarning, InputError, figures
from torchtopics.evaluation.selection_plot import plot_selection
from torchtopics.report import plots


def test_the_plots_draw_the_models_values(model):
    before = matplotlib.rcParams.copy()
    (axes,) = model.plot_top_words(model.topic_names[1], n=4).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == model.top_words(4)[1]
    np.testing.assert_allclose([bar.get_width() for bar in axes.patches], np.sort(model.components_[1])[::-1][:4])
    np.testing.assert_allclose([bar.get_width() for bar in model.plot_shares().axes[0].patches], model.token_shares_)
    figure = model.plot_elbo()
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), model.history_["elbo/train"])
    np.testing.assert_array_equal(figure.axes[1].lines[0].get_ydata(), model.history_["perplexity/validation"])
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.canvas.manager is None
    assert dict.items(matplotlib.rcParams) == dict.items(before)


@pytest.mark.parametrize("topics", [[], 3, "nameless"])
def test_a_topic_that_is_not_there_is_refused(model, topics):
    with pytest.raises(InputError):
        model.plot_top_words(topics)


def test_many_topics_go_by_number():
    figure = plots.plot_shares(list(map(str, range(500))), np.full(500, 0.002))
    assert figure.axes[0].get_xlabel() == "Topic"
    assert figure.get_figheight() < 5


def test_the_recommended_number_is_marked():
    table = pd.DataFrame({"n_topics": [40, 5, 10], "perplexity": [7, 9, 6], "npmi": 0.1, "diversity": 1, "seconds": 2})
    panels = plot_selection(table, 10).axes
    assert len(panels) == 4
    assert [line.get_xydata().tolist() for line in panels[0].lines[1:]] == [[[5, 9], [10, 6], [40, 7]], [[10, 6]]]


def test_words_are_drawn_as_they_are_written():
    words, drawn = ["$a_$b", r"\$\frac$", "_first"], io.StringIO()
    figure, (axes,) = figures.new_figure()
    for word in words:
        axes.plot([], label=figures.plain(word))
    axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawn, format="svg")
    assert all(f"{word}</text>" in drawn.getvalue() for word in words)


@pytest.mark.skipif("Noto Sans CJK JP" not in figures._installed_fallbacks(), reason="needs a Japanese font")
def test_japanese_finds_a_font():
    plots.plot_top_words({"映画": pd.Series([0.1], ["スマートフォン"])})._repr_png_()  # a missing glyph would warn


def test_a_notebook_shows_a_table_once_the_model_is_fitted(model):
    model = copy.copy(model)
    model.topic_names = {0: "<b>$x$</b>"}
    table = model._repr_mimebundle_()["text/html"]
    assert table == model._repr_html_()
    assert "&lt;b&gt;$x$&lt;/b&gt;" in table
    assert ", ".join(model.top_words(8)[2]) in table
    assert "sk-estimator" in LDA(3)._repr_mimebundle_()["text/html"]
    with sklearn.config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]


@pytest.mark.skipif(not figures._installed_fallbacks(), reason="needs a font for other scripts")
def test_a_font_that_is_newer_than_matplotlibs_list_is_found(monkeypatch):
    found, fonts = figures._installed_fallbacks(), matplotlib.font_manager.fontManager
    monkeypatch.setattr(fonts, "ttflist", [font for font in fonts.ttflist if "mpl-data" in font.fname])
    assert figures._installed_fallbacks.__wrapped__() == found


def test_characters_that_no_font_has_get_one_note(monkeypatch):
    monkeypatch.setattr(figures, "_installed_fallbacks", list)
    with pytest.warns(DataWarning, match="install Noto Sans CJK") as notes:
        plots.plot_top_words({"映画": pd.Series([0.1], ["スマートフォン"])})._repr_png_()
    assert [note.filename for note in notes] == [__file__]
