"""Defines the environments that only the benchmarks need."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

_ROOMS = np.array(
    [
        [cell == "#" for cell in row]
        for row in (
            "....#....",
            ".........",
            "....#....",
            "....#....",
            "#.#####.#",
            "....#....",
            "....#....",
            ".........",
            "....#....",
        )
    ]
)
_MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])
_ZOOM, _TIME_LIMIT = 3, 30


def cartpole_without_velocities() -> gymnasium.Env:
    positions = spaces.Box(-5, 5, (2,))
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make("CartPole-v1"), lambda state: state[::2], positions
    )


def rescaled(name: str, scale: float) -> gymnasium.Env:
    """Returns a task in other units, and under no name."""
    env = gymnasium.make(name)
    space: Any = env.observation_space
    space = spaces.Box(scale * space.low, scale * space.high)
    env = gymnasium.wrappers.TransformObservation(env, lambda seen: scale * seen, space)
    return gymnasium.wrappers.TransformReward(env, lambda reward: scale * float(reward))


class FourRooms(gymnasium.Env):
    """Shows four rooms from above. The only reward is 1, at a goal that moves each episode."""

    observation_space = spaces.Box(0, 255, (9 * _ZOOM, 9 * _ZOOM, 3), np.uint8)
    action_space = spaces.Discrete(len(_MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._agent, self._goal = self.np_random.choice(np.argwhere(~_ROOMS), 2, replace=False)
        self._steps = 0
        return self._picture(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        row, column = ahead = self._agent + _MOVES[action]
        if 0 <= row < 9 and 0 <= column < 9 and not _ROOMS[row, column]:
            self._agent = ahead
        self._steps += 1
        has_arrived = self._agent.tolist() == self._goal.tolist()
        return self._picture(), float(has_arrived), has_arrived, self._steps == _TIME_LIMIT, {}

    def _picture(self) -> np.ndarray:
        cells = np.zeros((9, 9, 3), np.uint8)
        cells[_ROOMS, 2] = cells[*self._agent, 0] = cells[*self._goal, 1] = 255
        return cells.repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1)
