"""The one form that experience takes between whoever gathers it and whoever learns from it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np

from a3c.spaces import Nest

UNTRAINED = -1  # the version of weights that are not yet a run's


class Episode(NamedTuple):
    """A finished episode as the environment scores it: on Atari, a whole game, unclipped."""

    score: float
    length: int
    env_index: int
    parts: Mapping[str, float] = {}  # the totals of the reward's named parts
    won: bool | None = None  # in a game against other weights


def win_rate(episodes: Collection[Episode]) -> float | None:
    """Over the games against other weights. A draw is no win."""
    games = [episode.won for episode in episodes if episode.won is not None]
    return fmean(games) if games else None


def mean_parts(episodes: Collection[Episode]) -> dict[str, float]:
    """Of each named part of the reward, in an episode."""
    names = dict.fromkeys(name for episode in episodes for name in episode.parts)
    return {name: fmean(episode.parts.get(name, 0) for episode in episodes) for name in names}


@dataclass(frozen=True)
class Rollout:
    """T steps of B environments. The arrays are the receiver's to keep."""

    observations: Nest  # [T, B, ...]
    starts: np.ndarray  # [T, B] true where the observation is its episode's first
    states: np.ndarray  # [T, B, S] the recurrent state that each step was given
    masks: np.ndarray | None  # [T, B, num_logits] true where legal; None if there are none
    actions: Nest  # [T, B, ...] as the policy's distribution has them
    used: np.ndarray | None  # [T, B, num_components] false where it had no effect; None if unsaid
    log_probs: np.ndarray  # [T, B] of the used components, as recorded when acting
    values: np.ndarray  # [T, B] as recorded when acting
    rewards: np.ndarray  # [T, B]
    terminated: np.ndarray  # [T, B]
    truncated: np.ndarray  # [T, B]
    next_values: np.ndarray  # [T, B] of the state each step really led to; 0 where terminated
    valid: np.ndarray  # [T, B] false on steps that never happened; they count nowhere
    last_observations: Nest  # [B, ...] those that follow the last step
    version: int  # `updates` of the acting weights
    episodes: list[Episode] = field(default_factory=list)
    extras: dict[str, Nest] = field(default_factory=dict)  # what only one algorithm needs
    new_steps: int | None = None  # taken since the last rollout, if these are not just those

    @property
    def initial_state(self) -> np.ndarray:
        return self.states[0]

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    @property
    def num_steps(self) -> int:
        return int(np.count_nonzero(self.valid))

    @property
    def env_steps(self) -> int:
        """What it adds to `global_step`."""
        return self.num_steps if self.new_steps is None else self.new_steps


class ExperienceSource(Protocol):
    def next_rollout(self, version: int) -> Rollout | None:
        """The next rollout, given the version of the current weights; None once told to stop."""
