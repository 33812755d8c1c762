"""What the agent sees. Nothing here depends on the price's scale, or on any later bar."""

import numpy as np
from gymnasium import spaces
from numba import njit

_LIMIT = 10.0
_BUILT_IN = 5  # open, high, low, close, volume
_ACCOUNT = 4  # exposure, open profit, drawdown, return so far


class Observer:
    def __init__(
        self,
        log_bars: np.ndarray,
        gains: np.ndarray,
        features: np.ndarray,
        window: int,
        cash: float,
    ) -> None:
        self._tables = log_bars, gains, features
        self._cash = cash
        self._market_shape = (window, _BUILT_IN + features.shape[1])
        self.space = spaces.Dict(
            market=spaces.Box(-_LIMIT, _LIMIT, self._market_shape),
            account=spaces.Box(-_LIMIT, _LIMIT, (_ACCOUNT,)),
        )

    def __call__(self, accounts: np.ndarray) -> dict[str, np.ndarray]:
        market = np.empty((len(accounts), *self._market_shape), np.float32)
        account = np.empty((len(accounts), _ACCOUNT), np.float32)
        _observe(*self._tables, accounts, self._cash, market, account)
        return {"account": account, "market": market}


@njit(cache=True)
def window_gains(log_bars: np.ndarray, window: int) -> np.ndarray:
    """For the window that ends at each bar: one over its movement, and over its mean volume."""
    gains = np.zeros((len(log_bars), 2))
    for last in range(window - 1, len(log_bars)):
        first = last - window + 1
        variance = volume = 0.0
        for t in range(first, last + 1):
            change = log_bars[t, 3] - log_bars[max(first, t - 1), 3]
            variance += change**2 + (log_bars[t, 1] - log_bars[t, 2]) ** 2 / 4
            volume += log_bars[t, 4]
        gains[last, 0] = variance**-0.5 if variance > 0 else 0.0
        gains[last, 1] = window / volume if volume > 0 else 0.0
    return gains


@njit(cache=True, inline="always")
def _clip(value: float) -> float:
    return min(max(value, -_LIMIT), _LIMIT)


@njit(cache=True)
def _observe(
    log_bars: np.ndarray,
    gains: np.ndarray,
    features: np.ndarray,
    accounts: np.ndarray,
    cash: float,
    market: np.ndarray,
    state: np.ndarray,
) -> None:
    window = market.shape[1]
    for index in range(len(accounts)):
        account = accounts[index]
        last = account.bar
        log_close, gain, volume_gain = log_bars[last, 3], gains[last, 0], gains[last, 1]
        for row in range(window):
            t = last - window + 1 + row
            for column in range(4):
                market[index, row, column] = _clip((log_bars[t, column] - log_close) * gain)
            market[index, row, 4] = _clip(log_bars[t, 4] * volume_gain - (volume_gain > 0))
            for column in range(features.shape[1]):
                market[index, row, _BUILT_IN + column] = _clip(features[t, column])

        exposure = open_profit = 0.0
        if account.size and account.equity > 0:
            exposure = account.size * np.exp(log_close) / account.equity
            open_profit = np.sign(account.size) * (log_close - np.log(account.average_price)) * gain
        state[index, 0] = _clip(exposure)
        state[index, 1] = _clip(open_profit)
        state[index, 2] = _clip(1 - account.equity / account.peak)
        state[index, 3] = _clip(account.equity / cash - 1)
