"""Measures the length of bars and how many make a year, and converts their times."""

import numpy as np
import pandas as pd

from envs.trading.data.columns import YEAR

DAY_BAR = pd.Timedelta("23h")  # or longer
_DAY, _HOUR = np.timedelta64(24, "h"), np.timedelta64(60, "m")
_LONG_STRETCH = 28 * _DAY  # over which nights, weekends and holidays even out
_TRADING_DAYS = 252  # in a year, of a market that closes at weekends
_WEEK = np.timedelta64(7, "D")
_DATES = 20  # among which the fullest week is taken, since holidays and gaps only take bars away


def bar_size(times: np.ndarray) -> pd.Timedelta:
    """Returns a low quantile of the gaps, since weekends and missing bars only lengthen them."""
    if len(times) < 2:
        raise ValueError("the data has only one bar")
    return pd.Timedelta(np.quantile(np.diff(times), 0.25, method="lower"))


def has_daily_bars(times: np.ndarray) -> bool:
    """Says whether the bars are of a day or longer."""
    return len(times) > 1 and bar_size(times) >= DAY_BAR


def in_zone(times: np.ndarray, timezone: str) -> pd.DatetimeIndex:
    """Returns what the zone's clocks show at these times of UTC."""
    return pd.DatetimeIndex(times).tz_localize("UTC").tz_convert(timezone).tz_localize(None)


def is_same_size(one: pd.Timedelta, other: pd.Timedelta) -> bool:
    return max(one, other) < 1.2 * min(one, other)  # months differ by a tenth


def in_words(size: pd.Timedelta) -> str:
    units = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
    unit = next((name for name, secs in units.items() if size.total_seconds() >= secs), "second")
    count = size.total_seconds() / units[unit]
    return f"{count:.3g} {unit}{'s' * (count != 1)}"


def count_bars_per_year(times: np.ndarray, played: slice = slice(None)) -> float | None:
    """Returns the rate of all the bars, unless a long stretch was played at quite another.

    It is None if the bars are too few to show when their market is open.
    """
    if times[-1] - times[0] < _LONG_STRETCH:
        return _from_sessions(times)
    overall, own = _rate(times), times[played]
    if own[-1] - own[0] >= _LONG_STRETCH and not 0.8 < _rate(own) / overall < 1.25:
        return _rate(own)
    return overall


def _rate(times: np.ndarray) -> float:
    return float((len(times) - 1) / ((times[-1] - times[0]) / YEAR))


def _from_sessions(times: np.ndarray) -> float | None:
    """Multiplies the bars of a trading day by the trading days of a year."""
    size = bar_size(times)
    breaks = np.diff(times) - size.to_numpy()
    has_breaks = (breaks >= _HOUR / 2).any()
    opens_daily = {5, 6} <= set(pd.DatetimeIndex(times).day_of_week)
    if size >= DAY_BAR and (size > 2 * _DAY or not has_breaks):
        return _rate(times)
    closed_days = (breaks + _HOUR) // _DAY  # a weekend may be an hour short
    open_time = times - times[0] - _DAY * np.append(0, closed_days.cumsum())
    days = open_time[-1] // _DAY  # any 24 hours hold one whole session
    if not (days and (has_breaks or opens_daily)):
        return None
    bars = np.count_nonzero(open_time < days * _DAY)
    return float(bars / days * (YEAR / _DAY if opens_daily else _TRADING_DAYS))


def usual_years(times: np.ndarray) -> np.ndarray:
    """Returns the share of a year that each bar stands for.

    For bars within a day, that follows from the weeks before the day, or else from the first week.
    """
    if len(times) < 2 or has_daily_bars(times):
        return np.diff(times, prepend=times[:1]) / YEAR
    dates, counts = np.unique(times.astype("M8[D]"), return_counts=True)
    weekly = pd.Series(counts, dates).rolling("7D").sum().rolling(_DATES, 1).max().shift()
    first_week = times[: max(2, np.searchsorted(times, times[0] + _WEEK))]
    at_first = count_bars_per_year(first_week) or YEAR / bar_size(first_week)
    return np.repeat(
        1 / np.where(dates > dates[0] + _WEEK, weekly * (YEAR / _WEEK), at_first), counts
    )
