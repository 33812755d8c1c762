"""Estimates volatility and volume from the latest bars, for sizing and pricing an order."""

import numpy as np

from envs.kernels import in_place
from envs.trading.data.columns import CLOSE, GROWTH, IS_LISTED, IS_OPEN, IS_TRADED, SPLIT, VOLUME

LOOKBACK = 60  # bars


@in_place
def bar_return(bars: np.ndarray, t: int, k: int) -> float:
    before = bars[t - 1, k, CLOSE] * bars[t - 1, k, GROWTH]
    return bars[t, k, CLOSE] * bars[t, k, GROWTH] / before - 1


@in_place
def recent_volatility(bars: np.ndarray, last: int, k: int) -> tuple[float, float]:
    """Returns the root mean square of the instrument's latest returns, and their number.

    It counts the bars in which it traded, or a halt would pass for calm.
    """
    squares = count = 0.0
    for t in range(last, 0, -1):
        if count == LOOKBACK or not bars[t - 1, k, IS_LISTED]:
            break
        squares += bar_return(bars, t, k) ** 2
        count += bars[t, k, IS_TRADED]
    return np.sqrt(squares / max(1.0, count)), count


@in_place
def recent_volume(bars: np.ndarray, last: int, k: int) -> float:
    """Returns the mean volume of a bar, in the shares of the last one."""
    volume = count = 0.0
    for t in range(max(1, last - LOOKBACK + 1), last + 1):
        volume = volume * bars[t, k, SPLIT] + bars[t, k, VOLUME]
        count += bars[t, k, IS_OPEN]
    return volume / max(1.0, count)
