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
    """Holds an observation, and its features as they were before scaling."""

    _names: list[str]
    _features: np.ndarray | None = None  # [K, window, F]
    _market: np.ndarray  # as the environment gave it

    @classmethod
    def of(cls, parts: dict[str, np.ndarray], data: Dataset, bar: int) -> Self:
        observation = cls(parts)
        observation._names, observation._market = data.names.tolist(), parts["market"].copy()
        observation._features = data.features[:, bar + 1 - len(parts["market"]) : bar + 1]
        return observation

    def as_in_training(self, profile: Mapping[str, Any]) -> dict[str, np.ndarray] | None:
        """Returns what a backtest would show the agent of this `TrainingDataProfile`.

        Returns None if a wrapper has changed the observation, or made it anew.
        """
        if self._features is None or not np.array_equal(self["market"], self._market):
            return None
        columns = profile["columns"]
        if list(columns) != self._names:
            trained, given = (", ".join(names) for names in (columns, self._names))
            raise ValueError(
                f"the agent trades {trained or 'one instrument'}, and the environment "
                f"{given or 'one instrument'}. The names and their order must be the same"
            )
        market = self._market.copy()
        each = np.split(market, len(self._names), axis=1)  # views
        for k, name in enumerate(self._names):
            scaling = np.array(profile["feature_scaling"][k])
            scaled = standardise(self._features[k], scaling)
            each[k][:, VOLUME + 1 :] = scaled.clip(-LIMIT, LIMIT)
            if "volume" not in columns[name]:  # the agent has only ever seen zeros there
                each[k][:, VOLUME] = 0
        return self | {"market": market}
