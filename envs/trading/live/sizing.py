"""Sizes an agent's orders by the account's rules, at the costs of a user's own broker."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from envs.trading.broker import account as account_rules
from envs.trading.broker.books import new_books
from envs.trading.broker.fast_engine import fill
from envs.trading.broker.orders import NO_CASH, REFUSALS, planned_size, refuse, wanted_size
from envs.trading.broker.valuation import revalue
from envs.trading.data.columns import OPEN, blank_bars
from envs.trading.live.terms import Terms
from envs.trading.settings import Settings


class SizedOrder(NamedTuple):
    """Holds the market order that an action leads to."""

    k: int  # the instrument
    action: float
    size: float  # signed, in the broker's contracts; 0 if nothing is to be sent
    refusal: str  # why part or all of it is left out, if it is


class Sizer:
    """Keeps books like those of training, with the broker's equity and positions in them."""

    def __init__(self, broker: Any, sources: Mapping[str, Any], settings: Settings) -> None:
        self._broker, self._sources = broker, list(sources.values())
        self._terms = [Terms(broker, source) for source in self._sources]
        left_to_the_broker = {"impact": 0, "max_volume_share": None, "multiplier": 1}
        settings = settings.model_copy(update=left_to_the_broker)
        self.books = new_books(settings, list(sources), blank_bars(1, len(sources)), 1)
        self.books.rules["lot_size"] *= [terms.multiplier for terms in self._terms]
        self.books.open(*np.zeros((3, 1), int))
        most_leverage = max(terms.most_leverage for terms in self._terms)
        self.books.rules["leverage"] = min(settings.leverage, most_leverage)

    @property
    def contracts(self) -> np.ndarray:
        """Returns the positions in the books, as the broker counts them."""
        return self.books.positions[0]["size"] / [terms.multiplier for terms in self._terms]

    def copy_from_broker(self, closes: np.ndarray) -> None:
        """Copies the account, which the broker last valued at these closes."""
        rules, _, accounts, (positions,), _ = self.books
        for position, source, terms in zip(positions, self._sources, self._terms, strict=True):
            held = self._broker.getposition(source)
            position["size"], position["average_price"] = held.size * terms.multiplier, held.price
        positions["price"] = closes
        # The broker's cash depends on its own margins, so ours is what gives the same equity.
        accounts["equity"], accounts["cash"] = self._broker.getvalue(), 0
        invested = revalue(rules[0], accounts[0], positions)
        accounts["cash"] = accounts["equity"] - invested

    def size_orders(self, window: np.ndarray, closes: np.ndarray) -> Iterator[SizedOrder]:
        """Yields the waiting orders, sized at the later of two bars' opens, and books them."""
        rules, _, (account,), (positions,), _ = self.books
        cash, actions = self._broker.getcash(), positions["waiting"].copy()
        for k in np.flatnonzero(~np.isnan(actions)).tolist():
            self._adopt_terms(k, window[1, k])
        account["bar"] = 0
        account_rules.open_bar(rules, account, positions, window)
        for k in positions["queue"][: account["queued"]].tolist():
            position, terms = positions[k], self._terms[k]
            held, size = position["size"], planned_size(position)
            price = terms.fill_prices(*window[1, k, :3])[int(size < 0)]
            closed = np.clip(size, min(0, -held), max(0, -held))
            if closed:
                average = position["average_price"]
                cash += terms.cash_from_closing(-closed, average, closes[k], price)
            if opened := self._within_cash(k, size - closed, price, cash):
                cash -= terms.cash_for_opening(opened, price)
            if opened != size - closed:
                size = closed + opened
            if size:
                self._book(k, size, price, terms.fee(closed, price) + terms.fee(opened, price))
            yield SizedOrder(k, actions[k], size / terms.multiplier, REFUSALS[position["refusal"]])

    def _adopt_terms(self, k: int, bar: np.ndarray) -> None:
        """Sets the rules to this instrument's costs, whatever those of training were."""
        rules, accounts, terms = self.books.rules[k], self.books.accounts, self._terms[k]
        units, opening, position = rules["order_size"], bar[OPEN], self.books.positions[0, k]
        if rules["size_is_share"]:
            units *= (abs(accounts["equity"].item()) or 1.0) / opening
        rules["fee_rate"], rules["fixed_fee"] = terms.linear_fee(units, opening)
        equity = accounts["equity"].item() + position["size"] * (opening - position["price"])
        wanted = wanted_size(rules, position["waiting"], position["size"], equity, opening)
        price = terms.fill_prices(*bar[:3])[int(wanted < position["size"])]
        rules["slippage"] = abs(price / opening - 1)

    def _within_cash(self, k: int, units: float, price: float, cash: float) -> float:
        """Trims a share of equity to the broker's cash. A number of units is all or nothing."""
        rules, (account,), (positions,) = self.books.rules[k], *self.books[2:4]
        covered = self._terms[k].affordable(units, price, cash) if units else 0.0
        if covered == units:
            return units
        if lot := rules["lot_size"]:
            covered = np.trunc(covered / lot) * lot
        if covered and rules["size_is_share"]:
            return covered
        refuse(account, positions[k], NO_CASH)
        return 0.0

    def _book(self, k: int, size: float, price: float, fee: float) -> None:
        rules, _, (account,), (positions,), _ = self.books
        positions[k]["fee_rate"] = 0
        fill(rules[k], account, positions[k], size, price)
        account["cash"] -= fee
