"""Counts the bars in a year, by which figures are annualised."""

import numpy as np
import pandas as pd

from envs.trading.data.bar_sizes import DAY_BAR, bar_size
from envs.trading.data.columns import YEAR

_DAY, _HOUR = np.timedelta64(24, "h"), np.timedelta64(60, "m")
_LONG_STRETCH = 28 * _DAY  # over which nights, weekends and holidays even out
_TRADING_DAYS = 252  # in a year, of a market that closes at weekends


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
