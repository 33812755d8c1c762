"""Records each episode's true score, kept below any wrapper that reshapes rewards or episodes."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper


class EpisodeScores(VectorWrapper):
    """Writes `info["episode"]` as Gymnasium's `RecordEpisodeStatistics` does.

    That wrapper costs as much as a step of a fast environment, and fails on one that has an
    "episode" entry of its own.
    """

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self._resets_late = env.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP
        self._scores = np.zeros(env.num_envs)
        self._lengths = np.zeros(env.num_envs, int)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._scores[:] = self._lengths[:] = 0
        return self.env.reset(**arguments)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._scores += rewards
        self._lengths += 1
        ended = terminated | truncated
        info.pop("episode", None)
        if np.count_nonzero(ended):
            info["episode"] = {"r": self._scores.copy(), "l": self._lengths.copy()}
            info["_episode"] = ended
            self._scores[ended] = 0
            self._lengths[ended] = -1 if self._resets_late else 0  # the reset is not a step
        return observations, rewards, terminated, truncated, info
