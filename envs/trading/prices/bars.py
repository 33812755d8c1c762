"""Turns one table into bars, and accounts for every row."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from envs.tables.numbers import Numbers, is_number, to_numbers
from envs.tables.table import FOOTER_ROWS, Column, Origin, Table
from envs.trading.prices import ranges, roles, single_instrument, times
from envs.trading.prices.options import Options
from envs.trading.prices.vocabulary import PRICE_ROLES, role_of, volume_rank

# Columns for the reader's own use, under names that no file has.
ADJUSTED, OFFSET = "\0adjusted", "\0offset"


class Piece(NamedTuple):
    """Holds the bars of one table, and how its dates were written."""

    bars: pd.DataFrame  # in the table's order, so with any duplicates
    dayfirst: bool | None
    ignored: dict[str, str]  # the options that cannot affect this table, each with the reason


def to_bars(table: Table, options: Options) -> Piece:
    origin = table.origin
    chosen: roles.Chosen = {role: table.find(key) for role, key in options.columns.items()}
    dates, clocks = roles.find_time(table, chosen, options.date_format)
    clock_cells = clocks.cells if clocks else None
    if options.date_format and dates.cells.dtype.kind != "M":
        when = times.with_format(dates.cells, clock_cells, options.date_format)
    else:
        when = times.to_times(dates.cells, clock_cells, origin, dayfirst=options.dayfirst)
    dated = ~np.isnat(when.values)
    if not dated.any():
        first = dates.cells.first_valid_index() or 0
        raise origin.error(f"cannot read the time {dates.cells[first]!r}; pass date_format", first)

    numbers = {
        column: to_numbers(column.cells, table.decimal)
        for column in table.columns
        if column not in (dates, clocks)
        and (column in chosen.values() or _is_numeric(column, table))
    }
    newest_first = when.values[dated][0] > when.values[dated][-1]
    in_order = {c: found.values[:: -1 if newest_first else 1] for c, found in numbers.items()}
    role_columns = roles.find_prices(table, in_order, chosen, uncorrected=options.uncorrected)

    prices = _prices({role: numbers[c].values for role, c in role_columns.items()}, origin)
    priced = np.logical_and.reduce([~np.isnan(values) for values in prices.values()])
    _check_cells(origin, role_columns, numbers, dated)
    _check_times(origin, [dates, clocks], dated, priced)
    keep = dated & priced
    _report_dropped(table, ~keep)
    single_instrument.check_not_long(table, when.values, keep)
    keep &= ~ranges.handle_impossible(origin, prices, keep, options.impossible)
    if not keep.any():
        raise origin.error("no row has both a time and prices")

    if "volume" not in role_columns:
        _warn_of_unreadable_volume(table)
    volume = numbers[role_columns["volume"]].values if "volume" in role_columns else 0.0
    content = prices | {"volume": np.broadcast_to(np.nan_to_num(volume, posinf=0), len(keep))}
    used = [column for role, column in role_columns.items() if role in PRICE_ROLES]
    if (column := role_columns.get("volume")) and not _is_rare_volume(column, chosen):
        used.append(column)
    for column, found in numbers.items():
        if column not in used and not _is_row_count(column, found.values):
            content[_unused_name(column.name, content)] = found.values
    if "adjusted" in role_columns:
        content[ADJUSTED] = numbers[role_columns["adjusted"]].values
    if when.offsets is not None:
        content[OFFSET] = when.offsets
    bars = pd.DataFrame(content, index=pd.DatetimeIndex(when.values, name="time"))
    ignored = _ignored_options(table, dates, when, options)
    return Piece(bars if keep.all() else bars[keep], when.dayfirst, ignored)


def _ignored_options(
    table: Table, dates: Column, when: times.Times, options: Options
) -> dict[str, str]:
    reasons = {}
    if table.kind != "a workbook":
        reasons["sheet"] = f"it is {table.kind}, and not a workbook"
    if table.kind not in ("delimited text", "JSON"):
        reasons["encoding"] = f"it is {table.kind}, and not a text file"
    cells = (cell for column in table.columns if column is not dates for cell in column.sample())
    has_text = (isinstance(cell, str) and is_number(cell) for cell in cells)
    if options.decimal and table.kind in ("JSON", "Parquet", "a frame") and not any(has_text):
        reasons["decimal"] = "its numbers are not text"
    if dates.cells.dtype.kind == "M":
        reasons["date_format"] = reasons["dayfirst"] = "its times are not text"
    elif options.date_format:
        reasons["dayfirst"] = "date_format gives the order"
    elif not when.has_order:
        reasons["dayfirst"] = "its dates can be read in only one way"
    return reasons


def _is_rare_volume(column: Column, chosen: roles.Chosen) -> bool:
    """Recognises a volume that also stays under its own heading, by which a feature may name it."""
    is_rare = role_of(column.heading) is None and volume_rank(column.heading) is not None
    return is_rare and "volume" not in chosen


def _is_numeric(column: Column, table: Table) -> bool:
    if pd.api.types.is_numeric_dtype(column.cells):
        return bool(column.cells.notna().any())
    if column.cells.dtype.kind in "mM":
        return False
    sample = to_numbers(pd.Series(column.sample(), dtype=object), table.decimal)
    return (~np.isnan(sample.values)).sum() >= max(1, sample.unreadable.sum())


def _warn_of_unreadable_volume(table: Table) -> None:
    for column in table.columns:
        if role_of(column.heading) == "volume":
            for row in np.flatnonzero(to_numbers(column.cells, table.decimal).unreadable)[:1]:
                table.origin.warn(f"cannot read the volume {column.cells[row]!r}, so all are 0")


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


def _check_cells(
    origin: Origin,
    columns: Mapping[str, Column],
    numbers: Mapping[Column, Numbers],
    dated: np.ndarray,
) -> None:
    """Refuses text in place of a number, except in a row with no price, such as a dividend's."""
    prices = [numbers[columns[role]].values for role in PRICE_ROLES if role in columns]
    is_bar = dated & (np.logical_or.reduce([~np.isnan(v) for v in prices]) | (len(prices) == 1))
    for role, column in columns.items():
        for row in np.flatnonzero(numbers[column].unreadable & is_bar)[:1].tolist():
            raise origin.error(f"cannot read the {role} {column.cells[row]!r} as a number", row)


