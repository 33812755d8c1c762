"""Reads any number of sources, and joins them into one series of bars."""

import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from envs.tables.table import Origin, mostly
from envs.trading.prices import long_tables, wide_tables
from envs.trading.prices.bars import ADJUSTED, OFFSET, Prices, to_bars
from envs.trading.prices.options import Options
from envs.trading.prices.outside_series import join_series
from envs.trading.prices.parsing import Parsed, parse_all, warn_of_ignored
from envs.trading.prices.resampling import are_ticks, resample_prices
from envs.trading.prices.sources import open_tables
from envs.trading.prices.vocabulary import PRICE_ROLES

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series

LONE = ""  # the name of an instrument that is not one of several
SPLIT_SIZE = np.log(1.2)  # dividends move the adjustment by less
_ASK = "Are they several instruments, for read_panel or for a folder as `data`?"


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
    resample: str | pd.Timedelta | None = None,
    join: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
) -> pd.DataFrame:
    """Reads one instrument's prices, finding the layout from the content.

    Args:
        source: a path, a glob, a frame or a series, or a list of these.
        adjust: scale the prices by the adjusted close.
        columns: a heading, or a position from 0, for any of date, time, open, high, low, close,
            volume, adjusted, bid, ask and instrument.
        dayfirst: whether 01/02/2024 is in February. Needed only if no date settles it.
        date_format: a `strptime` format, for times that are not recognised.
        decimal: the decimal mark. Needed only if no number settles it.
        impossible: what to do with a bar whose prices lie outside its own range. By default,
            a few that are slightly outside are widened, and any others raise.
        sheet: which sheet of a workbook, if several hold something.
        encoding: that of a text file, such as "cp1251". Needed only if it is misread.
        resample: the length of the bars to make of ticks, trades or shorter bars, such as "1min".
        join: outside series to add as columns, each as a mapping with its `source`, and the `lag`
            from a value's date to its publication, such as "45D".

    Returns:
        A frame with an ascending, unique index of times, and float columns open, high, low, close
        and volume, followed by the source's other numeric columns. Times with an offset are in UTC.

    Raises:
        ValueError: the data is unreadable or ambiguous. The message names the line or the override.
    """
    given: dict[str, Any] = {"columns": columns or {}, "resample": resample, "join": join}
    given |= {"dayfirst": dayfirst, "date_format": date_format, "decimal": decimal}
    options = Options(adjust, impossible=impossible, sheet=sheet, encoding=encoding, **given)
    return resample_and_join({LONE: read_prices(source, options)}, {LONE: options})[LONE].bars


def read_prices(source: Any, options: Options, name: str = LONE) -> Prices:
    """Reads one instrument's rows, which are yet to be resampled and joined."""
    tables = parse_source(source, options, name)
    for table in tables:
        _check_one_instrument(table, options)
    return to_prices(tables, options)


def parse_source(source: Any, options: Options, name: str = LONE) -> list[Parsed]:
    parsed = parse_all([(table, options) for table in open_tables(source, options, name)])
    warn_of_ignored(options, parsed, _origin_of(parsed))
    return parsed


def to_prices(tables: Sequence[Parsed], options: Options) -> Prices:
    """Puts one instrument's tables together, and keeps what the frame of bars leaves out."""
    origin = _origin_of(tables)
    pieces = [to_bars(table, options) for table in tables]
    if len({OFFSET in piece for piece in pieces}) > 1:
        origin.warn("some times had an offset and are now in UTC, while others are as written")
    if options.resample and all(map(are_ticks, pieces)):
        bars = _ticks_in_time_order(pieces, origin)
    else:
        bars = _in_time_order(pd.concat(pieces) if len(pieces) > 1 else pieces[0], origin)
    adjusted = bars[ADJUSTED].to_numpy() if ADJUSTED in bars and not options.adjust else None
    bars = _apply_adjustment(bars, origin, bool(options.adjust))
    if OFFSET not in bars:
        return Prices(bars, None, adjusted)
    zoned_times = pd.DatetimeIndex(bars.index + bars.pop(OFFSET).fillna(pd.Timedelta(0)))
    return Prices(bars, zoned_times, adjusted)


def resample_and_join(
    read: Mapping[str, Prices], options: Mapping[str, Options]
) -> dict[str, Prices]:
    """Applies each instrument's `resample`, and then its `join`."""
    resampled = {
        name: resample_prices(prices, period, name)
        if (period := options[name].resample)
        else prices
        for name, prices in read.items()
    }
    return join_series(resampled, {name: options[name].join for name in read})


def _origin_of(tables: Sequence[Parsed]) -> Origin:
    first = tables[0].origin
    others = f" and {len(tables) - 1} more" if len(tables) > 1 else ""
    return Origin(first.name + others, part=first.part)


def _check_one_instrument(parsed: Parsed, options: Options) -> None:
    advice = "read it with read_panel, or give it as the whole of `data`"
    if names := long_tables.find_names(parsed, options):
        found = names.cells.dropna().unique()
        raise parsed.origin.error(
            f"it holds {len(found)} instruments, such as {found[0]} and {found[1]}; {advice}"
        )
    if not options.uncorrected and (parts := list(wide_tables.split(parsed, options))):
        raise parsed.origin.error(
            f"it holds {len(parts)} instruments, so the close could be any of "
            f"{', '.join(parts[:5])}{' and more' * (len(parts) > 5)}; {advice}, or choose one "
            'with columns={"close": ...}'
        )


def _ticks_in_time_order(pieces: list[pd.DataFrame], origin: Origin) -> pd.DataFrame:
    """Keeps the ticks that share a time, unless they are in files that overlap."""
    pieces = [piece[:: -1 if piece.index[0] > piece.index[-1] else 1] for piece in pieces]
    pieces = sorted((p.sort_index(kind="stable") for p in pieces), key=lambda p: p.index[0])
    for at, (earlier, later) in enumerate(itertools.pairwise(list(pieces))):
        if earlier.index[-1] > later.index[0]:
            overlap = earlier[later.index[0] : later.index[-1]]
            if len(overlap) and not mostly(_ticks_of(overlap).isin(_ticks_of(later))):
                raise origin.error(f"they overlap from {later.index[0]}, with other prices. {_ASK}")
            origin.warn(
                f"dropped {len(overlap):,} ticks that two files have, from {later.index[0]}"
            )
            pieces[at] = earlier.drop(overlap.index)
    return pd.concat(pieces).sort_index(kind="stable")


def _ticks_of(bars: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([bars.index, bars["close"]])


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
            f"{conflicts:,} of {len(bars):,} rows share their time with another price. {_ASK} "
            'Are they ticks, for resample="1min"? Or is the time of day in a column to name with '
            'columns={"date": ..., "time": ...}?'
        )
    count = f"{replaced.sum():,} row{'s' * int(replaced.sum() > 1)}"
    first = bars.index[replaced][0]
    advice = '. If they are trades, resample="1min" counts them all' if are_ticks(bars) else ""
    origin.warn(
        f"dropped {count} with a duplicate time, first at {first}; the later row was kept{advice}"
    )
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
