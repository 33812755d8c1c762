"""Keeps the recent bars of a running Cerebro's feeds, laid out as a `Dataset` has them."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from envs.trading.backtest.training_data import TrainingDataProfile
from envs.trading.data.bar_sizes import DAY_BAR, usual_years
from envs.trading.data.columns import (
    IS_AHEAD,
    IS_OPEN,
    IS_TRADED,
    LACKS_PATH,
    PRICES,
    USUAL_YEARS,
    VOLUME,
    YEAR,
    YEARS,
    blank_bars,
)
from envs.trading.data.feature_panel import rank_in_place, warmed_up
from envs.trading.data.features import Features, compute_features, named
from envs.trading.data.halts import SHOWS_A_HABIT, find_halts, lacks_path
from envs.trading.data.observations import Observer, arrange_inputs
from envs.trading.data.scaling import standardise
from envs.trading.data.sources import LONE
from envs.trading.settings import Settings

_CALENDAR = np.timedelta64(60, "D")  # of which the times are kept, to count the bars in a week


def bar_time(stamp: Any, training: TrainingDataProfile) -> pd.Timestamp:
    """Returns a bar's time as a backtest gives it, in which a daily bar has its own date.

    backtrader may stamp a day with its end, and keeps times to about ten microseconds.
    """
    time = pd.Timestamp(stamp)
    time = time.tz_convert(None) if time.tz else time
    if training.bar_size < DAY_BAR:
        return time.round("ms")
    local = time.round("s") + pd.Timedelta(seconds=training.midnight_offset_seconds)
    is_plain_date = f"{time:%H:%M}" in ("00:00", "23:59")
    is_local_midnight = not is_plain_date and local.hour <= 1  # give or take summer time
    return (local if is_local_midnight else time).normalize()


class Feed:
    """Keeps its own copy of the bars, since Cerebro may be told to keep none."""

    def __init__(
        self,
        source: Any,
        name: str,
        settings: Settings,
        training: TrainingDataProfile,
        history: int,
    ) -> None:
        if source.replaying:
            raise ValueError("the agent needs whole bars: use resampledata, not replaydata")
        self.source = source
        self.times: deque[pd.Timestamp] = deque(maxlen=history)
        self._rows: deque[list[float]] = deque(maxlen=history)
        self._with_ranges: deque[list[float]] = deque(maxlen=SHOWS_A_HABIT)
        self.bars_kept = 0
        self._training = training
        self._has_volume = "volume" in training.columns[name]
        aliases = {_plain(alias): alias for alias in source.getlinealiases()}
        self._lines = {
            column: getattr(source.lines, aliases[_plain(column)])
            for column in dict.fromkeys([*PRICES, "volume", *training.columns[name]])
            if _plain(column) in aliases
        }
        training.check_columns(name, self._lines, settings)

    @property
    def has_new_bar(self) -> bool:
        return len(self.source) > self.bars_kept

    @property
    def close(self) -> float:
        """Returns the close of the latest bar kept."""
        return self._rows[-1][3] if self._rows else np.nan

    def bar(self) -> np.ndarray:
        """Returns a row of `Market.bars`. With no new bar, it stays at the last close."""
        bar = blank_bars()
        if self.has_new_bar:
            bar[:IS_OPEN], bar[IS_OPEN] = self._read()[:IS_OPEN], 1
            bar[IS_TRADED] = not self._is_halted(bar[:IS_OPEN])
            bar[LACKS_PATH] = lacks_path(np.array([*self._with_ranges, bar[:VOLUME]]))[-1]
        else:
            bar[:VOLUME] = self.close
        return bar

    def keep_new_bar(self) -> None:
        if self.has_new_bar:
            self.times.append(bar_time(self.source.datetime.datetime(0), self._training))
            self._rows.append(row := self._read())
            if row[1] > row[2]:
                self._with_ranges.append(row[:VOLUME])
            self.bars_kept = len(self.source)

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(list(self._rows), pd.DatetimeIndex(list(self.times)), list(self._lines))

    def _is_halted(self, new: np.ndarray) -> bool:
        may_be = new[3] == self.close or (self._has_volume and not new[VOLUME])
        return may_be and find_halts(np.array([*(row[:IS_OPEN] for row in self._rows), new]))[-1]

    def _read(self) -> list[float]:
        """Returns the newest bar.

        What a feed lacks is NaN, and is filled in as `read_bars` would.
        """
        row = [line[0] for line in self._lines.values()]
        row[:3] = [price if price > 0 else row[3] for price in row[:3]]
        row[VOLUME] = row[VOLUME] if self._has_volume and row[VOLUME] > 0 else 0.0
        return row


class Feeds:
    """Keeps the latest window of bars of all the agent's instruments."""

    def __init__(
        self,
        sources: Sequence[Any],
        settings: Settings,
        training: TrainingDataProfile,
        history: int,
    ) -> None:
        by_name = {source._name: source for source in sources} | {LONE: sources[0]}
        if missing := [name for name in training.columns if name not in by_name]:
            raise ValueError(f"the agent needs a feed: cerebro.adddata(..., name={missing[0]!r})")
        history = max(history, settings.window)
        self.names = list(training.columns)
        self.each = [Feed(by_name[n], n, settings, training, history) for n in training.columns]
        self._settings, self._training = settings, training
        self._window: deque[np.ndarray] = deque(
            maxlen=history if settings.volatility_target else settings.window
        )
        self._times: deque[np.datetime64] = deque()
        self._has_warmed_up = False
        self.shortfall = f"the feed is shorter than a window of {settings.window} bars"
        training.warn_of_edits(settings)

    @property
    def has_new_bar(self) -> bool:
        return any(feed.has_new_bar for feed in self.each)

    @property
    def time(self) -> pd.Timestamp:
        return max(feed.times[-1] for feed in self.each)

    @property
    def latest(self) -> np.ndarray:
        """Returns the last bars that were kept."""
        return self._window[-1]

    def closes(self) -> np.ndarray:
        return np.array([feed.close for feed in self.each])

    def bars(self) -> np.ndarray:
        """Returns the latest bars, as [K, NUM_COLUMNS]."""
        bars = np.array([feed.bar() for feed in self.each])
        bars[:, IS_AHEAD] = [name in self._training.instruments_ahead for name in self.names]
        return bars

    def keep_new_bars(self) -> bool:
        """Stores the bars, and returns whether they begin a step. A live feed's may come late."""
        bars, before = self.bars(), self.time if self._window else None
        for feed in self.each:
            feed.keep_new_bar()
        if np.isnan(bars).any():  # not all have begun
            return False
        if self.time != before:
            bars[:, YEARS] = (self.time - (before or self.time)) / YEAR
            bars[:, USUAL_YEARS] = self._usual_years() if self._settings.volatility_target else 0
            self._window.append(bars)
            return True
        if not any(feed.source.islive() for feed in self.each):
            raise ValueError(
                f"the bars of {self.time} came at different times. Stamp all of a day's alike, "
                "and give the agent bars of the size that it was trained on"
            )
        bars[:, [YEARS, USUAL_YEARS]] = self._window[-1][:, [YEARS, USUAL_YEARS]]
        self._window[-1] = np.where(bars[:, [IS_OPEN]], bars, self._window[-1])
        return False

    def recent(self) -> np.ndarray:
        """Returns the bars of the latest window, and any earlier ones that sizing looks at."""
        return np.array(self._window)

    def observer(self) -> Observer | None:
        """Returns an observer of the latest window, or None until it is whole with all features."""
        settings, bars = self._settings, self.recent()[-self._settings.window :]
        if len(bars) < settings.window:
            return None
        if (features := self._scaled_features(bars[..., IS_OPEN])) is None:
            return None
        if not self._has_warmed_up:
            self._has_warmed_up = True
            if len(times := pd.DatetimeIndex(list(self.each[0].times)).to_numpy()) >= 10:
                self._training.check_bar_size(times)
        inputs = arrange_inputs(bars, features, settings.window)
        return Observer(settings, bars, *inputs, is_portfolio=LONE not in self._training.columns)

    def _usual_years(self) -> float:
        """Takes note of a new bar's time, and returns the share of a year that it stands for."""
        times, now = self._times, self.time.to_datetime64()
        is_same_day = len(times) > 1 and times[-1].astype("M8[D]") == now.astype("M8[D]")
        times.append(now)
        while len(times) > 2 and now - times[0] > _CALENDAR:
            times.popleft()
        return self.latest[0, USUAL_YEARS] if is_same_day else usual_years(np.array(times))[-1]

    def _scaled_features(self, is_open: np.ndarray) -> np.ndarray | None:
        if not named(self._settings.features):
            return np.zeros((*is_open.T.shape, 0))
        ready = [own for k, flags in enumerate(is_open.T) if (own := self._features(k, flags))]
        if len(ready) < len(self.each):
            return None
        values = np.stack([own.table.to_numpy() for own in ready])
        if not warmed_up(values, self._settings).all():
            return None
        rank_in_place(values, ready[0].is_ranked)
        return standardise(values, self._training.scaling.swapaxes(0, 1)[:, :, np.newaxis])

    def _features(self, k: int, is_open: np.ndarray) -> Features | None:
        """Returns the features at each bar of the window, or None if they need more bars."""
        feed = self.each[k]
        self.shortfall = "the features never had values for a whole window"
        try:
            features = compute_features(feed.frame(), self._settings.features, check=False)
        except ValueError as error:
            self.shortfall = str(error)
            if self._has_warmed_up or len(feed.times) == feed.times.maxlen:
                raise
            return None  # it may only need more bars
        bars_since = (is_open.sum() - is_open.cumsum()).astype(int)
        table = features.table.iloc[len(features.table) - 1 - bars_since]
        return features._replace(table=table)


def _plain(name: str) -> str:
    """Normalises a name, since a line's has to be an identifier and a column's need not be."""
    return re.sub(r"\W|_", "", name).lower()