def _check_times(
    origin: Origin, columns: list[Column | None], dated: np.ndarray, priced: np.ndarray
) -> None:
    """Prices with no time are an error, unless they are totals below the data."""
    last = np.flatnonzero(dated)[-1]
    for count, row in enumerate(np.flatnonzero(priced & ~dated).tolist()):
        text = " ".join(str(c.cells[row]) for c in columns if c and pd.notna(c.cells[row])).strip()
        is_total = row > last and count < FOOTER_ROWS and not text[:1].isdigit()
        if text and not is_total:
            raise origin.error(
                f"cannot read the time {text!r}; correct it, or pass date_format", row
            )


def _report_dropped(table: Table, dropped: np.ndarray) -> None:
    """Warns of the dropped rows, except blank ones."""
    rows = np.flatnonzero(dropped)
    rows = rows[np.logical_or.reduce([c.cells.iloc[rows].notna() for c in table.columns])]
    texts = [column.cells.iloc[rows].to_numpy(object, na_value="") for column in table.columns]
    rows = rows[[any(str(cell).strip() for cell in row) for row in zip(*texts, strict=True)]]
    if len(rows):
        count = f"{len(rows):,} row{'s' * (len(rows) > 1)}"
        table.origin.warn(
            f"dropped {count} without a time or prices ({table.origin.listing(rows)})"
        )


def _is_row_count(column: Column, values: np.ndarray) -> bool:
    is_unnamed = not column.heading or column.heading.startswith("Unnamed:")
    return is_unnamed and column.position == 0 and bool((np.abs(np.diff(values)) == 1).all())


def _unused_name(name: str, taken: Mapping[str, object]) -> str:
    candidates = (name if n == 1 else f"{name}_{n}" for n in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)
