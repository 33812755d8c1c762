"""Computes the figures of an equity curve, as pure functions. None stands for undefined."""

import math

import numpy as np

_LARGEST_EXPONENT = 700  # of a float


def bar_returns(equity: np.ndarray) -> np.ndarray:
    return equity[1:] / equity[:-1] - 1


def is_ruined(returns: np.ndarray) -> bool:
    """Says whether a bar lost everything, which no mean of the returns can then describe."""
    return bool((returns <= -1).any())


def annual_return(equity: np.ndarray, bars_per_year: float | None) -> float | None:
    """Returns the compound annual return."""
    if equity[-1] <= 0:
        return -1.0
    if len(equity) < 2 or not bars_per_year:
        return None
    exponent = math.log(equity[-1] / equity[0]) * bars_per_year / (len(equity) - 1)
    return math.expm1(exponent) if exponent < _LARGEST_EXPONENT else None


def volatility(returns: np.ndarray, bars_per_year: float | None) -> float | None:
    """Returns the annualised standard deviation."""
    if len(returns) < 2 or not bars_per_year:
        return None
    return float(returns.std(ddof=1) * math.sqrt(bars_per_year))


def sharpe_ratio(returns: np.ndarray, bars_per_year: float | None) -> float | None:
    """Returns the annualised mean over the standard deviation. A ruined account has none."""
    if len(returns) < 2 or np.ptp(returns) < 1e-15 or is_ruined(returns) or not bars_per_year:
        return None
    return float(returns.mean() / returns.std(ddof=1) * math.sqrt(bars_per_year))


def sortino_ratio(returns: np.ndarray, bars_per_year: float | None) -> float | None:
    """Returns the annual Sortino ratio.

    The downside is the root mean square of the losses, over all bars.
    """
    if len(returns) < 2 or returns.min() > -1e-15 or is_ruined(returns) or not bars_per_year:
        return None
    downside = math.sqrt(np.mean(np.minimum(returns, 0) ** 2))
    return float(returns.mean() / downside * math.sqrt(bars_per_year))


def drawdowns(equity: np.ndarray) -> np.ndarray:
    return 1 - equity / np.maximum.accumulate(equity)


def longest_drawdown(equity: np.ndarray) -> tuple[int, int]:
    """Returns the bar of its peak, and its last bar below that peak."""
    bars = np.arange(len(equity))
    peaks = np.maximum.accumulate(np.where(drawdowns(equity) > 0, 0, bars))
    end = int((bars - peaks).argmax())
    return int(peaks[end]), end


def profit_factor(profits: np.ndarray) -> float | None:
    losses = -profits[profits < 0].sum()
    return float(profits[profits > 0].sum() / losses) if losses else None
