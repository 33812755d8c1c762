"""Adds outside series, such as fundamentals or macro data, to bars as of their publication."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from envs.tables.numbers import Numbers, to_numbers
from envs.tables.table import Column, Origin, mostly
from envs.trading.prices import roles
from envs.trading.prices.bars import Prices
from envs.trading.prices.notation.headings import role_of
from envs.trading.prices.notation.vendors import NO_RETURN
from envs.trading.prices.options import Join, Options
from envs.trading.prices.roles.pieces import Piece
from envs.trading.prices.roles.time_columns import is_written_date
from envs.trading.prices.sources import FRAME, open_files, stem
from envs.trading.prices.tables import to_table

_COMMON = ""  # in place of an instrument's name
_DAY = pd.Timedelta(days=1)


class Series(NamedTuple):
    """Holds the values of one source, for one instrument or for all."""

    origin: Origin
    values: pd.DataFrame  # the latest of each column, by ascending time
    written: pd.DatetimeIndex  # those times on their own clock
    is_zoned: bool


def join_series(
    read: Mapping[str, Prices], joins: Mapping[str, Sequence[Join]]
) -> dict[str, Prices]:
    """Returns the prices with the columns of each instrument's joins. A source is read once."""
    joined = dict(read)
    sources: dict[tuple[int, str], dict[str, Series]] = {}
    unmatched = set()
    for name, own in joins.items():
        for join in own:
            if (key := (id(join.source), f"{join.name}{join.options}")) not in sources:
                sources[key] = _read(join, joins)
                unmatched.add(key)
            if not name or sources[key].keys() & {name, _COMMON}:
                unmatched.discard(key)
            joined[name] = _joined(joined[name], name, sources[key], join.lag)
    for name, series in (next(iter(sources[key].items())) for key in unmatched):
        raise Origin(series.origin.name).error(
            f"none of its names, such as {name}, is that of an instrument. If its values are for "
            "all of them, remove the column of names"
        )
    return joined


def read_numbers(source: Any, options: Options | None = None) -> pd.DataFrame:
    """Reads a wide table by time, or a long one with one value for each time and instrument."""
    options, frames = options or Options(), []
    tables = [to_table(file, options) for file in open_files(source)]
    for whole in roles.parse(tables, lambda _: options):
        _check_dates(whole)
        pieces = roles.long.split(whole, options, expected=True)
        each = {name: _to_frame(piece) for name, piece in (pieces or {_COMMON: whole}).items()}
        if pieces and any(own.shape[1] > 1 or own.index.has_duplicates for own in each.values()):
            raise whole.origin.error("a long table needs one value for each time and instrument")
        frame = pd.concat(each, axis=1).droplevel(1 if pieces else 0, axis=1)
        times, written = (frame.index.get_level_values(level) for level in (0, 1))
        is_zoned = whole.times.offsets is not None and not written.is_normalized
        frames.append(frame.set_axis(times.tz_localize("UTC") if is_zoned else written))
    return pd.concat(frames).sort_index(kind="stable")


def _joined(prices: Prices, name: str, source: Mapping[str, Series], lag: pd.Timedelta) -> Prices:
    bars, first = prices.bars, next(iter(source.values()))
    origin = Origin(first.origin.name, part=name)
    if not name and len(source) > 1:
        raise origin.error(
            f"it has values for {len(source)} instruments, and the bars have no name to choose by; "
            "give them as a mapping from their name"
        )
    headings = first.values.columns
    for heading in headings.intersection(bars.columns):
        raise origin.error(f"the bars already have a column {heading!r}; rename one of the two")
    series = source.get(name, source.get(_COMMON)) if name else first
    if series is None:
        origin.warn("it has no rows for this instrument, whose columns are left empty")
        values = pd.DataFrame(np.nan, bars.index, headings)
    else:
        rows = _latest_published(series, lag, prices, origin)
        if rows[-1] < 0:
            origin.warn("its first value was published after the last bar")
        values = series.values.reset_index(drop=True).reindex(rows, columns=headings)
    notes = dict(prices.notes)
    if series and (reason := _describe_short_lag(series, lag)):
        notes["early_columns"] = notes.get("early_columns", {}) | dict.fromkeys(headings, reason)
    return replace(prices, bars=pd.concat([bars, values.set_axis(bars.index)], axis=1), notes=notes)


def _latest_published(
    series: Series, lag: pd.Timedelta, prices: Prices, origin: Origin
) -> np.ndarray:
    """Returns the series' last row that was public by the time of each bar, or else -1."""
    times, written = prices.bars.index, series.written
    local = prices.local_times
    # Midnight stands for an unknown time of day, unless the series has several values in a day.
    is_date = (written == written.normalize()) & (not mostly(np.diff(written) < _DAY / 2))
    has_zone, has_clock = prices.zoned_times is not None, not is_date.all()
    is_unclear = not has_zone if series.is_zoned else not local.equals(times)
    if has_clock and is_unclear and not local.is_normalized:
        one, other = ("the bars'", "its") if has_zone else ("its", "the bars'")
        raise origin.error(
            f"{one} times have a zone and {other} do not, so they cannot be lined up; "
            "give both a zone"
        )
    in_utc = has_clock and has_zone and series.is_zoned
    clock, published = (times, series.values.index + lag) if in_utc else (local, written + lag)
    if not local.is_normalized:
        published = published.where(~is_date, published + _DAY)
    return np.searchsorted(np.maximum.accumulate(published.to_numpy()), clock, side="right") - 1


