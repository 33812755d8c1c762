"""Runs the real Cerebro and broker, one for each account, paused between steps."""

from collections.abc import Iterator
from typing import Any

import backtrader as bt
import numpy as np
from greenlet import getcurrent, greenlet

from envs.kernels import kernel
from envs.trading.broker import account as account_rules
from envs.trading.broker.account import Trade
from envs.trading.broker.books import Books
from envs.trading.broker.exits import DELISTING, LIMIT, MARKET, STOP
from envs.trading.data.cerebro import ArrayFeed
from envs.trading.data.columns import IS_LISTED, IS_OPEN, PRICES, SPLIT

_NO_HISTORY = np.zeros((0, 0, 0))

_ORDER_TYPES = {
    MARKET: bt.Order.Market,
    STOP: bt.Order.Stop,
    LIMIT: bt.Order.Limit,
    DELISTING: bt.Order.Market,
}


def place_order(
    strategy: bt.Strategy, feed: Any, kind: int, size: float, level: float | None, **options: Any
) -> Any:
    place = strategy.buy if size > 0 else strategy.sell
    return place(feed, size=abs(size), price=level, exectype=_ORDER_TYPES[kind], **options)


class BacktraderEngine:
    """Fills each account's orders with backtrader's own broker."""

    def __init__(self, books: Books, skip: int) -> None:
        self._books, self._skip = books, skip
        self._runs: dict[int, greenlet] = {}

    def restart(self, indices: np.ndarray) -> None:
        rules, bars, accounts, positions, delayed = self._books
        for index in indices.tolist():
            if index in self._runs:
                self._runs[index].parent = getcurrent()
                self._runs[index].throw()  # unwinds the old Cerebro
            own = Books(rules, bars, accounts[index : index + 1], positions[index], delayed[index])
            self._runs[index] = greenlet(_build(own, self._skip).run)
            self._runs[index].switch()

    def advance(self, actions: np.ndarray, history: np.ndarray) -> None:
        for index, run in self._runs.items():
            run.parent = getcurrent()
            run.switch(actions[:, index], _NO_HISTORY if index else history)


def _build(books: Books, skip: int) -> bt.Cerebro:
    cerebro = bt.Cerebro(stdstats=False, cheat_on_open=True)
    first, last = books.accounts[["first_bar", "last_bar"]][0].tolist()
    cerebro.broker = broker = _Broker(cash=books.rules["cash"][0].item())
    broker.set_checksubmit(False)  # with it, closing a losing short can be refused
    for k, bars in enumerate(books.bars[first : last + 1].swapaxes(0, 1)):
        # Each feed has its own calendar. The broker needs only the order of the times.
        is_delisting = np.diff(bars[:, IS_LISTED], prepend=0) < 0
        rows = np.union1d(0, np.flatnonzero(bars[:, IS_OPEN] + is_delisting))
        columns = dict(zip(PRICES, bars[rows].T, strict=False))
        cerebro.adddata(ArrayFeed(times=rows.astype("M8[m]"), columns=columns), name=str(k))
        broker.setcommission(
            commtype=bt.CommInfoBase.COMM_PERC,
            percabs=True,
            stocklike=True,
            leverage=books.rules["leverage"][k].item(),
            name=str(k),
        )
    cerebro.addstrategy(_Stepper, books=books, skip=skip)
    return cerebro


class _Broker(bt.brokers.BackBroker):
    """Can fill an order at once, without the pass over every position that ends a bar."""

    def fill_now(self, slippage: float) -> None:
        self._slippage = slippage
        self._try_exec(self.pending.popleft())
        self.orders.clear()  # or the garbage collector would go through all of them

    def notify(self, order: Any) -> None:
        """Tells no one, since the fill is read from the order."""

    def _execute(self, order: Any, ago: int, price: float, **options: Any) -> None:
        """Charges slippage in full. backtrader's own stops at the bar's range, or at a limit."""
        price *= 1 + self._slippage if order.isbuy() else 1 - self._slippage
        super()._execute(order, ago, price, **options)


