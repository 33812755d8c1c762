"""Parses a table's times and numbers, once for all the instruments that it holds."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from envs.tables.numbers import Numbers, is_number, to_numbers
from envs.tables.table import FOOTER_ROWS, Column, Origin, Table
from envs.trading.prices import roles, times
from envs.trading.prices.options import KEY_ROLES, Options
from envs.trading.prices.vocabulary import name_rank, role_of, volume_rank


@dataclass(frozen=True)
class Parsed:
    """Holds the times and numbers of some rows of a table. Its columns keep all their cells."""

    table: Table
    time_columns: list[Column]
    when: times.Times
    numbers: Mapping[Column, Numbers]
    ignored: dict[str, str]  # the options that cannot affect this table, each with the reason

    @property
    def origin(self) -> Origin:
        return self.table.origin

    @property
    def dated(self) -> np.ndarray:
        return ~np.isnat(self.when.values)

    @property
    def has_numbers(self) -> np.ndarray:
        known = [~np.isnan(found.values) for found in self.numbers.values()]
        return np.logical_or.reduce([np.zeros(len(self.when.values), bool), *known])

    @property
    def step(self) -> int:
        """Returns -1 if the newest row comes first, and otherwise 1."""
        known = self.when.values[self.dated]
        return -1 if len(known) and known[0] > known[-1] else 1

    def in_time_order(self) -> dict[Column, np.ndarray]:
        step = self.step
        return {column: found.values[::step] for column, found in self.numbers.items()}

    def named(self, name: str) -> Self:
        """Returns the same rows, whose messages name an instrument."""
        return replace(self, table=replace(self.table, origin=replace(self.origin, part=name)))

    def take(self, rows: np.ndarray) -> Self:
        origin = self.origin
        origin = replace(origin, rows=rows if origin.rows is None else origin.rows[rows])
        numbers = {c: Numbers(*(each[rows] for each in found)) for c, found in self.numbers.items()}
        table = replace(self.table, origin=origin)
        return replace(self, table=table, when=self.when.take(rows), numbers=numbers)

    def with_numbers(self, numbers: Mapping[Column, Numbers]) -> Self:
        """Returns the same times, with only these other columns."""
        table = replace(self.table, columns=[*self.time_columns, *numbers])
        return replace(self, table=table, numbers=numbers)

    def check_numbers(self, column: Column, role: str, among: np.ndarray | bool = True) -> None:
        for row in np.flatnonzero(self.numbers[column].unreadable & self.dated & among)[:1]:
            text = self._text([column], row)
            raise self.origin.error(f"cannot read the {role} {text!r} as a number", row)

    def check_times(self, filled: np.ndarray) -> None:
        """Refuses filled rows with no time, unless they are totals below the data."""
        last = np.flatnonzero(self.dated).max(initial=-1)
        for count, row in enumerate(np.flatnonzero(filled & ~self.dated).tolist()):
            text = self._text(self.time_columns, row)
            is_total = row > last and count < FOOTER_ROWS and not text[:1].isdigit()
            if text and not is_total:
                raise self.origin.error(
                    f"cannot read the time {text!r}; correct it, or pass date_format", row
                )

    def report_dropped(self, dropped: np.ndarray, wanted: str = "prices") -> None:
        """Warns of the dropped rows, except blank ones."""
        is_filled = self.dated
        if len(undated := np.flatnonzero(dropped & ~is_filled)):
            at = undated if self.origin.rows is None else self.origin.rows[undated]
            for column in self.table.columns:
                cells = column.cells.iloc[at].reset_index(drop=True).dropna()
                is_filled[undated[cells.index[cells.astype(str).str.strip() != ""]]] = True
        if len(rows := np.flatnonzero(dropped & is_filled)):
            count = f"{len(rows):,} row{'s' * (len(rows) > 1)}"
            listing = self.origin.listing(rows)
            self.origin.warn(f"dropped {count} without a time or {wanted} ({listing})")

    def _text(self, columns: Iterable[Column], row: int) -> str:
        cells = (column.cells[self.origin.source_row(row)] for column in columns)
        return " ".join(str(cell) for cell in cells if pd.notna(cell)).strip()


def parse_all(tables: Sequence[tuple[Table, Options]]) -> list[Parsed]:
    """Parses the tables. One whose dates settle their order settles it for the others."""
    parsed: dict[int, Parsed] = {}
    for index, (table, options) in enumerate(tables):
        with contextlib.suppress(times.AmbiguousDates):
            parsed[index] = _parse(table, options)
    orders = {each.when.dayfirst for each in parsed.values()} - {None}
    dayfirst = orders.pop() if len(orders) == 1 else None
    return [
        parsed.get(index) or _parse(table, replace(options, dayfirst=dayfirst))
        for index, (table, options) in enumerate(tables)
    ]


def warn_of_ignored(options: Options, tables: Sequence[Parsed], origin: Origin) -> None:
    for name, reason in tables[0].ignored.items():
        if getattr(options, name) is not None and all(name in each.ignored for each in tables):
            origin.warn(f"{name} has no effect, since {reason}")


def name_columns(table: Table, options: Options) -> list[Column]:
    """Returns the columns that are headed as instruments' names, with the surest first."""
    if "instrument" in options.columns:
        return [table.find(options.columns["instrument"])]
    ranks = {c: rank for c in table.columns if (rank := name_rank(c.heading)) is not None}
    # In a wide table, COIN and SYM are tickers.
    names = (c for c in ranks if not any(x % 1 for x in _values(c, table)))
    return sorted(names, key=ranks.__getitem__)


