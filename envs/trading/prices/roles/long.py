"""Splits a table whose rows are of several instruments, told apart by a column of their names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from envs.tables.numbers import in_ascii, to_numbers
from envs.tables.table import Column, Table
from envs.trading.prices.notation.headings import name_rank, other_role, plain, role_of
from envs.trading.prices.options import Options
from envs.trading.prices.roles.pieces import Piece

_SYMBOL_HEADINGS = {"symbol", "ticker", "tic", "instrument", "pair", "stock"}
_SURE_HEADINGS = _SYMBOL_HEADINGS | {"name", "code"}
_LASTING_IDS = {"permno", "gvkey"}  # which a change of name leaves as they are
_SIDES = {"buy", "sell", "b", "s", "bid", "ask"}
_RENAMING_MOVE = np.log(1.5)  # the most that a price moves on the day that its ticker changes


def name_columns(table: Table, options: Options) -> list[Column]:
    """Returns the columns that are headed as instruments' names, with the surest first."""
    if "instrument" in options.columns:
        return [table.find(options.columns["instrument"])]
    ranks = {c: rank for c in table.columns if (rank := name_rank(c.heading)) is not None}
    samples = {
        c: to_numbers(pd.Series(c.sample, dtype=object), table.decimal).values for c in ranks
    }
    # In a wide table, COIN and SYM are tickers.
    names = (column for column, own in samples.items() if not (own > np.floor(own)).any())
    return sorted(names, key=ranks.__getitem__)


def split(piece: Piece, options: Options, *, expected: bool = False) -> dict[str, Piece]:
    """Returns each name's rows, or nothing if the table is of one instrument.

    If names are `expected`, a column with a single name will do.
    """
    if (names := _find_names(piece, options, expected)) is None:
        return {}
    codes, labels = _factorized(_with_venues(piece, names, options))
    codes, labels = _with_one_spelling(piece, codes, labels)
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.searchsorted(codes[order], range(1, len(labels))))
    piece = piece.without(names)
    parts = {name: piece.named(name).take(rows) for name, rows in zip(labels, groups, strict=True)}
    nameless = parts.pop("")
    for row in np.flatnonzero(nameless.dated & nameless.has_numbers)[:1]:
        raise nameless.origin.error(f"its {names.name} is empty, so it is of no instrument", row)
    nameless.report_dropped(~nameless.dated)
    return parts


def are_side_by_side(pieces: Sequence[Piece], options: Options) -> bool:
    """Returns whether tables that each state one name are of instruments that trade at once."""
    spans = [
        (name, time)
        for piece in (pieces if len(pieces) > 1 else [])
        for name, own in split(piece, options, expected=True).items()
        for time in np.sort(own.times.values[own.dated])[:: max(1, own.dated.sum() - 1)]
    ]
    return _overlap_in_time(pd.DataFrame(spans, columns=["name", "time"]))


def _find_names(piece: Piece, options: Options, expected: bool) -> Column | None:
    """Takes names that never trade side by side for one instrument, renamed or rolled over."""
    headed = name_columns(piece.table, options)
    others = (c for c in piece.table.columns if c not in (*headed, *piece.time_columns))
    texts = [column for column in others if not (column.is_numeric or role_of(column.heading))]
    if not (headed or texts):
        return None
    is_data = piece.dated & piece.has_numbers
    times = piece.times.values[is_data]
    repeats = len(times) - len(pd.unique(times))
    often_repeat = 3 * repeats >= max(len(times), 6)
    single = next((column for column in headed if column.cells.nunique() == 1), None)

    def tells_apart(column: Column) -> bool:
        heading, is_headed = plain(column.heading), column in headed
        # Ticks of several instruments need never share a time.
        may_be_ticks = bool(options.resample) and (is_headed or not heading)
        if not (is_headed or often_repeat or may_be_ticks):
            return False
        codes, names = column.cells[is_data].factorize()
        if len(names) < 2 or not (is_headed or {plain(str(n)) for n in names[:9]} - _SIDES):
            return False
        if "instrument" in options.columns or heading in _LASTING_IDS:
            return True
        if single and not often_repeat and column in headed[headed.index(single) :]:
            return False  # an id that changes, beside a surer name that does not
        rows = pd.DataFrame({"name": codes, "time": times})[codes >= 0]
        if heading in _SURE_HEADINGS:
            may_overlap = may_be_ticks or heading in _SYMBOL_HEADINGS
            is_apart = expected or repeats > 0 or (may_overlap and _overlap_in_time(rows))
            return is_apart or _price_jumps(piece, is_data, codes, times)
        if is_headed and expected and heading not in ("id", "instrumentid"):
            return True
        if 2 * len(names) > len(rows):  # such as the numbers of trades
            return False
        if may_be_ticks:
            return _overlap_in_time(rows)
        return (
            (often_repeat or (expected and repeats > 0))
            if is_headed
            else not rows.duplicated().any()
        )

    return next(filter(tells_apart, headed + texts), single if expected else None)


def _overlap_in_time(rows: pd.DataFrame) -> bool:
    spans = rows.groupby("name")["time"].agg(["min", "max"]).sort_values("min")
    return bool((spans["min"].to_numpy()[1:] < spans["max"].to_numpy()[:-1]).any())


def _price_jumps(piece: Piece, is_data: np.ndarray, codes: np.ndarray, times: np.ndarray) -> bool:
    """Returns whether a name takes over from another at a price that does not go on from it."""
    order = np.argsort(times, kind="stable")
    closes = [n.values for c, n in piece.numbers.items() if role_of(c.heading) == "close"]
    with np.errstate(all="ignore"):
        moves = [
            np.diff(np.log(close[is_data][order]))[np.diff(codes[order]) != 0] for close in closes
        ]
    return bool(moves) and all((np.abs(own) > _RENAMING_MOVE).any() for own in moves)


def _with_venues(piece: Piece, names: Column, options: Options) -> pd.Series:
    """Returns the names, of which one that trades in two places at once is as in "SHEL.LSE"."""
    cells = names.cells
    for venues in (c for c in piece.table.columns if other_role(c.heading) == "venue"):
        rows = pd.DataFrame({"name": cells, "time": piece.times.values, "venue": venues.cells})
        is_shared = rows.drop_duplicates().duplicated(["name", "time"])
        if is_shared.any() and not options.resample:  # one instrument's trades are in many places
            joined = cells.map(_as_name) + "." + venues.cells.map(_as_name)
            cells = joined.where(cells.isin(cells[is_shared[is_shared].index].dropna()), cells)
    return cells


def _factorized(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    codes, distinct = cells.factorize()
    # " AAPL" and "AAPL" are one name. The last is that of an empty cell, whose code is -1.
    merged, labels = pd.factorize(np.array([*map(_as_name, distinct), ""], object))
    return merged[codes], labels


def _with_one_spelling(
    piece: Piece, codes: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Merges names such as "aapl" and "AAPL.", unless they share a time, as BCpC and BCPC do."""
    keys = pd.Series([in_ascii(label).casefold().rstrip(".") or label for label in labels])
    names = labels.copy()
    for _, alike in keys[keys.duplicated(keep=False)].groupby(keys):
        rows = np.isin(codes, alike.index)
        if not pd.Series(piece.times.values[rows]).duplicated().any():
            names[alike.index] = usual = labels[np.bincount(codes[rows]).argmax()]
            piece.origin.warn(f"read {' and '.join(map(repr, labels[alike.index]))} as {usual!r}")
    merged, names = pd.factorize(names)
    return merged[codes], names


def _as_name(cell: object) -> str:
    """Writes 10001 for 10001.0, which is what a gap in its column makes of it."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
