"""Recognises goal environments, and computes their rewards for other goals."""

import itertools
from typing import Any

import gymnasium
import numpy as np

from envs.vector.wrappers import layers, owner_of

_CHECKED_STEPS = 50


def has_goals(observation_space: gymnasium.Space) -> bool:
    keys = observation_space.keys() if isinstance(observation_space, gymnasium.spaces.Dict) else ()
    return {"achieved_goal", "desired_goal"} <= set(keys)


class GoalReward:
    """Calls an environment's `compute_reward` on [N, ...] goals, all at once if it can do that."""

    def __init__(self, env: gymnasium.Env) -> None:
        self._compute = owner_of(env, "compute_reward").compute_reward
        self._takes_batches: bool | None = None

    def __call__(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        if self._takes_batches:
            return self._at_once(achieved, desired)
        pairs = zip(achieved, desired, strict=True)
        rewards = np.array([self._compute(*pair, {}) for pair in pairs], np.float32).reshape(-1)
        if self._takes_batches is None and np.ptp(rewards):  # equal rewards would prove nothing
            try:
                self._takes_batches = np.allclose(self._at_once(achieved, desired), rewards)
            except Exception:
                self._takes_batches = False
        return rewards

    def _at_once(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        infos = np.full(len(achieved), {})
        return np.asarray(self._compute(achieved, desired, infos), np.float32).reshape(len(infos))


def why_no_hindsight(env: Any) -> str | None:
    """Plays some random steps, and says what keeps `compute_reward` from giving their rewards."""
    try:
        reward_of = GoalReward(env)
    except AttributeError:
        return "the environment has no compute_reward"
    env.action_space.seed(0)
    _, info = env.reset(seed=0)
    for _ in range(_CHECKED_STEPS):
        seen, reward, terminated, truncated, info = env.step(_legal_action(env.action_space, info))
        try:
            (computed,) = reward_of(seen["achieved_goal"][None], seen["desired_goal"][None])
        except Exception as error:
            return f"compute_reward fails with an empty info: {error!r}"
        if not np.isclose(computed, reward, rtol=1e-4):
            return f"compute_reward gives {computed:g} for a step whose reward is {reward:g}"
        if terminated or truncated:
            _, info = env.reset()
    owner = owner_of(env, "compute_reward")
    for layer in itertools.takewhile(lambda layer: layer is not owner, layers(env)):
        if isinstance(layer, gymnasium.RewardWrapper):  # random steps may never earn a success
            return f"{type(layer).__name__} changes the rewards that compute_reward gives"
    return None


def _legal_action(space: gymnasium.Space, info: dict[str, Any]) -> Any:
    if "action_mask" in info and isinstance(space, gymnasium.spaces.Discrete):
        return space.sample(np.asarray(info["action_mask"], np.int8))
    return space.sample()