def _values(column: Column, table: Table) -> list[float]:
    values = to_numbers(pd.Series(column.sample(), dtype=object), table.decimal).values
    return values[np.isfinite(values)].tolist()


def _parse(table: Table, options: Options) -> Parsed:
    origin = table.origin
    dates, clocks = _find_time(table, options)
    clock_cells = clocks.cells if clocks else None
    if options.date_format and dates.cells.dtype.kind != "M":
        when = times.with_format(dates.cells, clock_cells, options.date_format)
    else:
        when = times.to_times(dates.cells, clock_cells, origin, dayfirst=options.dayfirst)
    if np.isnat(when.values).all():
        first = dates.cells.first_valid_index() or 0
        raise origin.error(f"cannot read the time {dates.cells[first]!r}; pass date_format", first)

    chosen = {key for role, key in options.columns.items() if role not in KEY_ROLES}
    numbers = {
        column: to_numbers(column.cells, table.decimal)
        for column in table.columns
        if column not in (dates, clocks)
        and (chosen & {column.position, column.name} or _is_numeric(column, table))
    }
    if "volume" not in options.columns and all(volume_rank(c.heading) is None for c in numbers):
        _warn_of_unreadable_volume(table)
    ignored = _ignored_options(table, dates, when, options)
    return Parsed(table, [dates, clocks] if clocks else [dates], when, numbers, ignored)


def _find_time(table: Table, options: Options) -> tuple[Column, Column | None]:
    """Judges a long table by one instrument's rows, in which the times do not repeat."""
    sample = table
    for names in [] if options.uncorrected else name_columns(table, options)[:1]:
        counts = names.cells.value_counts()
        if len(counts) > 1 and counts.iloc[0] > 1:
            rows = np.flatnonzero(names.cells.isin(counts.index[:1]))
            own = [replace(c, cells=c.cells.iloc[rows]) for c in table.columns]
            sample = replace(table, columns=own)
    keys = options.columns.items()
    chosen: roles.Chosen = {role: sample.find(key) for role, key in keys if role in KEY_ROLES}
    dates, clocks = roles.find_time(sample, chosen, options.date_format)
    return table.columns[dates.position], clocks and table.columns[clocks.position]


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


def is_row_count(column: Column, values: np.ndarray) -> bool:
    is_unnamed = not column.heading or column.heading.startswith("Unnamed:")
    return is_unnamed and column.position == 0 and bool((np.abs(np.diff(values)) == 1).all())
