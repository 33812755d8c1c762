"""Finds the bars on which a calendar rule trades."""

import numpy as np
import pandas as pd

_WEEK = 7


def rebalancing_bars(times: np.ndarray, rule: str) -> np.ndarray:
    """Flags each period's last bar, or for a rule such as "MS", its first.

    Whether the very last bar ends its period is judged by when another would be due.
    """
    index = pd.DatetimeIndex(times)
    index = index.append(pd.DatetimeIndex([_next_due(index)]))
    periods = pd.Series(np.arange(len(index)), index).resample(rule)
    is_start = type(pd.tseries.frequencies.to_offset(rule)).__name__.endswith("Begin")
    chosen = periods.min() if is_start else periods.max()
    return np.isin(np.arange(len(times)), chosen.dropna())


def rebalances_now(times: np.ndarray, rule: str) -> bool:
    """Says whether the last bar rebalances, or makes up for one that a holiday has hidden."""
    flags = rebalancing_bars(times, rule)
    was_missed = len(times) > 1 and flags[-2] and not rebalancing_bars(times[:-1], rule)[-1]
    return bool(flags[-1] or was_missed)


def _next_due(times: pd.DatetimeIndex) -> pd.Timestamp:
    recent = times[-10 * _WEEK :]
    step = (recent[1:] - recent[:-1]).median() if len(recent) > 1 else pd.Timedelta(days=1)
    if step.days >= 28:
        return times[-1] + pd.DateOffset(months=round(step.days / 30.4))
    skips_weekends = step == pd.Timedelta(days=1) and (recent.day_of_week < 5).all()
    return times[-1] + (pd.offsets.BDay() if skips_weekends else step)
