"""Finds the price, the size and the spread in a table of quotes or trades."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from envs.tables.table import Column, mostly
from envs.trading.prices.notation.headings import has_word, other_role, role_of, volume_rank
from envs.trading.prices.notation.vendors import spread_of
from envs.trading.prices.roles.pieces import Piece

QUOTES = ("bid", "ask")
_NEAR = 0.05  # of the price: the most that a tick usually moves, or a quote is from another


def as_trades(piece: Piece, *, by_content: bool) -> Piece:
    """Adds the spread, and the mid price if there are only quotes. Gives what roles it can."""
    free = {
        c: values for c, values in piece.in_time_order().items() if c not in piece.roles.values()
    }
    traded = [column for column in free if not has_word(column.heading, "bid ask offer")]
    has_volume = any(volume_rank(column.heading) is not None for column in traded)
    headed = {other_role(column.heading): column for column in reversed(free)}
    found = {role: headed[role] for role in QUOTES if role in headed}
    found |= {"volume": headed["size"]} if "size" in headed and not has_volume else {}
    if by_content and not piece.roles.keys() & {"close", *QUOTES}:
        found = _by_content(free)
    piece = replace(piece, roles=(roles := found | dict(piece.roles)))
    if not roles.keys() >= set(QUOTES):
        return piece

    quotes = [roles[role] for role in QUOTES]
    bid, ask = (_latest_quote(piece, role) for role in QUOTES)
    _check_order(piece, bid, ask)
    piece = piece.with_role("bid", bid, roles["bid"]).with_role("ask", ask, roles["bid"])
    piece = piece.with_role("spread", spread_of(bid, ask), roles["bid"])
    closes = [column for column in traded if role_of(column.heading) in ("close", "adjusted")]
    trades = [roles["close"]] if "close" in roles else [c for c in closes if np.nansum(free[c])]
    if not trades:
        piece = piece.with_role("close", (bid + ask) / 2, roles["bid"]).without(*closes)
    if "volume" not in roles and not has_volume:
        piece = piece.with_role(
            "volume", np.zeros(len(bid)), roles["bid"]
        )  # a quote's size is no trade

    # A row may hold a quote and no trade, or come before the first quote of the other side.
    prices = [piece.numbers[column] for column in trades or [piece.roles["close"]]]
    is_kept = np.logical_or.reduce([(np.abs(own.values) > 0) | own.unreadable for own in prices])
    return piece.without(*set(quotes) - {*trades}).take(np.flatnonzero(is_kept | ~piece.dated))


def _latest_quote(piece: Piece, role: str) -> np.ndarray:
    """Fills each gap from the past, since a feed may write only the side that has changed."""
    piece.check_numbers(piece.roles[role], role)
    values = piece.values(role)
    for row in np.flatnonzero(((values < 0) | np.isinf(values)) & piece.dated)[:1]:
        raise piece.origin.error(f"the {role} is {values[row]:.10g}, which is impossible", row)
    quotes = pd.Series(values).replace(0, np.nan)[:: piece.step]
    in_order = quotes.iloc[np.argsort(piece.times.values[:: piece.step], kind="stable")]
    return np.where(piece.dated, in_order.ffill().sort_index(), values)


def _check_order(piece: Piece, bid: np.ndarray, ask: np.ndarray) -> None:
    origin = piece.origin
    if len(crossed := np.flatnonzero((ask < bid) & piece.dated)):
        problem = f"the ask is below the bid in {len(crossed):,} of {len(bid):,} rows"
        if 2 * len(crossed) > len(bid):
            raise origin.error(f'{problem}; name them with columns={{"bid": ..., "ask": ...}}')
        origin.warn(f"{problem} ({origin.listing(crossed)}), whose spread is taken as 0")


def _by_content(numbers: Mapping[Column, np.ndarray]) -> dict[str, Column]:
    """Finds a price, a bid and an ask, or all three, in a table with no header. A size follows."""
    heads = {column: values[:1000] for column, values in numbers.items()}
    steady = [column for column, values in heads.items() if _could_be_price(values)]
    if not steady:
        return {}
    first = max(steady, key=lambda column: len(np.unique(heads[column])) > 1)
    prices = [c for c in steady if mostly(np.abs(heads[c] - heads[first]) < _NEAR * heads[first])]
    prices = prices or [first]
    found = {} if len(prices) == 2 else {"close": prices[0]}
    if len(prices) > 1:
        quotes = sorted(prices[-2:], key=lambda column: np.nanmean(heads[column]))
        found |= dict(zip(QUOTES, quotes, strict=True))
    after = [column for column in heads if column.position > prices[-1].position]
    # Two columns after a pair of quotes are the quotes' own sizes.
    return found | ({"volume": after[0]} if len(after) == 1 or (after and "close" in found) else {})


def _could_be_price(values: np.ndarray) -> bool:
    values = values[values > 0]
    steps = np.diff(values)
    is_serial = len(steps) > 1 and (values % 1 == 0).all() and (steps > 0).all()
    return len(values) > 0 and not is_serial and not mostly(np.abs(steps) > _NEAR * values[1:])
