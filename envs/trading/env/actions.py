"""Decodes an agent's actions into the numbers that the account's rules take."""

import math
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from envs.kernels import in_place, kernel
from envs.trading.broker.books import ACCOUNT, Account
from envs.trading.broker.orders import wanted_size
from envs.trading.data.columns import IS_LISTED
from envs.trading.data.dataset import Dataset
from envs.trading.data.rebalancing import rebalancing_bars
from envs.trading.env.mandate import Mandate, apply_limits
from envs.trading.env.weights import SESSION, divide_by_volatility, neutralise, portfolio_volatility
from envs.trading.settings import Settings


class Actions:
    """Defines the action space, and decodes its actions. `data` is what `decode_action` reads."""

    def __init__(
        self,
        settings: Settings,
        groups: np.ndarray,
        *,
        is_portfolio: bool,
        rebalances: np.ndarray | None = None,
    ) -> None:
        """Takes a `Dataset`'s `groups`, and flags for the bars on which an action counts."""
        num_instruments, self.mandate = groups.shape[1], Mandate.of(settings, groups)
        if settings.weights == "market_neutral" and num_instruments < 2:
            raise ValueError("market_neutral needs several instruments")
        self._count = num_instruments
        self._is_continuous = settings.actions == "continuous"
        choices = settings.targets if settings.actions == "target" else range(4)
        size, _, is_limit = settings.order_size_among(num_instruments)
        largest = 1 if self._is_continuous else max(map(abs, choices))
        is_capped = settings.has_weights and (
            is_portfolio or settings.volatility_target or settings.has_mandate
        )
        self.data = (
            np.array([] if self._is_continuous else choices, float),
            settings.leverage / size if is_capped else math.inf,
            float(largest) if is_limit else math.inf,
            (settings.volatility_target or 0) / size,
            settings.weights == "long_only",
            settings.weights == "market_neutral",
            (settings.has_mandate, tuple(self.mandate), np.empty(num_instruments)),
            np.zeros(0, bool) if rebalances is None else rebalances,
        )

        self.space: Space = spaces.Discrete(len(choices))
        if self._is_continuous:
            self.space = spaces.Box(-1, 1, (num_instruments,))
        elif is_portfolio:
            self.space = spaces.MultiDiscrete([len(choices)] * num_instruments)

    @classmethod
    def of(cls, settings: Settings, data: Dataset) -> Self:
        rule = settings.rebalance
        rebalances = rebalancing_bars(data.local_times, rule) if rule else None
        actions = cls(settings, data.groups, is_portfolio=data.is_portfolio, rebalances=rebalances)
        actions.mandate.check(data, settings.order_size_among(len(data.names)).amount)
        return actions

    def decode_at(self, actions: np.ndarray, bars: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Returns [steps, 1, K] decisions of one account, which begins at the first of them."""
        accounts = np.zeros(len(steps), ACCOUNT)
        accounts["bar"], accounts["first_bar"] = steps, steps[0]
        return self.decode(actions, bars, accounts)[0, :, np.newaxis]

    def decode(self, actions: Any, bars: np.ndarray, accounts: np.ndarray) -> np.ndarray:
        """Returns [1, B, K]: one step's orders or targets, at each account's bar. NaN is none."""
        given, decoded = np.asarray(actions), np.empty((1, len(accounts), self._count))
        kinds = "iubf" if self._is_continuous else "iu"
        if given.size == decoded.size and given.dtype.kind in kinds:
            rows = np.array(given, float, order="C").reshape(len(accounts), -1)
            if _decode_each(self.data, bars, accounts, rows, decoded[0]):
                return decoded
        raise ValueError(f"each action must be in {self.space}, but got {actions}")


@kernel
def as_weights(
    decoded: np.ndarray, rules: np.ndarray, held: np.ndarray, equity: np.ndarray, prices: np.ndarray
) -> np.ndarray:
    """Returns the shares of equity that [T, K] decoded actions ask for, within the leverage."""
    weights = np.zeros(decoded.shape)
    for t in np.flatnonzero(equity > 0):
        for k, own in enumerate(rules):
            if own.action_is_target and own.size_is_share:  # exactly, so that it stays unchanged
                weights[t, k] = decoded[t, k] * own.order_size
            else:
                size = wanted_size(own, decoded[t, k], held[t, k], equity[t], prices[t, k])
                weights[t, k] = size * prices[t, k] / equity[t]
        weights[t] /= max(1.0, np.abs(weights[t]).sum() / rules[0].leverage)
    return weights


@in_place
def _decode_each(
    data: Any,
    bars: np.ndarray,
    accounts: np.ndarray,
    actions: np.ndarray,
    decoded: np.ndarray,
) -> bool:
    is_valid = True
    for index in range(len(actions)):
        is_valid &= decode_action(data, bars, accounts[index], actions[index], decoded[index])
    return is_valid


@in_place
def decode_action(
    data: Any, bars: np.ndarray, account: Account, action: np.ndarray, decoded: np.ndarray
) -> bool:
    """Writes one account's orders or targets, and returns False if the action is out of range."""
    choices, most_weight, most_each, volatility_target, is_long_only, is_neutral = data[:6]
    (has_mandate, mandate, spare), rebalances = data[6:]
    t, largest = account.bar, 0.0
    for k in range(len(action)):
        if not len(choices) and math.isfinite(action[k]):
            decoded[k] = min(max(action[k], -1.0), 1.0)
        elif 0 <= action[k] < len(choices):
            decoded[k] = choices[int(action[k])]
        else:
            return False
        if not bars[t, k, IS_LISTED] or (is_long_only and decoded[k] < 0):
            decoded[k] = 0.0
        largest = max(largest, abs(decoded[k]))

    if len(rebalances) and not rebalances[t] and t != account.first_bar:
        decoded[:] = np.nan
        return True
    if volatility_target:
        divide_by_volatility(bars, t, decoded)
    if is_neutral:
        neutralise(bars, t, decoded)
    volatility = portfolio_volatility(bars, t, decoded, SESSION)[1] if volatility_target else 0.0
    if volatility:
        _divide(decoded, volatility / (largest * volatility_target))
    weight = largest = 0.0
    for k in range(len(decoded)):
        weight, largest = weight + abs(decoded[k]), max(largest, abs(decoded[k]))
    if weight > most_weight or largest > most_each:  # all shrink alike, which keeps their balance
        _divide(decoded, max(weight / most_weight, largest / most_each))
    if has_mandate:
        apply_limits(mandate, bars, t, decoded, spare)
    return True


@in_place
def _divide(values: np.ndarray, divisor: float) -> None:
    for k in range(len(values)):
        values[k] /= divisor
