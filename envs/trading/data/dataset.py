"""Holds the arrays that an environment derives from its data, which processes can share."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from envs.trading.data.columns import CLOSE, IS_LISTED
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

    def observer(self, settings: Settings) -> Observer:
        return Observer(
            settings, self.bars, self.inputs, self.scales, is_portfolio=self.is_portfolio
        )

    @property
    def episodes(self) -> Episodes:
        return self.first_bars, self.last_bars, self.cumulative_weights

    def share(self, directory: Path) -> "SharedDataset":
        directory.mkdir(exist_ok=True)
        for name, array in vars(self).items():
            np.save(directory / f"{name}.npy", array)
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
