"""Lists vendors' habits that a heading alone does not express, with a row for each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from envs.trading.prices.notation.headings import PRICE_ROLES


class Habit(NamedTuple):
    """Says how to make a role's values of a vendor's columns, where no heading names the role."""

    role: str
    headings: str  # as `headings.canonical` gives them
    formula: Callable[..., np.ndarray]


def _mid(bid: np.ndarray, ask: np.ndarray) -> np.ndarray:
    return (bid + ask) / 2


def _unsigned(price: np.ndarray, close: np.ndarray) -> np.ndarray:
    """Undoes CRSP's minus sign, which marks a quote on a day with no trade and no open."""
    return np.abs(np.where(np.isnan(price), close, price))


def spread_of(bid: np.ndarray, ask: np.ndarray) -> np.ndarray:
    """Returns spreads as fractions of the mid price. Crossed quotes earn nothing."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.maximum((ask - bid) / _mid(bid, ask), 0)


# For each role, the first row whose columns a table has.
HABITS = (
    # CRSP. A "gain" is 1 + a return. Its returns include events, and those below -1 are codes.
    *(Habit("close", price, np.abs) for price in ("prc", "dlyprc", "mthprc", "altprc")),
    Habit("open", "openprc prc", _unsigned),
    Habit("high", "askhigh prc", _unsigned),
    Habit("low", "bidlow prc", _unsigned),
    *(
        Habit("gain", f"{each}ret {each}prc", lambda ret, _: np.where(ret > -1, 1 + ret, np.nan))
        for each in ("", "dly", "mth")
    ),
    Habit("adjusted", "prc cfacpr", lambda price, factor: np.abs(price) / factor),
    # Compustat
    Habit("adjusted", "prccd ajexdi trfd", lambda price, splits, paid: price / splits * paid),
    Habit("adjusted", "prccm ajexm trfm", lambda price, splits, paid: price / splits * paid),
    Habit("adjusted", "prccd ajexdi", np.divide),
    Habit("adjusted", "prccm ajexm", np.divide),
    # TradeStation
    Habit("volume", "up down", np.add),
    Habit("volume", "upvolume downvolume", np.add),
    Habit("volume", "upvol downvol", np.add),
    # FXCM, OANDA and QuantConnect. Orders fill at the open, so its spread comes first.
    *(Habit(role, f"bid{role} ask{role}", _mid) for role in PRICE_ROLES),
    *(Habit("spread", f"bid{role} ask{role}", spread_of) for role in ("open", "close")),
)
# Kenneth French's and CRSP's codes for a missing return, by the kind of returns.
NO_RETURN = {"percent": (-99.99, -999), "fraction": (-99.99, -99, -88, -77, -66), "relative": ()}
# Yahoo's headings, beside which the prices are presumed to include each kind of event.
ADJUSTED_BY_HABIT = {"dividend": "dividends stocksplits", "split": "stocksplits"}
# MetaTrader's headings, beside which a spread is in the prices' last decimal place.
SPREADS_IN_POINTS = ("<SPREAD>", "tick_volume spread", "real_volume spread")