def _read(join: Join, names: Collection[str]) -> dict[str, Series]:
    """Returns the values by the instrument that they are of, or under `_COMMON`."""
    options = join.options
    tables = [to_table(file, options) for file in open_files(join.source)]
    parts = defaultdict(list)
    for whole in roles.parse(tables, lambda _: options):
        if not options.columns.keys() & {"date", "time"}:
            _check_dates(whole)
        by_row = roles.long.split(whole, options, expected=True)
        by_column = {} if by_row else _by_heading(whole, names, join)
        if join.name and not by_column:
            whole.origin.warn("name has no effect, since its headings are not the instruments'")
        for name, piece in (by_row or by_column or {_COMMON: whole}).items():
            parts[name].append(piece)
    return {name: _to_series(own) for name, own in parts.items()}


def _by_heading(whole: Piece, names: Collection[str], join: Join) -> dict[str, Piece]:
    """Splits a wide table whose headings, on one of two levels or alone, are the instruments'."""
    known = {name.casefold(): name for name in names if name}
    file = whole.origin.name
    default = join.name or ("value" if file == FRAME else stem(file))
    own: dict[str, dict[Column, Numbers]] = defaultdict(dict)
    others = []
    has_levels = file == FRAME or all(len(c.levels) == 2 and all(c.levels) for c in whole.numbers)
    for column in whole.other_columns:
        labels = [column.heading, *column.levels]
        if name := next((known[h.casefold()] for h in labels if h.casefold() in known), None):
            fields = [h for h in column.levels if h and h.casefold() not in known and has_levels]
            numbers = whole.numbers.get(column) or to_numbers(column.cells, whole.table.decimal)
            own[name][replace(column, heading=[*fields, default][0])] = numbers
        else:
            others.append(column.name)
    if 2 * len(own) <= min(len(known), len(own) + len(others)):
        return {}
    if others:
        whole.origin.warn(f"left out {', '.join(others[:10])}, which are not among the instruments")
    return {name: replace(whole.named(name), numbers=numbers) for name, numbers in own.items()}


def _check_dates(piece: Piece) -> None:
    """Refuses to guess the dates, since the wrong ones would leak the future."""
    dates = piece.time_columns[0]
    written = [c for c in piece.table.columns if mostly(map(is_written_date, c.sample))]
    candidates = [column.name for column in dict.fromkeys([dates, *written])]
    advice = 'name the dates from which the lag counts with columns={"date": ...}'
    if len(candidates) > 1:
        raise piece.origin.error(f"it has dates in {candidates}; {advice}")
    if not written and dates.heading and role_of(dates.heading) != "time":
        raise piece.origin.error(f"found no column of dates; {advice}, and their date_format")


def _to_series(tables: list[Piece]) -> Series:
    origin = tables[0].origin
    frame = pd.concat(map(_to_frame, tables))
    frame = frame.sort_index(level=0, sort_remaining=False, kind="stable")
    times, written = (frame.index.get_level_values(level) for level in (0, 1))
    is_replaced = times.duplicated(keep="last")
    if is_replaced.any() and (frame.groupby(level=0).nunique() > 1).any(axis=None):
        problem = f"several rows have other values for one time, such as {times[is_replaced][0]}"
        if 3 * is_replaced.sum() >= max(len(times), 6):
            raise origin.error(f'{problem}; name their tickers with columns={{"instrument": ...}}')
        origin.warn(f"{problem}; the later row was kept")
    values = frame.ffill().set_axis(times)[~is_replaced]
    return Series(origin, values, written[~is_replaced], tables[0].times.offsets is not None)


def _to_frame(piece: Piece) -> pd.DataFrame:
    """Returns the numbers, by their times in UTC and as written."""
    numbers = {c: found.values for c, found in piece.numbers.items()}
    names = [column.name for column in numbers]
    if not names or len(set(names)) < len(names):
        raise piece.origin.error(f"it needs columns of numbers with distinct headings, not {names}")
    for column in numbers:
        piece.check_numbers(column, column.name)
    piece.check_times(piece.has_numbers)
    piece.report_dropped(~piece.dated, "values")
    index = pd.MultiIndex.from_arrays([piece.times.values, piece.times.local])
    frame = pd.DataFrame(dict(zip(names, numbers.values(), strict=True)), index)[piece.dated]
    return frame.mask(frame == NO_RETURN["percent"][0])


def _describe_short_lag(series: Series, lag: pd.Timedelta) -> str | None:
    written, gaps = series.written, np.diff(series.written)
    if not len(gaps) or not written.is_month_start.all():
        return None
    if lag + _DAY >= gaps[gaps < 1.2 * gaps.min()].max():  # by the close of the period's last day
        return None
    return f"its dates begin months or quarters, and a lag of {lag.days} days ends within them"
