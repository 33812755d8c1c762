"""The one form that experience takes between whoever gathers it and whoever learns from it."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from a3c.spaces import Nest


class Episode(NamedTuple):
    """A finished episode as the environment scores it: on Atari, a whole game, unclipped."""

    score: float
    length: int
    env_index: int


@dataclass(frozen=True)
class Rollout:
    """T steps of B environments. The arrays are the receiver's to keep."""

    observations: Nest  # [T, B, ...]
    starts: np.ndarray  # [T, B] true where the observation is its episode's first
    masks: np.ndarray | None  # [T, B, A] true where legal; None if the environment gives none
    actions: np.ndarray  # [T, B] counted from 0
    log_probs: np.ndarray  # [T, B] as recorded when acting
    values: np.ndarray  # [T, B] as recorded when acting
    rewards: np.ndarray  # [T, B]
    terminated: np.ndarray  # [T, B]
    truncated: np.ndarray  # [T, B]
    next_values: np.ndarray  # [T, B] of the state each step really led to; 0 where terminated
    valid: np.ndarray  # [T, B] false on steps that never happened; they count nowhere
    initial_state: np.ndarray  # [B, S] the recurrent state that acting started from
    version: int  # `updates` of the acting weights
    episodes: list[Episode] = field(default_factory=list)
    extras: dict[str, Nest] = field(default_factory=dict)  # what only one algorithm needs

    @property
    def num_steps(self) -> int:
        return int(np.count_nonzero(self.valid))


class ExperienceSource(Protocol):
    def next_rollout(self, version: int) -> Rollout | None:
        """The next rollout, given the version of the current weights; None once told to stop."""
