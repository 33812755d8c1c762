"""Reads each instrument's bars, and aligns several on one calendar."""

import functools
import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from envs.trading.generators import GENERATORS
from envs.trading.prices.options import Options
from envs.trading.prices.reader import Prices, read_prices

LONE = ""  # the name of an instrument that is not in a portfolio
DAY_BAR = pd.Timedelta("23h")  # or longer


@dataclass(frozen=True)
class Instrument:
    """Holds one instrument's bars, aligned with the market's times."""

    frame: pd.DataFrame  # as `read_bars` gives it
    zoned_times: pd.DatetimeIndex | None  # local, if its source gave offsets or stood for a zone
    adjusted_close: np.ndarray | None  # if its source has one that the frame is not scaled by
    rows: np.ndarray  # [N] its latest bar at each of the market's times
    is_open: np.ndarray  # [N] whether that bar is new

    @property
    def local_times(self) -> pd.DatetimeIndex:
        return self.frame.index if self.zoned_times is None else self.zoned_times

    @property
    def has_other_dates_in_utc(self) -> bool:
        """Says whether the frame's index puts daily bars on the wrong day, as it does Tokyo's."""
        if self.zoned_times is None or not has_daily_bars(self.frame.index.to_numpy()):
            return False
        return not self.zoned_times.normalize().equals(self.frame.index.normalize())

    def to_csv(self) -> str:
        """Reads back to the same bars, with the same local times."""
        frame = self.frame
        if self.adjusted_close is not None:
            frame = frame.assign(adjusted_close=self.adjusted_close)
        if self.zoned_times is None:
            return frame.to_csv()
        minutes = (self.local_times - self.frame.index) // pd.Timedelta("1min")
        offsets = {
            m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in set(minutes)
        }
        written = self.local_times.strftime("%Y-%m-%d %H:%M:%S.%f") + minutes.map(offsets)
        return frame.set_axis(written).to_csv(index_label="time")


def read_instruments(
    data: Any, options: dict[str, Any], timezone: str | None, kind: type[Options] = Options
) -> tuple[dict[str, Instrument], np.ndarray]:
    """Returns the instruments by name, and the times at which any has a bar once all have begun."""
    if not isinstance(data, Mapping):
        prices = _read(data, options, timezone, kind)
        times = prices.bars.index.to_numpy()
        return {LONE: Instrument(*prices, np.arange(len(times)), np.ones(len(times), bool))}, times

    sources = {str(name): source for name, source in data.items()}
    if not sources or LONE in sources:
        raise ValueError("data: a portfolio needs a name and a source for each instrument")
    common = {key: value for key, value in options.items() if key not in sources}
    read = {
        name: _read(source, common | options.get(name, {}), timezone, kind)
        for name, source in sources.items()
    }
    calendars = _calendars(read, plain_times_are_utc=bool(timezone))
    times = functools.reduce(np.union1d, calendars.values())
    latest = max(calendars, key=lambda name: calendars[name][0])
    if (before := int(np.searchsorted(times, calendars[latest][0]))) > len(times) / 10:
        message = f"the portfolio begins with {latest}, which leaves out {before:,} earlier bars"
        warnings.warn(message, stacklevel=1)
    times = times[before:]

    instruments = {}
    for name, own in calendars.items():
        rows = np.searchsorted(own, times, side="right") - 1
        if (after := np.count_nonzero(times > own[-1])) > max(10, len(times) / 100):
            message = f"{name} ends {after:,} bars early, and is then stuck at its last close"
            warnings.warn(message, stacklevel=1)
        instruments[name] = Instrument(*read[name], rows, own[rows] == times)
    return instruments, times


def bar_size(times: np.ndarray) -> pd.Timedelta:
    """Returns a low quantile of the gaps, since weekends and missing bars only lengthen them."""
    if len(times) < 2:
        raise ValueError("the data has only one bar")
    return pd.Timedelta(np.quantile(np.diff(times), 0.25, method="lower"))


def has_daily_bars(times: np.ndarray) -> bool:
    """Says whether the bars are of a day or longer."""
    return len(times) > 1 and bar_size(times) >= DAY_BAR


def in_zone(times: np.ndarray, timezone: str) -> pd.DatetimeIndex:
    """Returns what the zone's clocks show at these times of UTC."""
    return pd.DatetimeIndex(times).tz_localize("UTC").tz_convert(timezone).tz_localize(None)


def is_same_size(one: pd.Timedelta, other: pd.Timedelta) -> bool:
    return max(one, other) < 1.2 * min(one, other)  # months differ by a tenth


def in_words(size: pd.Timedelta) -> str:
    units = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
    unit = next((name for name, secs in units.items() if size.total_seconds() >= secs), "second")
    count = size.total_seconds() / units[unit]
    return f"{count:.3g} {unit}{'s' * (count != 1)}"


def _read(data: Any, options: dict[str, Any], timezone: str | None, kind: type[Options]) -> Prices:
    generate: Any = GENERATORS.get(data) if isinstance(data, str) else None
    try:
        inspect.signature(generate or kind).bind(**options)
        made: Any = (generate or kind)(**options)
    except TypeError as error:
        raise ValueError(f"data_options: {error}") from None
    prices = Prices(made) if generate else read_prices(data, made)
    return _with_own_dates(prices, timezone) if timezone else prices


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


def _calendars(read: dict[str, Prices], plain_times_are_utc: bool) -> dict[str, np.ndarray]:
    """Bars that overlap in part are refused: one's close would foretell the other's move."""
    calendars = {name: prices.bars.index.to_numpy() for name, prices in read.items()}
    sizes = {name: bar_size(times) for name, times in calendars.items()}
    size = min(sizes.values())
    if not is_same_size(size, max(sizes.values())):
        listed = ", ".join(f"{name} has {in_words(own)}" for name, own in sizes.items())
        raise ValueError(f"data: the instruments need bars of one size, but {listed}")
    zoned = [name for name, prices in read.items() if prices.zoned_times is not None]
    if size >= DAY_BAR:
        calendars = _by_local_date(read)
    elif 0 < len(zoned) < len(read) and not plain_times_are_utc:
        raise ValueError(
            f"data: the times of {', '.join(zoned)} have a zone and the others do not, so they "
            "cannot be lined up. Give each a zone, or if those are in UTC, set timezone"
        )

    times = functools.reduce(np.union1d, calendars.values())
    early = np.flatnonzero(np.diff(times) < 0.9 * size.to_numpy())
    earlier, later = (
        np.array([np.isin(times[early + ahead], own) for own in calendars.values()])
        for ahead in (0, 1)
    )
    for clash in np.flatnonzero(~(earlier & later).any(axis=0))[:1]:  # not just one's short bar
        one, other = (list(read)[has[:, clash].argmax()] for has in (earlier, later))
        raise ValueError(
            f"data: {other}'s bar at {pd.Timestamp(times[early[clash] + 1])} begins within one of "
            f"{one}'s, which would leak the future. Resample them to the same times"
        )
    return calendars


def _by_local_date(read: dict[str, Prices]) -> dict[str, np.ndarray]:
    local = {
        name: bars.index if zoned is None else zoned for name, (bars, zoned, _) in read.items()
    }
    hours = {name: int(np.median(times.hour)) for name, times in local.items()}
    if len(set(hours.values())) > 1 and hours[latest := max(hours, key=hours.__getitem__)] >= 17:
        raise ValueError(
            f"data: {latest}'s daily bars are stamped at {hours[latest]}:00, which may be the "
            "start of the next day's. Stamp each with the date on which it closes"
        )
    return {name: times.normalize().to_numpy() for name, times in local.items()}
