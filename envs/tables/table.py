"""Defines what every kind of source becomes before its columns have a meaning."""

import contextlib
import functools
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

FOOTER_ROWS = 5  # at most, of totals and notes below the data
MOST_COLUMNS = 5000
_SAMPLE_SIZE = 100
_SMALL_TABLE = 2**20  # cells, which cost little even if all are empty
_FEW = 3  # warnings of one kind, which are left as they are
_NAMED = 10
_PARTICULARS = re.compile(r"\(.*?\)|'.*?'|[\d,.:\s-]+|s\b")  # lines, values, counts and plurals


class TableError(ValueError):
    """Reports data that cannot be read. The message says where, and what to do."""


class NoData(TableError):
    """Reports a source with nothing to read, which may be left out from among others."""

    origin: "Origin"
    problem: str


class TableWarning(UserWarning):
    """Reports something that was corrected, dropped or ignored."""

    origin: "Origin"
    problem: str


@dataclass(frozen=True)
class Origin:
    """Names where rows came from, for messages."""

    name: str  # empty if the caller names the file
    first_line: int | None = None  # None for a frame, whose rows count from 0
    part: str = ""  # what the rows are about, if that is one of several things
    rows: np.ndarray | None = field(default=None, compare=False)  # if they are not all the rows

    def __str__(self) -> str:
        return " in ".join(filter(None, (self.part, self.name)))

    def source_row(self, row: int) -> int:
        return row if self.rows is None else int(self.rows[row])

    def at(self, row: int) -> str:
        row = self.source_row(row)
        return f"row {row}" if self.first_line is None else f"line {row + self.first_line}"

    def listing(self, rows: np.ndarray) -> str:
        more = f" and {len(rows) - 3:,} more" if len(rows) > 3 else ""
        return ", ".join(map(self.at, rows[:3])) + more

    def error(self, problem: str, row: int | None = None) -> TableError:
        place = ", ".join(filter(None, (str(self), "" if row is None else self.at(row))))
        return TableError(f"{place}: {problem}" if place else problem)

    def no_data(self, problem: str) -> NoData:
        error = NoData(str(self.error(problem)))
        error.origin, error.problem = self, problem
        return error

    def warn(self, problem: str) -> None:
        warning = TableWarning(str(self.error(problem)))
        warning.origin, warning.problem = self, problem
        warnings.warn(warning, stacklevel=2)


@dataclass(frozen=True, eq=False)
class Column:
    """Holds one column's heading and cells."""

    position: int
    heading: str  # as written; empty if there is none
    cells: pd.Series
    levels: tuple[str, ...] = ()  # its heading in each row of the header, as text

    @property
    def name(self) -> str:
        return self.heading or f"column_{self.position}"

    @property
    def is_numeric(self) -> bool:
        return pd.api.types.is_numeric_dtype(self.cells)

    @functools.cached_property
    def counts_rows(self) -> bool:
        """Tells that it is the index that pandas saves with a table."""
        if (
            self.position
            or not self.is_numeric
            or not (self.heading or "Unnamed:").startswith("Unnamed:")
        ):
            return False
        return bool((np.abs(np.diff(self.cells.dropna().to_numpy(float))) == 1).all())

    @functools.cached_property
    def sample(self) -> list[Any]:
        """Returns cells that hold something, from all along the column."""
        filled = self.cells.dropna() if self.cells.hasnans else self.cells
        return filled.iloc[:: max(1, len(filled) // _SAMPLE_SIZE)].tolist()


@dataclass(frozen=True)
class Table:
    """Holds the columns of one source."""

    origin: Origin
    columns: list[Column]
    decimal: str  # in the cells that are still text
    notes: dict[str, Any]  # what an earlier reading found, as in a frame's `attrs`
    has_text_numbers: bool = True
    kind: str = ""  # of source, in words, such as "a workbook"

    def find(self, key: str | int, among: Iterable[Column] | None = None) -> Column:
        """Returns the column that a user named, by its heading or its position from 0."""
        columns = list(self.columns if among is None else among)
        for column in columns:
            if key in (column.position, column.name):
                return column
        names = [column.name for column in columns]
        raise self.origin.error(f"there is no column {key!r}; the columns are {names}")


def check_not_sparse(rows: int, columns: int, filled: int, origin: Origin) -> None:
    """Refuses a table that would cost far more to hold than its `filled` cells are worth."""
    if columns > MOST_COLUMNS:
        raise origin.error(f"it has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")
    if rows * columns > _SMALL_TABLE + 20 * filled:
        raise origin.error(
            f"its {rows:,} rows of {columns:,} columns are nearly all empty; remove the empty ones"
        )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def mostly(flags: Iterable[bool]) -> bool:
    """Returns whether over half are true.

    Footers and placeholders must not hide what a column is.
    """
    votes = list(flags)
    return 2 * sum(votes) > len(votes)


@contextlib.contextmanager
def merged_warnings() -> Iterator[None]:
    """Holds warnings back until the end of the block, and merges those of one kind into one."""
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield
    finally:
        kinds = defaultdict(list)
        for index, each in enumerate(caught):
            warning = each.message
            if isinstance(warning, TableWarning) and warning.origin.part:
                kinds[_PARTICULARS.sub("", warning.problem)].append((each, warning.origin.part))
            else:
                kinds[str(index)].append((each, ""))
        for alike in kinds.values():
            others = list(dict.fromkeys(part for _, part in alike))[1:]
            if len(others) >= _FEW:
                names = ", ".join(others[:_NAMED]) + (" and others" if others[_NAMED:] else "")
                message = f"{alike[0][0].message}. The same goes for {len(others):,} more: {names}"
                warnings.warn(message, stacklevel=3)
            else:
                for each, _ in alike:
                    warnings.warn(each.message, each.category, stacklevel=3)
