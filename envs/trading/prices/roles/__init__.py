"""Stage 3: says what each column of a table holds, and which instrument it is of.

Tables are parsed once, then split into a piece for each instrument, whose prices are then found.
"""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from envs.tables.numbers import Numbers, to_numbers
from envs.tables.table import Column, Table, TableError, mostly
from envs.trading.conditions import conditions
from envs.trading.prices.notation import times
from envs.trading.prices.notation.dates import is_clock
from envs.trading.prices.notation.headings import name_rank, other_role, role_of
from envs.trading.prices.options import KEY_ROLES, PARSING, Options
from envs.trading.prices.roles import long, wide
from envs.trading.prices.roles.pieces import Piece
from envs.trading.prices.roles.prices import with_roles
from envs.trading.prices.roles.returns import refuse_returns
from envs.trading.prices.roles.time_columns import find_time, is_written_date
from envs.trading.prices.sources import FRAME, stem

OptionsFor = Callable[[str], Options]  # by an instrument's name, or by "" for the common ones

_RATIO = re.compile(r"\s*([\d.]+)\s*(?::|/|-?\s*for\s*-?)\s*([\d.]*[1-9][\d.]*)\s*")  # 4:1
_LIKE_A_NUMBER = re.compile(r"\W{0,2}\d[\d.,]*\W?[^\d]{0,8}")  # such as "5 bp"


def find_roles(
    tables: Sequence[Table], options_for: OptionsFor, *, several: bool | None
) -> dict[str, list[Piece]]:
    """Returns each instrument's pieces by its name.

    `several` says whether instruments' names are expected, refused, or left to the tables to show.
    """
    parsed = parse(tables, options_for)
    options = [options_for(piece.origin.part) for piece in parsed]
    splits = [long.split(*pair) or wide.split(*pair) for pair in zip(parsed, options, strict=True)]
    are_named = any(splits)
    if not (parsed[0].origin.part or several is False):  # a folder's files have names already
        are_named = are_named or several or long.are_side_by_side(parsed, options[0])
    found = defaultdict(list)
    for whole, used, split in zip(parsed, options, splits, strict=True):
        if split and several is False:
            raise whole.origin.error(
                f"it holds {len(split)} instruments, so the close could be any of "
                f"{', '.join([*split][:5])}{' and more' * (len(split) > 5)}; read it with "
                "read_panel, or give it as the whole of `data`"
            )
        if are_named and not split:
            split = _under_own_names(whole, used, may_be_wide=len(parsed) == 1 or any(splits))
        for name, piece in (split or {whole.origin.part: whole}).items():
            _check_parsed_alike(name, options_for(name), used)
            found[name].append(with_roles(piece, options_for(name)))
    refuse_returns([own[0] for name, own in found.items() if options_for(name).returns is None])
    return found


def parse(tables: Sequence[Table], options_for: OptionsFor) -> list[Piece]:
    """Parses times and numbers. A table whose dates settle their order settles it for all."""
    options = [options_for(table.origin.part) for table in tables]
    parsed: dict[int, Piece] = {}
    for at, table in enumerate(tables):
        with contextlib.suppress(times.AmbiguousDates):
            parsed[at] = _parse(table, options[at])
    orders = {piece.times.dayfirst for piece in parsed.values()} - {None}
    dayfirst = orders.pop() if len(orders) == 1 else None
    for at in sorted(set(range(len(tables))) - parsed.keys()):
        parsed[at] = _parse(tables[at], replace(options[at], dayfirst=dayfirst))

    pieces = [parsed[at] for at in range(len(tables))]
    _warn_of_ignored(pieces, options)
    return pieces


def _warn_of_ignored(pieces: Sequence[Piece], options: Sequence[Options]) -> None:
    """Warns of each option that has no effect on any of the tables that it is given for."""
    users = defaultdict(list)
    for (piece, own), key in itertools.product(zip(pieces, options, strict=True), PARSING):
        if (value := getattr(own, key)) is not None:
            users[key, value].append(piece)
    for (key, _), alike in users.items():
        needs = [condition for name, condition in conditions(Options) if name == key]
        unmet = [[one for one in needs if not one.holds(piece)] for piece in alike]
        if all(unmet):
            reason = unmet[0][0].otherwise.format(alike[0].table.kind)
            alike[0].origin.warn(f"{key} has no effect, since {reason}")


