"""Defines the environments that only the benchmarks need."""

from typing import Any

import gymnasium
from gymnasium import spaces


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
