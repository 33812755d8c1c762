"""Reads from a user's broker what it charges and requires for one instrument."""

from typing import Any

import backtrader as bt
import numpy as np

_BISECTIONS = 50


class Terms:
    """Answers in units of the price series, as in training. A contract is `multiplier` units."""

    def __init__(self, broker: Any, source: Any) -> None:
        self._broker, self._scheme = broker, broker.getcommissioninfo(source)
        self._is_simulated = isinstance(broker, bt.brokers.BackBroker)
        self.multiplier = float(self._scheme.p.mult)

    @property
    def most_leverage(self) -> float:
        """Returns the limit on a stock's leverage. Margin limits a future, and is paid in cash."""
        is_known = self._is_simulated and self._scheme.stocklike
        return self._scheme.get_leverage() * self.multiplier if is_known else np.inf

    def fee(self, units: float, price: float) -> float:
        return float(self._scheme.getcommission(units / self.multiplier, price)) if units else 0.0

    def linear_fee(self, units: float, price: float) -> tuple[float, float]:
        """Returns a rate and a fixed fee that give the real fee for orders of about this size."""
        whole, half = self.fee(units, price), self.fee(units / 2, price)
        fixed = min(max(2 * half - whole, 0.0), whole)
        return (whole - fixed) / (units * price), fixed

    def fill_prices(self, opening: float, high: float, low: float) -> tuple[float, float]:
        """Returns the prices at which a market order to buy, and one to sell, would fill."""
        options = self._broker.p
        if not (self._is_simulated and options.slip_open):
            return opening, opening
        if options.slip_perc:
            buying, selling = opening * (1 + options.slip_perc), opening * (1 - options.slip_perc)
        else:
            buying, selling = opening + options.slip_fixed, opening - options.slip_fixed
        return (buying, selling) if options.slip_out else (min(buying, high), max(selling, low))

    def cash_from_closing(self, units: float, average: float, mark: float, price: float) -> float:
        """Returns what closing so many held units frees. A future is settled up to `mark`."""
        since = average if self._scheme.stocklike else mark
        profit = units * (price - since)
        return self._collateral(units, average) + profit - self.fee(-units, price)

    def cash_for_opening(self, units: float, price: float) -> float:
        return self._collateral(units, price) + self.fee(units, price) if units else 0.0

    def affordable(self, units: float, price: float, cash: float) -> float:
        """Returns as much of an opening order as the cash covers, whatever the scheme of fees."""
        if not self._is_simulated or self.cash_for_opening(units, price) <= cash:
            return units
        covered, too_many = 0.0, units
        for _ in range(_BISECTIONS):
            middle = (covered + too_many) / 2
            if self.cash_for_opening(middle, price) <= cash * (1 - 1e-12):
                covered = middle
            else:
                too_many = middle
        return covered

    def _collateral(self, units: float, price: float) -> float:
        """Returns the cash that a position ties up, which is negative if a short adds to it."""
        scheme, contracts = self._scheme, units / self.multiplier
        if self._is_simulated and not self._broker.p.shortcash:
            value = scheme.getoperationcost(contracts, price)
        else:
            value = scheme.getvaluesize(contracts, price)
        return float(value / scheme.get_leverage() if value > 0 else value)
