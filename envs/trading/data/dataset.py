"""Holds the arrays that an environment derives from its data, which processes can share."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from envs.trading.data.columns import (
    CEILING,
    CLOSE,
    FLOOR,
    GROWTH,
    HIGH,
    IS_LISTED,
    IS_TRADED,
    LOW,
    OPEN,
)
from envs.trading.data.feature_panel import build_feature_panel
from envs.trading.data.look_ahead import warn_of_doubts
from envs.trading.data.market import Market, load_market
from envs.trading.data.observations import Observer, arrange_inputs
from envs.trading.data.sampling import Episodes, list_episodes
from envs.trading.data.sources import LONE
from envs.trading.settings import Settings


@dataclass(frozen=True)
class Dataset:
    """Holds the arrays of N bars, K instruments, F features and E episodes."""

    names: np.ndarray  # [K] of the instruments
    times: np.ndarray  # [N]
    bars: np.ndarray  # [N, K, NUM_COLUMNS]
    inputs: np.ndarray  # [K, N, 5 + F] the log of each price, the volume, and the user's features
    scales: np.ndarray  # [K, N, 2] of the window that ends at each bar
    features: np.ndarray  # [K, N, F] before scaling
    feature_scaling: np.ndarray  # [K, 2, F] means and spreads, as training leaves them
    volatility: np.ndarray  # [N] of one bar's log return, up to each bar
    first_usable: np.ndarray  # [] the bar at which the features have warmed up
    doubts: np.ndarray  # [D, 3] the text of each `Doubt` about a feature
    feature_names: np.ndarray  # [F]
    groups: np.ndarray  # [G, K] whether each instrument is in each
    local_times: np.ndarray  # [N]
    first_bars: np.ndarray  # [E] of each episode that may be drawn
    last_bars: np.ndarray  # [E]
    cumulative_weights: np.ndarray  # [E]

    @classmethod
    def derive(
        cls,
        market: Market,
        settings: Settings,
        feature_scaling: np.ndarray | None = None,
    ) -> Self:
        """Computes the arrays.

        Without a given scaling, features are scaled by their own past in the training split.
        """
        bars = market.bars(settings)
        panel = build_feature_panel(market, settings, feature_scaling)
        warn_of_doubts(panel.doubts, market, settings)
        inputs, scales = arrange_inputs(bars, panel.scaled, settings.window)
        squares = np.diff(inputs[..., CLOSE], prepend=inputs[:, :1, CLOSE]) ** 2
        squares = squares.sum(axis=0) / bars[..., IS_LISTED].sum(axis=1).clip(1)
        return cls(
            np.array(list(market.instruments)),
            market.times,
            bars,
            inputs,
            scales,
            panel.unscaled,
            panel.scaling,
            np.sqrt(np.cumsum(squares) / np.arange(1, len(squares) + 1)),
            np.array(panel.first_usable),
            np.array(panel.doubts, str).reshape(-1, 3),
            np.array(panel.names, str),
            market.memberships(settings),
            market.local_times.to_numpy(),
            *list_episodes(market, settings, panel.first_usable),
        )

    def over(self, market: Market, settings: Settings) -> Self:
        """Returns the same arrays, with the episodes of another split of the same market."""
        first, last, weights = list_episodes(market, settings, int(self.first_usable))
        return dataclasses.replace(
            self, first_bars=first, last_bars=last, cumulative_weights=weights
        )

    def places_of(self, names: np.ndarray) -> list[int]:
        """Returns the index of each of these instruments, which another run may order otherwise."""
        return list(map(self.names.tolist().index, names.tolist()))

    def from_bar(self, first: int) -> Self:
        """Returns the same arrays, with no episode that begins before this bar."""
        return dataclasses.replace(self, first_bars=self.first_bars.clip(first))

    def doubting(self, others: Iterable[Sequence[str]]) -> Self:
        """Returns the same arrays, with these doubts too."""
        return dataclasses.replace(
            self, doubts=np.array([*others, *self.doubts], str).reshape(-1, 3)
        )

    @property
    def is_portfolio(self) -> bool:
        return self.names.tolist() != [LONE]

    def bars_for(self, settings: Settings) -> np.ndarray:
        """Returns the bars at whose opens orders fill."""
        return self._opening_at_closes if settings.fill == "close" else self.bars

    @functools.cached_property
    def _opening_at_closes(self) -> np.ndarray:
        """Returns bars that each open at the close before, where that could have been traded."""
        bars, before = self.bars.copy(), self.bars[:-1]
        now, closes = bars[1:], before[..., CLOSE]
        now[..., OPEN] = closes * (before[..., GROWTH] / now[..., GROWTH])
        now[..., HIGH] = np.maximum(now[..., HIGH], now[..., OPEN])
        now[..., LOW] = np.minimum(now[..., LOW], now[..., OPEN])
        is_sound = (before[..., FLOOR] <= closes) & (closes <= before[..., CEILING])
        now[..., IS_TRADED] = before[..., IS_TRADED] * is_sound
        return bars

    def observer(self, settings: Settings) -> Observer:
        return Observer(
            settings, self.bars, self.inputs, self.scales, is_portfolio=self.is_portfolio
        )

    @property
    def episodes(self) -> Episodes:
        return self.first_bars, self.last_bars, self.cumulative_weights

    def share(self, directory: Path, like: "SharedDataset | None" = None) -> "SharedDataset":
        """Saves the arrays. Those that equal `like`'s are linked, and so take no more memory."""
        directory.mkdir(exist_ok=True)
        other = like and like.open()
        for name in (field.name for field in dataclasses.fields(self)):
            array, path = getattr(self, name), directory / f"{name}.npy"
            if like and array.ndim > 2 and np.array_equal(array, getattr(other, name), True):
                path.symlink_to(like.directory / path.name)
            else:
                np.save(path, array)
        return SharedDataset(directory)


@dataclass(frozen=True)
class SharedDataset:
    """Points to a saved dataset.

    Given as `data`, it is mapped into memory: one copy, however many processes use it.
    """

    directory: Path

    def open(self) -> Dataset:
        files = (self.directory / f"{field.name}.npy" for field in dataclasses.fields(Dataset))
        # Copy-on-write, since read-only arrays would be compiled for separately.
        return Dataset(*(np.asarray(np.load(file, mmap_mode="c")) for file in files))


def load_dataset(settings: Settings) -> Dataset:
    if isinstance(settings.data, SharedDataset):
        return settings.data.open()
    settings.warn_of_ignored()
    return Dataset.derive(load_market(settings), settings)
