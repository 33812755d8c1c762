"""Reads any number of sources, and joins them into one series of bars."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from envs.tables.table import Origin, Table
from envs.trading.prices.bars import ADJUSTED, OFFSET, Piece, to_bars
from envs.trading.prices.options import Options
from envs.trading.prices.sources import open_tables
from envs.trading.prices.times import AmbiguousDates
from envs.trading.prices.vocabulary import PRICE_ROLES

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series

SPLIT_SIZE = np.log(1.2)  # dividends move the adjustment by less


class Prices(NamedTuple):
    """Holds the bars, and what else their source said about them."""

    bars: pd.DataFrame
    zoned_times: pd.DatetimeIndex | None = None  # as they were written, if that was with offsets
    adjusted_close: np.ndarray | None = None  # if there is one that the bars are not scaled by


def read_bars(
    source: Source | Sequence[Source],
    *,
    adjust: bool = False,
    columns: Mapping[str, str | int] | None = None,
    dayfirst: bool | None = None,
    date_format: str | None = None,
    decimal: Literal[".", ","] | None = None,
    impossible: Literal["raise", "drop", "widen"] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Reads one instrument's prices, finding the layout from the content.

    Args:
        source: a path, a glob, a frame or a series, or a list of these.
        adjust: scale the prices by the adjusted close.
        columns: a heading, or a position from 0, for any of date, time, open, high, low, close,
            volume and adjusted.
        dayfirst: whether 01/02/2024 is in February. Needed only if no date settles it.
        date_format: a `strptime` format, for times that are not recognised.
        decimal: the decimal mark. Needed only if no number settles it.
        impossible: what to do with a bar whose prices lie outside its own range. By default,
            a few that are slightly outside are widened, and any others raise.
        sheet: which sheet of a workbook, if several hold something.
        encoding: that of a text file, such as "cp1251". Needed only if it is misread.

    Returns:
        A frame with an ascending, unique index of times, and float columns open, high, low, close
        and volume, followed by the source's other numeric columns. Times with an offset are in UTC.

    Raises:
        ValueError: the data is unreadable or ambiguous. The message names the line or the override.
    """
    roles: Any = columns or {}
    options = Options(adjust, roles, dayfirst, date_format, decimal, impossible, sheet, encoding)
    return read_prices(source, options).bars


def read_prices(source: Source | Sequence[Source], options: Options) -> Prices:
    """Reads the sources as `read_bars` does, and keeps what its frame leaves out."""
    tables = list(open_tables(source, options))
    others = f" and {len(tables) - 1} more" if len(tables) > 1 else ""
    origin = Origin(tables[0].origin.name + others)
    pieces = _read_all(tables, options)
    _warn_of_ignored(options, pieces, origin)
    if len({OFFSET in piece.bars for piece in pieces}) > 1:
        origin.warn("some times had an offset and are now in UTC, while others are as written")
    bars = pd.concat([piece.bars for piece in pieces]) if len(pieces) > 1 else pieces[0].bars
    bars = _in_time_order(bars, origin)
    adjusted = bars[ADJUSTED].to_numpy() if ADJUSTED in bars and not options.adjust else None
    bars = _apply_adjustment(bars, origin, bool(options.adjust))
    if OFFSET not in bars:
        return Prices(bars, None, adjusted)
    zoned_times = pd.DatetimeIndex(bars.index + bars.pop(OFFSET).fillna(pd.Timedelta(0)))
    return Prices(bars, zoned_times, adjusted)


def _warn_of_ignored(options: Options, pieces: list[Piece], origin: Origin) -> None:
    for name, reason in pieces[0].ignored.items():
        if getattr(options, name) is not None and all(name in piece.ignored for piece in pieces):
            origin.warn(f"{name} has no effect, since {reason}")


def _read_all(tables: list[Table], options: Options) -> list[Piece]:
    """Turns each table into bars.

    A file whose dates settle their order also settles it for the files beside it.
    """
    pieces: dict[int, Piece] = {}
    for index, table in enumerate(tables):
        try:
            pieces[index] = to_bars(table, options)
        except AmbiguousDates:
            continue
    orders = {piece.dayfirst for piece in pieces.values()} - {None}
    if len(orders) == 1:
        options = dataclasses.replace(options, dayfirst=orders.pop())
    return [pieces.get(index) or to_bars(table, options) for index, table in enumerate(tables)]


def _in_time_order(bars: pd.DataFrame, origin: Origin) -> pd.DataFrame:
    if not bars.index.is_monotonic_increasing:
        bars = bars.sort_index(kind="stable")
    times, close = bars.index.to_numpy(), bars["close"].to_numpy()
    replaced = np.append(times[:-1] == times[1:], False)
    if not replaced.any():
        return bars
    conflicts = (replaced[:-1] & (close[:-1] != close[1:])).sum()
    if conflicts > max(10, len(bars) / 3):
        raise origin.error(
            f"{conflicts:,} of {len(bars):,} rows share their time with another price. Is this "
            'several instruments, or is the time of day in a column to name with columns={"date": '
            '..., "time": ...}?'
        )
    count = f"{replaced.sum():,} row{'s' * int(replaced.sum() > 1)}"
    first = bars.index[replaced][0]
    origin.warn(f"dropped {count} with a duplicate time, first at {first}; the later row was kept")
    return bars[~replaced]


def _apply_adjustment(bars: pd.DataFrame, origin: Origin, adjust: bool) -> pd.DataFrame:
    if ADJUSTED not in bars:
        if adjust:
            raise origin.error('found no adjusted close; name it with columns={"adjusted": ...}')
        return bars
    factor = bars.pop(ADJUSTED) / bars["close"]
    known = np.isfinite(factor) & (factor > 0)
    if adjust:
        if not known.all():
            raise origin.error(f"cannot adjust: no adjusted close at {bars.index[~known][0]}")
        return bars.assign(**{role: bars[role] * factor for role in PRICE_ROLES})

    jumps, corrections = (np.log(values[known]).diff() for values in (bars["close"], factor))
    splits = jumps.index[
        (corrections.abs() > SPLIT_SIZE) & ((jumps + corrections).abs() < jumps.abs())
    ]
    if len(splits):
        origin.warn(
            f"the close jumps at {splits[0]} but the adjusted close does not, as at a stock split "
            f"({len(splits)} in all); pass adjust=True to trade on adjusted prices"
        )
    return bars
