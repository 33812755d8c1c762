"""Runs an agent as a backtrader `Strategy`, for a user's own Cerebro."""

import contextlib
import itertools
import warnings
from collections import deque
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from envs.trading.backtest.playing import Agent
from envs.trading.backtest.training_data import TrainingDataProfile
from envs.trading.broker.account import submit
from envs.trading.broker.backtrader_engine import place_order
from envs.trading.broker.exits import LIMIT, MARKET, STOP, snap_to_bar
from envs.trading.data.columns import CLOSE, IS_TRADED, LACKS_PATH, OPEN
from envs.trading.data.rebalancing import rebalances_now
from envs.trading.data.sources import LONE
from envs.trading.env.actions import Actions
from envs.trading.live.adjusting import adjusted
from envs.trading.live.feeds import Feeds, bar_time
from envs.trading.live.sizing import Sizer
from envs.trading.settings import Settings


class Trader(bt.Strategy):
    """Decides at each close, from the bars so far and the account as the broker has it.

    On a live feed or broker, orders go out at once, sized at that close. Otherwise they are sized
    at the next open, as in training. `rejected_orders` counts the orders that were refused.
    """

    def __init__(
        self,
        agent: Agent,
        settings: Settings,
        training: TrainingDataProfile,
        *,
        start: Any,
        history: int,
    ) -> None:
        self._agent, self._settings = agent, settings
        self._first_time = pd.Timestamp.min if start is None else bar_time(start, training)
        self._market = Feeds(self.datas, settings, training, history)
        self._sources = [feed.source for feed in self._market.each]
        count = len(self._sources)
        groups = np.array(training.groups, bool).reshape(-1, count)
        self._actions = Actions(settings, groups, is_portfolio=LONE not in training.columns)
        self._times: deque[pd.Timestamp] = deque(maxlen=history)
        self._order_sizer = Sizer(
            self.broker, dict(zip(self._market.names, self._sources, strict=True)), settings
        )
        self._books = self._order_sizer.books
        self.rejected_orders = 0
        self._refusal_reasons: set[str] = set()
        self._bars_traded = 0
        self._was_held_back = False
        self._working: list[tuple[Any, int, float]] = []  # an order, its instrument and its action
        self._bars_when_sent = [0] * count

        self._is_simulated = isinstance(self.broker, bt.brokers.BackBroker)
        is_live = not self._is_simulated or any(data.islive() for data in self.datas)
        if settings.fill == "close" and not is_live:
            self.broker.set_coc(True)
        self._orders_at_close = is_live or self.broker.p.coc
        if not self._orders_at_close:
            self.env.p.cheat_on_open = True  # which only has Cerebro call `next_open`
        self._restoring = contextlib.ExitStack()
        for source in [] if is_live else self._sources:
            self._restoring.enter_context(adjusted(source, settings))
        agent.reset()

    def next(self) -> None:
        if not (self._market.has_new_bar and self._market.keep_new_bars()):
            return
        self._times.append(self._market.time)
        accounts, equity = self._books.accounts, self.broker.getvalue()
        accounts["peak"] = max(accounts["peak"].item(), equity) if self._bars_traded else equity
        is_backfill = any(source._laststatus == source.DELAYED for source in self._sources)
        if is_backfill or self._market.time < self._first_time:
            self._was_held_back = True
            return
        self._was_held_back = False
        self._cancel_working_orders()
        is_deciding = self._bars_traded % self._settings.skip_frame == 0
        if (actions := self._decide() if is_deciding else np.zeros(len(self._sources))) is None:
            return
        rules, _, _, (positions,), (delayed,) = self._books
        is_new = is_deciding and self._rebalances_now()
        accounts["bar"] = self._bars_traded
        submit(rules[0], accounts[0], positions, delayed, self._market.latest, actions, is_new)
        self._bars_traded += 1
        if self._orders_at_close:
            bars = self._market.bars()
            bars[:, IS_TRADED] = 1  # an order for a closed market waits at the broker
            bars[:, 1:3] = np.inf, 0  # no range is known yet that would limit the slippage
            self._send_orders(bars)

    def next_open(self) -> None:
        if self._bars_traded and not self._orders_at_close and self._market.has_new_bar:
            self._send_orders(self._market.bars())

    def prenext(self) -> None:
        """Trades even before another feed, or an indicator of a subclass, has begun."""
        Trader.next(self)

    prenext_open = next_open

    def stop(self) -> None:
        self._restoring.close()
        if not (self._bars_traded or self._was_held_back):
            raise ValueError(f"the agent made no decision: {self._market.shortfall}")
        self._count_brokers_refusals()
        if self.rejected_orders > 1:
            warnings.warn(f"{self.rejected_orders:,} orders were refused in all.", stacklevel=1)

    def _rebalances_now(self) -> bool:
        """Follows `rebalance`. If a holiday ended a period unforeseen, it trades a bar late."""
        if not (rule := self._settings.rebalance):
            return True
        return not self._bars_traded or rebalances_now(np.array(self._times, "M8[ns]"), rule)

    def _decide(self) -> np.ndarray | None:
        """Returns the agent's decoded actions, or None if there is no whole window yet."""
        if (observe := self._market.observer()) is None:
            return None
        accounts, positions, bars = (
            self._books.accounts,
            self._books.positions,
            self._market.recent(),
        )
        self._order_sizer.copy_from_broker(self._market.closes())
        accounts["bar"] = self._settings.window - 1
        seen = observe(accounts, positions)
        action = self._agent.act({key: batch[0] for key, batch in seen.items()})
        accounts["bar"] = len(bars) - 1
        return self._actions.decode(action, bars, accounts)[0, 0]

    def _send_orders(self, bars: np.ndarray) -> None:
        closes = self._market.closes()
        self._order_sizer.copy_from_broker(closes)
        before = self._order_sizer.contracts
        self._bars_when_sent = [feed.bars_kept for feed in self._market.each]
        window = np.stack([self._market.latest, bars])
        for k, action, size, refusal in self._order_sizer.size_orders(window, closes):
            if size:
                self._place(k, MARKET, size, action=action)
            if refusal:
                self._report_refusal(refusal)
        for k, (old, size) in enumerate(zip(before, self._order_sizer.contracts, strict=True)):
            if self._orders_at_close:  # only what is held whether or not the broker takes the order
                size = min(size, old, key=abs) if size * old > 0 else 0.0
            if size and bars[k, IS_TRADED]:
                self._protect(k, size, self._books.positions[0, k]["average_price"], bars[k])

    def _protect(self, k: int, size: float, average: float, bar: np.ndarray) -> None:
        def level_at(change: float) -> float:
            level = average * (1 + change)
            if self._orders_at_close:  # the bar is yet to come, and its prices will be decimals
                return float(f"{level:.12g}")
            return snap_to_bar(level, tuple(bar[:4]))

        side, loss, profit = np.sign(size), self._settings.stop_loss, self._settings.take_profit
        exits = [(STOP, level_at(-side * loss))] if loss else []
        if profit:
            level = level_at(side * profit)
            # The broker tries them in turn, and the stop wins unless the open is past the target.
            exits.insert(0 if side * bar[0] >= side * level else 1, (LIMIT, level))
        if bar[LACKS_PATH] and not self._orders_at_close:
            exits = _at_the_open_or_the_close(exits, side, bar)
        other = None
        for kind, level in exits:
            other = self._place(k, kind, -size, level, oco=other)

    def _place(
        self,
        k: int,
        kind: int,
        size: float,
        level: float | None = None,
        *,
        action: float = np.nan,
        **options: Any,
    ) -> Any:
        if self._is_simulated:  # the broker's own check would refuse to close a losing short
            options["_checksubmit"] = False
        order = place_order(self, self._sources[k], kind, float(size), level, **options)
        if not self._orders_at_close:
            order.created.dt = np.nextafter(order.created.dt, 0)  # it was decided before this bar
        self._working.append((order, k, action))
        return order

    def _cancel_working_orders(self) -> None:
        """Stops are placed afresh for each bar, and an order still waiting is sized anew."""
        self._count_brokers_refusals()
        positions = self._books.positions[0]
        for order, k, action in self._working:
            if order.exectype == bt.Order.Market and order.status != order.Completed:
                positions[k]["target"] = np.nan  # so that asking again tries again
                if order.alive() and not order.executed.size:
                    positions[k]["waiting"] = action
            if order.alive():
                self.cancel(order)
        self._working = []

    def _count_brokers_refusals(self) -> None:
        for order, k, _ in self._working:
            if order.status == order.Margin:
                self._report_refusal("the broker found too little cash or margin; lower order_size")
            elif order.status == order.Rejected:
                self._report_refusal("the broker rejected it")
            elif order.exectype == order.Market and order.alive() and self._was_due(k):
                self._report_refusal("the broker did not fill all of it within its bar")

    def _was_due(self, k: int) -> bool:
        """Says whether the instrument has had a bar since its order was sent."""
        return len(self._sources[k]) > self._bars_when_sent[k]

    def _report_refusal(self, reason: str) -> None:
        """Counts a refusal, and warns at once of the first for each reason."""
        self.rejected_orders += 1
        if reason not in self._refusal_reasons:
            self._refusal_reasons.add(reason)
            time = self._market.time
            warnings.warn(f"An order was refused at about {time}: {reason}.", stacklevel=1)


def _at_the_open_or_the_close(
    exits: list[tuple[int, float]], side: float, bar: np.ndarray
) -> list[tuple[int, float]]:
    """Returns the first exit that either price has passed, at that price."""
    for price, (kind, level) in itertools.product(bar[[OPEN, CLOSE]].tolist(), exits):
        if (side if kind == LIMIT else -side) * (price - level) >= 0:
            return [(kind, price)]
    return []
