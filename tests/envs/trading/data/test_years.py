import numpy as np
import pandas as pd
import pytest

from envs.trading.data.bar_sizes import count_bars_per_year


def sessions(first_day, days, opens="09:30:00", bars=390):
    minutes = pd.Timedelta(opens) + pd.to_timedelta(range(bars), "min")
    return np.add.outer(pd.bdate_range(first_day, periods=days).values, minutes.values).ravel()


def hours(start, count):
    return pd.date_range(start, periods=count, freq="h").values


@pytest.mark.parametrize("days", [2, 3, 5, 6, 19])
@pytest.mark.parametrize("first_day", ["2024-01-08", "2024-01-12"])
def test_a_few_sessions_make_a_year_of_252(first_day, days):
    assert count_bars_per_year(sessions(first_day, days)) == 98_280


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (sessions("2024-01-08", 1), None),
        (sessions("2024-01-08", 2)[300:500], None),
        (sessions("2024-01-08", 4)[100:-77], 98_280),
        (sessions("2024-01-08", 3, "-1h", 360), 360 * 252),  # Sydney's, in UTC
        (sessions("2024-01-08", 7, "-2h", 1440), 1440 * 252),  # a currency's
        (hours("2024-01-09", 60), None),  # which may or may not go on at the weekend
        (hours("2024-01-12", 100), 24 * 365.25),
        (pd.bdate_range("2024-01-08", periods=10).values, 252),
        (pd.date_range("2024-01-08", periods=10).values, 365.25),
        (pd.date_range("2024-01-08", periods=4, freq="7D").values, 365.25 / 7),
        (sessions("2024-01-08", 520), pytest.approx(390 * 261, rel=0.005)),
    ],
)
def test_the_year_follows_the_hours_of_the_market(times, expected):
    assert count_bars_per_year(times) == expected
