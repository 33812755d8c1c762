"""Finds the bars in which nothing traded, and those that do not show how the price moved."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_FEWEST_MOVES = 20  # that show how often a price repeats
SHOWS_A_HABIT = 10  # bars in a row
_UNLIKELY = 0.002
_TINY = 0.1  # of the mean move. On a random walk, 6% of the moves are smaller
_FINE = 0.03  # prices with this share of tiny moves repeat by chance no more often than this


def find_halts(bars: np.ndarray) -> np.ndarray:
    """Says of each bar whether it has one price and no volume, or is a stale copy of the last.

    Args:
        bars: [N, 5] opens, highs, lows, closes and volumes, as they were quoted.
    """
    _, high, low, close, volume = bars.T
    is_same = np.diff(bars.T, prepend=np.nan) == 0
    is_flat = high == low
    repeats = is_same[:4].all(axis=0) | (is_flat & is_same[3])
    # Closes that go on moving without volumes are quotes, of which the volume is not known.
    is_untraded = is_flat & (volume == 0) & (volume.cumsum() > 0) & (repeats | ~is_same[4])
    repeats &= (volume == 0) | is_same[4]
    return is_untraded | _is_stale(repeats, close) if repeats.any() else is_untraded


def lacks_path(bars: np.ndarray) -> np.ndarray:
    """Says of each bar whether the latest have no opens of their own, or no highs and lows.

    Args:
        bars: [N, 4] opens, highs, lows and closes.
    """
    has_range = bars[:, 1] > bars[:, 2]
    opening, high, low, close = bars[has_range].T
    if len(close) < SHOWS_A_HABIT:
        return np.zeros(len(bars), bool)
    stand_ins = opening == close, high - low == np.abs(close - opening)
    no_opens, no_ranges = (sliding_window_view(own, SHOWS_A_HABIT).all(axis=1) for own in stand_ins)
    return np.take(no_opens | no_ranges, (has_range.cumsum() - SHOWS_A_HABIT).clip(0))


def _is_stale(repeats: np.ndarray, close: np.ndarray) -> np.ndarray:
    """Says whether the repeats up to each bar are too many for chance, as in a forward fill."""
    rows = np.arange(len(close))
    last_new = np.maximum.accumulate(np.where(repeats, 0, rows))
    sizes = np.abs(np.diff(np.log(close), prepend=np.log(close[0])))
    moves = np.cumsum(sizes > 0)
    tiny_moves = np.cumsum((sizes > 0) & (sizes * moves < _TINY * sizes.cumsum()))
    chance = ((repeats.cumsum() + 1) / (rows + 1))[last_new]
    if_fine = np.where(chance > 4 * _FINE, 0, chance.clip(max=_FINE))  # nearly all are stale
    chance = np.where(tiny_moves >= _FINE * moves, if_fine, chance)
    is_lively = (moves >= _FEWEST_MOVES) & (chance < 0.5)  # a thin market rests for any time
    return is_lively & (chance ** (rows - last_new) < _UNLIKELY)
