"""Decodes an agent's actions into the numbers that the account's rules take."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from envs.kernels import in_place
from envs.trading.settings import Settings


class Actions:
    """Defines the action space, and decodes its actions. `data` is what `decode_action` reads."""

    def __init__(self, settings: Settings, num_instruments: int, *, is_portfolio: bool) -> None:
        self._count = num_instruments
        self._is_continuous = settings.actions == "continuous"
        choices = settings.targets if settings.actions == "target" else range(4)
        size = settings.order_size_among(num_instruments)
        are_weights = is_portfolio and size.is_share and settings.actions != "orders"
        most_weight = settings.leverage / size.amount if are_weights else math.inf
        self.data = np.array([] if self._is_continuous else choices, float), most_weight

        self.space: Space = spaces.Discrete(len(choices))
        if self._is_continuous:
            self.space = spaces.Box(-1, 1, (num_instruments,))
        elif is_portfolio:
            self.space = spaces.MultiDiscrete([len(choices)] * num_instruments)

    def decode(self, actions: Any, batch_size: int) -> np.ndarray:
        """Returns [1, B, K]: one step's orders or targets."""
        given, decoded = np.asarray(actions), np.empty((1, batch_size, self._count))
        kinds = "iubf" if self._is_continuous else "iu"
        if given.size == decoded.size and given.dtype.kind in kinds:
            rows = np.array(given, float, order="C").reshape(batch_size, -1)
            if _decode_each(*self.data, rows, decoded[0]):
                return decoded
        raise ValueError(f"each action must be in {self.space}, but got {actions}")


@in_place
def _decode_each(
    choices: np.ndarray, most_weight: float, actions: np.ndarray, decoded: np.ndarray
) -> bool:
    is_valid = True
    for index in range(len(actions)):
        is_valid &= decode_action((choices, most_weight), actions[index], decoded[index])
    return is_valid


@in_place
def decode_action(data: Any, action: np.ndarray, decoded: np.ndarray) -> bool:
    """Writes one account's orders or targets, and returns False if the action is out of range."""
    choices, most_weight = data
    weight = 0.0
    for k in range(len(action)):
        if not len(choices) and math.isfinite(action[k]):
            decoded[k] = min(max(action[k], -1.0), 1.0)
        elif 0 <= action[k] < len(choices):
            decoded[k] = choices[int(action[k])]
        else:
            return False
        weight += abs(decoded[k])
    for k in range(len(action)):  # all shrink alike, or the first to fill would crowd out the rest
        decoded[k] /= max(1.0, weight / most_weight)
    return True
