"""Predicts returns by a ridge regression on what the agent sees, as a baseline."""

import math
from typing import NamedTuple, Self

import numpy as np

from envs.trading.data.columns import CLOSE, IS_OPEN, OPEN, VOLUME
from envs.trading.data.dataset import Dataset
from envs.trading.data.observations import LIMIT
from envs.trading.settings import Settings

_PENALTIES = np.logspace(-4, 2, 13)  # for each sample
_MOST_SAMPLES = 1_000_000


class Ridge(NamedTuple):
    """Holds one regression for all instruments, whose predictions have a deviation of 1."""

    coefficients: np.ndarray  # the first is the constant's

    @classmethod
    def fit(cls, data: Dataset, settings: Settings) -> Self:
        """Fits to the data's one episode, with the penalty that cross-validates best."""
        horizon = 1 + settings.delay + settings.skip_frame
        stop = data.last_bars[0] + 1 - horizon
        bars = np.arange(max(data.first_bars[0], stop - _MOST_SAMPLES // len(data.names)), stop)
        opens = data.inputs[..., OPEN]
        moves = opens[:, bars + horizon] - opens[:, bars + 1 + settings.delay]
        moves *= data.scales[:, bars, 0] * math.sqrt(settings.window / settings.skip_frame)
        is_open = data.bars[bars, :, IS_OPEN].T > 0
        x, y = _inputs(data, bars, settings.window)[is_open], moves[is_open].clip(-LIMIT, LIMIT)
        if len(y) <= x.shape[1]:
            return cls(np.zeros(x.shape[1]))

        # Generalised cross-validation (Golub, Heath and Wahba 1979), on the principal axes.
        variances, axes = np.linalg.eigh(x.T @ x / len(y))
        covariances = axes.T @ (x.T @ y) / len(y)
        slopes = covariances / (variances + _PENALTIES[:, np.newaxis])
        errors = np.mean(y**2) - (2 * slopes * covariances - slopes**2 * variances).sum(axis=1)
        freedoms = (variances / (variances + _PENALTIES[:, np.newaxis])).sum(axis=1)
        best = slopes[np.argmin(errors / (1 - freedoms / len(y)) ** 2)]
        return cls(axes @ best / (np.sqrt(best**2 @ variances) or 1))

    def targets(self, data: Dataset, settings: Settings) -> np.ndarray:
        """Returns [N, K] actions: half the prediction if they are continuous, or its sign."""
        bars = np.arange(data.first_bars[0], data.last_bars[0])
        predictions = np.zeros(data.bars.shape[:2])
        predictions[bars] = (_inputs(data, bars, settings.window) @ self.coefficients).T
        return predictions / 2 if settings.actions == "continuous" else np.sign(predictions)


def _inputs(data: Dataset, bars: np.ndarray, window: int) -> np.ndarray:
    """Returns [K, T, size]: a constant, the returns over 1, 4, 16, ... bars, and the features."""
    closes, gains = data.inputs[..., CLOSE], data.scales[:, bars, 0]
    lags = {min(4**power, window - 1) for power in range(math.ceil(math.log(window, 4)) + 1)}
    returns = [
        (closes[:, bars] - closes[:, bars - lag]) * gains * math.sqrt(window / lag)
        for lag in sorted(lags)
    ]
    columns = np.dstack([np.ones_like(gains), *returns, data.inputs[:, bars, VOLUME + 1 :]])
    return columns.clip(-LIMIT, LIMIT)
