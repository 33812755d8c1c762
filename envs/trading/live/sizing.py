"""Sizes an agent's orders by the account's rules, at the costs of a user's own broker."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from envs.trading.broker import account as account_rules
from envs.trading.broker.account import NO_CASH, REFUSALS
from envs.trading.broker.books import new_books
from envs.trading.broker.fast_engine import fill
from envs.trading.data.market import VOLUME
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

    def __init__(self, broker: Any, sources: Sequence[Any], settings: Settings) -> None:
        self._broker, self._sources, self._settings = broker, sources, settings
        self._terms = [Terms(broker, source) for source in sources]
        self.books = new_books(settings, np.ones((1, len(sources), VOLUME)), 1)
        self.books.open(*np.zeros((3, 1), int))
        most_leverage = max(terms.most_leverage for terms in self._terms)
        self.books.rules["leverage"] = min(settings.leverage, most_leverage)

    @property
    def contracts(self) -> np.ndarray:
        """Returns the positions in the books, as the broker counts them."""
        return self.books.positions[0]["size"] / [terms.multiplier for terms in self._terms]

    def copy_from_broker(self, closes: np.ndarray) -> None:
        """Copies the account, which the broker last valued at these closes."""
        rules, _, accounts, (positions,) = self.books
        for position, source, terms in zip(positions, self._sources, self._terms, strict=True):
            held = self._broker.getposition(source)
            position["size"], position["average_price"] = held.size * terms.multiplier, held.price
        positions["price"] = closes
        # The broker's cash depends on its own margins, so ours is what gives the same equity.
        accounts["equity"], accounts["cash"] = self._broker.getvalue(), 0
        invested = account_rules.value_without(rules[0], accounts[0], positions, -1)[0]
        accounts["cash"] = accounts["equity"] - invested

    def size_orders(self, bars: np.ndarray, closes: np.ndarray) -> Iterator[SizedOrder]:
        """Yields the waiting orders, sized at the opens of [K, 7] `bars`, and books their fills."""
        (rules,), _, (account,), (positions,) = self.books
        cash, window = self._broker.getcash(), bars[np.newaxis]
        account["bar"] = -1
        account_rules.open_bar(account, positions, window)
        while (k := account_rules.next_waiting(rules, account, positions, window)) >= 0:
            position, terms = positions[k], self._terms[k]
            action, held, refused = position["waiting"], position["size"], account["rejected"]
            buying, selling = terms.fill_prices(*bars[k, :3])
            self._adopt_terms(terms, bars[k, 0], buying, selling)
            size = account_rules.plan_trade(rules, account, positions, window, k)

            price = buying if size > 0 else selling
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
            refusal = REFUSALS[account["last_refusal"]] if account["rejected"] > refused else ""
            yield SizedOrder(k, action, size / terms.multiplier, refusal)

    def _adopt_terms(self, terms: Terms, opening: float, buying: float, selling: float) -> None:
        """Sets the rules to this instrument's costs, whatever those of training were."""
        rules, _, accounts, _ = self.books
        units = rules["order_size"].item()
        if rules["size_is_share"].item():
            units *= (abs(accounts["equity"].item()) or 1.0) / opening
        rules["fee_rate"], rules["fixed_fee"] = terms.linear_fee(units, opening)
        rules["slippage"] = max(buying / opening - 1, 1 - selling / opening)
        rules["lot_size"] = (self._settings.lot_size or 0) * terms.multiplier

    def _within_cash(self, k: int, units: float, price: float, cash: float) -> float:
        """Trims a share of equity to the broker's cash. A number of units is all or nothing."""
        (rules,), _, (account,), (positions,) = self.books
        covered = self._terms[k].affordable(units, price, cash) if units else 0.0
        if covered == units:
            return units
        if lot := rules["lot_size"]:
            covered = np.trunc(covered / lot) * lot
        if covered and rules["size_is_share"]:
            return covered
        account_rules.refuse(account, positions[k], NO_CASH)
        return 0.0

    def _book(self, k: int, size: float, price: float, fee: float) -> None:
        (rules,), _, (account,), (positions,) = self.books
        rules["fee_rate"] = 0
        fill(rules, account, positions[k], size, price)
        account["cash"] -= fee
