"""Holds the bars that an environment trades on, and which of them belong to its split."""

import hashlib
import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from envs.trading.data.audit import Audit
from envs.trading.data.bar_sizes import has_daily_bars, in_zone, usual_years
from envs.trading.data.columns import (
    CLOSE,
    DIVIDEND,
    GROWTH,
    IS_AHEAD,
    IS_LISTED,
    IS_OPEN,
    PRICES,
    SPLIT,
    SPREAD,
    USUAL_YEARS,
    VOLUME,
    YEAR,
    YEARS,
    blank_bars,
)
from envs.trading.data.instruments import Instrument, naming, opens_ahead, read_instruments
from envs.trading.data.sources import LONE
from envs.trading.settings import Settings

_MOST_WARNED_OF = 10  # instruments
_SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Market:
    """Holds the instruments on one calendar, and the range of one split."""

    instruments: dict[str, Instrument]
    times: np.ndarray  # [N] of all the data; daily bars have their local dates
    local_times: pd.DatetimeIndex  # [N] for weekdays, hours and split dates
    span: range = range(0)  # of this split
    first_visible: int = 0  # where the embargo before it begins, into which a window may reach
    training_stop: int = 0

    def split(self, settings: Settings) -> Self:
        """Returns the same bars, with the span that these settings choose.

        The embargo comes off the end of the earlier split, so that a test starts on its date.
        """
        start, end = settings.period
        first = 0 if start is None else self.first_bar_from(start)
        stop = len(self.times) if end is None else max(first, self.first_bar_from(end))
        if settings.split is None:
            return replace(self, span=range(first, stop), first_visible=0, training_stop=stop)

        def embargo_start(edge: int) -> int:
            embargo = settings.window if settings.embargo is None else settings.embargo
            if edge == stop:
                return edge
            if isinstance(embargo, pd.Timedelta):
                return int(np.searchsorted(self.times, self.times[edge] - embargo.to_numpy()))
            return max(0, edge - embargo)

        edges = [first, *self._boundaries(settings.splits, first, stop), stop]
        begins, ends = edges[_SPLITS.index(settings.split) :][:2]
        return replace(
            self,
            span=range(begins, embargo_start(ends)),
            first_visible=embargo_start(begins) if begins > first else 0,
            training_stop=embargo_start(edges[1]),
        )

    def without_unfinished_bar(self) -> Self:
        """Leaves the last bar out of the span, if it was resampled from part of its period."""
        if any(own.is_open[-1] and not own.is_last_whole for own in self.instruments.values()):
            return replace(self, span=self.span[: len(self.times) - 1 - self.span.start])
        return self

    def first_bar_from(self, local_time: pd.Timestamp) -> int:
        never_back = np.maximum.accumulate(self.local_times.to_numpy())  # as clocks go in autumn
        return int(np.searchsorted(never_back, local_time.to_numpy()))

    def bars(self, settings: Settings) -> np.ndarray:
        """Returns the [N, K, NUM_COLUMNS] array that `columns` describes."""
        bars = blank_bars(len(self.times), len(self.instruments))
        bars[..., YEARS] = (np.diff(self.times, prepend=self.times[:1]) / YEAR)[:, np.newaxis]
        bars[..., USUAL_YEARS] = usual_years(self.times)[:, np.newaxis]
        bars[..., IS_AHEAD] = opens_ahead(self.instruments.values(), self.times)
        for k, (name, instrument) in enumerate(self.instruments.items()):
            with naming(name):
                _write_bars(bars[:, k], name, instrument, settings)
        return bars

    def memberships(self, settings: Settings) -> np.ndarray:
        """Returns [G, K] flags of which instruments are in each of `groups`."""
        names, groups = list(self.instruments), settings.groups or {}
        if isinstance(groups, str):
            labels = np.array([own.group or "" for own in self.instruments.values()])
            if not any(labels):
                raise ValueError(f"groups: the data has no column {groups}")
            return np.unique(labels[labels != ""])[:, np.newaxis] == labels
        members = [list(map(str, own)) for own in groups.values()]
        if unknown := sorted(set().union(*members) - set(names)):
            raise ValueError(f"groups: the data has no {', '.join(unknown[:_MOST_WARNED_OF])}")
        return np.array([np.isin(names, own) for own in members], bool).reshape(-1, len(names))

    def digest(self) -> str:
        """Tells these prices from any others."""
        digests = "".join(name + own.digest for name, own in self.instruments.items())
        return hashlib.sha256(digests.encode()).hexdigest()

    def _boundaries(self, splits: list[Any], first: int, stop: int) -> list[int]:
        """Returns where validation and test begin."""
        numbers = [value for value in splits if isinstance(value, int | float)]
        if len(numbers) == len(splits) == 3 and min(splits) >= 0 and abs(sum(splits) - 1) < 1e-6:
            return [first + round((stop - first) * share) for share in np.cumsum(splits[:2])]
        if len(splits) == 2 and not numbers:
            dates = [pd.Timestamp(date).tz_localize(None) for date in splits]
            if dates[0] <= dates[1]:
                return [min(max(self.first_bar_from(date), first), stop) for date in dates]
        raise ValueError(
            "splits: should be three fractions that add up to 1, or the two dates on which "
            "validation and test begin"
        )


