"""Refuses a table of several instruments, which could otherwise pass for the bars of one."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from envs.tables.table import Column, Table
from envs.trading.prices.vocabulary import PRICE_ROLES, role_of

_SYMBOL_HEADINGS = {"symbol", "ticker", "tic", "instrument", "pair", "stock"}
_NAME_HEADINGS = _SYMBOL_HEADINGS | {"name", "code", "permno"}
_TICKER = re.compile(r"\^?[A-Z]{1,6}([-.=][A-Z]{1,4})?")


def check_not_wide(
    table: Table,
    numbers: Mapping[Column, np.ndarray],
    by_heading: Mapping[str, Column],
    by_content: Mapping[str, Column],
) -> None:
    """Refuses a column for each instrument. The mappings are the roles that were found."""
    if by_content:
        prices = [by_content[role] for role in PRICE_ROLES]
        are_names = all(column.heading for column in prices)
        is_wide = are_names and sum(role_of(c.heading) is not None for c in prices) < 2
        is_wide = is_wide and _move_apart(numbers[prices[0]], numbers[prices[3]])
    else:  # C and V may be the close and the volume, but beside AAPL they are companies
        others = [column for column in numbers if column not in by_heading.values()]
        is_wide = any(re.fullmatch(r"[A-Z]{1,2}", c.heading) for c in by_heading.values())
        is_wide = is_wide and any(_TICKER.fullmatch(column.heading) for column in others)
    if is_wide:
        names = [column.name for column in numbers]
        raise table.origin.error(
            f"the columns {', '.join(names[:5])} look like several instruments, and not the prices "
            f'of one; choose one with columns={{"close": "{names[0]}"}}'
        )


def _move_apart(opening: np.ndarray, closing: np.ndarray) -> bool:
    """Returns whether each series follows itself far more closely than it follows the other.

    A real open is at least as near to the last close as it is to the last open.
    """
    known = np.isfinite(opening) & np.isfinite(closing)
    opening, closing = opening[known], closing[known]
    own = (np.abs(np.diff(opening)).sum() + np.abs(np.diff(closing)).sum()) / 2
    gaps = (np.abs(a[1:] - b[:-1]).sum() for a, b in ((opening, closing), (closing, opening)))
    return bool(min(gaps) > 1.5 * own)


def check_not_long(table: Table, when: np.ndarray, keep: np.ndarray) -> None:
    """Refuses rows of several instruments, told apart by a column of their names."""
    times = when[keep]
    repeats = len(times) - len(pd.unique(times))
    for column in table.columns:
        heading = column.heading.strip("<>").lower()
        is_text = not (pd.api.types.is_numeric_dtype(column.cells) or role_of(column.heading))
        if not (heading in _NAME_HEADINGS or (is_text and 3 * repeats >= max(len(times), 6))):
            continue
        rows = pd.DataFrame({"name": column.cells[keep].to_numpy(), "time": times}).dropna()
        names = rows["name"].unique()
        if len(names) < 2:
            continue
        if heading in _NAME_HEADINGS:
            is_long = repeats > 0 or (heading in _SYMBOL_HEADINGS and _overlap_in_time(rows))
        else:
            is_long = 2 * len(names) <= len(rows) and not rows.duplicated().any()
        if is_long:
            raise table.origin.error(
                f"it holds {len(names)} instruments, such as {names[0]} and {names[1]}; "
                "select one and pass the frame"
            )


def _overlap_in_time(rows: pd.DataFrame) -> bool:
    """Tells instruments that trade side by side from one that was renamed or rolled over."""
    spans = rows.groupby("name", sort=False, observed=True)["time"].agg(["min", "max"])
    spans = spans.sort_values("min")
    return bool((spans["min"].to_numpy()[1:] < spans["max"].to_numpy()[:-1]).any())
