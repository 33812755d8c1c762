"""Predicts returns by a ridge regression on what the agent sees, as a baseline."""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from envs.trading.backtest.pace import Pace, signal_bars
from envs.trading.data.columns import CLOSE, IS_AHEAD, IS_OPEN, IS_SUSPECT, OPEN, VOLUME
from envs.trading.data.dataset import Dataset
from envs.trading.data.observations import LIMIT
from envs.trading.data.recent import LOOKBACK
from envs.trading.settings import Settings

_PENALTIES = np.logspace(-4, 2, 13)  # for each sample
_MOST_SAMPLES = 1_000_000


class Ridge(NamedTuple):
    """Holds one regression for all instruments, whose predictions have a deviation of 1."""

    coefficients: np.ndarray  # the first is the constant's
    pace: Pace = Pace()

    @classmethod
    def fit(cls, data: Dataset, settings: Settings) -> Self:
        """Fits to the data's one episode. It stays out if no pace pays its costs there."""
        ridge = cls(_regress(data, settings))
        size = 0.5 if settings.actions == "continuous" else None
        pace, pays = Pace.choose(ridge._predict(data, settings), data, settings, size=size)
        return ridge._replace(pace=pace if pays else Pace(size=0))

    def targets(self, data: Dataset, settings: Settings) -> np.ndarray:
        """Returns [N, K] actions: in proportion to the prediction if continuous, or its sign."""
        return np.nan_to_num(self.pace.targets(self._predict(data, settings)))

    def _predict(self, data: Dataset, settings: Settings) -> np.ndarray:
        bars, predictions = signal_bars(data, settings), np.full(data.bars.shape[:2], np.nan)
        predictions[bars] = (_inputs(data, bars, settings.window) @ self.coefficients).T
        return predictions


def _regress(data: Dataset, settings: Settings) -> np.ndarray:
    """Returns the coefficients under the penalty that cross-validates best."""
    horizon = 1 + settings.delay + settings.skip_frame
    stop = data.last_bars[0] + 1 - horizon
    bars = np.arange(max(data.first_bars[0], stop - _MOST_SAMPLES // len(data.names)), stop)
    opens, entries, exits = data.inputs[..., OPEN], bars + 1 + settings.delay, bars + horizon
    moves = opens[:, exits] - opens[:, entries]
    moves *= _gains(data, bars) / math.sqrt(settings.skip_frame)
    # It learns only from moves that an order could have earned.
    is_real = (data.bars[bars, :, IS_OPEN] > 0) & (data.bars[bars + 1, :, IS_AHEAD] == 0)
    is_real &= data.bars[entries, :, IS_SUSPECT] + data.bars[exits, :, IS_SUSPECT] == 0
    samples = np.dstack([_inputs(data, bars, settings.window), moves.clip(-LIMIT, LIMIT)])
    if settings.weights == "market_neutral":  # which cannot earn what the instruments share
        counts = is_real.sum(axis=1, keepdims=True).clip(1)
        samples -= samples.sum(axis=0, where=is_real.T[..., np.newaxis]) / counts
    x, y = samples[is_real.T, :-1], samples[is_real.T, -1]
    if len(y) <= x.shape[1]:
        return np.zeros(x.shape[1])

    # Generalised cross-validation (Golub, Heath and Wahba 1979), on the principal axes.
    variances, axes = np.linalg.eigh(x.T @ x / len(y))
    covariances = axes.T @ (x.T @ y) / len(y)
    slopes = covariances / (variances + _PENALTIES[:, np.newaxis])
    errors = np.mean(y**2) - (2 * slopes * covariances - slopes**2 * variances).sum(axis=1)
    freedoms = (variances / (variances + _PENALTIES[:, np.newaxis])).sum(axis=1)
    best = slopes[np.argmin(errors / (1 - freedoms / len(y)) ** 2)]
    return axes @ best / (np.sqrt(best**2 @ variances) or 1)


def _inputs(data: Dataset, bars: np.ndarray, window: int) -> np.ndarray:
    """Returns [K, T, size]: a constant, the returns over 1, 4, 16, ... bars, and the features."""
    closes, gains = data.inputs[..., CLOSE], _gains(data, bars)
    lags = {min(4**power, window - 1) for power in range(math.ceil(math.log(window, 4)) + 1)}
    returns = [
        (closes[:, bars] - closes[:, bars - lag]) * gains / math.sqrt(lag) for lag in sorted(lags)
    ]
    columns = np.dstack([np.ones_like(gains), *returns, data.inputs[:, bars, VOLUME + 1 :]])
    return columns.clip(-LIMIT, LIMIT)


def _gains(data: Dataset, bars: np.ndarray) -> np.ndarray:
    """Returns [K, T]: one over the recent volatility. A short window's would be mostly noise."""
    squares = pd.DataFrame(data.inputs[..., CLOSE].T).diff() ** 2
    recent = squares.where(data.bars[..., IS_OPEN] > 0).rolling(LOOKBACK, 1).mean()
    return (recent.where(recent > 1e-18) ** -0.5).fillna(0).to_numpy()[bars].T