def load_market(settings: Settings) -> Market:
    """Reads the prices, and warns of what the audit finds in them."""
    instruments, times = read_instruments(settings)
    local_times = instruments[LONE].local_times if LONE in instruments else pd.DatetimeIndex(times)
    if has_daily_bars(times):
        times = local_times.to_numpy()
    elif settings.timezone:
        local_times = in_zone(times, settings.timezone)
    market = Market(instruments, times, local_times).split(settings)
    settings.check_instruments(instruments)
    _warn_of_findings(market)
    return market


def _warn_of_findings(market: Market) -> None:
    audits = {name: list(Audit(own).findings()) for name, own in market.instruments.items()}
    findings = {name: found for name, found in audits.items() if found}
    for name in list(findings)[:_MOST_WARNED_OF]:
        for finding in findings.pop(name):
            warnings.warn(f"{name}: {finding}" if name else finding, stacklevel=1)
    if findings:
        warnings.warn(
            f"The audit of prices has findings in {', '.join(findings)} too", stacklevel=1
        )
    is_ahead = opens_ahead(market.instruments.values(), market.times).mean(axis=0) > 0.1
    if is_ahead.any():
        names = np.array(list(market.instruments))[is_ahead]
        listed = ", ".join(names[:_MOST_WARNED_OF]) + " and more" * (len(names) > _MOST_WARNED_OF)
        message = f"The day of {listed} begins before another instrument's last has ended, so its "
        warnings.warn(message + "orders pass over an open that would come too early", stacklevel=1)


def _write_bars(bars: np.ndarray, name: str, instrument: Instrument, settings: Settings) -> None:
    frame, rows, is_open = instrument.frame, instrument.rows, instrument.is_open
    bars[:, :IS_OPEN] = frame[[*PRICES, "volume"]].to_numpy()[rows]
    bars[: instrument.listed.start, CLOSE] = frame["open"].iloc[0]
    bars[~is_open, :CLOSE], bars[~is_open, VOLUME] = bars[~is_open, CLOSE, np.newaxis], 0
    bars[:, IS_OPEN] = is_open
    bars[: instrument.listed.start, IS_LISTED] = bars[instrument.listed.stop :, IS_LISTED] = 0

    bars[is_open, DIVIDEND] = instrument.events.dividend[rows[is_open]]
    bars[is_open, SPLIT] = instrument.events.split[rows[is_open]]
    bars[:, GROWTH] = instrument.events.growth[rows]
    if instrument.spreads is not None:
        bars[:, SPREAD] = instrument.spreads[rows]
    Audit(instrument).write(bars)
    for argument in ("impact", "max_volume_share"):
        if settings.of_instrument(argument, name) and not frame["volume"].any():
            raise ValueError(f"{argument} needs volumes, and the data has none")
