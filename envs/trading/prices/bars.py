"""Turns one table into bars, and accounts for every row."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from envs.tables.table import Column, Origin
from envs.trading.prices import ranges, roles, ticks
from envs.trading.prices.options import KEY_ROLES, Options
from envs.trading.prices.parsing import Parsed, is_row_count
from envs.trading.prices.vocabulary import PRICE_ROLES, role_of, volume_rank

# Columns for the reader's own use, under names that no file has.
ADJUSTED, OFFSET = "\0adjusted", "\0offset"


class Prices(NamedTuple):
    """Holds the bars, and what else their source said about them."""

    bars: pd.DataFrame
    zoned_times: pd.DatetimeIndex | None = None  # as they were written, if that was with offsets
    adjusted_close: np.ndarray | None = None  # if there is one that the bars are not scaled by


def to_bars(parsed: Parsed, options: Options) -> pd.DataFrame:
    """Returns one instrument's bars in the table's order, so with any duplicates."""
    keys = options.columns.items()
    chosen: roles.Chosen = {r: parsed.table.find(key) for r, key in keys if r not in KEY_ROLES}
    if not (parsed.has_numbers.any() or any(n.unreadable.any() for n in parsed.numbers.values())):
        raise parsed.origin.no_data("it has no prices")
    if options.resample:
        parsed, chosen = ticks.as_trades(parsed, chosen)
    origin, numbers, dated = parsed.origin, parsed.numbers, parsed.dated
    role_columns = roles.find_prices(
        parsed.table, parsed.in_time_order(), chosen, uncorrected=options.uncorrected
    )

    prices = _prices({role: numbers[c].values for role, c in role_columns.items()}, origin)
    priced = np.logical_and.reduce([~np.isnan(values) for values in prices.values()])
    _check_cells(parsed, role_columns)
    parsed.check_times(priced)
    keep = dated & priced
    if not keep.any():
        raise origin.no_data("no row has both a time and prices")
    parsed.report_dropped(~keep & ~_is_unlisted(parsed, prices))
    keep &= ~ranges.handle_impossible(origin, prices, keep, options.impossible)
    if not keep.any():
        raise origin.error("no row has both a time and possible prices")

    volume = numbers[role_columns["volume"]].values if "volume" in role_columns else 0.0
    content = prices | {"volume": np.broadcast_to(np.nan_to_num(volume, posinf=0), len(keep))}
    content |= {r: numbers[role_columns[r]].values for r in ticks.QUOTES if r in role_columns}
    used = [column for role, column in role_columns.items() if role in content]
    if (column := role_columns.get("volume")) and _is_rare_volume(column, chosen):
        used.remove(column)
    for column, found in numbers.items():
        if column not in used and not is_row_count(column, found.values):
            content[_unused_name(column.name, content)] = found.values
            if len(rows := np.flatnonzero(found.unreadable & keep)):
                origin.warn(
                    f"{column.name} is left empty where it is text ({origin.listing(rows)})"
                )
    if "adjusted" in role_columns:
        content[ADJUSTED] = numbers[role_columns["adjusted"]].values
    if parsed.when.offsets is not None:
        content[OFFSET] = parsed.when.offsets
    bars = pd.DataFrame(content, index=pd.DatetimeIndex(parsed.when.values, name="time"))
    return bars if keep.all() else bars[keep]


def _is_unlisted(parsed: Parsed, prices: Mapping[str, np.ndarray]) -> np.ndarray:
    """Marks the rows before and after the life of an instrument that is one of several."""
    times = parsed.when.values
    listed = times[parsed.dated & ~np.isnan(list(prices.values())).all(axis=0)]
    is_outside = (times < listed.min()) | (times > listed.max())
    return is_outside & bool(parsed.origin.part)


def _is_rare_volume(column: Column, chosen: roles.Chosen) -> bool:
    """Recognises a volume that also stays under its own heading, by which a feature may name it."""
    is_rare = role_of(column.heading) is None and volume_rank(column.heading) is not None
    return is_rare and "volume" not in chosen


def _prices(found: Mapping[str, np.ndarray], origin: Origin) -> dict[str, np.ndarray]:
    """Returns the four prices, with NaN for a missing one, which some vendors write as zero."""
    given = {
        role: np.where(found[role] == 0, np.nan, found[role])
        for role in PRICE_ROLES
        if role in found
    }
    given = {role: v for role, v in given.items() if role == "close" or not np.isnan(v).all()}
    close = given["close"]
    if 1 < len(given) < 4:
        absent = " or ".join(role for role in PRICE_ROLES if role not in given)
        origin.warn(f"found no {absent}, so the other prices stand in; name it with columns=")
    opening = given.get("open", close)
    others = {
        "open": opening,
        "high": given.get("high", np.maximum(opening, close)),
        "low": given.get("low", np.minimum(opening, close)),
    }
    close_only = np.logical_and.reduce([np.isnan(values) for values in others.values()])
    return {role: np.where(close_only, close, v) for role, v in others.items()} | {"close": close}


def _check_cells(parsed: Parsed, columns: Mapping[str, Column]) -> None:
    """Refuses text in place of a number, except in a row with no price, such as a dividend's."""
    prices = [parsed.numbers[columns[role]].values for role in PRICE_ROLES if role in columns]
    is_bar = np.logical_or.reduce([~np.isnan(values) for values in prices]) | (len(prices) == 1)
    for role, column in columns.items():
        parsed.check_numbers(column, role, is_bar)


def _unused_name(name: str, taken: Mapping[str, object]) -> str:
    candidates = (name if n == 1 else f"{name}_{n}" for n in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)
