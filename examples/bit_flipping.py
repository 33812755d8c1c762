"""Hindsight replay on a task with goals:  python examples/bit_flipping.py"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import launcher


class BitFlipping(gymnasium.Env):
    """Flips one bit a step, until the bits match a random goal. Every other step costs 1."""

    def __init__(self, bits: int = 15) -> None:
        self.action_space = spaces.Discrete(bits)
        row = spaces.MultiBinary(bits)
        self.observation_space = spaces.Dict(achieved_goal=row, desired_goal=row)
        self._size = bits

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._bits, self._goal = self.np_random.integers(2, size=(2, self._size), dtype=np.int8)
        self._steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._bits[action] ^= 1
        self._steps += 1
        reward = float(self.compute_reward(self._bits, self._goal, {}))
        is_success, is_late = reward == 0, self._steps == self._size
        return self._observation(), reward, is_success, is_late, {"is_success": is_success}

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> Any:
        return (achieved == desired).all(axis=-1) - 1.0

    def _observation(self) -> dict[str, np.ndarray]:
        return {"achieved_goal": self._bits, "desired_goal": self._goal}


if __name__ == "__main__":
    print(launcher.evaluate(launcher.train(BitFlipping).run_dir, episodes=100))
