"""Aligns the instruments' bars on one calendar."""

import contextlib
import functools
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from envs.tables.table import Origin
from envs.trading.data.bar_sizes import DAY_BAR, bar_size, has_daily_bars, in_words, is_same_size
from envs.trading.data.sources import LONE, Given, read_sources
from envs.trading.data.spreads import read_spreads
from envs.trading.prices.bars import Prices
from envs.trading.prices.events import Events, find_events
from envs.trading.prices.instruments import Rows
from envs.trading.prices.notation.headings import role_of
from envs.trading.prices.options import Options
from envs.trading.settings import Settings

_FEWEST_BARS = 10  # that show an instrument's size of bar
_BARS_FOR_A_HALT = 100


@dataclass(frozen=True)
class Instrument:
    """Holds one instrument's bars, aligned with the market's times."""

    frame: pd.DataFrame  # the bars at which orders fill
    zoned_times: pd.DatetimeIndex | None  # local, if its source gave offsets or stood for a zone
    rows: np.ndarray  # [N] its latest bar at each of the market's times, or else its first
    is_open: np.ndarray  # [N] whether that bar is new
    listed: range  # of the market's bars
    events: Events  # at its own bars
    spreads: np.ndarray | None  # at its own bars, as fractions of the price, if they are quoted
    given: Given
    early_columns: tuple[str, ...] = ()  # joined with a lag that is shorter than their period
    is_last_whole: bool = True  # false if `resample` made it of a period that had not ended
    group: str | None = None  # from the column that `groups` names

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


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Puts the instrument's name before the message of a `ValueError`, if it has one."""
    try:
        yield
    except ValueError as error:
        if name == LONE:
            raise
        raise ValueError(f"{name}: {error}") from error


def read_instruments(settings: Settings) -> tuple[dict[str, Instrument], np.ndarray]:
    """Returns the instruments by name, and the times at which any has a bar."""
    timezone, is_common = settings.timezone, settings.universe == "common"
    columns = _event_columns(settings)
    columns["group_column"] = settings.groups if isinstance(settings.groups, str) else None
    read = read_sources(settings.data, settings.data_options, timezone, **columns)
    _check_one_currency(read)
    given = Given(settings.data, settings.data_options)

    def aligned(name: str, rows: np.ndarray, is_open: np.ndarray, listed: range) -> Instrument:
        own = read[name]
        with naming(name):
            spreads = read_spreads(
                own.bars, settings.of_instrument("spread", name), own.spread_unit
            )
        early = tuple(own.notes.get("early_columns", ()))
        found = (own.events, spreads, given, early, own.is_last_whole, own.notes.get("group"))
        return Instrument(own.bars, own.zoned_times, rows, is_open, listed, *found)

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


def events_in(frame: pd.DataFrame, settings: Settings) -> Events:
    """Returns the dividends and splits that a frame of bars holds, and its prices leave out."""
    adjusted = next((frame[h].to_numpy() for h in frame if role_of(h) == "adjusted"), None)
    stated = settings.data_options.get("adjusted_for")
    options = Options(adjusted_for=stated, **_event_columns(settings))
    return find_events(Rows(Origin(""), frame, adjusted=adjusted), options)


def _event_columns(settings: Settings) -> dict[str, Any]:
    return {"dividend_column": settings.dividend_column, "split_column": settings.split_column}


def _check_one_currency(read: dict[str, Prices]) -> None:
    users = {code: name for name, own in read.items() for code in own.notes.get("currencies", ())}
    if len(users) > 1:
        listed = " and ".join(f"{code} ({name})" if name else code for code, name in users.items())
        raise ValueError(
            f"data: the prices are in {listed}, which one account cannot add up. Convert them to "
            "one currency and remove the column of currencies, or keep only the rows of one. "
            "A frame from the reader has its currency in its attrs, so clear those"
        )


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
        raise ValueError(
            f"data: the instruments need bars of one size, but {listed}. Resample them to "
            "the longest"
        )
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
            f"{one}'s, which would leak the future. Resample them to longer bars that hold "
            'both whole, as resample="1D" does for sessions'
        )
    return calendars


def _by_local_date(read: dict[str, Prices]) -> dict[str, np.ndarray]:
    local = {name: prices.local_times for name, prices in read.items()}
    hours = {name: int(np.median(times.hour)) for name, times in local.items()}
    if len(set(hours.values())) > 1 and hours[latest := max(hours, key=hours.__getitem__)] >= 17:
        raise ValueError(
            f"data: {latest}'s daily bars are stamped at {hours[latest]}:00, which may be the "
            "start of the next day's. Stamp each with the date on which it closes"
        )
    return {name: times.normalize().to_numpy() for name, times in local.items()}


def opens_ahead(instruments: Collection[Instrument], times: np.ndarray) -> np.ndarray:
    """Says of [N, K] daily bars whether each may open before another instrument's last has closed.

    A file does not give its market's hours, so a bar is taken to last all day from its stamp.
    """
    is_ahead = np.zeros((len(times), len(instruments)), bool)
    if len(instruments) > 1 and has_daily_bars(times):
        starts = np.full(is_ahead.shape, np.nan)  # from the date's midnight in UTC
        for k, own in enumerate(instruments):
            own_starts = (own.frame.index - own.local_times.normalize()).total_seconds()
            starts[own.listed, k] = own_starts[own.rows[own.listed]]
        is_ahead[1:] = (starts < np.fmax.reduce(starts, axis=1, keepdims=True))[:-1]
    return is_ahead
