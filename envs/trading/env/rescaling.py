"""Lets a saved agent see its features on the scale that it was trained with.

An environment scales features by its own data, and knows nothing of the agent that acts in it.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from envs.trading.data.columns import VOLUME
from envs.trading.data.dataset import Dataset
from envs.trading.data.observations import LIMIT
from envs.trading.data.scaling import standardise


class Observation(dict[str, np.ndarray]):
    """Holds an observation or a batch of them, and its features as they were before scaling."""

    _names: np.ndarray
    _features: np.ndarray | None = None  # [K, N, F], from the first window to the last
    _starts: np.ndarray  # of each window among those N bars
    _market: np.ndarray  # as the environment gave it

    @classmethod
    def of(cls, parts: dict[str, np.ndarray], data: Dataset, bars: np.ndarray) -> Self:
        """Takes the parts of one observation or of a batch, and the last bar of each."""
        observation, first, window = cls(parts), bars.min(), parts["market"].shape[-2]
        observation._names, observation._market = data.names, parts["market"].copy()
        observation._features = data.features[:, first + 1 - window : bars.max() + 1]
        observation._starts = bars - first
        return observation

    def as_in_training(self, profile: Mapping[str, Any]) -> dict[str, np.ndarray] | None:
        """Returns what a backtest would show the agent of this `TrainingDataProfile`.

        Returns None if a wrapper has changed the observation, or made it anew.
        """
        if self._features is None or not np.array_equal(self["market"], self._market):
            return None
        columns, names = profile["columns"], self._names.tolist()
        if list(columns) != names:
            trained, given = (", ".join(own) for own in (columns, names))
            raise ValueError(
                f"the agent trades {trained or 'one instrument'}, and the environment "
                f"{given or 'one instrument'}. The names and their order must be the same"
            )
        market = self._market.copy()
        each = np.split(market, len(names), axis=-1)  # views
        windows = self._starts[:, np.newaxis] + np.arange(market.shape[-2])
        for k, name in enumerate(names):
            scaling = np.array(profile["feature_scaling"][k])
            scaled = standardise(self._features[k, windows], scaling)
            each[k][..., VOLUME + 1 :] = scaled.clip(-LIMIT, LIMIT)
            if "volume" not in columns[name]:  # the agent has only ever seen zeros there
                each[k][..., VOLUME] = 0
        return self | {"market": market}
