"""Splits a table whose rows are of several instruments, told apart by a column of their names."""

import numpy as np
import pandas as pd

from envs.tables.table import Column
from envs.trading.prices.options import Options
from envs.trading.prices.parsing import Parsed, is_row_count, name_columns
from envs.trading.prices.vocabulary import plain, role_of

_SYMBOL_HEADINGS = {"symbol", "ticker", "tic", "instrument", "pair", "stock"}
_SURE_HEADINGS = _SYMBOL_HEADINGS | {"name", "code", "permno"}
_SIDES = {"buy", "sell", "b", "s", "bid", "ask"}


def find_names(parsed: Parsed, options: Options, *, expected: bool = False) -> Column | None:
    """Returns the column that tells several instruments apart, if there is one.

    One instrument may be renamed or rolled over, so they must trade side by side, unless names are
    `expected`. Then a column with a single name will do.
    """
    headed = name_columns(parsed.table, options)
    texts = [
        column
        for column in parsed.table.columns
        if column not in (*headed, *parsed.time_columns)
        and not (pd.api.types.is_numeric_dtype(column.cells) or role_of(column.heading))
    ]
    if not (headed or texts):
        return None
    is_data = parsed.dated & parsed.has_numbers
    times = parsed.when.values[is_data]
    repeats = len(times) - len(pd.unique(times))
    often_repeat = 3 * repeats >= max(len(times), 6)

    def tells_apart(column: Column) -> bool:
        heading, is_headed = plain(column.heading), column in headed
        # Ticks of several instruments need never share a time.
        may_be_ticks = bool(options.resample) and (is_headed or not heading)
        if not (is_headed or often_repeat or may_be_ticks):
            return False
        codes, names = column.cells[is_data].factorize()
        if len(names) < 2 or not (is_headed or {plain(str(n)) for n in names[:9]} - _SIDES):
            return False
        rows = pd.DataFrame({"name": codes, "time": times})[codes >= 0]
        if is_headed and ("instrument" in options.columns or (expected and heading != "id")):
            return True
        if heading in _SURE_HEADINGS:
            may_overlap = may_be_ticks or heading in _SYMBOL_HEADINGS
            return repeats > 0 or (may_overlap and _overlap_in_time(rows))
        if 2 * len(names) > len(rows):  # such as the numbers of trades
            return False
        if may_be_ticks:
            return _overlap_in_time(rows)
        return (expected or often_repeat) if is_headed else not rows.duplicated().any()

    single = (column for column in headed if expected and column.cells.nunique() == 1)
    return next(filter(tells_apart, headed + texts), None) or next(single, None)


def split(parsed: Parsed, names: Column) -> dict[str, Parsed]:
    """Returns each name's rows, in the order in which the names first appear."""
    codes, distinct = names.cells.factorize()
    # " AAPL" and "AAPL" are one name. The last is that of an empty cell, whose code is -1.
    merged, labels = pd.factorize(np.array([*map(_as_name, distinct), ""], object))
    codes = merged[codes]
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.searchsorted(codes[order], range(1, len(labels))))
    numbers = parsed.numbers.items()
    parsed = parsed.with_numbers(
        {c: found for c, found in numbers if c is not names and not is_row_count(c, found.values)}
    )
    parts = {name: parsed.named(name).take(rows) for name, rows in zip(labels, groups, strict=True)}
    nameless = parts.pop("")
    for row in np.flatnonzero(nameless.dated & nameless.has_numbers)[:1]:
        raise nameless.origin.error(f"its {names.name} is empty, so it is of no instrument", row)
    nameless.report_dropped(~nameless.dated)
    return parts


def _as_name(cell: object) -> str:
    """Writes 10001 for 10001.0, which is what a gap in its column makes of it."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _overlap_in_time(rows: pd.DataFrame) -> bool:
    spans = rows.groupby("name")["time"].agg(["min", "max"]).sort_values("min")
    return bool((spans["min"].to_numpy()[1:] < spans["max"].to_numpy()[:-1]).any())
