import io
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from torchtopics import DataWarning, InputError
from torchtopics.analysis.shares import topic_shares
from torchtopics.data import dates
from torchtopics.data.variables import Units


def test_shares_are_means_over_documents_or_tokens(news):
    lengths = news.corpus.counts.sum(1).A1
    for weight, weights in (("documents", np.ones(1000)), ("tokens", lengths)):
        table = news.model.topic_shares(news.frame, by="desk", weight=weight)
        assert list(table) == ["desk", "topic", "name", "share", "low", "high", "documents"]
        means = [np.average(news.fitted[rows], 0, weights[rows]) for rows in (slice(500), slice(500, None))]
        assert table["share"].to_numpy() == pytest.approx(np.ravel(means), abs=1e-6)
        assert table.attrs["weight"] == weight and (table["documents"] == 500).all()


def test_a_large_group_has_students_interval_and_copies_of_a_source_do_not_narrow_it(news):
    table = news.model.topic_shares(news.corpus, ["all"] * 1000)
    widths = 2 * stats.t.ppf(0.975, 999) * stats.sem(news.fitted)
    assert (table["high"] - table["low"]).to_numpy() == pytest.approx(widths, rel=0.01)
    copies = news.corpus[np.tile(np.arange(1000), 3)]
    assert news.model.topic_shares(copies, ["all"] * 3000)["low"].to_numpy() == pytest.approx(table["low"])
    assert (news.model.topic_shares(copies, ["all"] * 3000, cluster=False)["low"] > table["low"]).all()


@pytest.mark.parametrize("size", [5, 30, 200])
def test_intervals_cover_rare_topics_in_small_groups(size):
    values = np.random.default_rng(0).dirichlet(np.full(10, 0.03), 200 * size)
    groups = pd.DataFrame({"group": np.arange(len(values)) % 200})
    units = Units(np.arange(len(values)), groups, np.ones(len(values)), None)
    table = topic_shares(np.array_split(values, 7), units, list("abcdefghij"), 0.95)
    assert 0.93 < ((table["low"] < 0.1) & (table["high"] > 0.1)).mean() < 0.995


@pytest.mark.parametrize(("freq", "code"), [("day", "D"), ("week", "W"), ("month", "M"), ("quarter", "Q"), ("Y", "Y")])
def test_periods_are_those_of_pandas(news, freq, code):
    starts = pd.to_datetime(news.frame["date"]).dt.to_period(code).dt.start_time
    expected = pd.Series(news.fitted[:, 0]).groupby(starts).mean()
    table = news.model.topic_shares(news.corpus, "date", freq).query("topic == 0")
    assert table["date"].tolist() == expected.index.tolist()
    assert table["share"].to_numpy() == pytest.approx(expected, abs=1e-6)


@settings(max_examples=30, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.dates(date(1500, 1, 1), date(2400, 1, 1)), max_size=4),
    st.sampled_from(
        ["%Y-%m-%dT23:30:00-0900", "%d/%m/%Y", "%m/%d/%Y 1:05 PM", "%d.%m.%Y", "%a, %d %b %Y", "%Y年%m月%d日"]
    ),
)
def test_dates_are_read_as_written_once_one_of_them_shows_the_order(days, form):
    days = [*days, date(2024, 12, 31)]
    assert dates.read_dates(pd.Series([day.strftime(form) for day in days])).tolist() == days


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (["03/04/2024", "05/06/2024"], "day-first or month-first: '03/04/2024' is either 2024-04-03 or 2024-03-04"),
        (["13/04/21", "14/04/22"], "day-first or year-first"),
        (["13/04/2024", "04/14/2024"], "more than one way"),
        (["2024-01-05", "soon"], "'soon' in 'when' is not a date"),
        ([2023, 2024], "only the year"),
    ],
)
def test_doubtful_dates_are_refused(news, written, cause):
    with pytest.raises(InputError, match=cause):
        news.model.topic_shares(news.corpus[:2], {"when": written}, "month")


def test_a_format_settles_the_order_and_gaps_are_reported(news):
    frame = pd.DataFrame({"text": ["tax0", "tax1", "zebra", "rain0"], "on": ["03/04/2024", " ", "05/04/2024", "NA"]})
    with pytest.warns(DataWarning, match="3 of 4 documents .*: 2 have no 'on', 1 have none of the model's words"):
        table = news.model.topic_shares(frame, "on", "month", date_format="%d/%m/%Y")
    assert set(table["on"]) == {pd.Timestamp("2024-04-01")} and table["low"].isna().all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "dusk"}, "no column 'dusk'"),
        ({"by": [1, 2]}, "each of the 1,000"),
        ({"by": "date", "freq": "fortnight"}, "freq must be"),
        ({"by": "desk", "weight": "words"}, "weight must be"),
        ({"by": "desk", "confidence": 95}, "confidence must"),
    ],
)
def test_bad_arguments_are_refused(news, options, cause):
    with pytest.raises(InputError, match=cause):
        news.model.topic_shares(news.corpus, **options)


def test_plots_draw_the_table(news):
    table = news.model.topic_shares(news.corpus, ["desk", "date"], "month")
    figure = news.model.plot_topic_shares(table, "economy")
    lines = [line.get_ydata() for line in figure.axes[0].lines if len(line.get_ydata())]
    assert np.concatenate(lines) == pytest.approx(table.query("topic == 0")["share"])
    figure.savefig(io.BytesIO(), dpi=30)
    table = news.model.topic_shares(news.corpus, np.repeat([r"$\bad$", "b"], 500))
    figure = news.model.plot_topic_shares(table, [1])
    assert figure.axes[0].lines[0].get_xdata() == pytest.approx(table.query("topic == 1")["share"])
    figure.savefig(io.BytesIO(), dpi=30)
