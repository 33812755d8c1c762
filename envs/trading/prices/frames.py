"""Reads a pandas frame as a table of prices."""

import pandas as pd

from envs.tables.numbers import find_decimal
from envs.tables.table import Column, Kind, Origin, Table, check_not_sparse, mostly
from envs.trading.prices import vocabulary
from envs.trading.prices.calendar_text import is_clock, is_timestamp


def read_frame(frame: pd.DataFrame, origin: Origin, decimal: str | None, kind: Kind) -> Table:
    """Returns the frame's columns, and its index unless that only counts the rows."""
    if frame.empty:
        raise origin.no_data("it is empty")
    check_not_sparse(len(frame), len(frame.columns), frame.size, origin)
    # Of several levels of headings, such as price and ticker, the one that names the prices.
    levels = [
        [heading.strip() if isinstance(heading, str) else "" for heading in level]
        for level in map(frame.columns.get_level_values, range(frame.columns.nlevels))
    ]
    headings = max(levels, key=vocabulary.count_roles)
    columns = [
        Column(position, heading, frame.iloc[:, position].reset_index(drop=True), _as_text(label))
        for position, (heading, label) in enumerate(zip(headings, frame.columns, strict=True))
    ]
    for level, title in enumerate(frame.index.names):
        cells = pd.Series(frame.index.get_level_values(level))
        if isinstance(cells.dtype, pd.PeriodDtype):
            cells = cells.dt.to_timestamp()
        if title or not pd.api.types.is_integer_dtype(cells) or cells.max() > 10**7:
            columns.append(
                Column(len(columns), str(title or _heading_of(cells, frame.index)), cells)
            )
    texts = (cell for column in columns for cell in column.sample() if isinstance(cell, str))
    return Table(origin, columns, decimal or find_decimal(texts, origin, dot_is_usual=True), kind)


def _heading_of(cells: pd.Series, index: pd.Index) -> str:
    """Heads an untitled level of the index, such as the keys of `pandas.concat`."""
    texts = (cell for cell in cells.head(100) if isinstance(cell, str))
    are_names = mostly(not (is_timestamp(text) or is_clock(text)) for text in texts)
    return "asset" if index.nlevels > 1 and are_names else "time"


def _as_text(label: object) -> tuple[str, ...]:
    return tuple(str(level).strip() for level in (label if isinstance(label, tuple) else [label]))
