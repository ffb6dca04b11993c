"""Groups, numbers and dates as people write them."""

import numpy as np
import pandas as pd
import pytest

from torchtopics import LDA, DataWarning, InputError
from torchtopics.data.covariates import typed
from torchtopics.data.dates import read_dates

THEMES = ["garden soil seed bloom", "engine brake wheel fuel", "flour oven sugar butter"]
TEXTS = [" ".join(np.random.default_rng(n).choice(THEMES[n % 3].split(), 7)) for n in range(60)]


@pytest.fixture(scope="module")
def model():
    return LDA(3, random_state=0, effort=0.2).fit(TEXTS)


def numbers(*values):
    return typed(pd.DataFrame({"x": values}), {}, None)["x"]


@pytest.mark.parametrize("dtype", [object, "str", "category"])
@pytest.mark.parametrize(
    "spelling", ["Zürich Nord ", "\u00a0Zürich  Nord", "Zu\u0308rich\u00a0Nord", "Zürich Nord\u200b"]
)
def test_what_cannot_be_seen_makes_no_group(model, spelling, dtype):
    clean = pd.Series(["Zürich Nord", "Zürich Nord", "Bern"] * 20, dtype=dtype, name="x")
    untidy = pd.Series(["Zürich Nord", spelling, "Bern"] * 20, dtype=dtype, name="x")
    pd.testing.assert_frame_equal(model.topic_shares(TEXTS, untidy), model.topic_shares(TEXTS, clean))
    effects = model.topic_effects(TEXTS, untidy, reference={"x": spelling})
    pd.testing.assert_frame_equal(effects, model.topic_effects(TEXTS, clean, reference={"x": "Zürich Nord"}))
    assert len(effects) == 3


def test_groups_that_differ_only_in_case_are_named(model):
    with pytest.warns(DataWarning, match="'North' and 'north' of 'group' are two groups"):
        assert len(model.topic_shares(TEXTS, ["North", "north", "south"] * 20)) == 9


def test_a_covariate_with_decimal_commas(model):
    effects = model.topic_effects(TEXTS, {"x": [f"{n % 30},5" for n in range(60)]})
    pd.testing.assert_frame_equal(effects, model.topic_effects(TEXTS, {"x": [n % 30 + 0.5 for n in range(60)]}))


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["1,5", "2", "-0,25", "NA"], [1.5, 2, -0.25, np.nan]),
        (["1.234,5", "1.000", "12"], [1234.5, 1000, 12]),
        (["1,234.5", "1,000", "12"], [1234.5, 1000, 12]),
        (["1,234,567", "1,000"], [1234567, 1000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1 234,5", "\u22123"], [1234.5, -3]),
        (["12,5 %", "7 %"], [12.5, 7]),
        (["$1,200.50", "$3"], [1200.5, 3]),
        (["1.234", "2"], [1.234, 2]),
    ],
)
def test_numbers_in_any_one_convention(written, read):
    np.testing.assert_array_equal(numbers(*written), read)


@pytest.mark.parametrize("written", [["1,234", "2,500", "7"], ["1,5", "2.5"]])
def test_numbers_that_could_be_read_in_two_ways_are_refused(written):
    with pytest.raises(InputError, match="comma"):
        numbers(*written)


@pytest.mark.parametrize("written", [["1,2,3", "1,3", "2", "2,3,4"], ["$5", "€5"], ["Smith, J", "Lee, K"]])
def test_lists_and_names_stay_groups(written):
    assert list(numbers(*written)) == written


def test_unix_seconds_as_dates(model):
    frame = pd.DataFrame({"text": TEXTS, "when": 1_704_153_600 + 86_400 * np.arange(60)})
    shares = model.topic_shares(frame, by="when", freq="month", date_format="%s")
    assert shares["documents"].tolist()[::3] == [30, 29, 1]
    assert shares["when"].astype(str).tolist()[::3] == ["2024-01-01", "2024-02-01", "2024-03-01"]


@pytest.mark.parametrize("date_format", ["%s", None])
@pytest.mark.parametrize(
    "value", [1_709_596_799, "1709596799", 1_709_596_799.5, 1_709_596_799_000, 1_709_596_799 * 10**9]
)
def test_unix_times_in_any_unit(value, date_format):
    assert read_dates(pd.Series([value, None]), date_format).astype(str).tolist() == ["2024-03-04", "NaT"]


def test_other_numbers_are_not_taken_for_unix_times():
    assert (
        str(read_dates(pd.Series([45355.9]), "excel")[0]) == str(read_dates(pd.Series([20240304]))[0]) == "2024-03-04"
    )
    for values, date_format, message in [
        ([45355], None, 'date_format="excel"'),
        ([2024030410], None, "is not a date"),
        (["soon"], "%s", "'soon' in 'x' is not a Unix time"),
    ]:
        with pytest.raises(InputError, match=message):
            read_dates(pd.Series(values, name="x"), date_format)
