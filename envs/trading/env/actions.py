"""Decodes an agent's actions into the numbers that the account's rules take."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from envs.kernels import kernel
from envs.trading.settings import Settings


class Actions:
    """Defines the action space, and decodes its actions."""

    def __init__(self, settings: Settings, num_instruments: int, *, is_portfolio: bool) -> None:
        self._count = num_instruments
        self._is_continuous = settings.actions == "continuous"
        self._choices = np.array(
            settings.targets if settings.actions == "target" else range(4), float
        )
        size = settings.order_size_among(num_instruments)
        are_weights = is_portfolio and size.is_share and settings.actions != "orders"
        self._most_weight = settings.leverage / size.amount if are_weights else None

        self.space: Space = spaces.Discrete(len(self._choices))
        if self._is_continuous:
            self.space = spaces.Box(-1, 1, (num_instruments,))
        elif is_portfolio:
            self.space = spaces.MultiDiscrete([len(self._choices)] * num_instruments)

    def decode(self, actions: Any, batch_size: int) -> np.ndarray:
        """Returns [1, B, K]: one step's orders or targets."""
        flat, decoded = np.asarray(actions).reshape(-1), np.empty(batch_size * self._count)
        if len(flat) != len(decoded) or not self._translate(flat, decoded):
            raise ValueError(f"each action must be in {self.space}, but got {actions}")
        step = decoded.reshape(1, batch_size, self._count)
        if self._most_weight:  # all shrink alike, or the first to fill would crowd out the rest
            step /= np.maximum(1, np.abs(step).sum(-1, keepdims=True) / self._most_weight)
        return step

    def _translate(self, flat: np.ndarray, decoded: np.ndarray) -> bool:
        if self._is_continuous:
            decoded[:] = flat.clip(-1, 1)
            return bool(np.isfinite(flat).all())
        return flat.dtype.kind in "iu" and _look_up(self._choices, flat.astype(np.int64), decoded)


@kernel
def _look_up(choices: np.ndarray, actions: np.ndarray, chosen: np.ndarray) -> bool:
    """Writes each action's value, and returns False if one is out of range."""
    for index, action in enumerate(actions):
        if not 0 <= action < len(choices):
            return False
        chosen[index] = choices[action]
    return True
