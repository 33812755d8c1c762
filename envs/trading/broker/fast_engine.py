"""Defines a compiled broker for a batch of accounts, which fills as backtrader 1.9.78 does."""

from typing import Any

import numpy as np

from envs.kernels import in_place
from envs.trading.broker import account as account_rules
from envs.trading.broker.books import Account, Books, Position, Rules
from envs.trading.broker.costs import slipped
from envs.trading.broker.exits import DELISTING, MARKET
from envs.trading.broker.valuation import revalue
from envs.trading.data.columns import OPEN


class FastEngine:
    """Fills a batch of accounts' orders in compiled code."""

    def __init__(self, books: Books, skip: int) -> None:
        self._arguments = *books, skip

    def restart(self, indices: np.ndarray) -> None:
        """Does nothing, since the books hold all the state."""

    def advance(self, actions: np.ndarray, history: np.ndarray) -> None:
        _advance(*self._arguments, actions, history)


@in_place
def _advance(
    rules: np.ndarray,
    bars: np.ndarray,
    accounts: np.ndarray,
    positions: np.ndarray,
    delayed: np.ndarray,
    skip: int,
    actions: np.ndarray,
    history: np.ndarray,
) -> None:
    books = rules, bars, accounts, positions, delayed
    advance_account(books, 0, skip, actions[:, 0], history)
    for i in range(1, len(accounts)):
        advance_account(books, i, skip, actions[:, i], None)


@in_place
def advance_account(
    books: Any, index: int, skip: int, actions: np.ndarray, history: np.ndarray | None
) -> None:
    """Takes an account through [steps, K] actions of `skip` bars each, until its episode ends."""
    rules, bars, accounts, all_positions, delayed = books
    account, positions = accounts[index], all_positions[index]
    for played in range(len(actions) * skip):
        step, within = divmod(played, skip)
        account_rules.submit(
            rules[0],
            account,
            positions,
            delayed[index],
            bars[account.bar + 1],
            actions[step],
            not within,
        )
        _play_bar(rules, account, positions, bars)
        if history is not None:
            account_rules.write_history(account, positions, history)
        if account.terminated or account.truncated:
            break


@in_place
def _play_bar(rules: np.ndarray, account: Account, positions: np.ndarray, bars: np.ndarray) -> None:
    account_rules.open_bar(rules, account, positions, bars)
    while _make_next_trade(rules, account, positions, bars) >= 0:
        pass
    account_rules.mark_at_close(account, positions, bars)
    value = revalue(rules[0], account, positions)
    account_rules.settle(rules, account, positions, bars, value)


@in_place
def _make_next_trade(
    rules: np.ndarray, account: Account, positions: np.ndarray, bars: np.ndarray
) -> int:
    """Returns its instrument, or -1 if the bar has no more."""
    k, kind, size, level = account_rules.next_trade(rules, account, positions, bars)
    if not size:
        return -1
    price = bars[account.bar, k, OPEN] if kind in (MARKET, DELISTING) else level
    if kind != DELISTING:
        price = slipped(rules[k], size, price)
    filled = fill(rules[k], account, positions[k], size, price)
    account_rules.record_fill(rules[k], account, positions[k], kind, size, filled)
    return k


@in_place
def fill(
    rules: Rules, account: Account, position: Position, size: float, price: float
) -> tuple[float, float]:
    """Returns the size filled and its price. Sums keep backtrader's order, and so its rounding."""
    held, average = position.size, position.average_price
    if held * size >= 0:
        closed, opened = 0.0, size
    elif abs(size) <= abs(held):
        closed, opened = size, 0.0
    else:
        closed, opened = -held, held + size

    if closed:
        returned = -closed * average / (rules.leverage if held > 0 else 1.0)
        account.cash += returned + -closed * (price - average)
        account.cash -= abs(closed) * position.fee_rate * price
    if opened:
        cash = account.cash - opened * price / (rules.leverage if opened > 0 else 1.0)
        cash -= abs(opened) * position.fee_rate * price
        if cash < 0:
            opened = 0.0
        else:
            account.cash = cash

    filled = closed + opened
    position.size = held + filled
    if position.size == 0:
        position.average_price = 0.0
    elif held * position.size <= 0:
        position.average_price = price
    elif opened:
        position.average_price = (average * held + filled * price) / position.size
    return filled, price if filled else 0.0
