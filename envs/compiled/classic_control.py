"""Defines compiled stand-ins for Gymnasium's CartPole and Pendulum, with the constants of those."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv

from envs.kernels import kernel

_CART_CONSTANTS = (
    "gravity force_mag masspole total_mass length tau x_threshold theta_threshold_radians"
)
_PENDULUM_CONSTANTS = "g m l dt max_speed"


def _cartpole(env: Any, num_envs: int) -> tuple[Any, ...] | None:
    if env.render_mode == "human":
        return None
    rewards = (0.0, -1.0) if env._sutton_barto_reward else (1.0, 1.0)  # upright, and fallen
    limit = float(getattr(env, "max_episode_steps", math.inf))  # the batch has no TimeLimit
    constants = _read(env, _CART_CONSTANTS)
    return _reset_cart, _push_cart, (np.zeros((num_envs, 5)), constants, rewards, limit)


@kernel
def _reset_cart(data: Any, index: int, rng: np.random.Generator, observation: np.ndarray) -> None:
    state = data[0][index]  # the observation, and then the episode's length
    for i in range(4):
        observation[i] = state[i] = rng.uniform(-0.05, 0.05)
    state[4] = 0


@kernel
def _push_cart(
    data: Any, index: int, action: np.ndarray, rng: np.random.Generator, observation: np.ndarray
) -> tuple[float, bool, bool]:
    """Takes one Euler step of the frictionless cart and pole (Florian 2007)."""
    states, constants, rewards, limit = data
    gravity, push, pole_mass, total_mass, half_length, dt, farthest, steepest = constants
    state = states[index]
    speed, angle, spin = state[1], state[2], state[3]
    sine, cosine, share = math.sin(angle), math.cos(angle), pole_mass / total_mass
    drive = (push if action[0] else -push) / total_mass + share * half_length * spin**2 * sine
    spin_rate = (gravity * sine - cosine * drive) / (half_length * (4 / 3 - share * cosine**2))
    acceleration = drive - share * half_length * spin_rate * cosine
    for i, rate in enumerate((speed, acceleration, spin, spin_rate)):
        observation[i] = state[i] = state[i] + dt * rate
    state[4] += 1
    has_fallen = abs(state[0]) > farthest or abs(state[2]) > steepest
    return rewards[int(has_fallen)], has_fallen, state[4] >= limit


def _pendulum(env: Any, num_envs: int) -> tuple[Any, ...] | None:
    if env.render_mode == "human":
        return None
    data = np.zeros((num_envs, 2)), _read(env, _PENDULUM_CONSTANTS)
    return _reset_pendulum, _swing_pendulum, data


@kernel
def _reset_pendulum(
    data: Any, index: int, rng: np.random.Generator, observation: np.ndarray
) -> None:
    _place(data[0][index], rng.uniform(-math.pi, math.pi), rng.uniform(-1, 1), observation)


@kernel
def _swing_pendulum(
    data: Any, index: int, action: np.ndarray, rng: np.random.Generator, observation: np.ndarray
) -> tuple[float, bool, bool]:
    """Takes one semi-implicit Euler step of a uniform rod. Its angle is from upright."""
    states, (gravity, mass, length, dt, fastest) = data
    angle, spin, torque = states[index, 0], states[index, 1], action[0]
    error = (angle + math.pi) % math.tau - math.pi
    cost = error**2 + spin**2 / 10 + torque**2 / 1000
    spin += dt * 3 * (gravity * math.sin(angle) / 2 + torque / (mass * length)) / length
    spin = min(max(spin, -fastest), fastest)
    _place(states[index], angle + dt * spin, spin, observation)
    return -cost, False, False


@kernel
def _place(state: np.ndarray, angle: float, spin: float, observation: np.ndarray) -> None:
    state[0], state[1] = angle, spin
    observation[0], observation[1], observation[2] = math.cos(angle), math.sin(angle), spin


def _read(env: Any, names: str) -> tuple[float, ...]:
    return tuple(float(getattr(env, name)) for name in names.split())


STAND_INS: dict[type, Callable[[Any, int], Any]] = {
    CartPoleEnv: _cartpole,
    CartPoleVectorEnv: _cartpole,
    PendulumEnv: _pendulum,
}