class _Stepper(bt.Strategy):
    """Trades at each open by the account's rules, and hands control back when out of actions."""

    def __init__(self, books: Books, skip: int) -> None:
        self._books, self._skip = books, skip
        self._slippages = books.rules["slippage"].tolist()
        self._fee_rates = books.positions["fee_rate"]  # a view
        self._bars_played = self._play()

    def next_open(self) -> None:
        broker, books = self.broker, self._books
        broker.cash, has_splits, trade = _open_bar(*books, self._action, self._is_new_action)
        if has_splits:  # backtrader knows neither splits nor dividends
            for feed, own in zip(self.datas, books.positions, strict=True):
                position = broker.getposition(feed)
                position.size, position.price = own[["size", "average_price"]].tolist()
        while trade[2]:
            trade = self._fill(*trade)

    def next(self) -> None:
        next(self._bars_played)

    def _play(self) -> Iterator[None]:
        """Yields while Cerebro runs a bar up to its close."""
        broker = self.broker
        while True:
            actions, history = getcurrent().parent.switch()
            for played in range(len(actions) * self._skip):
                step, within = divmod(played, self._skip)
                self._action, self._is_new_action = actions[step], within == 0
                yield
                broker.cash, has_ended = _close_bar(*self._books, broker.getvalue(), history)
                if has_ended:
                    break

    def _fill(self, k: int, kind: int, size: float, level: float) -> Trade:
        feed, broker = self.datas[k], self.broker
        broker.getcommissioninfo(feed).p.commission = float(self._fee_rates[k])
        order = place_order(self, feed, kind, size, level if kind in (STOP, LIMIT) else None)
        # At once, since the next trade follows from the position that this leaves.
        broker.fill_now(0.0 if kind == DELISTING else self._slippages[k])

        fills = [(float(bit.size), float(bit.price)) for bit in order.executed.exbits]
        position = broker.getposition(feed)
        holdings = float(broker.cash), float(position.size), float(position.price)
        fill = fills[0] if fills else (0.0, 0.0)
        broker.cash, trade = _copy_fill(*self._books, (k, kind, size, level), fill, holdings)
        return trade


# The rules, on one account's books: reading records from Python would cost more than the broker.


@kernel
def _open_bar(
    rules: np.ndarray,
    bars: np.ndarray,
    account: np.ndarray,
    positions: np.ndarray,
    delayed: np.ndarray,
    action: np.ndarray,
    is_new_action: bool,
) -> tuple[float, bool, Trade]:
    own = account[0]
    account_rules.submit(
        rules[0], own, positions, delayed, bars[own.bar + 1], action, is_new_action
    )
    account_rules.open_bar(rules, own, positions, bars)
    has_splits = (bars[own.bar, :, SPLIT] != 1).any()
    return own.cash, has_splits, account_rules.next_trade(rules, own, positions, bars)


@kernel
def _copy_fill(
    rules: np.ndarray,
    bars: np.ndarray,
    account: np.ndarray,
    positions: np.ndarray,
    delayed: np.ndarray,
    trade: Trade,
    fill: tuple[float, float],
    holdings: tuple[float, float, float],
) -> tuple[float, Trade]:
    own, (k, kind, size, _) = account[0], trade
    own.cash, positions[k].size, positions[k].average_price = holdings
    account_rules.record_fill(rules[k], own, positions[k], kind, size, fill)
    return own.cash, account_rules.next_trade(rules, own, positions, bars)


@kernel
def _close_bar(
    rules: np.ndarray,
    bars: np.ndarray,
    account: np.ndarray,
    positions: np.ndarray,
    delayed: np.ndarray,
    value: float,
    history: np.ndarray,
) -> tuple[float, bool]:
    own = account[0]
    account_rules.mark_at_close(own, positions, bars)
    account_rules.settle(rules, own, positions, bars, value)
    if len(history):
        account_rules.write_history(own, positions, history)
    return own.cash, own.terminated or own.truncated
