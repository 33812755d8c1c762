"""Defines the features that a config can ask for by name.

Each is free of the price's scale, and all but `risk` are of about size 1. Each reads a fixed
number of earlier bars, so a short history gives the same values as a long one.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from envs.trading.data.recent import LOOKBACK

_MOST_BARS = 100_000


def _volatility(bars: pd.DataFrame, length: int = LOOKBACK) -> pd.Series:
    return np.sqrt((np.log(bars["close"]).diff() ** 2).rolling(length).mean())


def _in_deviations(change: pd.Series, bars: pd.DataFrame, variance: float) -> pd.Series:
    """Divides by the deviation on a random walk, where the variance is that of so many bars."""
    volatility = _volatility(bars)
    return change / (volatility.mask(volatility < 1e-12, np.inf) * np.sqrt(variance))


def _filtered(bars: pd.DataFrame, weights: np.ndarray) -> pd.Series:
    """Returns a weighted sum of the latest returns, whose first weight is the newest one's."""
    returns = np.log(bars["close"]).diff()
    sums = np.convolve(returns.fillna(0), weights)[: len(bars)]
    sums[: len(weights)] = np.nan
    return _in_deviations(pd.Series(sums, bars.index), bars, weights @ weights)


def _returns(bars: pd.DataFrame, length: int) -> pd.Series:
    return _in_deviations(np.log(bars["close"]).diff(length), bars, length)


def _distance(bars: pd.DataFrame, length: int) -> pd.Series:
    """Measures the log price against its mean over the bars before."""
    return _filtered(bars, np.arange(length, 0, -1) / length)


def _macd(bars: pd.DataFrame, length: int) -> pd.Series:
    """Subtracts a slow exponential mean from a fast one. A `length` of 26 gives the usual 12."""
    fast, slow = (1 - 2 / (span + 1) for span in (max(1, length * 12 / 26), length + 1e-9))
    ages = np.arange(1, 3 * length + 1)  # older weights are under 1% of the largest
    return _filtered(bars, slow**ages - fast**ages)


def _relative_volatility(bars: pd.DataFrame, length: int) -> pd.Series:
    """Compares the volatility with that of three times as many bars."""
    recent, usual = (_volatility(bars, count) + 1e-12 for count in (length, 3 * length))
    return (np.log(recent / usual) * np.sqrt(3 * length)).clip(-5, 5)


def _calendar(bars: pd.DataFrame) -> pd.DataFrame:
    """Places the time of day, the weekday and the day of the year on circles."""
    times = bars.index
    turns = [(times.hour + times.minute / 60) / 24, times.day_of_week / 7, times.day_of_year / 366]
    angles = 2 * np.pi * np.column_stack(turns)
    return pd.DataFrame(np.hstack([np.sin(angles), np.cos(angles)]), times)


def _risk(bars: pd.DataFrame) -> pd.DataFrame:
    """Gives log10 of a bar's volatility. It is always negative, so that 0 means unknown."""
    squares = (np.log(bars["close"]).diff() ** 2).rolling(LOOKBACK, LOOKBACK // 3).mean()
    return (np.log10(squares.clip(1e-18, 0.5)) / 2).to_frame()


_BY_LENGTH = {  # each with its default lengths
    "returns": (_returns, (1, 5, 20, 60)),
    "distance": (_distance, (20, 60)),
    "macd": (_macd, (26,)),
    "volatility": (_relative_volatility, (20,)),
    "ranks": (_returns, (5, 60)),
}
NAMES = (*_BY_LENGTH, "calendar", "risk")


class NamedFeature(NamedTuple):
    """Holds the function of one instrument's bars, and whether its values are then ranked."""

    compute: Callable[[pd.DataFrame], pd.DataFrame]
    is_ranked: bool = False
    column: str | None = None  # the user's, which it ranks


def find_named(text: str, columns: pd.Index) -> NamedFeature | None:
    """Parses a name, such as "returns", "returns_120" or "ranks_earnings"."""
    if text == "calendar":
        return NamedFeature(_calendar)
    if text == "risk":
        return NamedFeature(_risk)
    name, _, suffix = text.partition("_")
    if name == "ranks" and suffix in columns:
        return NamedFeature(lambda bars: bars[[suffix]], is_ranked=True, column=suffix)
    if name not in _BY_LENGTH or (text != name and not suffix.isdecimal()):
        return None
    function, lengths = _BY_LENGTH[name]
    if suffix and not 1 <= int(suffix) <= _MOST_BARS:
        raise ValueError(f"feature {text}: the length should be from 1 to {_MOST_BARS:,} bars")
    compute = functools.partial(_at_each, function, (int(suffix),) if suffix else lengths)
    return NamedFeature(compute, is_ranked=name == "ranks")


def _at_each(
    function: Callable[[pd.DataFrame, int], pd.Series], lengths: tuple[int, ...], bars: pd.DataFrame
) -> pd.DataFrame:
    return pd.concat([function(bars, length) for length in lengths], axis=1)


def rank_across(values: np.ndarray) -> np.ndarray:
    """Ranks [K, N] values among the instruments that have one, to mean 0 and deviation near 1."""
    ranks = pd.DataFrame(values).rank()
    return (((ranks - 0.5) / ranks.count() - 0.5) * np.sqrt(12)).to_numpy()