def _parse(table: Table, options: Options) -> Piece:
    origin = table.origin
    dates, *clocks = time_columns = _find_time(table, options)
    clock_cells = clocks[0].cells if clocks else None
    if options.date_format and dates.cells.dtype.kind != "M":
        when = times.with_format(dates.cells, clock_cells, options.date_format)
    else:
        when = times.to_times(dates.cells, clock_cells, origin, dayfirst=options.dayfirst)
    if np.isnat(when.values).all():
        first = dates.cells.first_valid_index() or 0
        raise origin.error(f"cannot read the time {dates.cells[first]!r}; pass date_format", first)

    others = [c for c in table.columns if c not in time_columns and not c.counts_rows]
    numbers = {column: _numbers(column, table, options) for column in others}
    return Piece(table, origin, time_columns, when, {c: n for c, n in numbers.items() if n})


def _find_time(table: Table, options: Options) -> list[Column]:
    """Judges a long table by one instrument's rows, in which the times do not repeat."""
    sample = table
    for names in long.name_columns(table, options)[:1]:
        counts = names.cells.value_counts()
        if len(counts) > 1 and counts.iloc[0] > 1:
            rows = np.flatnonzero(names.cells.isin(counts.index[:1]))
            own = [replace(column, cells=column.cells.iloc[rows]) for column in table.columns]
            sample = replace(table, columns=own)
    keys = options.columns.items()
    chosen = {str(role): sample.find(key) for role, key in keys if role in KEY_ROLES}
    return [table.columns[c.position] for c in find_time(sample, chosen, options.date_format)]


def _numbers(column: Column, table: Table, options: Options) -> Numbers | None:
    """Returns a column's numbers, or None if it is empty or holds words or dates."""
    cells = column.cells
    chosen = [key for role, key in options.columns.items() if role not in KEY_ROLES]
    is_chosen = column.position in chosen or column.name in chosen
    is_event = bool(options.event_columns([column.name]))
    if column.is_numeric:
        is_filled = is_chosen or is_event or cells.notna().any()
        return to_numbers(cells, table.decimal) if is_filled else None
    if cells.dtype.kind in "mM":
        return None
    if other_role(column.heading) == "split" or column.name == options.split_column:
        column = replace(column, cells=cells.astype(object).map(_as_ratio))
    elif other_role(column.heading) == "return":  # CRSP writes a letter where it has none
        column = replace(column, cells=cells.mask(cells.isin([*"ABCDE"])))
    cells = pd.Series(column.sample, dtype=object)
    for decimal in (table.decimal, "," if table.decimal == "." else "."):  # a column may differ
        sample = to_numbers(cells, decimal)
        if (~np.isnan(sample.values)).sum() >= max(not is_event, sample.unreadable.sum()):
            return to_numbers(column.cells, decimal)
    if is_chosen:
        return to_numbers(column.cells, table.decimal)

    texts = [cell for cell in column.sample if isinstance(cell, str) and not is_written_date(cell)]
    are_amounts = mostly(bool(_LIKE_A_NUMBER.fullmatch(t[:50])) and not is_clock(t) for t in texts)
    if role_of(column.heading) == "volume" and sample.unreadable.any():
        table.origin.warn(
            f"cannot read the volume {cells[sample.unreadable.argmax()]!r}, so all are 0"
        )
    elif are_amounts and name_rank(column.heading) is None and len(set(texts)) > 2:
        table.origin.warn(f"left out {column.name}, since {texts[0]!r} is not a number")
    return None


def _as_ratio(cell: object) -> object:
    match = _RATIO.fullmatch(cell) if isinstance(cell, str) and len(cell) < 20 else None
    with contextlib.suppress(ValueError):
        return float(match[1]) / float(match[2]) if match else cell
    return cell


def _under_own_names(piece: Piece, options: Options, may_be_wide: bool) -> dict[str, Piece]:
    """Names a table that could be of one instrument, by what it states or else by its file."""
    if split := long.split(piece, options, expected=True):
        return split
    name = wide.stated_name(piece) or piece.origin.part
    if not name and may_be_wide and (split := wide.split(piece, options, expected=True)):
        return split
    if not name and piece.origin.name == FRAME:
        raise piece.origin.error(
            "it is of one instrument, and has no name; pass a mapping from names to frames, or "
            'name the column of tickers with columns={"instrument": ...}'
        )
    name = name or stem(piece.origin.name)
    return {name: piece.named(name)}


def _check_parsed_alike(name: str, own: Options, used: Options) -> None:
    differing = [key for key in PARSING if getattr(own, key) != getattr(used, key)]
    differing += [r for r in KEY_ROLES if own.columns.get(r) not in (None, used.columns.get(r))]
    if differing:
        raise TableError(
            f"data_options: {differing[0]} holds for a whole table, so set it for all, not {name}"
        )
