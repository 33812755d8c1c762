"""Generates made-up hourly prices, whose best strategy is known."""

from numbers import Real

import numpy as np
import pandas as pd

_START_PRICE = 100.0
_MOST_BARS = 2_290_000  # hourly times in nanoseconds end in the year 2262


def sine(bars: int = 10_000, period: float = 50, amplitude: float = 0.02) -> pd.DataFrame:
    """Returns a sine wave, which is wholly predictable."""
    return _as_bars(amplitude * np.sin(2 * np.pi * np.arange(_checked(bars) + 1) / period))


def mean_reverting(
    bars: int = 100_000, half_life: float = 20, volatility: float = 0.005, seed: int = 0
) -> pd.DataFrame:
    """Returns an Ornstein-Uhlenbeck log price: partly predictable."""
    shocks = np.random.default_rng(seed).normal(0, volatility, _checked(bars) + 1)
    shocks[0] = 0
    pull = 1 - 0.5 ** (1 / half_life)
    return _as_bars(pd.Series(shocks / pull).ewm(alpha=pull, adjust=False).mean().to_numpy())


def random_walk(bars: int = 100_000, volatility: float = 0.005, seed: int = 0) -> pd.DataFrame:
    """Returns a martingale: no strategy can expect a profit."""
    returns = np.random.default_rng(seed).normal(-(volatility**2) / 2, volatility, _checked(bars))
    return _as_bars(np.append(0, returns.cumsum()))


GENERATORS = {"sine": sine, "mean_reverting": mean_reverting, "random_walk": random_walk}


def _checked(bars: float) -> int:
    if not (isinstance(bars, Real) and 1 <= bars <= _MOST_BARS and bars == int(bars)):
        raise ValueError(f"bars should be a whole number, and the limit is {_MOST_BARS:,}")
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
