"""Runs the stages that lead from a source to bars."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

import pandas as pd

from envs.tables.table import NoData, Origin, Table, TableError, merged_warnings
from envs.trading.prices import bars, events, instruments, joins, roles, sources, tables
from envs.trading.prices.bars import Prices
from envs.trading.prices.instruments import Rows
from envs.trading.prices.options import AdjustedFor, Options, Returns
from envs.trading.prices.roles import OptionsFor

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series
T = TypeVar("T")

LONE = ""  # the name of an instrument that is not one of several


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
    returns: Returns | None = None,
    adjusted_for: AdjustedFor | None = None,
) -> pd.DataFrame:
    """Reads one instrument's prices, finding the layout from the content.

    Args:
        source: a path, a glob, a frame or a series, or a list of these.
        adjust: scale the prices and volumes for dividends and splits.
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
        returns: that the table holds returns, of which 1% is 1 in "percent", 0.01 in "fraction"
            and 1.01 in "relative". They are compounded from 100. False says that it holds prices.
        adjusted_for: which of the listed events the prices include, for `adjust`: "nothing",
            "splits" or "all". Needed only if the prices do not show it.

    Returns:
        A frame with an ascending, unique index of times, and float columns open, high, low, close
        and volume, followed by the source's other numeric columns. Times with an offset are in UTC.

    Raises:
        ValueError: the data is unreadable or ambiguous. The message names the line or the override.
    """
    arguments = dict(locals())
    return _read_frames(arguments.pop("source"), arguments, several=False)[LONE]


def read_panel(
    source: Source | Sequence[Source] | Mapping[Any, Source | Sequence[Source]], **overrides: Any
) -> dict[str, pd.DataFrame]:
    """Reads the prices of several instruments, finding the layout from the content.

    Args:
        source: a wide table of closes; a long table with a column of names; a table whose columns
            have two levels, or headings such as AAPL.Close; a folder with a file for each
            instrument; or a mapping from names to what `read_bars` takes. A table is a path, a
            glob, a frame, or a list of these.
        overrides: those of `read_bars`. `columns={"instrument": ...}` gives the column of names.

    Returns:
        Each instrument's own bars by its name, as `read_bars` gives them. One with no prices is
        left out, with a warning.

    Raises:
        ValueError: the data is unreadable or ambiguous. The message names the instrument and the
            line, or the override.
    """
    return _read_frames(source, overrides, several=True)


def read_rows(
    source: Any, options_for: OptionsFor, *, several: bool | None, name: str = LONE
) -> dict[str, Rows]:
    """Runs stages 1 to 4. `several` is as for `find_roles`, and `name` is a lone instrument's."""
    folder = sources.list_folder(source) if several is not False else {}

    def read_tables(part: str) -> list[Table]:
        files = sources.open_files(folder.get(part, source))
        return [tables.to_table(file, options_for(part), part) for file in files]

    found = itertools.chain(*read_each(folder or [name], read_tables).values())
    pieces = roles.find_roles(list(found), options_for, several=several)
    rows = read_each(list(pieces), lambda n: instruments.gather(pieces.pop(n), options_for(n)))
    if rows.keys() <= folder.keys():
        _warn_if_consecutive(rows, source)
    return rows


def to_prices(
    read: Mapping[str, Rows], options_for: OptionsFor, *, as_written: bool = False
) -> dict[str, Prices]:
    """Runs stages 5 and 6. Prices that are to stay `as_written` need no events."""
    prices, is_stated = {}, False
    for name, rows in read.items():
        options = options_for(name)
        if as_written and not options.adjust:
            found = events.Events.none(len(rows.bars))
            events.warn_of_splits(rows)
        else:
            found = events.find_events(rows, options)
            is_stated |= events.are_stated(rows, options)
        prices[name] = bars.to_bars(rows, found, options)
    if not is_stated and any(options_for(name).adjusted_for for name in read):
        Origin("").warn("adjusted_for has no effect, since there are no events to book")
    return joins.join_series(prices, {name: options_for(name).join for name in read})


def read_each(names: Iterable[str], read: Callable[[str], T]) -> dict[str, T]:
    """Leaves out the instruments that have no prices, unless none has any."""
    found, empty = {}, {}
    for name in names:
        try:
            found[name] = read(name)
        except NoData as error:
            empty[name] = error
    if not found:
        raise next(iter(empty.values()), TableError("there are no instruments to read"))
    for name, reason in empty.items():
        dataclasses.replace(reason.origin, part=name).warn(f"it was left out: {reason.problem}")
    return found


def _read_frames(
    source: Any, overrides: Mapping[str, Any], *, several: bool
) -> dict[str, pd.DataFrame]:
    options = Options(**{key: value for key, value in overrides.items() if value is not None})

    def read_one(name: str) -> Rows:
        return read_rows(named[name], lambda _: options, several=False, name=name)[name]

    with merged_warnings():
        if several and isinstance(source, Mapping):
            named = {str(name): own for name, own in source.items()}
            rows = read_each(named, read_one)
        else:
            rows = read_rows(source, lambda _: options, several=several)
        read = to_prices(rows, lambda _: options, as_written=True)
        return {name: _as_frame(prices, options) for name, prices in read.items()}


def _as_frame(prices: Prices, options: Options) -> pd.DataFrame:
    """Returns the bars with all that it takes to trade them as their source would be traded."""
    frame = prices.bars
    if prices.notes:
        frame.attrs = {tables.NOTES: dict(prices.notes)}
    for reason in set(prices.notes.get("early_columns", {}).values()) if options.join else ():
        prices.origin.warn(
            f"join: {reason}. If a value describes its whole period, it was published later"
        )
    return frame


def _warn_if_consecutive(read: Mapping[str, Rows], folder: Any) -> None:
    spans = sorted((rows.bars.index[0], rows.bars.index[-1]) for rows in read.values())
    if len(spans) > 1 and all(one[1] < other[0] for one, other in itertools.pairwise(spans)):
        Origin(str(folder)).warn(
            "each file was read as an instrument, but no two share any time. If they are parts of "
            f"one, name them with a glob, as in {Path(folder) / '*'}"
        )
