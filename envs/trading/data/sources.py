"""Reads or generates the bars that the `data` argument names."""

import functools
import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from envs.tables.notices import merged_warnings
from envs.trading.data.bar_sizes import has_daily_bars, in_zone
from envs.trading.generators import GENERATORS
from envs.trading.prices.bars import Prices
from envs.trading.prices.options import Options
from envs.trading.prices.panel import read_any, read_each
from envs.trading.prices.reader import LONE, read_prices, resample_and_join
from envs.trading.prices.sources import _expand

_OF_ANY_BARS = ("resample", "join")  # the options that apply to generated bars too


@dataclass(frozen=True, eq=False)
class Given:
    """Holds `data` and `data_options` as the user gave them."""

    data: Any
    options: Mapping[str, Any]

    @functools.cached_property
    def digest(self) -> str:
        """Tells this input from any other."""

        def described(value: Any, is_source: bool) -> Any:
            if isinstance(value, Mapping):
                own = ((str(k), described(v, is_source or k == "source")) for k, v in value.items())
                return sorted(own)
            if isinstance(value, list | tuple):
                return [described(part, is_source) for part in value]
            if not is_source or _generator(value):
                return str(value)
            if isinstance(value, pd.DataFrame | pd.Series):
                return [hashlib.sha256(frame_as_csv(value)).hexdigest()]
            paths = sorted(Path(value).rglob("*")) if Path(value).is_dir() else _expand(value)
            return [hashlib.sha256(p.read_bytes()).hexdigest() for p in paths if p.is_file()]

        whole = [described(self.data, True), described(self.options, False)]
        return hashlib.sha256(repr(whole).encode()).hexdigest()


def frame_as_csv(frame: pd.DataFrame | pd.Series) -> bytes:
    """Returns a file that is read as the frame is, and has its digest."""
    return frame.to_csv().encode()


def read_sources(
    data: Any, options: dict[str, Any], timezone: str | None, kind: type[Options] = Options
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
        return _call(kind, given)

    def read_one(name: str) -> Prices:
        if not _generator(sources[name]):
            return read_prices(sources[name], options_for(name), name)
        if LONE not in (made := _generate(sources[name], given_for(name))):
            raise ValueError(f"data: {sources[name]} is a portfolio, so it cannot be {name} in one")
        return made[LONE]

    with merged_warnings():
        if sources:
            read = read_each(sources, read_one)
        elif _generator(data):
            read = _generate(data, common)
        elif kind.uncorrected:
            read = {LONE: read_prices(data, options_for(LONE))}
        else:
            read = read_any(data, options_for)
        for name in sorted(sections.keys() - sources.keys()):
            if name not in read:
                raise ValueError(f"data_options: {name!r} is neither an option nor an instrument")
            if _generator(data) and sections[name].keys() - _OF_ANY_BARS:
                raise ValueError(f"data_options: {name} takes only {' and '.join(_OF_ANY_BARS)}")
        own = {name: options_for(name) for name in read}
        if timezone:
            read = {name: _in_zone(prices, own[name], timezone) for name, prices in read.items()}
        return resample_and_join(read, own)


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


def _generate(source: str, given: dict[str, Any]) -> dict[str, Prices]:
    made = _call(_generator(source), {k: v for k, v in given.items() if k not in _OF_ANY_BARS})
    frames = made if isinstance(made, Mapping) else {LONE: made}
    return {str(name): Prices(frame) for name, frame in frames.items()}


def _call(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    try:
        inspect.signature(function).bind(**given)
        return function(**given)
    except TypeError as error:
        raise ValueError(f"data_options: {error}") from None


def _in_zone(prices: Prices, options: Options, timezone: str) -> Prices:
    """Gives the prices the local times by which days begin and end."""
    times = prices.bars.index
    if (options.resample or options.join) and not has_daily_bars(times.to_numpy()):
        return prices._replace(zoned_times=in_zone(times.to_numpy(), timezone))
    return _with_own_dates(prices, timezone)


def _with_own_dates(prices: Prices, timezone: str) -> Prices:
    """Leaves daily bars' dates as written, unless they stand for the zone's days in UTC.

    Tokyo's Monday, for example, may be written as 15:00 on Sunday.
    """
    times = prices.bars.index.to_numpy()
    written = prices.bars.index if prices.zoned_times is None else prices.zoned_times
    if not has_daily_bars(times) or written.is_normalized:
        return prices
    local = in_zone(times, timezone)
    has_fewer_weekends = (local.day_of_week > 4).sum() < (written.day_of_week > 4).sum() / 2
    is_of_the_zone = local.is_normalized or has_fewer_weekends
    return prices._replace(zoned_times=local) if is_of_the_zone else prices
