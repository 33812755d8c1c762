"""Reshapes a portfolio's targets: to one side, to no net exposure, or to a volatility."""

import numpy as np

from envs.kernels import in_place
from envs.trading.data.columns import IS_LISTED, IS_TRADED, USUAL_YEARS
from envs.trading.data.recent import LOOKBACK, bar_return, recent_volatility

_FEWEST_BARS = 10  # that show an instrument's volatility
SESSION = 1 / 252  # in years. A shorter stretch of bars may miss the move overnight
_MOST_BARS = 1440  # that are read to cover it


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
def portfolio_volatility(
    bars: np.ndarray, last: int, weights: np.ndarray, least_years: float
) -> tuple[float, float]:
    """Returns the volatility that these weights would have had lately, for a bar and for a year.

    It reads back through enough traded bars, or a halt would pass for calm.
    """
    squares = count = traded = years = 0.0
    for t in range(last, 0, -1):
        if traded >= LOOKBACK and (years >= least_years or count >= _MOST_BARS):
            break
        change = is_listed = is_traded = 0.0
        for k in range(len(weights)):
            if weights[k]:
                change += weights[k] * bar_return(bars, t, k)
                is_listed = max(is_listed, bars[t - 1, k, IS_LISTED])
                is_traded = max(is_traded, bars[t, k, IS_TRADED])
        if not is_listed:
            break
        squares, years = squares + change**2, years + bars[t, 0, USUAL_YEARS]
        count, traded = count + 1, traded + is_traded
    return (np.sqrt(squares / count), np.sqrt(squares / years)) if years else (0.0, 0.0)
