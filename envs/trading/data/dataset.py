"""Holds the arrays that an environment derives from its data, which processes can share."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from envs.trading.data.features import compute_features, standardise, standardise_by_the_past
from envs.trading.data.leaks import check_for_leaks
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
    bars: np.ndarray  # [N, K, 7] as `Market.bars` gives them
    inputs: np.ndarray  # [K, N, 5 + F] the log of each price, the volume, and the user's features
    scales: np.ndarray  # [K, N, 2] of the window that ends at each bar
    features: np.ndarray  # [K, N, F] before scaling
    feature_scaling: np.ndarray  # [K, 2, F] means and spreads, as training leaves them
    volatility: np.ndarray  # [N] of one bar's log return, up to each bar
    first_bars: np.ndarray  # [E] of each episode that may be drawn
    last_bars: np.ndarray  # [E]
    cumulative_weights: np.ndarray  # [E]

    @classmethod
    def derive(
        cls,
        market: Market,
        settings: Settings,
        feature_scaling: np.ndarray | None = None,
        *,
        refuse_leaks: bool = True,
    ) -> Self:
        """Computes the arrays.

        Without a given scaling, features are scaled by their own past in the training split.
        """
        features, unscaled, scalings, first_usable = [], [], [], 0
        for k, (name, instrument) in enumerate(market.instruments.items()):
            dates = instrument.local_times if instrument.has_other_dates_in_utc else None
            table = compute_features(instrument.frame, settings.features, dates)
            rows = instrument.rows
            check_for_leaks(table, name, market.instruments, refuse=refuse_leaks)
            if feature_scaling is None:
                stop = rows[market.training_stop - 1] + 1 if market.training_stop else 0
                values, scaling = standardise_by_the_past(table, stop)
            else:
                values, scaling = standardise(table, feature_scaling[k]), feature_scaling[k]
            features.append(values[rows])
            unscaled.append(table.to_numpy()[rows])
            scalings.append(scaling)
            warmed_up = table.notna().all(axis=1).argmax()
            first_usable = max(first_usable, int(np.searchsorted(rows, warmed_up)))

        bars = market.bars()
        inputs, scales = arrange_inputs(bars, features, settings.window)
        squares = (np.diff(inputs[..., 3], prepend=inputs[:, :1, 3]) ** 2).mean(axis=0)
        return cls(
            np.array(list(market.instruments)),
            market.times,
            bars,
            inputs,
            scales,
            np.stack(unscaled),
            np.stack(scalings),
            np.sqrt(np.cumsum(squares) / np.arange(1, len(squares) + 1)),
            *list_episodes(market, settings, first_usable),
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
