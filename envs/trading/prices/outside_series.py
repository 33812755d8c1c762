"""Adds outside series, such as fundamentals or macro data, to bars as of their publication."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from envs.tables.table import Origin, Table, mostly
from envs.trading.prices import long_tables
from envs.trading.prices.bars import Prices
from envs.trading.prices.options import Join
from envs.trading.prices.parsing import Parsed, is_row_count, parse_all, warn_of_ignored
from envs.trading.prices.roles import is_written_date
from envs.trading.prices.sources import open_tables
from envs.trading.prices.vocabulary import role_of

_COMMON = ""  # in place of an instrument's name
_NEGATIVE = re.compile(r"^\s*(?:\((\D{0,4}\d[^()]*)\)|([\d.,]*\d)-)\s*$")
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
            if (key := (id(join.source), f"{join.lag}{join.options}")) not in sources:
                sources[key] = _read(join)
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
    return prices._replace(bars=pd.concat([bars, values.set_axis(bars.index)], axis=1))


def _latest_published(
    series: Series, lag: pd.Timedelta, prices: Prices, origin: Origin
) -> np.ndarray:
    """Returns the series' last row that was public by the time of each bar, or else -1."""
    times, written = prices.bars.index, series.written
    local = times if prices.zoned_times is None else prices.zoned_times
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


def _read(join: Join) -> dict[str, Series]:
    options = join.options
    tables = parse_all([(_signed(table), options) for table in open_tables(join.source, options)])
    warn_of_ignored(options, tables, tables[0].origin)
    parts = defaultdict(list)
    for table in tables:
        if not options.columns.keys() & {"date", "time"}:
            _check_dates(table)
        names = long_tables.find_names(table, options, expected=True)
        for name, part in (long_tables.split(table, names) if names else {_COMMON: table}).items():
            parts[name].append(part)
    source = {name: _to_series(own) for name, own in parts.items()}
    _warn_of_short_lag(max(source.values(), key=lambda series: len(series.written)), join.lag)
    return source


def _signed(table: Table) -> Table:
    """Rewrites the (1.5) and 1.5- of accounts as -1.5."""
    columns = [
        replace(column, cells=column.cells.replace(_NEGATIVE, r"-\1\2", regex=True))
        for column in table.columns
    ]
    return replace(table, columns=columns)


def _check_dates(parsed: Parsed) -> None:
    """Refuses to guess the dates, since the wrong ones would leak the future."""
    dates = parsed.time_columns[0]
    written = [c for c in parsed.table.columns if mostly(map(is_written_date, c.sample()))]
    candidates = [column.name for column in dict.fromkeys([dates, *written])]
    advice = 'name the dates from which the lag counts with columns={"date": ...}'
    if len(candidates) > 1:
        raise parsed.origin.error(f"it has dates in {candidates}; {advice}")
    if not written and dates.heading and role_of(dates.heading) != "time":
        raise parsed.origin.error(f"found no column of dates; {advice}")


def _to_series(tables: list[Parsed]) -> Series:
    origin = tables[0].origin
    frame = pd.concat(map(_to_frame, tables)).sort_index(
        level=0, sort_remaining=False, kind="stable"
    )
    times, written = (frame.index.get_level_values(level) for level in (0, 1))
    is_replaced = times.duplicated(keep="last")
    if is_replaced.any() and (frame.groupby(level=0).nunique() > 1).any(axis=None):
        problem = f"several rows have other values for one time, such as {times[is_replaced][0]}"
        if 3 * is_replaced.sum() >= max(len(times), 6):
            raise origin.error(f'{problem}; name their tickers with columns={{"instrument": ...}}')
        origin.warn(f"{problem}; the later row was kept")
    values = frame.ffill().set_axis(times)[~is_replaced]
    return Series(origin, values, written[~is_replaced], tables[0].when.offsets is not None)


def _to_frame(parsed: Parsed) -> pd.DataFrame:
    """Returns the numbers, by their times in UTC and as written."""
    numbers = {c: found.values for c, found in parsed.numbers.items()}
    numbers = {c: values for c, values in numbers.items() if not is_row_count(c, values)}
    names = [column.name for column in numbers]
    if not names or len(set(names)) < len(names):
        raise parsed.origin.error(
            f"it needs columns of numbers with distinct headings, not {names}"
        )
    for column in numbers:
        parsed.check_numbers(column, column.name)
    parsed.check_times(parsed.has_numbers)
    parsed.report_dropped(~parsed.dated, "values")
    times, offsets = parsed.when.values, parsed.when.offsets
    index = pd.MultiIndex.from_arrays([times, times if offsets is None else times + offsets])
    return pd.DataFrame(dict(zip(names, numbers.values(), strict=True)), index)[parsed.dated]


def _warn_of_short_lag(series: Series, lag: pd.Timedelta) -> None:
    written = series.written
    if len(written) > 2 and written.is_month_start.all() and lag < np.diff(written).min():
        Origin(series.origin.name).warn(
            f"its dates are the first days of months or quarters, and a lag of {lag.days} days "
            "ends within them. If a value describes its whole period, it was published later"
        )
