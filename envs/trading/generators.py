"""Generates made-up prices, whose best strategy is known."""

import functools
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

_START_PRICE = 100.0
_MOST_BARS = 2_290_000  # hourly times in nanoseconds end in the year 2262
_MOST_WEEKDAYS = 68_000


def sine(bars: int = 10_000, period: float = 50, amplitude: float = 0.02) -> pd.DataFrame:
    """Makes hourly bars of a sine wave, which is wholly predictable.

    Args:
        bars: how many.
        period: bars in one wave.
        amplitude: the largest departure of the log price from its mean.

    Returns:
        A frame, as `read_bars` returns.
    """
    return _as_bars(amplitude * np.sin(2 * np.pi * np.arange(_checked(bars) + 1) / period))


def mean_reverting(
    bars: int = 100_000, half_life: float = 20, volatility: float = 0.005, seed: int = 0
) -> pd.DataFrame:
    """Makes hourly bars of an Ornstein-Uhlenbeck log price, which is partly predictable.

    Args:
        bars: how many.
        half_life: bars in which a departure from the mean is expected to halve.
        volatility: the standard deviation of each bar's shock to the log price.
        seed: of the shocks.

    Returns:
        A frame, as `read_bars` returns.
    """
    shocks = np.random.default_rng(seed).normal(0, volatility, _checked(bars) + 1)
    shocks[0] = 0
    pull = 1 - 0.5 ** (1 / half_life)
    return _as_bars(pd.Series(shocks / pull).ewm(alpha=pull, adjust=False).mean().to_numpy())


def random_walk(bars: int = 100_000, volatility: float = 0.005, seed: int = 0) -> pd.DataFrame:
    """Makes hourly bars of a martingale, on which no strategy can expect a profit.

    Args:
        bars: how many.
        volatility: the standard deviation of each bar's log return.
        seed: of the returns.

    Returns:
        A frame, as `read_bars` returns.
    """
    returns = np.random.default_rng(seed).normal(-(volatility**2) / 2, volatility, _checked(bars))
    return _as_bars(np.append(0, returns.cumsum()))


def planted_signal(
    bars: int = 5000,
    instruments: int = 1,
    correlation: float = 0.06,
    persistence: float = 0.9,
    volatility: float = 0.01,
    seed: int = 0,
) -> pd.DataFrame | dict[str, pd.DataFrame]:
    """Makes daily bars with a standard normal column `signal`, which predicts the next return.

    Args:
        bars: how many, for each instrument.
        instruments: how many independent ones.
        correlation: of the signal with the next bar's return.
        persistence: the correlation of each value of the signal with the one before.
        volatility: the standard deviation of each bar's log return.
        seed: of the signal and the returns.

    Returns:
        A frame, as `read_bars` returns, or for several instruments a frame for each by its name.
    """
    days = _checked(bars, _MOST_WEEKDAYS)
    if not (abs(correlation) < 1 and 0 <= persistence < 1 and volatility > 0):
        raise ValueError("correlation should be from -1 to 1, and persistence from 0 to under 1")
    if not (isinstance(instruments, Integral) and 1 <= instruments <= _MOST_BARS * 10 // days):
        raise ValueError(
            f"instruments should be a whole number, with {10 * _MOST_BARS:,} bars at most"
        )
    times, frames = pd.bdate_range("2000-01-03", periods=days, unit="ns", name="time"), {}
    for k in range(instruments):
        shocks, noise = np.random.default_rng([seed, k]).normal(size=(2, days + 1))
        shocks[1:] *= np.sqrt(1 - persistence**2) / (1 - persistence)
        signal = pd.Series(shocks).ewm(alpha=1 - persistence, adjust=False).mean().to_numpy()
        moves = correlation * signal[:-1] + np.sqrt(1 - correlation**2) * noise[1:]
        frame = _as_bars(np.append(0, (volatility * moves - volatility**2 / 2).cumsum()))
        frames[f"S{k + 1:0{len(str(instruments))}}"] = frame.set_axis(times).assign(
            signal=signal[1:]
        )
    return frames if instruments > 1 else frames["S1"]


GENERATORS: dict[str, Any] = {
    one.__name__: one for one in (sine, mean_reverting, random_walk, planted_signal)
}
GENERATORS["planted_portfolio"] = functools.partial(planted_signal, instruments=20)
PLANTED = ("planted_signal", "planted_portfolio")  # whose column `signal` is honest


def _checked(bars: float, most: int = _MOST_BARS) -> int:
    if not (isinstance(bars, Real) and 1 <= bars <= most and bars == int(bars)):
        raise ValueError(f"bars should be a whole number, and the limit is {most:,}")
    return int(bars)


def _as_bars(log_path: np.ndarray) -> pd.DataFrame:
    """Returns bars that each open where the last one closed."""
    path = _START_PRICE * np.exp(log_path)
    opens, closes = path[:-1], path[1:]
    return pd.DataFrame(
        {
            "open": opens,
            "high": np.maximum(opens, closes),
            "low": np.minimum(opens, closes),
            "close": closes,
            "volume": 0.0,
        },
        index=pd.date_range("2000-01-03", periods=len(closes), freq="h", unit="ns", name="time"),
    )
