"""Reads the spread that an instrument's bars quote."""

import numpy as np
import pandas as pd

from envs.trading.data.columns import PRICES
from envs.trading.prices.notation.headings import has_word, plain
from envs.trading.prices.notation.vendors import SPREADS_IN_POINTS, spread_of

_WIDEST_USUAL = 0.2  # of the price
_MOST_DECIMALS = 8
_DECIMALS_OF_AMOUNTS = 3  # with more, a rounded fraction of the price may look like one


def read_spreads(frame: pd.DataFrame, given: object, unit: float | None) -> np.ndarray | None:
    """Returns each bar's spread as a fraction of the price. A bar without one has the last.

    Args:
        frame: the bars.
        given: the `spread` argument. A tuple names a column, or a bid and an ask. None takes the
            source's own quotes, if it has any. A number needs nothing from the bars.
        unit: the price of 1 in the column, if it does not hold fractions of the price.
    """
    headings = {plain(heading): heading for heading in frame}
    is_in_points = any(set(frame) >= set(signs.split()) for signs in SPREADS_IN_POINTS)
    has_quotes = any(has_word(heading, "bid") or plain(heading) == "bidopen" for heading in frame)
    if given is None and "spread" in headings and (is_in_points or has_quotes or unit):
        given = (headings["spread"],)
    elif given is None and _are_quotes(frame, headings.get("bid"), headings.get("ask")):
        given = (headings["bid"], headings["ask"])
    if unit and not (isinstance(given, tuple) and len(given) == 1):
        raise ValueError("data_options: spread_unit needs a column of spreads, named by spread")
    if not isinstance(given, tuple):
        return None
    if missing := [name for name in given if name not in frame]:
        raise ValueError(f"spread: there is no column {missing[0]}, only {', '.join(frame)}")

    if len(given) == 2:
        bid, ask = (frame[name].where(frame[name] > 0) for name in given)
        if not (ask - bid).median() >= 0:
            raise ValueError(f"spread: {given[0]} is not below {given[1]}; name the bid first")
        spreads = pd.Series(spread_of(bid, ask))
    else:
        spreads = frame[given[0]]
        unit = unit or _unit(frame, spreads.dropna(), is_in_points)
        spreads = spreads * unit / frame["open"] if unit else spreads
    usual = spreads[spreads != 0].median() if spreads.any() else spreads.max()
    if not 0 <= usual < _WIDEST_USUAL:
        raise ValueError(
            f"spread: it is usually {usual:g} by {' and '.join(given)}, which is no fraction of "
            "the price. Give the price of 1 in that column as spread_unit, in data_options"
        )
    return spreads.clip(0, 1).ffill().bfill().to_numpy()


def _are_quotes(frame: pd.DataFrame, bid: str | None, ask: str | None) -> bool:
    """Tells a bid and an ask beside the close from the sizes that some vendors head so."""
    if not (bid and ask):
        return False
    distances = frame[[bid, ask]].div(frame["close"], axis=0).sub(1).abs().median()
    return bool((distances < _WIDEST_USUAL).all() and (frame[ask] - frame[bid]).median() > 0)


def _unit(frame: pd.DataFrame, spreads: pd.Series, is_in_points: bool) -> float | None:
    """Returns the price of 1 in a column of spreads, or None if they may be fractions."""
    decimals = _decimals(frame[PRICES].to_numpy())
    if not (spreads % 1).any():  # MetaTrader counts in the prices' last decimal place
        return 10.0**-decimals if is_in_points and decimals <= _MOST_DECIMALS else None
    # An amount is in whole cents where the prices are, and a fraction of the price is not.
    return 1.0 if _decimals(spreads.to_numpy()) <= decimals <= _DECIMALS_OF_AMOUNTS else None


def _decimals(values: np.ndarray) -> int:
    places = range(_MOST_DECIMALS + 1)
    return next((n for n in places if np.allclose(values, values.round(n), 1e-10, 0)), len(places))
