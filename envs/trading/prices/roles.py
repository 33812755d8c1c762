"""Finds which column holds what, by its heading or else by its content."""

import datetime
import itertools
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from envs.tables.numbers import parse_number
from envs.tables.table import Column, Table, mostly
from envs.trading.prices.calendar_text import date_length, is_clock, is_timestamp, parse_clock
from envs.trading.prices.times import could_be_numeric_time, has_format
from envs.trading.prices.vocabulary import (
    PRICE_ROLES,
    has_word,
    names_clock,
    ranked_role,
    role_of,
    volume_rank,
)

Chosen = Mapping[str, Column]  # by the user

_FOR_TICKS = '. If they are ticks, pass resample="1min" to make bars of them'
# Places of the open, high, low and close: the usual ones first, for bars too flat to tell.
_ORDERS = [order for order in itertools.permutations(range(4)) if order[0] < order[3]]


def find_time(
    table: Table, chosen: Chosen, date_format: str | None
) -> tuple[Column, Column | None]:
    """Returns the column of dates, and the column of times of day if there is one."""
    dates = chosen.get("date") or chosen.get("time") or _find_dates(table, date_format)
    if "date" in chosen and "time" in chosen:
        return dates, chosen["time"]
    if any(map(_has_time_of_day, dates.sample())):
        return dates, None
    for column in table.columns:
        sample = column.sample()
        if column is not dates and mostly(map(_is_clock, sample)):
            return dates, column
    return dates, next((c for c in table.columns if _is_numeric_clock(c, dates)), None)


def _find_dates(table: Table, date_format: str | None) -> Column:
    def is_date(cell: object) -> bool:
        return is_written_date(cell) or has_format(cell, date_format)

    written = [c for c in table.columns if mostly(map(is_date, c.sample()))]
    counted = [c for c in table.columns if role_of(c.heading) == "time" and _holds_large_numbers(c)]
    if written or not all(map(_could_be_numeric_clock, counted)):
        counted = [column for column in counted if not _could_be_numeric_clock(column)]
    if not (written or counted):
        unnamed = (c for c in table.columns if role_of(c.heading) is None)
        ordered = [c for c in unnamed if _is_ordered_number(c)]
        epochs = [c for c in ordered if np.median(_sampled_numbers(c)) > 1e12]
        # The number of a trade, which comes first, may pass for a time in seconds.
        counted = (epochs if epochs and _counts_rows(ordered[0]) else ordered)[:1]
    if not (written or counted):
        raise table.origin.error(
            'found no column of times; pass date_format, or columns={"time": ...}'
        )

    def merit(column: Column) -> tuple[int, bool]:
        """Ranks a column by how many bars it tells apart: a timestamp, a date, then an expiry."""
        return column.cells.head(1000).nunique(), "clos" not in column.heading.lower()

    return max(written + counted, key=merit)


def is_written_date(cell: object) -> bool:
    if isinstance(cell, str):
        return is_timestamp(cell) and not cell.strip().isdigit()
    return isinstance(cell, datetime.date)


def _has_time_of_day(cell: object) -> bool:
    if isinstance(cell, int | float):
        return abs(cell) >= 1e8 or cell % 1 != 0  # an epoch, or a spreadsheet's fraction of a day
    text = str(cell)
    clock = parse_clock(text[date_length(text) :])
    return clock is not None and clock.nanoseconds != 0


def _is_clock(cell: object) -> bool:
    return (
        is_clock(cell) if isinstance(cell, str) else isinstance(cell, datetime.time | pd.Timedelta)
    )


def _sampled_numbers(column: Column) -> np.ndarray:
    cells = column.sample()
    numbers = [parse_number(cell, ".") if isinstance(cell, str) else cell for cell in cells]
    # A comparison, since np.isfinite refuses a large Python integer.
    found = [n for n in numbers if isinstance(n, int | float | np.number) and -1e300 < n < 1e300]
    return np.array(found if 2 * len(found) > len(cells) else [], float)


def _holds_large_numbers(column: Column) -> bool:
    numbers = _sampled_numbers(column)
    return len(numbers) > 0 and np.abs(numbers).max() > 2400


def _is_ordered_number(column: Column) -> bool:
    numbers = _sampled_numbers(column)
    steps = np.diff(numbers)
    is_ordered = max((steps >= 0).sum(), (steps <= 0).sum()) >= 0.9 * len(steps)
    return is_ordered and mostly(map(could_be_numeric_time, numbers))


def _counts_rows(column: Column) -> bool:
    return mostly(pd.to_numeric(column.cells.head(100), errors="coerce").diff().abs() == 1)


def _could_be_numeric_clock(column: Column) -> bool:
    numbers = _sampled_numbers(column)
    is_time = (numbers % 1 == 0) & (numbers % 100 < 60) & (numbers >= 0) & (numbers <= 240000)
    return len(numbers) > 0 and bool(is_time.all())


def _is_numeric_clock(column: Column, dates: Column) -> bool:
    """Recognises 93000 or 930, by its heading or by its place just after the date."""
    if column is dates or not _could_be_numeric_clock(column):
        return False
    dates_repeat = dates.cells.head(1000).duplicated().mean() > 0.3
    if column.heading:  # "day" or "period" beside daily dates is some other number
        return names_clock(column.heading) or (role_of(column.heading) == "time" and dates_repeat)
    is_midnight = not _sampled_numbers(column).any()
    return column.position == dates.position + 1 and (dates_repeat or is_midnight)


