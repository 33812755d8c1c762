"""The real Cerebro and broker, one for each account, paused between steps."""

import math

import backtrader as bt
import numpy as np
from greenlet import getcurrent, greenlet

from envs.trading import account as rulebook
from envs.trading.account import LIMIT, MARKET, STOP
from envs.trading.cerebro import ArrayFeed
from envs.trading.kernels import kernel

_ORDER_TYPES = {MARKET: bt.Order.Market, STOP: bt.Order.Stop, LIMIT: bt.Order.Limit}
_NO_FILL = (0.0, 0.0)
_NO_ACTION = math.nan


class BacktraderEngine:
    def __init__(
        self, rules: np.ndarray, bars: np.ndarray, accounts: np.ndarray, skip: int
    ) -> None:
        self._rules, self._bars, self._accounts, self._skip = rules, bars, accounts, skip
        self._runs: dict[int, greenlet] = {}

    def restart(self, indices: np.ndarray) -> None:
        for index in indices.tolist():
            if index in self._runs:
                self._runs[index].parent = getcurrent()
                self._runs[index].throw()  # unwinds the old Cerebro
            self._runs[index] = greenlet(self._build(self._accounts[index : index + 1]).run)
            self._runs[index].switch()

    def advance(self, actions: np.ndarray, history: np.ndarray) -> None:
        for index, run in self._runs.items():
            run.parent = getcurrent()
            for step in range(self._skip):
                played, has_ended, row = run.switch(actions[index] if step == 0 else _NO_ACTION)
                if index == 0:
                    history[played] = row
                if has_ended:
                    break

    def _build(self, account: np.ndarray) -> bt.Cerebro:
        bars = self._bars[account["first_bar"].item() : account["last_bar"].item() + 1]
        columns = dict(zip(("open", "high", "low", "close"), bars.T, strict=False))
        # The broker needs its bars in order, and nothing else of their times.
        times = np.arange(len(bars)).astype("M8[m]")
        cerebro = bt.Cerebro(stdstats=False, cheat_on_open=True)
        cerebro.adddata(ArrayFeed(times=times, columns=columns))
        cerebro.addstrategy(_Stepper, rules=self._rules, bars=self._bars, account=account)

        broker, rules = cerebro.broker, self._rules
        broker.setcash(rules["cash"].item())
        broker.set_checksubmit(False)  # with it, closing a losing short can be refused
        broker.set_slippage_perc(rules["slippage"].item())
        broker.setcommission(
            commission=rules["fee_rate"].item(),
            commtype=bt.CommInfoBase.COMM_PERC,
            percabs=True,
            stocklike=True,
            leverage=rules["leverage"].item(),
        )
        return cerebro


class _Stepper(bt.Strategy):
    """Trades at each open by the account's rules, and hands control back at each close."""

    def __init__(self, rules: np.ndarray, bars: np.ndarray, account: np.ndarray) -> None:
        self._books = rules, account, bars

    def nextstart(self) -> None:
        self._action = getcurrent().parent.switch()

    def next_open(self) -> None:
        size = _open_bar(*self._books, self._action)
        self._order = self._trade(MARKET, size, None) if size else _NO_FILL
        kind, size, level = _plan_exit(*self._books)
        self._stop_out = _NO_FILL if kind == MARKET else self._trade(kind, size, level)

    def next(self) -> None:
        broker = self.broker
        played, has_ended, broker.cash, equity, size = _close_bar(*self._books, broker.getvalue())
        row = (equity, size, *self._order, *self._stop_out)
        self._action = getcurrent().parent.switch(played, has_ended, row)

    def _trade(self, kind: int, size: float, level: float | None) -> tuple[float, float]:
        place = self.buy if size > 0 else self.sell
        order = place(size=abs(size), price=level, exectype=_ORDER_TYPES[kind])
        self.broker.next()  # now, since a stop's level follows from the position that this leaves

        fills = [(float(bit.size), float(bit.price)) for bit in order.executed.exbits]
        filled, price = fills[0] if fills else _NO_FILL
        position = self.position
        holdings = float(self.broker.cash), float(position.size), float(position.price)
        self.broker.cash = _copy_fill(*self._books[:2], holdings, size, filled)
        return filled, price


# The rules, on arrays of one record: reading records from Python would cost more than the broker.


@kernel
def _open_bar(rules: np.ndarray, account: np.ndarray, bars: np.ndarray, action: float) -> float:
    account[0].bar += 1
    if np.isnan(action):
        return 0.0
    return rulebook.plan_order(rules[0], account[0], action, rulebook.bar_at(bars, account[0].bar))


@kernel
def _plan_exit(
    rules: np.ndarray, account: np.ndarray, bars: np.ndarray
) -> tuple[int, float, float]:
    kind, level = rulebook.plan_exit(rules[0], account[0], rulebook.bar_at(bars, account[0].bar))
    return kind, -account[0].size, level


@kernel
def _copy_fill(
    rules: np.ndarray, account: np.ndarray, holdings: tuple[float, ...], size: float, filled: float
) -> float:
    own = account[0]
    own.cash, own.size, own.average_price = holdings
    rulebook.record_fill(rules[0], own, size, filled)
    return own.cash


@kernel
def _close_bar(
    rules: np.ndarray, account: np.ndarray, bars: np.ndarray, value: float
) -> tuple[int, bool, float, float, float]:
    own = account[0]
    rulebook.settle(rules[0], own, value, bars[own.bar, 3], bars[own.bar, 4])
    return own.bar - own.first_bar, own.terminated or own.truncated, own.cash, own.equity, own.size
