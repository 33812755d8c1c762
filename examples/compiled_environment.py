"""Trains in an environment whose step is compiled, so that a whole rollout needs no Python.

python examples/compiled_environment.py
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numba import njit

from launcher import Launcher, evaluate


@njit(cache=True)
def reset(data: Any, index: int, rng: np.random.Generator, observation: np.ndarray) -> None:
    positions, _ = data
    positions[index] = rng.uniform(-1, 1, 2)
    observation[:] = positions[index]


@njit(cache=True)
def step(
    data: Any, index: int, action: np.ndarray, rng: np.random.Generator, observation: np.ndarray
) -> tuple[float, bool, bool]:
    positions, wind = data
    for axis in range(2):
        positions[index, axis] += 0.1 * action[axis] + wind * rng.normal()
        observation[axis] = positions[index, axis]
    distance = np.hypot(positions[index, 0], positions[index, 1])
    return -distance, distance < 0.1, False


class Docking(gymnasium.Env):
    """Steers a boat to the origin, against gusts of wind."""

    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Box(-1, 1, (2,))

    def __init__(self, wind: float = 0.02) -> None:
        self.wind = float(wind)
        self.data = self.a3c_compiled(1)[2]

    def a3c_compiled(self, num_envs: int) -> tuple[Any, ...]:
        return reset, step, (np.zeros((num_envs, 2)), self.wind)

    # Evaluation and videos use the ordinary methods, which can call the same functions.
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        observation = np.empty(2, np.float32)
        reset(self.data, 0, self.np_random, observation)
        return observation, {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict]:
        observation = np.empty(2, np.float32)
        reward, terminated, truncated = step(self.data, 0, action, self.np_random, observation)
        return observation, reward, terminated, truncated, {}


if __name__ == "__main__":
    config = {
        "env": {"id": Docking, "kwargs": {"max_episode_steps": 100}},
        "trainer": {"normalize_returns": True},
        "cluster": {"num_envs": 32},
        "run": {"log_dir": "runs/docking", "max_env_steps": 500_000},
    }
    result = Launcher(config).run()
    print(evaluate(result.run_dir, episodes=20))
