"""Every array that an environment derives from its data, in a form that processes can share."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from envs.trading.features import compute_features
from envs.trading.market import YEAR, Market, load_market
from envs.trading.observations import window_scales
from envs.trading.sampling import list_episodes
from envs.trading.settings import Settings


@dataclass(frozen=True)
class Dataset:
    times: np.ndarray  # [N]
    bars: np.ndarray  # [N, 5] open, high, low, close, and years since the bar before
    inputs: np.ndarray  # [N, 5 + F] the log of each price, the volume, and the user's features
    scales: np.ndarray  # [N, 2] of the window that ends at each bar
    volatility: np.ndarray  # [N] of one bar's log return, up to each bar
    first_bars: np.ndarray  # [E] of each episode that may be drawn
    last_bars: np.ndarray  # [E]
    cumulative_weights: np.ndarray  # [E]

    @classmethod
    def derive(cls, market: Market, settings: Settings) -> Self:
        prices = market.frame[["open", "high", "low", "close"]].to_numpy(float)
        years = np.diff(market.times, prepend=market.times[:1]) / YEAR
        features, first_usable = compute_features(market.frame, settings.features)
        inputs = np.column_stack([np.log(prices), market.frame["volume"], features])
        inputs = np.ascontiguousarray(inputs)
        squares = np.diff(inputs[:, 3], prepend=inputs[0, 3]) ** 2
        return cls(
            market.times,
            np.ascontiguousarray(np.column_stack([prices, years])),
            inputs,
            window_scales(inputs, settings.window),
            np.sqrt(np.cumsum(squares) / np.arange(1, len(squares) + 1)),
            *list_episodes(market, settings, first_usable),
        )

    def draw_episodes(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        weights = self.cumulative_weights
        chosen = np.searchsorted(weights, rng.random(count) * weights[-1])
        return self.first_bars[chosen], self.last_bars[chosen]

    def share(self, directory: Path) -> "SharedDataset":
        directory.mkdir(exist_ok=True)
        for name, array in vars(self).items():
            np.save(directory / f"{name}.npy", array)
        return SharedDataset(directory)


@dataclass(frozen=True)
class SharedDataset:
    """Given as `data`, it is mapped into memory: one copy, however many processes use it."""

    directory: Path

    def open(self) -> Dataset:
        files = (self.directory / f"{field.name}.npy" for field in dataclasses.fields(Dataset))
        # Copy-on-write, since read-only arrays would be compiled for separately.
        return Dataset(*(np.asarray(np.load(file, mmap_mode="c")) for file in files))


def load_dataset(settings: Settings) -> Dataset:
    if isinstance(settings.data, SharedDataset):
        return settings.data.open()
    return Dataset.derive(load_market(settings), settings)
