"""Defines a small team game for self-play: three units a side, and both sides move at once."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

REST, GUARD, STRIKE, SMASH = range(4)
_UNITS, _HEALTH, _ROUNDS = 3, 8, 30
_DAMAGE = np.array([0, 0, 1, 5])
_ENERGY_GAIN = np.array([2, -1, 1, -3])
_MOST_ENERGY = 4


class Skirmish(ParallelEnv):
    """Defines a battle of two teams.

    Each unit is given an order and, if that is an attack, a target.

    Resting gains two energy and striking one. Guarding costs one, and stops two damage. A strike
    deals one damage, and a smash, for three energy, five. When a side has fallen, or after thirty
    rounds, the one with more health wins.
    """

    metadata = {"name": "skirmish", "render_modes": []}
    possible_agents = ["red", "blue"]

    def __init__(self) -> None:
        self._observation_space = spaces.Box(0, 1, (4 * _UNITS + 1,))
        self._action_space = spaces.Dict(
            order=spaces.MultiDiscrete([len(_DAMAGE)] * _UNITS),
            target=spaces.MultiDiscrete([_UNITS] * _UNITS),
        )
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Box:
        """Returns its own units' health and energy, the enemy's, and the round."""
        return self._observation_space

    def action_space(self, agent: str) -> spaces.Dict:
        return self._action_space

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.agents, self._round = list(self.possible_agents), 0
        health = self._rng.integers(_HEALTH // 2, _HEALTH + 1, _UNITS)
        self._health = np.stack([health, self._rng.permutation(health)])  # [side, unit]
        self._energy = np.zeros((2, _UNITS), int)
        return self._observations(), self._by_side({"action_mask": m} for m in self._masks())

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Any]:
        orders, targets = (
            np.array([actions[agent][head] for agent in self.possible_agents])
            for head in ("order", "target")
        )
        was_alive = self._health > 0
        orders = np.where(was_alive & (self._energy + _ENERGY_GAIN[orders] >= 0), orders, REST)
        aimed = _DAMAGE[orders][..., np.newaxis] * (targets[..., np.newaxis] == np.arange(_UNITS))
        lost = np.clip(aimed.sum(axis=1)[::-1] - 2 * (orders == GUARD), 0, self._health)
        self._health = self._health - lost
        self._energy = np.minimum(self._energy + _ENERGY_GAIN[orders], _MOST_ENERGY)
        self._energy *= self._health > 0
        self._round += 1

        left, taken = self._health.sum(axis=1), lost.sum(axis=1)
        is_over = not left.all() or self._round == _ROUNDS
        damage = (taken[::-1] - taken) / (_UNITS * _HEALTH)
        victory = np.sign(left - left[::-1]) * float(is_over)
        infos = self._by_side(
            {
                "action_mask": mask,
                "action_used": {"order": was_alive[side], "target": orders[side] >= STRIKE},
                "reward_parts": {"damage": damage[side], "victory": victory[side]},
            }
            for side, mask in enumerate(self._masks())
        )
        self.agents = [] if is_over else self.agents
        ends = self._by_side([is_over] * 2), self._by_side([False] * 2)
        return self._observations(), self._by_side(damage + victory), *ends, infos

    def _observations(self) -> dict[str, np.ndarray]:
        sides = np.hstack([self._health / _HEALTH, self._energy / _MOST_ENERGY])
        views = np.hstack([sides, sides[::-1], np.full((2, 1), self._round / _ROUNDS)])
        return self._by_side(views.astype(np.float32))

    def _masks(self) -> list[dict[str, tuple[np.ndarray, ...]]]:
        """Returns each side's masks, in the form that Gymnasium's `sample` takes."""
        is_alive = (self._health > 0).astype(np.int8)
        orders = (self._energy[..., np.newaxis] + _ENERGY_GAIN >= 0) * is_alive[..., np.newaxis]
        orders[..., REST] = 1
        return [
            {"order": tuple(orders[side]), "target": (is_alive[1 - side],) * _UNITS}
            for side in (0, 1)
        ]

    def _by_side(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))
