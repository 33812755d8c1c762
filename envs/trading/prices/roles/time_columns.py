"""Finds the columns that hold a table's times."""

import datetime
from collections.abc import Mapping

import numpy as np
import pandas as pd

from envs.tables.numbers import parse_number
from envs.tables.table import Column, Table, mostly
from envs.trading.prices.notation.dates import date_length, is_clock, is_timestamp, parse_clock
from envs.trading.prices.notation.headings import (
    name_rank,
    names_clock,
    names_ex_date,
    other_role,
    role_of,
)
from envs.trading.prices.notation.times import could_be_numeric_time, has_format


def find_time(table: Table, chosen: Mapping[str, Column], date_format: str | None) -> list[Column]:
    """Returns the column of dates, and then the column of times of day if there is one."""
    dates = chosen.get("date") or chosen.get("time") or _find_dates(table, date_format)
    if "date" in chosen and "time" in chosen:
        return [dates, chosen["time"]]
    if any(map(_has_time_of_day, dates.sample)):
        return [dates]
    others = [c for c in table.columns if c is not dates and not other_role(c.heading)]
    clocks = [c for c in others if not c.is_numeric and mostly(map(_is_clock, c.sample))]
    return [dates, *(clocks or [c for c in others if _is_numeric_clock(c, dates)])[:1]]


def _find_dates(table: Table, date_format: str | None) -> Column:
    def is_date(cell: object) -> bool:
        return is_written_date(cell) or has_format(cell, date_format)

    written = [c for c in table.columns if not c.is_numeric and mostly(map(is_date, c.sample))]
    headed = (c for c in table.columns if role_of(c.heading) == "time" and c not in written)
    numeric = [column for column in headed if _holds_large_numbers(column)]
    if written or not all(map(_could_be_numeric_clock, numeric)):
        numeric = [column for column in numeric if not _could_be_numeric_clock(column)]
    if not (written or numeric):
        unnamed = (c for c in table.columns if role_of(c.heading) is None)
        ordered = [c for c in unnamed if name_rank(c.heading) is None and _is_ordered_number(c)]
        epochs = [c for c in ordered if np.median(_sampled_numbers(c)) > 1e12]
        # The number of a trade, which comes first, may pass for a time in seconds.
        numeric = (epochs if epochs and _counts_rows(ordered[0]) else ordered)[:1]
    if not (written or numeric):
        raise table.origin.error(
            'found no column of times; pass date_format, or columns={"time": ...}'
        )

    lacks_prices = not any(role_of(column.heading) == "close" for column in table.columns)

    def merit(column: Column) -> tuple[bool, int, bool]:
        """Ranks a dividend's ex-date first, and then by how many bars a column tells apart."""
        distinct, heading = column.cells.head(1000).nunique(), column.heading
        return names_ex_date(heading) and lacks_prices, distinct, "clos" not in heading.lower()

    return max(found, key=merit) if len(found := written + numeric) > 1 else found[0]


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
    cells = column.sample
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
    is_placed = role_of(column.heading) == "time" or not column.heading
    if not (is_placed and _could_be_numeric_clock(column)):
        return False
    dates_repeat = dates.cells.head(1000).duplicated().mean() > 0.3
    if column.heading:  # "day" or "period" beside daily dates is some other number
        return names_clock(column.heading) or dates_repeat
    is_midnight = not _sampled_numbers(column).any()
    return column.position == dates.position + 1 and (dates_repeat or is_midnight)
