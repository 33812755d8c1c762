"""Measures and describes the length of bars, and converts their times."""

import numpy as np
import pandas as pd

DAY_BAR = pd.Timedelta("23h")  # or longer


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