def find_prices(
    table: Table, numbers: Mapping[Column, np.ndarray], chosen: Chosen, *, uncorrected: bool
) -> dict[str, Column]:
    """Finds the prices, "volume" and "adjusted" among `numbers`, which are in time order."""
    roles = {role: column for role, column in chosen.items() if role not in ("date", "time")}
    free = {column: values for column, values in numbers.items() if column not in roles.values()}
    for role in (*PRICE_ROLES, "adjusted"):
        if role not in roles and (column := _by_heading(role, table, free)):
            roles[role] = column
    if "volume" not in roles and (column := _find_volume(free, uncorrected)):
        roles["volume"] = column
    if "close" not in roles and "adjusted" in roles:
        roles["close"] = roles.pop("adjusted")

    if "open" not in chosen and set(roles) >= set(PRICE_ROLES) and not uncorrected:
        roles["open"] = _true_open(table, numbers, roles)

    named = {role: roles[role] for role in PRICE_ROLES if role in roles}
    if len(named) < 4 and "close" not in chosen:
        by_content = find_by_content(numbers)
        if by_content and all(by_content[role] is column for role, column in named.items()):
            if any(column.heading for column in by_content.values()):
                reading = {role: column.name for role, column in by_content.items()}
                table.origin.warn(f"read columns={reading} from their values; pass that to confirm")
            return by_content | roles
    if "close" not in roles:
        others = [column for column in numbers if column not in roles.values()]
        if len(others) != 1 or named:
            names = [column.name for column in table.columns]
            raise table.origin.error(
                f'cannot tell which of {names} is the close; pass columns={{"close": ...}}'
                + _FOR_TICKS
            )
        roles["close"] = others[0]
    return roles


def _by_heading(role: str, table: Table, numbers: Mapping[Column, np.ndarray]) -> Column | None:
    ranks = _ranks(role, numbers)
    best = [column for column in ranks if ranks[column] == min(ranks.values())]
    if [column.heading for column in numbers][:5] == [*PRICE_ROLES, "volume"]:
        best = [c for c in best if c.heading == role] or best  # as `read_bars` has left them
    if any(not np.array_equal(numbers[c], numbers[best[0]], equal_nan=True) for c in best[1:]):
        raise table.origin.error(
            f"the {role} could be any of {[c.name for c in best]}, at positions "
            f'{[c.position for c in best]}; choose with columns={{"{role}": ...}}'
            + (_FOR_TICKS if any(has_word(c.heading, "bid ask") for c in best) else "")
        )
    return best[0] if best else None


def _find_volume(numbers: Mapping[Column, np.ndarray], uncorrected: bool) -> Column | None:
    ranks = {c: rank for c in numbers if (rank := volume_rank(c.heading)) is not None}
    if uncorrected:
        ranks = _ranks("volume", numbers)
    # Exports for currencies have an empty volume beside their tick count.
    return min(ranks, key=lambda c: (not np.nansum(numbers[c]), ranks[c]), default=None)


def _ranks(role: str, columns: Iterable[Column]) -> dict[Column, int]:
    return {c: found[1] for c in columns if (found := ranked_role(c.heading)) and found[0] == role}


def _true_open(table: Table, numbers: Mapping[Column, np.ndarray], roles: Chosen) -> Column:
    """Prefers a column of first prices to an "open" that repeats the previous close."""
    opening, high, low, close = (numbers[roles[role]] for role in PRICE_ROLES)
    if mostly(opening[1:1000] == close[:-1][:999]):
        for column in (c for c in _ranks("open", numbers) if c not in roles.values()):
            first = numbers[column]
            is_inside = mostly(((low <= first) & (first <= high))[:1000])
            if is_inside and ((opening < low) | (opening > high)).any():
                table.origin.warn(
                    f"{roles['open'].name} repeats the previous close, so {column.name} was read "
                    f'as the open; pass columns={{"open": "{column.name}"}} to confirm'
                )
                return column
    return roles["open"]


def find_by_content(numbers: Mapping[Column, np.ndarray]) -> dict[str, Column] | None:
    """Finds four neighbours, of which one is always the highest and one the lowest."""
    columns = list(numbers)
    for first in range(len(columns) - 3):
        group = columns[first : first + 4]
        bars = np.stack([numbers[column][:5000] for column in group], axis=1)
        usable = (bars > 0).all(axis=1)
        bars = bars[usable]
        highest, lowest = bars.max(axis=1), bars.min(axis=1)
        if not len(bars) or np.median(highest / lowest) > 3:
            continue
        for opening, high, low, closing in _ORDERS:
            holds = (bars[:, high] == highest) & (bars[:, low] == lowest)
            if holds.mean() >= 0.9 or (len(bars) > 2 and (~holds).sum() == 1):
                if _follows(bars[:, closing], bars[:, opening]):
                    opening, closing = closing, opening
                order = (opening, high, low, closing)
                roles = {role: group[at] for role, at in zip(PRICE_ROLES, order, strict=True)}
                for column in columns[first + 4 :]:
                    values = numbers[column][:5000][usable]
                    if not mostly((bars[:, low] <= values) & (values <= bars[:, high])):
                        return roles | {"volume": column}  # the first that is not one more price
                return roles
    return None


def _follows(later: np.ndarray, earlier: np.ndarray) -> bool:
    """Returns whether `later` clearly continues from the last bar's `earlier`, as an open does."""
    gaps, reversed_gaps = np.abs(later[1:] - earlier[:-1]), np.abs(earlier[1:] - later[:-1])
    return len(gaps) >= 20 and gaps.mean() < 0.7 * reversed_gaps.mean()
