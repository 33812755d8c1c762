"""Defines the built-in rewards as a kernel, and the state that a user's reward is given."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from envs.kernels import in_place
from envs.trading.broker.books import Account, Books
from envs.trading.data.columns import CLOSE, GROWTH, SPREAD
from envs.trading.data.dataset import Dataset
from envs.trading.env.weights import portfolio_volatility
from envs.trading.settings import REWARDS, Settings

_LOG_RETURN, _PNL, _SCALED_RETURN, _RISK_ADJUSTED, _DIFFERENTIAL_SHARPE, _SHAPED = range(
    len(REWARDS)
)
_LEAST_RATIO = 1e-4  # ruin has to cost a finite amount
_SHARPE_MEMORY = 0.01
_LEAST_VOLATILITY = 1e-12
_LEAST_RISK = 0.25  # of that of equal weights in independent instruments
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
    average_price = _of_position("average_price")

    def __init__(self, accounts: np.ndarray, positions: np.ndarray, multipliers: Any) -> None:
        self.accounts, self.positions = _copy(accounts), _copy(positions)
        self._multipliers = multipliers

    @property
    def position(self) -> np.ndarray:
        return self.positions["size"] / self._multipliers

    @property
    def is_first(self) -> np.ndarray:
        return self.bar == self.accounts["first_bar"]


Reward = Callable[[State, State], np.ndarray]


class BuiltInReward:
    """Computes a built-in reward for a batch of accounts. `data` is what `reward_of` reads."""

    def __init__(self, name: str, settings: Settings, data: Dataset, books: Books) -> None:
        # On quiet data the clip would forgive most of the fees, and none of the gains.
        rules, quoted = books.rules, data.bars[: data.first_bars[0] + 1, :, SPREAD].mean(axis=0)
        reversal = 2 * (rules["fee_rate"] + rules["slippage"]) + quoted
        cost = (settings.leverage * reversal + rules["fixed_fee"] / settings.cash).mean()
        least_unit = max(2 * cost / _LIMIT, _LEAST_VOLATILITY)
        numbers = settings.skip_frame**0.5, least_unit, settings.shaping_discount, settings.cash
        memory = np.zeros((len(books.accounts), 3))
        arrays = data.volatility, memory, data.bars, np.zeros(len(rules))
        self.data = REWARDS.index(name), tuple(map(float, numbers)), *arrays

    def __call__(self, before: State, after: State) -> np.ndarray:
        rewards = np.empty(len(after.accounts))
        positions = after.positions.reshape(len(rewards), -1)
        _reward_each(*self.data, before.accounts, after.accounts, positions, rewards)
        return rewards


class OwnPotential:
    """Shapes the log return by a user's potential."""

    def __init__(
        self, log_return: Reward, potential: Callable[[State], Any], discount: float
    ) -> None:
        self._log_return, self._potential, self._discount = log_return, potential, discount

    def __call__(self, before: State, after: State) -> np.ndarray:
        ahead = np.where(after.terminated, 0.0, self._potential(after))
        return self._log_return(before, after) + self._discount * ahead - self._potential(before)


def build_reward(settings: Settings, data: Dataset, books: Books) -> Reward:
    if not isinstance(settings.reward, str):
        return settings.reward
    if settings.reward == "shaped" and settings.potential:
        log_return = BuiltInReward("log_return", settings, data, books)
        return OwnPotential(log_return, settings.potential, settings.shaping_discount)
    return BuiltInReward(settings.reward, settings, data, books)


@in_place
def _reward_each(
    kind: int,
    numbers: tuple[float, ...],
    volatility: np.ndarray,
    memory: np.ndarray,
    bars: np.ndarray,
    weights: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    positions: np.ndarray,
    rewards: np.ndarray,
) -> None:
    data = kind, numbers, volatility, memory, bars, weights
    for index in range(len(rewards)):
        equity, bar = before[index].equity, before[index].bar
        rewards[index] = reward_of(data, index, equity, bar, after[index], positions[index])


@in_place
def reward_of(
    data: Any, index: int, old_equity: float, old_bar: int, account: Account, positions: np.ndarray
) -> float:
    """Returns the reward of an account's last step. Call it once for each step, in order."""
    kind, (root_of_skip, least_unit, discount, cash), volatility, memories, bars, weights = data
    memory = memories[index]
    if old_bar == account.first_bar:
        memory[0] = memory[1] = memory[2] = 0
    if kind == _PNL:
        return account.equity - old_equity
    equity = account.equity
    if kind not in (_LOG_RETURN, _SHAPED):
        # These are not sums, so recovering a loss at a suspect close could earn more than it cost.
        old_equity += memory[2]
        memory[2] = 0.0 if account.terminated or account.truncated else account.doubted_loss
        equity += memory[2]
    log_return = math.log(max(equity / old_equity, _LEAST_RATIO))
    unit = max(root_of_skip * volatility[account.bar], least_unit)
    if kind == _SCALED_RETURN:  # in units of the market's volatility so far, so near 1 on any data
        return _clip(log_return / unit)
    if kind == _RISK_ADJUSTED:
        for k, position in enumerate(positions):  # at the prices before the step, not after
            then = bars[old_bar, k, CLOSE] * bars[old_bar, k, GROWTH] / bars[account.bar, k, GROWTH]
            weights[k] = (position.size - position.exit_size) * then / old_equity
        risk = root_of_skip * portfolio_volatility(bars, old_bar, weights, 0.0)[0]
        return _clip(log_return / max(risk, _LEAST_RISK * unit / math.sqrt(len(positions))))
    if kind == _DIFFERENTIAL_SHARPE:
        return _differential_sharpe(log_return, memory)
    if kind == _SHAPED:  # by a potential's change, which keeps the best policy (Ng et al. 1999)
        earlier, memory[0] = memory[0], (_open_profit(positions) - account.doubted_gain) / cash
        return log_return + (0.0 if account.terminated else discount * memory[0]) - earlier
    return log_return


@in_place
def _differential_sharpe(log_return: float, moments: np.ndarray) -> float:
    """Measures how much a return raises a moving Sharpe ratio (Moody and Saffell 2001)."""
    mean, square = moments[0], moments[1]
    mean_change, square_change = log_return - mean, log_return**2 - square
    moments[0] += _SHARPE_MEMORY * mean_change
    moments[1] += _SHARPE_MEMORY * square_change
    variance, rise = square - mean**2, square * mean_change - mean * square_change / 2
    return _clip(rise / variance**1.5) if variance > _LEAST_VOLATILITY**2 else 0.0


@in_place
def _open_profit(positions: np.ndarray) -> float:
    profit = 0.0
    for k in range(len(positions)):
        profit += positions[k].size * (positions[k].price - positions[k].average_price)
    return profit


@in_place
def _clip(reward: float) -> float:
    return min(max(reward, -_LIMIT), _LIMIT)
