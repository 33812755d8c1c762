"""Reads or generates the bars that the `data` argument names."""

import codecs
import functools
import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from envs.tables import workbooks
from envs.tables.table import Origin, merged_warnings
from envs.trading.data.bar_sizes import has_daily_bars, in_zone
from envs.trading.generators import GENERATORS
from envs.trading.prices.bars import Prices
from envs.trading.prices.instruments import Rows
from envs.trading.prices.options import Options
from envs.trading.prices.reader import LONE, read_each, read_rows, to_prices
from envs.trading.prices.sources import File, list_folder, open_files
from envs.trading.prices.tables import PARQUET, frame_as_csv, read_parquet

_OF_ANY_BARS = ("resample", "join")  # the options that apply to generated bars too
_ONE_SEPARATOR = bytes.maketrans(b";|\t\r", b",,,\n")


@dataclass(frozen=True, eq=False)
class Given:
    """Holds `data` and `data_options` as the user gave them."""

    data: Any
    options: Mapping[str, Any]

    @functools.cached_property
    def digest(self) -> str:
        """Tells this input from any other by its raw cells, whatever is read from them."""
        whole = [_described(self.data, is_source=True), _described(self.options, is_source=False)]
        return hashlib.sha256(repr(whole).encode()).hexdigest()


def _described(value: Any, *, is_source: bool) -> Any:
    if isinstance(value, Mapping):
        given = ((str(key), own) for key, own in value.items() if own is not None)
        return sorted((k, _described(v, is_source=is_source or k == "source")) for k, v in given)
    if not is_source:
        is_list = isinstance(value, list | tuple)
        return [_described(own, is_source=False) for own in value] if is_list else str(value)
    if _generator(value):
        return value
    if folder := list_folder(value):
        return _described(folder, is_source=True)
    return [hashlib.sha256(_cells(file)).hexdigest() for file in open_files(value)]


def _cells(file: File) -> bytes:
    """Returns a file's cells, without its own choice of quotes, separators and line ends."""
    if isinstance(content := file.content, pd.DataFrame):
        content = frame_as_csv(content)
    elif content.startswith(PARQUET):
        frame = read_parquet(file)
        return repr([*frame]).encode() + pd.util.hash_pandas_object(frame).to_numpy().tobytes()
    elif workbooks.is_workbook(content):
        sheets = workbooks.read_sheets(content, Origin(file.name), None, file.limit)
        content = b"".join(map(frame_as_csv, sheets.values()))
    content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return content.translate(_ONE_SEPARATOR, b'"').rstrip()


def read_sources(
    data: Any, options: dict[str, Any], timezone: str | None, **event_columns: str | None
) -> dict[str, Prices]:
    """Returns each instrument's prices by its name, which is `LONE` outside a portfolio."""
    sources = _named_sources(data)
    sections = _sections(options, data)
    common = {key: value for key, value in options.items() if str(key) not in sections}

    def given_for(name: str) -> dict[str, Any]:
        return common | sections.get(name, {})

    @functools.cache
    def options_for(name: str) -> Options:
        given = given_for(name)
        if _generator(sources.get(name, data)):
            given = {key: given[key] for key in _OF_ANY_BARS if key in given}
        return _call(Options, given | {key: own for key, own in event_columns.items() if own})

    def read_one(name: str) -> Rows:
        if not _generator(sources[name]):
            return read_rows(sources[name], options_for, several=False, name=name)[name]
        if LONE not in (made := _generate(sources[name], given_for(name))):
            raise ValueError(f"data: {sources[name]} is a portfolio, so it cannot be {name} in one")
        return made[LONE]

    with merged_warnings():
        if sources:
            read = read_each(sources, read_one)
        elif _generator(data):
            read = _generate(data, common)
        else:
            read = read_rows(data, options_for, several=None)
        for name in sorted(sections.keys() - sources.keys()):
            if name not in read:
                raise ValueError(f"data_options: {name!r} is neither an option nor an instrument")
            if _generator(data) and sections[name].keys() - _OF_ANY_BARS:
                raise ValueError(f"data_options: {name} takes only {' and '.join(_OF_ANY_BARS)}")
        for argument, column in event_columns.items():
            if (
                column
                and argument != "group_column"
                and not any(column in rows.bars for rows in read.values())
            ):
                raise ValueError(
                    f"{argument}: there is no column {column}, only "
                    f"{', '.join(next(iter(read.values())).bars)}. A file of events goes in data, "
                    "as in [prices.csv, dividends.csv]"
                )
        if timezone:
            read = {name: _in_zone(own, options_for(name), timezone) for name, own in read.items()}
        return to_prices(read, options_for)


def _named_sources(data: Any) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        return {}
    if not data or LONE in data:
        raise ValueError("data: a portfolio needs a name and a source for each instrument")
    return {str(name): source for name, source in data.items()}


def _sections(options: dict[str, Any], data: Any) -> dict[str, Any]:
    """Returns the options that are for one instrument, by its name, which a table may yet give."""
    if names := _named_sources(data):
        return {str(key): value for key, value in options.items() if str(key) in names}
    keywords = inspect.signature(_generator(data) or Options).parameters.keys() | _OF_ANY_BARS
    return {str(k): v for k, v in options.items() if isinstance(v, Mapping) and k not in keywords}


def _generator(source: Any) -> Any:
    return GENERATORS.get(source) if isinstance(source, str) else None


def _generate(source: str, given: dict[str, Any]) -> dict[str, Rows]:
    made = _call(_generator(source), {k: v for k, v in given.items() if k not in _OF_ANY_BARS})
    frames = made if isinstance(made, Mapping) else {LONE: made}
    return {
        str(name): Rows(Origin(source, part=str(name)), frame) for name, frame in frames.items()
    }


def _call(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    try:
        inspect.signature(function).bind(**given)
        return function(**given)
    except TypeError as error:
        raise ValueError(f"data_options: {error}") from None


def _in_zone(rows: Rows, options: Options, timezone: str) -> Rows:
    """Gives the rows the local times by which days begin and end.

    Daily bars keep their dates as written, unless they stand for the zone's days in UTC. Tokyo's
    Monday, for example, may be written as 15:00 on Sunday.
    """
    times, written = rows.bars.index.to_numpy(), rows.local_times
    local = in_zone(times, timezone)
    if has_daily_bars(times):
        has_fewer_weekends = (local.day_of_week > 4).sum() < (written.day_of_week > 4).sum() / 2
        is_of_the_zone = not written.is_normalized and (local.is_normalized or has_fewer_weekends)
    else:
        is_of_the_zone = bool(options.resample or options.join)
    return replace(rows, zoned_times=local) if is_of_the_zone else rows
