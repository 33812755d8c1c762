"""The bars that an environment trades on, and which of them belong to its split."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from envs.trading.generators import GENERATORS
from envs.trading.prices.bars import Options
from envs.trading.prices.reader import read_with_local_times
from envs.trading.settings import Settings

YEAR = np.timedelta64(365 * 24 + 6, "h")
_SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Market:
    frame: pd.DataFrame  # all the data, as `read_bars` gives it
    times: np.ndarray  # [N] the frame's index
    local_times: pd.DatetimeIndex  # [N] for weekdays, hours and split dates
    span: range  # of this split
    first_visible: int  # where the embargo before it begins, into which a window may reach

    def split(self, settings: Settings) -> Self:
        """The same bars, with the span that these settings choose."""
        span, first_visible = _find_span(self.times, self.local_times, settings)
        return replace(self, span=span, first_visible=first_visible)

    def digest(self) -> str:
        """Tells these prices from any others."""
        digest = hashlib.sha256(self.times.tobytes())
        for _, column in self.frame.items():
            digest.update(np.nan_to_num(column.to_numpy()).tobytes())
        return digest.hexdigest()

    def to_csv(self) -> str:
        """Reads back to the same bars, with the same local times."""
        minutes = (self.local_times - self.frame.index) // pd.Timedelta("1min")
        if not minutes.to_numpy().any():
            return self.frame.to_csv()
        offsets = {
            m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in set(minutes)
        }
        written = self.local_times.strftime("%Y-%m-%d %H:%M:%S.%f") + minutes.map(offsets)
        return self.frame.set_axis(written).to_csv(index_label="time")


def load_market(settings: Settings) -> Market:
    frame, local_times = _read(settings.data, settings.data_options)
    if settings.timezone:
        in_zone = frame.index.tz_localize("UTC").tz_convert(settings.timezone)
        local_times = in_zone.tz_localize(None)
    times = frame.index.to_numpy()
    return Market(frame, times, local_times, *_find_span(times, local_times, settings))


def _read(data: Any, options: dict[str, Any]) -> tuple[pd.DataFrame, pd.DatetimeIndex]:
    generate: Any = GENERATORS.get(data) if isinstance(data, str) else None
    try:
        made: Any = (generate or Options)(**options)
    except TypeError as error:
        raise ValueError(f"data_options: {str(error).partition('() ')[2] or error}") from None
    return (made, made.index) if generate else read_with_local_times(data, made)


def _find_span(
    times: np.ndarray, local_times: pd.DatetimeIndex, settings: Settings
) -> tuple[range, int]:
    """The embargo comes off the end of the earlier split, so a test starts on its date."""
    if settings.split is None:
        return range(len(times)), 0

    def embargo_start(edge: int) -> int:
        if edge == len(times):
            return edge
        if isinstance(settings.embargo, pd.Timedelta):
            return int(np.searchsorted(times, times[edge] - settings.embargo.to_numpy()))
        return max(0, edge - (settings.window if settings.embargo is None else settings.embargo))

    edges = [0, *_boundaries(local_times, settings.splits), len(times)]
    start, stop = edges[_SPLITS.index(settings.split) :][:2]
    return range(start, embargo_start(stop)), embargo_start(start)


def _boundaries(local_times: pd.DatetimeIndex, splits: list[Any]) -> list[int]:
    """Where validation and test begin."""
    numbers = [value for value in splits if isinstance(value, int | float)]
    if len(numbers) == len(splits) == 3 and min(splits) >= 0 and abs(sum(splits) - 1) < 1e-6:
        return [round(len(local_times) * share) for share in np.cumsum(splits[:2])]
    if len(splits) == 2 and not numbers:
        dates = [pd.Timestamp(date).tz_localize(None) for date in splits]
        if dates[0] <= dates[1]:
            never_back = np.maximum.accumulate(local_times.to_numpy())  # as clocks go in autumn
            return [int(np.searchsorted(never_back, date.to_numpy())) for date in dates]
    raise ValueError(
        "splits: should be three fractions that add up to 1, or the two dates on which "
        "validation and test begin"
    )
