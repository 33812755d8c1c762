"""Aligns the instruments' bars on one calendar."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from envs.trading.data.bar_sizes import DAY_BAR, bar_size, has_daily_bars, in_words, is_same_size
from envs.trading.data.corporate_actions import CorporateActions, read_corporate_actions
from envs.trading.data.sources import LONE, Given, read_sources
from envs.trading.data.spreads import read_spreads
from envs.trading.prices.options import Options
from envs.trading.prices.reader import Prices
from envs.trading.settings import Settings

_FEWEST_BARS = 10  # that show an instrument's size of bar
_BARS_FOR_A_HALT = 100


@dataclass(frozen=True)
class Instrument:
    """Holds one instrument's bars, aligned with the market's times."""

    frame: pd.DataFrame  # as `read_bars` gives it
    zoned_times: pd.DatetimeIndex | None  # local, if its source gave offsets or stood for a zone
    adjusted_close: np.ndarray | None  # if its source has one that the frame is not scaled by
    rows: np.ndarray  # [N] its latest bar at each of the market's times, or else its first
    is_open: np.ndarray  # [N] whether that bar is new
    listed: range  # of the market's bars
    events: CorporateActions  # at its own bars
    spreads: np.ndarray | None  # at its own bars, as fractions of the price, if they are quoted
    given: Given
    early_columns: tuple[str, ...] = ()  # joined with a lag that is shorter than their period
    is_last_whole: bool = True  # false if `resample` made it of a period that had not ended

    @property
    def adjusted(self) -> pd.DataFrame:
        """Returns the frame adjusted forwards, so that its changes are a holder's returns."""
        return self.events.adjust(self.frame)

    @property
    def digest(self) -> str:
        return self.given.digest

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


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Puts the instrument's name before the message of a `ValueError`, if it has one."""
    try:
        yield
    except ValueError as error:
        if name == LONE:
            raise
        raise ValueError(f"{name}: {error}") from error


def read_instruments(
    settings: Settings, kind: type[Options] = Options
) -> tuple[dict[str, Instrument], np.ndarray]:
    """Returns the instruments by name, and the times at which any has a bar."""
    timezone, is_common = settings.timezone, settings.universe == "common"
    read = read_sources(settings.data, settings.data_options, timezone, kind)
    given = Given(settings.data, settings.data_options)

    def aligned(name: str, rows: np.ndarray, is_open: np.ndarray, listed: range) -> Instrument:
        bars, quoted = read[name].bars, settings.of_instrument("spread", name)
        with naming(name):
            spreads = read_spreads(bars, quoted) if isinstance(quoted, tuple) else None
            events = events_in(bars, settings)
        return Instrument(*read[name], rows, is_open, listed, events, spreads, given)

    if LONE in read:
        times = read[LONE].bars.index.to_numpy()
        rows, is_open = np.arange(len(times)), np.ones(len(times), bool)
        return {LONE: aligned(LONE, rows, is_open, range(len(times)))}, times

    calendars = _calendars(read, plain_times_are_utc=bool(timezone))
    times = functools.reduce(np.union1d, calendars.values())
    if is_common:
        times = _from_the_last_listing(calendars, times)
    instruments = {}
    for name, own in calendars.items():
        rows = (np.searchsorted(own, times, side="right") - 1).clip(0)
        is_open = own[rows] == times
        listed = range(len(times)) if is_common else _listed_bars(is_open)
        instruments[name] = aligned(name, rows, is_open, listed)
    return instruments, times


def events_in(frame: pd.DataFrame, settings: Settings) -> CorporateActions:
    """Returns the dividends and splits that a frame of bars holds, and its prices leave out."""
    return read_corporate_actions(frame, settings)


def _from_the_last_listing(calendars: dict[str, np.ndarray], times: np.ndarray) -> np.ndarray:
    latest = max(calendars, key=lambda name: calendars[name][0])
    if (before := int(np.searchsorted(times, calendars[latest][0]))) > len(times) / 10:
        message = f"the portfolio begins with {latest}, which leaves out {before:,} earlier bars"
        warnings.warn(message, stacklevel=1)
    times = times[before:]
    for name, own in calendars.items():
        if (after := np.count_nonzero(times > own[-1])) > max(10, len(times) / 100):
            message = f"{name} ends {after:,} bars early, and is then stuck at its last close"
            warnings.warn(message, stacklevel=1)
    return times


def _listed_bars(is_open: np.ndarray) -> range:
    """Takes an instrument as delisted if the data goes on for longer than it is often closed."""
    own = np.flatnonzero(is_open)
    halts = min(2, len(own) // _BARS_FOR_A_HALT)  # the longest gaps, which are not usual
    is_delisted = len(is_open) - own[-1] > np.sort(np.append(1, np.diff(own)))[-1 - halts]
    return range(own[0], own[-1] + 1 if is_delisted else len(is_open))


def _calendars(read: dict[str, Prices], plain_times_are_utc: bool) -> dict[str, np.ndarray]:
    """Bars that overlap in part are refused: one's close would foretell the other's move."""
    calendars = {name: prices.bars.index.to_numpy() for name, prices in read.items()}
    enough = max(min(_FEWEST_BARS, len(times)) for times in calendars.values())
    sizes = {name: bar_size(times) for name, times in calendars.items() if len(times) >= enough}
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
