"""Computes the most that any policy can earn on made-up prices, long, flat or short."""

import numpy as np

_POSITIONS = np.array([-1, 0, 1])
_TURNOVER = np.abs(_POSITIONS[:, np.newaxis] - _POSITIONS)


def best_log_return(closes: np.ndarray, commission: float) -> float:
    """Returns the best total log return in hindsight, if bars open at the last close."""
    best = np.where(_POSITIONS == 0, 0.0, -np.inf)  # so far, by the position now held
    for move in np.diff(np.log(closes)):
        best = (best - _TURNOVER * commission).max(axis=1) + _POSITIONS * move
    return float(best.max())


def best_reverting_return(half_life: float, volatility: float, commission: float) -> float:
    """Returns the best mean return of a bar on `mean_reverting` prices, by value iteration."""
    kept = 0.5 ** (1 / half_life)
    levels = np.linspace(-6, 6, 801) * volatility / np.sqrt(1 - kept**2)
    transitions = np.exp(-(((levels - kept * levels[:, np.newaxis]) / volatility) ** 2) / 2)
    transitions /= transitions.sum(axis=1, keepdims=True)
    earned = (kept - 1) * levels[:, np.newaxis] * _POSITIONS
    values = np.zeros_like(earned)  # by the level and the position held, less their mean
    for _ in range(1000):
        after_trading = earned + transitions @ values
        updated = (after_trading[:, np.newaxis] - _TURNOVER * commission).max(axis=2)
        gain, values = updated.mean(), updated - updated.mean()
    return float(gain)
