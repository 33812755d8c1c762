"""Finds the price, the size and the spread in a table of quotes or trades."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from envs.tables.numbers import Numbers
from envs.tables.table import Column, mostly
from envs.trading.prices import vocabulary
from envs.trading.prices.parsing import Parsed
from envs.trading.prices.roles import Chosen, find_by_content

QUOTES = ("bid", "ask")
_WORDS = {
    "bid": "bid bidprice bidpx bestbid bestbidprice bidprice1 bidpx00 bid1",
    "ask": "ask askprice askpx bestask bestaskprice askprice1 askpx00 ask1 offer ofr offerprice",
    "volume": "size amount tradesize lastsize",
}
_ROLE_OF = {word: role for role, words in _WORDS.items() for word in words.split()}
_NEAR = 0.05  # of the price: the most that a tick usually moves, or a quote is from another


def role_of(heading: str) -> str | None:
    return _ROLE_OF.get(vocabulary.plain(heading))


def as_trades(parsed: Parsed, chosen: Chosen) -> tuple[Parsed, Chosen]:
    """Adds the spread, and the mid price if there are only quotes. Chooses what columns it can."""
    free = {c: values for c, values in parsed.in_time_order().items() if c not in chosen.values()}
    found = {role: column for column in reversed(free) if (role := role_of(column.heading))}
    if any(_is_traded_volume(column) for column in free):
        found.pop("volume", None)
    if not any(column.heading for column in free) and not find_by_content(free):
        found = {} if chosen.keys() & {"close", *QUOTES} else _by_content(free)
    roles = found | dict(chosen)
    if not roles.keys() >= set(QUOTES):
        return parsed, roles

    bid, ask = (_latest_quote(parsed, roles[role], role) for role in QUOTES)
    mid = (bid + ask) / 2
    added = {"spread": _spread(parsed, bid, ask)}
    trades = [c for c in free if c not in roles.values() and np.nansum(free[c]) and _is_close(c)]
    if "close" not in roles and not trades:
        added["close"] = mid
    if "volume" not in roles and not any(map(_is_traded_volume, free)):
        added["volume"] = np.zeros(len(mid))  # a quote's size was never traded
    columns = {name: replace(roles["bid"], heading=name) for name in added}
    values = {roles["bid"]: bid, roles["ask"]: ask} | {columns[n]: added[n] for n in added}
    numbers = {c: Numbers(v, np.zeros(len(v), bool)) for c, v in values.items()}
    for column, own in parsed.numbers.items():
        if column not in numbers and not ("close" in added and _is_close(column)):
            numbers[column] = own
    roles |= {name: column for name, column in columns.items() if name != "spread"}

    # A row may hold a quote and no trade, or come before the first quote of the other side.
    closes = [numbers[c] for c in ([roles["close"]] if "close" in roles else trades)]
    is_kept = np.logical_or.reduce([(np.abs(c.values) > 0) | c.unreadable for c in closes])
    is_kept |= ~parsed.dated
    return parsed.with_numbers(numbers).take(np.flatnonzero(is_kept)), roles


def _is_close(column: Column) -> bool:
    return vocabulary.role_of(column.heading) in ("close", "adjusted") and not _is_of_book(column)


def _is_traded_volume(column: Column) -> bool:
    return vocabulary.volume_rank(column.heading) is not None and not _is_of_book(column)


def _is_of_book(column: Column) -> bool:
    return vocabulary.has_word(column.heading, "bid ask offer")


def _latest_quote(parsed: Parsed, column: Column, role: str) -> np.ndarray:
    """Fills each gap from the past, since a feed may write only the side that has changed."""
    parsed.check_numbers(column, role)
    values = parsed.numbers[column].values
    for row in np.flatnonzero(((values < 0) | np.isinf(values)) & parsed.dated)[:1]:
        raise parsed.origin.error(f"the {role} is {values[row]:.10g}, which is impossible", row)
    quotes = pd.Series(values).replace(0, np.nan)[:: parsed.step]
    in_order = quotes.iloc[np.argsort(parsed.when.values[:: parsed.step], kind="stable")]
    return np.where(parsed.dated, in_order.ffill().sort_index(), values)


def _spread(parsed: Parsed, bid: np.ndarray, ask: np.ndarray) -> np.ndarray:
    origin = parsed.origin
    if len(crossed := np.flatnonzero((ask < bid) & parsed.dated)):
        problem = f"the ask is below the bid in {len(crossed):,} of {len(bid):,} rows"
        if 2 * len(crossed) > len(bid):
            raise origin.error(f'{problem}; name them with columns={{"bid": ..., "ask": ...}}')
        origin.warn(f"{problem} ({origin.listing(crossed)}), whose spread is taken as 0")
    with np.errstate(invalid="ignore"):
        return np.maximum(2 * (ask - bid) / (ask + bid), 0)


def _by_content(numbers: Mapping[Column, np.ndarray]) -> dict[str, Column]:
    """Finds a price, a bid and an ask, or all three, in a table with no header. A size follows."""
    heads = {column: values[:1000] for column, values in numbers.items()}
    steady = [column for column, values in heads.items() if _could_be_price(values)]
    if not steady:
        return {}
    first = max(steady, key=lambda column: len(np.unique(heads[column])) > 1)
    prices = [c for c in steady if mostly(np.abs(heads[c] - heads[first]) < _NEAR * heads[first])]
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
