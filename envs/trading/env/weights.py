"""Reshapes a portfolio's targets: to one side, to no net exposure, or to a volatility."""

import numpy as np

from envs.kernels import in_place
from envs.trading.data.columns import IS_LISTED, YEARS
from envs.trading.data.recent import bar_return, first_recent_bar, recent_volatility

_FEWEST_BARS = 10  # that show an instrument's volatility


@in_place
def divide_by_volatility(bars: np.ndarray, t: int, targets: np.ndarray) -> None:
    """Makes equal targets carry equal risk. An instrument of unknown risk gets none."""
    for k in range(len(targets)):
        volatility, count = recent_volatility(bars, t, k)
        targets[k] = targets[k] / volatility if volatility and count >= _FEWEST_BARS else 0.0


@in_place
def neutralise(bars: np.ndarray, t: int, targets: np.ndarray) -> None:
    """Subtracts the mean target from each listed instrument's."""
    total = count = 0.0
    for k in range(len(targets)):
        total, count = total + targets[k], count + bars[t, k, IS_LISTED]
    for k in range(len(targets)):
        if bars[t, k, IS_LISTED]:
            departure = targets[k] - total / count
            targets[k] = departure if abs(departure) > 1e-9 * abs(targets[k]) else 0.0


@in_place
def portfolio_volatility(bars: np.ndarray, last: int, weights: np.ndarray) -> tuple[float, float]:
    """Returns the volatility that these weights would have had lately, for a bar and for a year."""
    squares = count = years = 0.0
    for t in range(first_recent_bar(last), last + 1):
        change = is_listed = 0.0
        for k in range(len(weights)):
            change += weights[k] * bar_return(bars, t, k)
            is_listed = max(is_listed, bars[t - 1, k, IS_LISTED] * (weights[k] != 0))
        squares, years = squares + change**2, years + is_listed * bars[t, 0, YEARS]
        count += is_listed
    return (np.sqrt(squares / count), np.sqrt(squares / years)) if years else (0.0, 0.0)
