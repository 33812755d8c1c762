"""The real Cerebro and broker, one for each account, paused between steps."""

import backtrader as bt
import numpy as np
from greenlet import getcurrent, greenlet

from envs.trading import account as rulebook
from envs.trading.account import LIMIT, MARKET, STOP, Account, Rules
from envs.trading.cerebro import ArrayFeed

_ORDER_TYPES = {MARKET: bt.Order.Market, STOP: bt.Order.Stop, LIMIT: bt.Order.Limit}
_NO_FILL = (0.0, 0.0)


class BacktraderEngine:
    def __init__(self, rules: Rules, bars: np.ndarray, accounts: np.ndarray, skip: int) -> None:
        self._rules, self._bars, self._accounts, self._skip = rules, bars, accounts, skip
        self._runs: dict[int, greenlet] = {}

    def restart(self, indices: np.ndarray) -> None:
        for index in indices:
            if index in self._runs:
                self._runs[index].parent = getcurrent()
                self._runs[index].throw()  # unwinds the old Cerebro
            self._runs[index] = greenlet(self._build(self._accounts[index]).run)
            self._runs[index].switch()

    def advance(self, actions: np.ndarray, history: np.ndarray) -> None:
        for index, run in self._runs.items():
            account = self._accounts[index]
            run.parent = getcurrent()
            for step in range(self._skip):
                row = run.switch(actions[index] if step == 0 else None)
                if index == 0:
                    history[account["bar"] - account["first_bar"]] = row
                if account["terminated"] or account["bar"] == account["last_bar"]:
                    break

    def _build(self, account: Account) -> bt.Cerebro:
        bars = self._bars[account["first_bar"] : account["last_bar"] + 1]
        columns = dict(zip(("open", "high", "low", "close"), bars.T, strict=False))
        # The broker needs its bars in order, and nothing else of their times.
        times = np.arange(len(bars)).astype("M8[m]")
        cerebro = bt.Cerebro(stdstats=False, cheat_on_open=True)
        cerebro.adddata(ArrayFeed(times=times, columns=columns))
        cerebro.addstrategy(_Stepper, rules=self._rules, bars=self._bars, account=account)

        broker = cerebro.broker
        broker.setcash(self._rules.cash)
        broker.set_checksubmit(False)  # with it, closing a losing short can be refused
        broker.set_slippage_perc(self._rules.slippage)
        broker.setcommission(
            commission=self._rules.fee_rate,
            commtype=bt.CommInfoBase.COMM_PERC,
            percabs=True,
            stocklike=True,
            leverage=self._rules.leverage,
        )
        return cerebro


class _Stepper(bt.Strategy):
    """Trades at each open by the account's rules, and hands control back at each close."""

    def __init__(self, rules: Rules, bars: np.ndarray, account: Account) -> None:
        self._rules, self._bars, self._account = rules, bars, account
        self._action: float | None = None

    def nextstart(self) -> None:
        self._action = getcurrent().parent.switch()

    def next_open(self) -> None:
        rules, account = self._rules, self._account
        account["bar"] += 1
        *prices, self._years = self._bars[account["bar"]].tolist()
        self._bar = bar = tuple(prices)
        size = (
            0.0 if self._action is None else rulebook.plan_order(rules, account, self._action, bar)
        )
        self._order = self._trade(MARKET, size, None) if size else _NO_FILL
        kind, level = rulebook.plan_exit(rules, account, bar)
        self._stop_out = _NO_FILL
        if kind != MARKET:
            self._stop_out = self._trade(kind, -float(account["size"]), level)

    def next(self) -> None:
        account = self._account
        rulebook.settle(self._rules, account, self.broker.getvalue(), self._bar[3], self._years)
        self.broker.cash = float(account["cash"])
        row = (account["equity"], account["size"], *self._order, *self._stop_out)
        self._action = getcurrent().parent.switch(row)

    def _trade(self, kind: int, size: float, level: float | None) -> tuple[float, float]:
        place = self.buy if size > 0 else self.sell
        order = place(size=abs(size), price=level, exectype=_ORDER_TYPES[kind])
        self.broker.next()  # now, since a stop's level follows from the position that this leaves

        account, position = self._account, self.position
        account["cash"] = self.broker.cash
        account["size"], account["average_price"] = position.size, position.price
        fills = [(float(bit.size), float(bit.price)) for bit in order.executed.exbits]
        filled, price = fills[0] if fills else _NO_FILL
        rulebook.record_fill(self._rules, account, size, filled)
        self.broker.cash = float(account["cash"])
        return filled, price
