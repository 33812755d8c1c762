"""Checks that a bar sees the latest outside value that was public, and no later one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envs.trading import read_bars, read_panel
from envs.trading.data.sources import LONE, read_sources
from tests.envs.trading.prices.test_read_bars import make_bars

pytestmark = pytest.mark.filterwarnings("error")

DAYS = make_bars(200, "D")
HOURS = make_bars(48, "h")


def joined(text, bars=DAYS, lag="0D", **options):
    Path("series.csv").write_text(text)
    return read_bars(bars, join={"source": "series.csv", "lag": lag, **options})


def changes(column):
    known = column.dropna()
    return {str(time).removesuffix(" 00:00:00"): x for time, x in known.drop_duplicates().items()}


@settings(max_examples=30)
@given(
    seed=st.integers(0, 999),
    lag=st.sampled_from(["0D", "90min", "2D"]),
    is_intraday=st.booleans(),
    has_clock=st.booleans(),
)
def test_the_join_equals_that_of_a_loop(seed, lag, is_intraday, has_clock):
    rng = np.random.default_rng(seed)
    bars = make_bars(60, "7h" if is_intraday else "D")
    days = pd.Timestamp("2024-01-03") + pd.to_timedelta(rng.choice(12, 6, replace=False), "D")
    stamps = days + pd.to_timedelta(rng.integers(1, 24, 6) * has_clock, "h")
    series = pd.Series([-1, *rng.choice([-2.5, 0, 3, 4, np.nan], 5)], stamps, name="x")
    wait = pd.Timedelta(lag) + pd.Timedelta(days=int(is_intraday and not has_clock))
    expected = []
    for time in bars.index:
        public = [x for stamp, x in sorted(series.dropna().items()) if stamp + wait <= time]
        expected.append(public[-1] if public else np.nan)
    np.testing.assert_array_equal(read_bars(bars, join={"source": series, "lag": lag}).x, expected)


@pytest.mark.parametrize(
    ("dates", "options"),
    [
        (["2023-10-01", "2024-01-01", "2024-04-01"], {}),
        (["2023-10", "2024-01", "2024-04"], {}),
        (["2023M10", "2024M01", "2024M04"], {}),
        (["2023Q4", "2024-Q1", "Q2 2024"], {}),
        (["202310", "202401", "202404"], {"date_format": "%Y%m"}),
        (["10/1/2023", "1/1/2024", "4/1/2024"], {"dayfirst": False}),
    ],
)
def test_a_period_is_dated_by_its_first_day(dates, options):
    text = "DATE,gdp,rate\n{},-1.5,0\n{},.,1\n{},2,2\n".format(*dates)
    bars = joined(text, lag="100D", **options)
    assert changes(bars.gdp) == {"2024-01-09": -1.5, "2024-07-10": 2}
    assert changes(bars.rate) == {"2024-01-09": 0, "2024-04-10": 1, "2024-07-10": 2}
    with pytest.warns(UserWarning, match="a lag of 45 days ends within them"):
        joined(text, lag="45D", **options)


def test_negative_values_as_accounts_write_them():
    text = 'date,x\n2024-01-05,"(1,200.5)"\n2024-01-06,3-\n2024-01-07,4\n'
    assert list(changes(joined(text).x).values()) == [-1200.5, -3, 4]


def test_zones_are_lined_up_or_refused():
    new_york = HOURS.tz_localize("America/New_York")
    assert changes(joined("date,x\n2024-01-02,1\n", new_york).x) == {"2024-01-03 05:00:00": 1}
    timed = "date,x\n2024-01-02 14:30+01:00,1\n"
    assert changes(joined(timed, new_york).x) == {"2024-01-02 14:00:00": 1}
    for text, bars in ((timed, HOURS), ("date,x\n2024-01-02 14:30,1\n", new_york)):
        with pytest.raises(ValueError, match="cannot be lined up"):
            joined(text, bars)


def test_values_may_be_for_each_instrument():
    Path("eps.csv").write_text("ticker,date,eps\nNA,2024-02-05,1\n0700,2024-03-05,-2\n")
    rate = pd.Series([4.0], pd.to_datetime(["2024-01-05"]), name="rate")
    join = [{"source": "eps.csv", "lag": "1D"}, {"source": rate, "lag": 0}]
    with pytest.warns(UserWarning, match="ZZZ in eps.csv: it has no rows for this instrument"):
        panel = read_panel(dict.fromkeys(["NA", "0700", "ZZZ"], DAYS), join=join)
    assert [changes(bars.eps) for bars in panel.values()] == [
        {"2024-02-06": 1},
        {"2024-03-06": -2},
        {},
    ]
    assert all(changes(bars.rate) == {"2024-01-05": 4} for bars in panel.values())
    with pytest.raises(ValueError, match="the bars have no name"):
        read_bars(DAYS, join=join)
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="none of its names"):
        read_panel({"ZZZ": DAYS}, join=join)


def test_generated_bars_are_resampled_and_then_joined():
    series = pd.Series([1.0], pd.to_datetime(["2000-01-04"]), name="x")
    options = {"bars": 72, "resample": "1D", "join": {"source": series, "lag": "0D"}}
    np.testing.assert_array_equal(read_sources("sine", options, None)[LONE].bars.x, [np.nan, 1, 1])


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        ("date,x\n2024-01-05,1\n", {"lag": None}, "join: it needs a lag"),
        ("date,x\n2024-01-05,1\n", {"lag": "-1D"}, "lag should be zero or more"),
        ("date,x\n2024-01-05,1\n", {"lag": 45}, "lag should be"),
        ("date,x\n2024-01-05,1\n", {"lag": "3M"}, "lag should be"),
        ("date,x\n2024-01-05,1\n", {"lags": "1D"}, "no key 'lags'"),
        ("date,close\n2024-01-05,1\n", {}, "already have a column 'close'"),
        ("date,x\n2024-01-05,1\n2024-01-06,soon\n", {}, "line 3: cannot read the x 'soon'"),
        ("date,x\n2024-01-05,1\n2024-01-36,2\n2024-01-07,3\n", {}, "line 3: cannot read the time"),
        ("period,filed,x\n2023-12-31,2024-02-05,1\n", {}, r"dates in \['period', 'filed'\]"),
        ("year,gdp\n2022,21000\n2023,22000\n", {}, "found no column of dates"),
    ],
)
def test_a_bad_join_is_named(text, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        joined(text, **options)
