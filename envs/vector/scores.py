"""Records each episode's true score, from below any wrapper that rescales rewards.

Scores go into `info["episode"]`, as Gymnasium's `RecordEpisodeStatistics` writes them. That wrapper
costs as much as a step of a fast environment, and fails on one with an "episode" entry of its own.
"""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from envs.vector.contract import as_number
from envs.vector.wrappers import wrapper_above_score


class EpisodeScore(gymnasium.Wrapper):
    """Reports one environment's score in the `info` of the reset that follows an episode.

    Only then is it known whether the episode is over, or a wrapper has ended it at a lost life.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        wrapper = wrapper_above_score(env)
        self._tally = _Tally(wrapper.env if wrapper else env)
        if wrapper:
            wrapper.env = self._tally
        super().__init__(env if wrapper else self._tally)
        self._length, self._has_ended = 0, False

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        score, resets = self._tally.score, self._tally.resets
        observation, info = self.env.reset(**arguments)
        info.pop("episode", None)
        if self._tally.resets > resets:
            if self._has_ended:
                info["episode"] = {"r": score, "l": self._length}
            self._length = 0
        self._has_ended = False
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result = _, _, terminated, truncated, info = self.env.step(action)
        info.pop("episode", None)
        self._length += 1
        self._has_ended = terminated or truncated
        return result


class _Tally(gymnasium.Wrapper):
    """Adds up the rewards that pass through it, unless the environment reports its own total."""

    score, resets = 0.0, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("env"), name)  # the wrapper above may expect the one below

    def reset(self, **arguments: Any) -> Any:
        self.score, self.resets = 0.0, self.resets + 1
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        result = _, reward, terminated, truncated, info = self.env.step(action)
        self.score += reward if type(reward) is float else as_number(reward)
        if (terminated or truncated) and (own := _own_score(info)) is not None:
            self.score = as_number(own, 'info["episode"]["r"]')
        return result


def _own_score(info: Any) -> Any:
    report = info.get("episode") if isinstance(info, Mapping) else None
    return report.get("r") if isinstance(report, Mapping) else None


class EpisodeScores(VectorWrapper):
    """Reports the scores of an environment that is natively a batch."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self._resets_late = env.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP
        self._scores = np.zeros(env.num_envs)
        self._lengths = np.zeros(env.num_envs, int)
        self._source: _LastRewards | None = None
        if wrapper := wrapper_above_score(env):
            self._source = wrapper.env = _LastRewards(wrapper.env)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._scores[:] = self._lengths[:] = 0
        return self.env.reset(**arguments)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._scores += self._source.rewards if self._source else rewards
        self._lengths += 1
        ended = terminated | truncated
        if np.count_nonzero(ended):
            if not self._source:
                self._take_own_scores(info, ended)
                self._take_own_scores(info.get("final_info"), ended)
            info["episode"] = {"r": self._scores.copy(), "l": self._lengths.copy()}
            info["_episode"] = ended
            self._scores[ended] = 0
            self._lengths[ended] = -1 if self._resets_late else 0  # the reset is not a step
        else:
            info.pop("episode", None)
        return observations, rewards, terminated, truncated, info

    def _take_own_scores(self, info: Any, ended: np.ndarray) -> None:
        if np.shape(scores := _own_score(info)) == self._scores.shape:
            np.copyto(self._scores, scores, "unsafe", where=ended & info.get("_episode", True))


class _LastRewards(VectorWrapper):
    """Keeps a copy of the rewards that pass through it."""

    def step(self, actions: Any) -> Any:
        result = self.env.step(actions)
        self.rewards = np.array(result[1], float).ravel()
        return result


SCORE_WRAPPERS = EpisodeScore, _Tally, EpisodeScores
