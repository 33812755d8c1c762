"""Holds the bars that an environment trades on, and which of them belong to its split."""

import hashlib
import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from envs.trading.data.audit import audit_prices
from envs.trading.data.bar_sizes import has_daily_bars, in_zone
from envs.trading.data.instruments import Instrument, read_instruments
from envs.trading.data.sources import LONE
from envs.trading.settings import Settings

YEAR = np.timedelta64(365 * 24 + 6, "h")
PRICES = ["open", "high", "low", "close"]
VOLUME, IS_OPEN, YEARS = 4, 5, 6  # the columns of `Market.bars` that follow the prices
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

    def first_bar_from(self, local_time: pd.Timestamp) -> int:
        never_back = np.maximum.accumulate(self.local_times.to_numpy())  # as clocks go in autumn
        return int(np.searchsorted(never_back, local_time.to_numpy()))

    def bars(self) -> np.ndarray:
        """Returns [N, K, 7]: PRICES, VOLUME, IS_OPEN, and the YEARS since the bar before.

        A closed instrument stays at its last close.
        """
        bars = np.empty((len(self.times), len(self.instruments), YEARS + 1))
        for own, instrument in zip(bars.swapaxes(0, 1), self.instruments.values(), strict=True):
            own[:, :IS_OPEN] = instrument.frame[[*PRICES, "volume"]].to_numpy()[instrument.rows]
            closed = ~instrument.is_open
            own[closed, :3], own[closed, VOLUME] = own[closed, 3:4], 0
            own[:, IS_OPEN] = instrument.is_open
            own[:, YEARS] = np.diff(self.times, prepend=self.times[:1]) / YEAR
        return bars

    def digest(self) -> str:
        """Tells these prices from any others."""
        digest = hashlib.sha256()
        for name, instrument in self.instruments.items():
            digest.update(name.encode() + instrument.frame.index.to_numpy().tobytes())
            for _, column in instrument.frame.items():
                digest.update(np.nan_to_num(column.to_numpy()).tobytes())
        return digest.hexdigest()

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
    instruments, times = read_instruments(settings.data, settings.data_options, settings.timezone)
    local_times = instruments[LONE].local_times if LONE in instruments else pd.DatetimeIndex(times)
    if has_daily_bars(times):
        times = local_times.to_numpy()
    elif settings.timezone:
        local_times = in_zone(times, settings.timezone)
    market = Market(instruments, times, local_times).split(settings)
    for name, instrument in instruments.items():
        for finding in audit_prices(instrument, market.span, settings.slippage):
            warnings.warn(f"{name}: {finding}" if name else finding, stacklevel=1)
    return market
