"""Defines rewards, as functions of a batch of accounts before and after a step."""

from collections.abc import Callable
from typing import Any

import numpy as np

from envs.trading.data.dataset import Dataset
from envs.trading.settings import Settings

_LEAST_RATIO = 1e-4  # ruin has to cost a finite amount
_SHARPE_MEMORY = 0.01
_LEAST_VOLATILITY = 1e-12
_LIMIT = 10.0


def _of_account(name: str) -> Any:
    return property(lambda state: state.accounts[name])


def _of_position(name: str) -> Any:
    return property(lambda state: state.positions[name])


def _copy(records: np.ndarray) -> np.ndarray:
    """Copies records as bytes, since NumPy would copy one field at a time."""
    return np.ndarray(records.shape, records.dtype, bytearray(records.view(np.uint8)))


class State:
    """Holds accounts at a bar's close.

    Each property is [B], but a portfolio's positions are [B, K].
    """

    bar = _of_account("bar")
    cash = _of_account("cash")
    equity = _of_account("equity")
    terminated = _of_account("terminated")
    truncated = _of_account("truncated")
    price = _of_position("price")
    position = _of_position("size")
    average_price = _of_position("average_price")

    def __init__(self, accounts: np.ndarray, positions: np.ndarray) -> None:
        self.accounts, self.positions = _copy(accounts), _copy(positions)

    @property
    def is_first(self) -> np.ndarray:
        return self.bar == self.accounts["first_bar"]


Reward = Callable[[State, State], np.ndarray]


def log_return(before: State, after: State) -> np.ndarray:
    return np.log(np.maximum(after.equity / before.equity, _LEAST_RATIO))


def pnl(before: State, after: State) -> np.ndarray:
    return after.equity - before.equity


class ScaledReturn:
    """Gives the log return in units of the market's volatility so far, so near 1 on any data."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self._volatility = data.volatility
        self._scale = settings.skip_frame**0.5
        # On quiet data the clip would forgive most of the fees, and none of the gains.
        reversal = settings.leverage * (
            2 * (settings.commission + settings.slippage) + settings.spread
        )
        cost = reversal + settings.fixed_fee / settings.cash
        self._least_unit = max(2 * cost / _LIMIT, _LEAST_VOLATILITY)

    def __call__(self, before: State, after: State) -> np.ndarray:
        volatility = np.maximum(self._scale * self._volatility[after.bar], self._least_unit)
        return np.clip(log_return(before, after) / volatility, -_LIMIT, _LIMIT)


class DifferentialSharpe:
    """Measures how much a step's return raises a moving Sharpe ratio (Moody and Saffell 2001)."""

    def __init__(self, num_envs: int) -> None:
        self._moments = np.zeros((2, num_envs))

    def __call__(self, before: State, after: State) -> np.ndarray:
        returns = log_return(before, after)
        self._moments[:, before.is_first] = 0
        mean, square = self._moments
        changes = np.stack([returns, returns**2]) - self._moments
        variance = square - mean**2
        rise = square * changes[0] - mean * changes[1] / 2
        self._moments = self._moments + _SHARPE_MEMORY * changes
        ratio = rise / np.where(variance > _LEAST_VOLATILITY**2, np.abs(variance) ** 1.5, np.inf)
        return np.clip(ratio, -_LIMIT, _LIMIT)


class Shaped:
    """Adds a potential's change to the log return, which keeps the best policy (Ng et al. 1999)."""

    def __init__(self, settings: Settings) -> None:
        self._discount = settings.shaping_discount
        self._cash = settings.cash
        self._potential = settings.potential or self._open_profit

    def _open_profit(self, state: State) -> np.ndarray:
        profits = state.position * (state.price - state.average_price)
        return profits.reshape(len(profits), -1).sum(axis=1) / self._cash

    def __call__(self, before: State, after: State) -> np.ndarray:
        ahead = np.where(after.terminated, 0.0, self._potential(after))
        return log_return(before, after) + self._discount * ahead - self._potential(before)


def build_reward(settings: Settings, data: Dataset, num_envs: int) -> Reward:
    match settings.reward:
        case "log_return":
            return log_return
        case "pnl":
            return pnl
        case "scaled_return":
            return ScaledReturn(data, settings)
        case "differential_sharpe":
            return DifferentialSharpe(num_envs)
        case "shaped":
            return Shaped(settings)
    return settings.reward
