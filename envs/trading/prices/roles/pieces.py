"""Defines a part of a table, with its times and numbers parsed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from envs.tables.numbers import Numbers
from envs.tables.table import FOOTER_ROWS, Column, Origin, Table, counted
from envs.trading.prices.notation.times import Times


@dataclass(frozen=True)
class Piece:
    """Holds the times and numbers of some rows of a table. Its columns keep all their cells."""

    table: Table
    origin: Origin  # whose `part` is the name of the instrument, once that is known
    time_columns: list[Column]
    times: Times
    numbers: Mapping[Column, Numbers]
    roles: Mapping[str, Column] = field(default_factory=dict)

    @property
    def other_columns(self) -> list[Column]:
        """Returns the table's columns, but for its times and the numbers of its rows."""
        return [c for c in self.table.columns if c not in self.time_columns and not c.counts_rows]

    @property
    def dated(self) -> np.ndarray:
        return ~np.isnat(self.times.values)

    @property
    def has_numbers(self) -> np.ndarray:
        known = [~np.isnan(found.values) for found in self.numbers.values()]
        return np.logical_or.reduce([np.zeros(len(self.times.values), bool), *known])

    @property
    def step(self) -> int:
        """Returns -1 if the newest row comes first, and otherwise 1."""
        known = self.times.values[self.dated]
        return -1 if len(known) and known[0] > known[-1] else 1

    def values(self, role: str) -> np.ndarray:
        return self.numbers[self.roles[role]].values

    def in_time_order(self) -> dict[Column, np.ndarray]:
        step = self.step
        return {column: found.values[::step] for column, found in self.numbers.items()}

    def named(self, name: str) -> Self:
        return replace(self, origin=replace(self.origin, part=name))

    def take(self, rows: np.ndarray) -> Self:
        origin = self.origin
        origin = replace(origin, rows=rows if origin.rows is None else origin.rows[rows])
        numbers = {c: Numbers(*(each[rows] for each in found)) for c, found in self.numbers.items()}
        return replace(self, origin=origin, times=self.times.take(rows), numbers=numbers)

    def with_role(self, role: str, values: np.ndarray, source: Column) -> Self:
        """Returns the piece with a computed column, whose bad cells are those of `source`."""
        column = replace(source, heading=role)
        numbers = {**self.numbers, column: Numbers(values, self.numbers[source].unreadable)}
        return replace(self, numbers=numbers, roles={**self.roles, role: column})

    def without(self, *columns: Column) -> Self:
        return replace(self, numbers={c: n for c, n in self.numbers.items() if c not in columns})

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
            count, listing = counted(len(rows), "row"), self.origin.listing(rows)
            self.origin.warn(f"dropped {count} without a time or {wanted} ({listing})")

    def _text(self, columns: Iterable[Column], row: int) -> str:
        cells = (column.cells[self.origin.source_row(row)] for column in columns)
        return " ".join(str(cell) for cell in cells if pd.notna(cell)).strip()
