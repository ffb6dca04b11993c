import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline

from torchtopics import InputError
from torchtopics.data.formula import Design, formula_columns
from torchtopics.data.periods import in_periods


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    columns = {"party": pd.Categorical(rng.choice(list("abc"), 200)), "day": rng.uniform(1, 365, 200)}
    return pd.DataFrame(columns | {name: rng.uniform(1, 2, 200) for name in ("pid.rep", "年齢", "my age", "log")})


def test_groups_splines_and_interactions(table):
    design = Design.learn("~ Party * 年齢 + bs(day, df=5)", table)
    matrix = design.matrix(table).toarray()
    assert {term: len(places) for term, places in design.terms.items()} == {
        "party": 2,
        "年齢": 1,
        "bs(day, df=5)": 5,
        "party:年齢": 2,
    }
    assert np.allclose(matrix[:, design.names.index("party[T.c]:年齢")], (table["party"] == "c") * table["年齢"])
    knots = np.pad(np.quantile(table["day"], [0, 1 / 3, 2 / 3, 1]), 3, "edge")
    spline = BSpline.design_matrix(table["day"].to_numpy(), knots, 3).toarray()
    assert np.allclose(matrix[:, design.terms["bs(day, df=5)"]], spline[:, 1:])


def test_new_rows_keep_the_knots_and_stay_in_range(table):
    design = Design.learn("party + bs(day, df=5)", table)
    last = table.loc[[table["day"].idxmax()]]
    assert np.allclose(design.matrix(last.assign(day=9999)).toarray(), design.matrix(table)[last.index].toarray())


def test_awkward_names(table):
    formula = "sqrt(pid.rep) + log(`my age`) + log + I(day ** 2) + I(day > 100)"
    assert formula_columns(formula, list(table)) == ["pid.rep", "my age", "log", "day"]
    wanted = [table["pid.rep"] ** 0.5, np.log(table["my age"]), table["log"], table["day"] ** 2, table["day"] > 100]
    assert np.allclose(Design.learn(formula, table).matrix(table).toarray(), np.column_stack(wanted))
    assert formula_columns("my age", list(table)) == ["my age"]


@pytest.mark.parametrize(
    "formula",
    [
        "day + open('made', 'w')",
        "day + {open('made', 'w')}",
        "I(day.to_csv('made'))",
        "I((day).to_csv('made'))",
        "I(day + 9 ** 9 ** 9)",
        "I(log.__call__(day))",
        "bs(day, df=100000000)",
        "I([day for day in day])",
        "(day + log + party) ** 40",
        "day ~ party",
        "day +",
        "1",
        "weight",
        "log(party)",
        "log(day - day)",
        "C(day):C(log)",
        "bs(day, df=100):bs(day, df=99):bs(log, df=100):bs(log, df=99)",
        "*".join("(" + "+".join(f"I(day+{6 * i + j})" for j in range(6)) + ")" for i in range(10)),
    ],
)
def test_refused(table, formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="formula"):
        Design.learn(formula, table)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "values", "freq", "starts"),
    [
        ("date", ["1799-12-31", "1800-01-01", "2019-05-05"], "decade", ["1790-01-01", "1800-01-01", "2010-01-01"]),
        ("year", [1799, 1805, 1969], "5 years", ["1795-01-01", "1805-01-01", "1965-01-01"]),
        ("date", ["2024-06-30", "2024-07-01"], "6 months", ["2024-01-01", "2024-07-01"]),
        ("age", ["19", "20", "35"], 10, [10, 20, 30]),
        ("dose", [0.1, 0.3, 0.35], "0.1", [0.1, 0.3, 0.3]),
        ("day", list(range(366)), None, [day // 10 * 10 for day in range(366)]),
        ("store", list(range(366)), None, list(range(366))),
    ],
)
def test_periods(name, values, freq, starts):
    wanted = pd.to_datetime(starts) if isinstance(starts[0], str) else starts
    assert in_periods(pd.DataFrame({name: values}), freq, None)[name].tolist() == list(wanted)


def test_a_width_for_dates_needs_its_unit():
    with pytest.raises(InputError, match="5 years"):
        in_periods(pd.DataFrame({"date": ["2024-06-30", "2024-07-01"]}), 5, None)
