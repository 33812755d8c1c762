"""Works out from the times of bars how long each usually lasts, and whose day begins first."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from envs.trading.data.bar_sizes import bar_size, has_daily_bars
from envs.trading.data.columns import YEAR
from envs.trading.data.instruments import Instrument
from envs.trading.data.years import count_bars_per_year

_WEEK = np.timedelta64(7, "D")
_DATES = 20  # among which the fullest week is taken, since holidays and gaps only take bars away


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


def opens_ahead(instruments: Collection[Instrument], times: np.ndarray) -> np.ndarray:
    """Says of [N, K] daily bars whether each may open before another instrument's last has closed.

    A file does not give its market's hours, so a bar is taken to last all day from its stamp.
    """
    is_ahead = np.zeros((len(times), len(instruments)), bool)
    if len(instruments) > 1 and has_daily_bars(times):
        starts = np.full(is_ahead.shape, np.nan)  # from the date's midnight in UTC
        for k, own in enumerate(instruments):
            own_starts = (own.frame.index - own.local_times.normalize()).total_seconds()
            starts[own.listed, k] = own_starts[own.rows[own.listed]]
        is_ahead[1:] = (starts < np.fmax.reduce(starts, axis=1, keepdims=True))[:-1]
    return is_ahead
