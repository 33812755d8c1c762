"""A compiled broker for a whole batch of accounts, which fills as backtrader 1.9.78 does."""

import numpy as np

from envs.trading.account import (
    LIMIT,
    MARKET,
    Account,
    Bar,
    Rules,
    bar_at,
    plan_exit,
    plan_order,
    record_fill,
    settle,
    slipped,
    value_at,
)
from envs.trading.kernels import kernel


class FastEngine:
    def __init__(
        self, rules: np.ndarray, bars: np.ndarray, accounts: np.ndarray, skip: int
    ) -> None:
        self._arguments = rules, bars, accounts, skip

    def restart(self, indices: np.ndarray) -> None:
        """The accounts are all the state there is."""

    def advance(self, actions: np.ndarray, history: np.ndarray) -> None:
        _advance(*self._arguments, actions, history)


@kernel
def _advance(
    rule_array: np.ndarray,
    bars: np.ndarray,
    accounts: np.ndarray,
    skip: int,
    actions: np.ndarray,
    history: np.ndarray,
) -> None:
    rules = rule_array[0]
    for index in range(len(accounts)):
        account = accounts[index]
        for step in range(skip):
            t = account.bar = account.bar + 1
            bar = bar_at(bars, t)
            order = stop_out = (0.0, 0.0)
            size = plan_order(rules, account, actions[index], bar) if step == 0 else 0.0
            if size:
                order = _fill(rules, account, size, _price(rules, MARKET, size, 0.0, bar))
            kind, level = plan_exit(rules, account, bar)
            if kind != MARKET:
                size = -account.size
                stop_out = _fill(rules, account, size, _price(rules, kind, size, level, bar))
            settle(rules, account, value_at(rules, account, bar[3]), bar[3], bars[t, 4])
            if index == 0:
                row = history[t - account.first_bar]
                row[0], row[1] = account.equity, account.size
                row[2], row[3] = order
                row[4], row[5] = stop_out
            if account.terminated or account.truncated:
                break


@kernel
def _price(rules: Rules, kind: int, size: float, level: float, bar: Bar) -> float:
    """Of an order that this bar triggers. A gap past its level fills at the open."""
    opening, high, low, _ = bar
    worst = high if size > 0 else low
    if kind == MARKET:
        return slipped(rules, size, opening, worst)
    if kind != LIMIT:
        return slipped(rules, size, max(opening, level) if size > 0 else min(opening, level), worst)
    if size * opening > size * level:
        return level
    # backtrader holds a buy limit's slippage to the bar's high, but not a sell limit's to its low.
    return slipped(rules, size, opening, min(high, level) if size > 0 else level)


@kernel
def _fill(rules: Rules, account: Account, size: float, price: float) -> tuple[float, float]:
    """Returns the size filled and its price. Sums keep backtrader's order, and so its rounding."""
    held, average = account.size, account.average_price
    if held * size >= 0:
        closed, opened = 0.0, size
    elif abs(size) <= abs(held):
        closed, opened = size, 0.0
    else:
        closed, opened = -held, held + size

    if closed:
        returned = -closed * average / (rules.leverage if held > 0 else 1.0)
        account.cash += returned + -closed * (price - average)
        account.cash -= abs(closed) * rules.fee_rate * price
    if opened:
        cash = account.cash - opened * price / (rules.leverage if opened > 0 else 1.0)
        cash -= abs(opened) * rules.fee_rate * price
        if cash < 0:
            opened = 0.0
        else:
            account.cash = cash

    filled = closed + opened
    account.size = held + filled
    if account.size == 0:
        account.average_price = 0.0
    elif held * account.size <= 0:
        account.average_price = price
    elif opened:
        account.average_price = (average * held + filled * price) / account.size
    record_fill(rules, account, size, filled)
    return filled, price if filled else 0.0
