"""Lists where episodes begin and end."""

import warnings
from typing import Any

import numpy as np

from envs.kernels import kernel
from envs.trading.data.market import Market
from envs.trading.settings import Settings

Episodes = tuple[np.ndarray, np.ndarray, np.ndarray]  # first bars, last bars, cumulative weights


@kernel
def pick_episodes(episodes: Episodes, uniform: Any) -> tuple[Any, Any]:
    """Returns the first and last bars that a random number from 0 to 1 picks, or an array does."""
    first_bars, last_bars, weights = episodes
    chosen = np.searchsorted(weights, uniform * weights[-1])
    return first_bars[chosen], last_bars[chosen]


def list_episodes(market: Market, settings: Settings, first_usable: int) -> Episodes:
    """Returns the episodes that may be drawn.

    An episode's first bar is the last of its first window, which no earlier split has seen.
    """
    first = max(market.span.start, max(market.first_visible, first_usable) + settings.window - 1)
    last = market.span.stop - 1
    where = f"the {settings.split} split" if settings.split else "the data"
    if first >= last:
        raise ValueError(
            f"{where} has {max(0, last - first + settings.window)} usable bars, too few for a "
            f"window of {settings.window} and a step"
        )
    times = market.times
    if settings.episode_bars:
        if settings.episode_bars > last - first:
            message = f"episode_bars is cut to {last - first}, which is all that {where} has"
            warnings.warn(message, stacklevel=1)
        starts = np.arange(first, last)
        ends = starts + min(settings.episode_bars, last - first)
    elif settings.episode_time:
        starts = np.arange(first, last)
        deadlines = times[starts] + settings.episode_time.to_numpy()
        ends = np.searchsorted(times, deadlines, side="right") - 1
        ends[deadlines > times[last]] = last + 1
    else:
        starts, ends = np.array([first]), np.array([last])

    allowed = (starts < ends) & (ends <= last)
    conditions = {f"episode_time fits in {last - first} bars": allowed}
    local = market.local_times[starts]
    if settings.start_weekdays is not None:
        conditions["start_weekdays"] = np.isin(local.day_of_week, settings.start_weekdays)
    if settings.start_hours is not None:
        conditions["start_hours"] = np.isin(local.hour, settings.start_hours)
    if settings.max_gap:
        gaps = np.cumsum(np.diff(times, prepend=times[:1]) > settings.max_gap.to_numpy())
        window_starts = starts - settings.window + 1
        conditions["max_gap"] = gaps[np.minimum(ends, last)] == gaps[window_starts]
    for name, holds in conditions.items():
        if not (allowed := allowed & holds).any():
            raise ValueError(f"no episode in {where} meets the condition: {name}")

    starts, ends = starts[allowed], ends[allowed]
    weights = np.ones(len(starts))
    if settings.recency_half_life:
        weights = 0.5 ** (
            (times[starts[-1]] - times[starts]) / settings.recency_half_life.to_numpy()
        )
    return starts, ends, np.cumsum(weights)
