"""Reads the prices of several instruments, from tables of any layout or from a folder."""

import dataclasses
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from envs.tables.notices import merged_warnings
from envs.tables.table import NoData, Origin, TableError
from envs.trading.prices import long_tables, wide_tables
from envs.trading.prices.bars import Prices
from envs.trading.prices.options import KEY_ROLES, PARSING, Options
from envs.trading.prices.parsing import Parsed, parse_all, warn_of_ignored
from envs.trading.prices.reader import (
    LONE,
    Source,
    parse_source,
    read_prices,
    resample_and_join,
    to_prices,
)
from envs.trading.prices.sources import open_tables

T = TypeVar("T")
OptionsFor = Callable[[str], Options]  # by an instrument's name, or by `LONE` for the common ones

_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|dat|jsonl?|parquet|pq|xlsx?|gz|bz2|xz|zip))+$", re.I)
_NOT_DATA = re.compile(r"[._~]|readme|licen[cs]e|thumbs\.db|desktop\.ini", re.IGNORECASE)


def read_panel(
    source: Source | Sequence[Source] | Mapping[Any, Source | Sequence[Source]], **overrides: Any
) -> dict[str, pd.DataFrame]:
    """Reads the prices of several instruments, finding the layout from the content.

    Args:
        source: a wide table of closes; a long table with a column of names; a table whose columns
            have two levels, or headings such as AAPL.Close; a folder with a file for each
            instrument; or a mapping from names to what `read_bars` takes. A table is a path, a
            glob, a frame, or a list of these.
        overrides: those of `read_bars`. `columns={"instrument": ...}` gives the column of names.

    Returns:
        Each instrument's own bars by its name, as `read_bars` gives them. One with no prices is
        left out, with a warning.

    Raises:
        ValueError: the data is unreadable or ambiguous. The message names the instrument and the
            line, or the override.
    """
    options = Options(**{key: value for key, value in overrides.items() if value is not None})
    with merged_warnings():
        if isinstance(source, Mapping):
            sources = {str(name): own for name, own in source.items()}
            read = read_each(sources, lambda name: read_prices(sources[name], options, name))
        else:
            read = read_any(source, lambda _: options, expected=True)
        read = resample_and_join(read, dict.fromkeys(read, options))
    return {name: prices.bars for name, prices in read.items()}


def read_any(source: Any, options_for: OptionsFor, *, expected: bool = False) -> dict[str, Prices]:
    """Reads a folder or tables. One instrument's are named `LONE`, unless names are `expected`."""
    is_folder = isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir()
    if is_folder:
        tables = _parse_folder(Path(source).expanduser(), options_for)
    else:
        tables = parse_source(source, options_for(LONE))
    options = [options_for(table.origin.part) for table in tables]
    splits = list(map(_split, tables, options))
    if not (is_folder or expected or any(splits)):
        return {LONE: to_prices(tables, options[0])}

    parts = defaultdict(list)
    by_file = is_folder and not any(splits)
    may_be_wide = len(tables) == 1 or any(splits)
    for table, used, split in zip(tables, options, splits, strict=True):
        if by_file:
            split = {table.origin.part: table}
        elif not split:
            split = _under_own_names(table, used, may_be_wide)
        for name, part in split.items():
            _check_parsed_alike(name, options_for(name), used)
            parts[name].append(part)
    del tables, splits, table, split  # frees the whole tables' numbers, which the parts have copied
    read = read_each(list(parts), lambda name: to_prices(parts.pop(name), options_for(name)))
    if by_file:
        _warn_if_consecutive(read, source)
    return read


def read_each(names: Iterable[str], read: Callable[[str], T]) -> dict[str, T]:
    """Leaves out the instruments that have no prices, unless none has any."""
    found, empty = {}, {}
    for name in names:
        try:
            found[name] = read(name)
        except NoData as error:
            empty[name] = error
    if not found:
        raise next(iter(empty.values()), TableError("there are no instruments to read"))
    for name, reason in empty.items():
        dataclasses.replace(reason.origin, part=name).warn(f"it was left out: {reason.problem}")
    return found


def _parse_folder(folder: Path, options_for: OptionsFor) -> list[Parsed]:
    """Parses each file under its own name, or that of the subfolder that it is in."""
    files = defaultdict(list)
    for path in sorted(folder.rglob("*")):
        steps = path.relative_to(folder).parts
        if path.is_file() and not any(map(_NOT_DATA.match, steps)):
            files[_SUFFIXES.sub("", steps[0])].append(path)
    if not files:
        raise TableError(f"the folder {folder} holds no files")
    opened = read_each(files, lambda name: list(open_tables(files[name], options_for(name), name)))
    tables = parse_all([(t, options_for(name)) for name, own in opened.items() for t in own])
    common = options_for(LONE)
    warn_of_ignored(common, tables, Origin(str(folder)))
    for name in opened:
        own = options_for(name)
        alike: dict[str, Any] = {
            key: None for key in PARSING if getattr(own, key) == getattr(common, key)
        }
        if len(alike) < len(PARSING):
            its = [table for table in tables if table.origin.part == name]
            warn_of_ignored(dataclasses.replace(own, **alike), its, its[0].origin)
    return tables


def _split(parsed: Parsed, options: Options) -> dict[str, Parsed]:
    """Returns the instruments of a table that has several, and otherwise nothing."""
    names = long_tables.find_names(parsed, options)
    return long_tables.split(parsed, names) if names else wide_tables.split(parsed, options)


def _under_own_names(parsed: Parsed, options: Options, may_be_wide: bool) -> dict[str, Parsed]:
    """Names a table that could be of one instrument, by what it states or else by its file."""
    if names := long_tables.find_names(parsed, options, expected=True):
        return long_tables.split(parsed, names)
    name = wide_tables.stated_name(parsed) or parsed.origin.part
    if not name and may_be_wide and (split := wide_tables.split(parsed, options, expected=True)):
        return split
    if not name and parsed.table.kind == "a frame":
        raise parsed.origin.error(
            "it is of one instrument, and has no name; pass a mapping from names to frames, or "
            'name the column of tickers with columns={"instrument": ...}'
        )
    name = name or _SUFFIXES.sub("", Path(parsed.origin.name).name)
    return {name: parsed.named(name)}


def _check_parsed_alike(name: str, own: Options, used: Options) -> None:
    differing = [key for key in PARSING if getattr(own, key) != getattr(used, key)]
    differing += [r for r in KEY_ROLES if own.columns.get(r) not in (None, used.columns.get(r))]
    if differing:
        raise TableError(
            f"data_options: {differing[0]} holds for a whole table, so it cannot be set for {name}"
        )


def _warn_if_consecutive(read: Mapping[str, Prices], folder: Any) -> None:
    spans = sorted((prices.bars.index[0], prices.bars.index[-1]) for prices in read.values())
    if len(spans) > 1 and all(one[1] < other[0] for one, other in itertools.pairwise(spans)):
        Origin(str(folder)).warn(
            "each file was read as an instrument, but no two share any time. If they are parts of "
            f"one, name them with a glob, as in {Path(folder) / '*'}"
        )
