"""Defines the one form in which experience passes from its source to an algorithm."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np

from a3c.spaces import Nest, flatten, nest_like
from a3c.stopwatch import Stopwatch

UNTRAINED = -1  # the version of weights that are not yet a run's


class Episode(NamedTuple):
    """Holds a finished episode as the environment scores it: on Atari, a whole game, unclipped."""

    score: float
    length: int
    env_index: int
    parts: Mapping[str, float] = {}  # the totals of the reward's named parts
    metrics: Mapping[str, float] = {}  # each is averaged over the episodes that have it


def mean_parts(episodes: Collection[Episode]) -> dict[str, float]:
    """Returns each named part of the reward, as a mean for one episode."""
    names = dict.fromkeys(name for episode in episodes for name in episode.parts)
    return {name: fmean(episode.parts.get(name, 0) for episode in episodes) for name in names}


def mean_metrics(episodes: Collection[Episode]) -> dict[str, float]:
    names = dict.fromkeys(name for episode in episodes for name in episode.metrics)
    return {name: fmean(e.metrics[name] for e in episodes if name in e.metrics) for name in names}


class RewardScaling(NamedTuple):
    """Lets an algorithm rescale the rewards that it replays. It is in `extras["scaled"]`."""

    raw_rewards: np.ndarray
    divisor: np.ndarray
    limit: float

    def apply(self, raw_rewards: np.ndarray) -> np.ndarray:
        return np.clip(raw_rewards / self.divisor, -self.limit, self.limit)


@dataclass(frozen=True)
class Rollout:
    """Holds T steps of B environments. The receiver may keep the arrays."""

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
    # [N, ...] the last observation of each episode that was `cut_short`, in the order of its flags
    final_observations: Nest | None = None
    next_masks: np.ndarray | None = None  # [T, B, num_logits] for `next_observations`

    @property
    def initial_state(self) -> np.ndarray:
        return self.states[0]

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    @property
    def cut_short(self) -> np.ndarray:
        """Flags the steps at which a time limit ended an episode that could have gone on."""
        return self.truncated & ~self.terminated

    @cached_property
    def next_observations(self) -> Nest:
        """Returns the [T, B, ...] observations that the steps led to, unless they terminated."""
        pairs = zip(flatten(self.observations), flatten(self.last_observations), strict=True)
        following = [np.concatenate([leaf[1:], last[np.newaxis]]) for leaf, last in pairs]
        if self.final_observations is not None:
            for leaf, final in zip(following, flatten(self.final_observations), strict=True):
                leaf[self.cut_short] = final
        return nest_like(self.observations, following)

    @property
    def num_steps(self) -> int:
        return int(np.count_nonzero(self.valid))

    @property
    def env_steps(self) -> int:
        """Returns what it adds to `global_step`."""
        return self.num_steps if self.new_steps is None else self.new_steps


class ExperienceSource:
    """Makes the rollouts that a worker learns from, or that an actor sends."""

    def next_rollout(self, version: int) -> Rollout | None:
        """Returns the next rollout, or None once told to stop. `version` is the weights' own."""
        raise NotImplementedError

    def restart(self) -> None:
        """Gives up the episodes in play, so that the next rollout begins new ones."""

    def metrics(self) -> dict[str, Any]:
        """Returns what it has to report since the last call: "traffic", "histograms" and so on."""
        return {}

    def close(self) -> None:
        """Releases its connections and environments."""


class CompiledEnv(Protocol):
    """Holds a batch of environments as two Numba functions. See docs/environments.md."""

    reset: Any  # (data, index, rng, observation)
    step: Any  # (data, index, action, rng, observation) -> (reward, terminated, truncated)
    data: tuple[Any, ...]
    after_rollout: Any  # () -> None
    num_envs: int
    step_limit: int | None


@dataclass(frozen=True)
class RolloutContext:
    """Holds what a task offers its experience source."""

    seed: int
    name: str = "the batch"  # what errors call its environments
    should_stop: Callable[[], bool] = lambda: False
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    is_chief: bool = False
    env: Any = None  # a function that returns its `VectorEnv`, which is built on the first call
    pool: ExperienceSource | None = None  # of remote actors' rollouts, in a learner
    # Returns the compiled version of `env`, if it has one. Call it only to use the result.
    compiled_env: Callable[[], CompiledEnv | None] = lambda: None
