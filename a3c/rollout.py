"""Defines the one form in which experience passes from its source to an algorithm."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple, Protocol, Self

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


def needs_final(observations: Any, terminated: np.ndarray, truncated: np.ndarray) -> np.ndarray:
    """Flags the episodes whose last observation is kept, given observations or their space.

    A time limit needs it for a value. Hindsight needs it at any end, for the goal that was reached.
    """
    if "achieved_goal" in getattr(observations, "keys", tuple)():
        return terminated | truncated
    return truncated & ~terminated


class RewardScaling(NamedTuple):
    """Lets an algorithm rescale the rewards that it replays. It is in `extras["scaled"]`."""

    raw_rewards: np.ndarray
    divisor: np.ndarray
    limit: float

    def apply(self, raw_rewards: np.ndarray) -> np.ndarray:
        return np.clip(raw_rewards / self.divisor, -self.limit, self.limit)


@dataclass(frozen=True)
class Rollout:
    """Holds T steps of B environments, as NumPy arrays that the receiver may keep.

    Observations and actions are nested as their spaces are.

    Attributes:
        observations: `[T, B, ...]` What each action was chosen from.
        starts: `[T, B]` True where the observation is its episode's first.
        states: `[T, B, state_size]` The recurrent state that each step was given.
        masks: `[T, B, num_logits]` True where an option is legal, or None without masks.
        actions: `[T, B, ...]` As sampled: options count from 0, and a Box's bounds are ±1,
            to which it may not yet be clipped.
        used: `[T, B, num_components]` False where a part of the action had no effect, or None if
            the environment does not say.
        log_probs: `[T, B]` The acting policy's log-probability of the used components, whatever
            the exploration.
        values: `[T, B]` The acting policy's estimates.
        rewards: `[T, B]` Scaled, with `trainer.normalize_returns`.
        terminated: `[T, B]` True where the step ended its episode for good.
        truncated: `[T, B]` True where a time limit ended it.
        next_values: `[T, B]` The value of the state that each step led to: 0 after a termination,
            and the last observation's at a time limit.
        valid: `[T, B]` False on steps that never happened, which must count nowhere.
        last_observations: `[B, ...]` Those that follow the last step.
        version: The number of updates that the acting weights had had.
        episodes: Those that have ended, each with its `score`, `length` and `env_index`.
        extras: What only one algorithm needs, by name.
        new_steps: Steps that actors have taken since the last rollout, or None without actors.
        final_observations: `[N, ...]` The last observation of each episode that `has_final`, in the
            order of those flags, or None.
        next_masks: `[T, B, num_logits]` The masks of `next_observations`, or None.
    """

    observations: Nest
    starts: np.ndarray
    states: np.ndarray
    masks: np.ndarray | None
    actions: Nest
    used: np.ndarray | None
    log_probs: np.ndarray
    values: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    next_values: np.ndarray
    valid: np.ndarray
    last_observations: Nest
    version: int
    episodes: list[Episode] = field(default_factory=list)
    extras: dict[str, Nest] = field(default_factory=dict)
    new_steps: int | None = None
    final_observations: Nest | None = None
    next_masks: np.ndarray | None = None

    @classmethod
    def of_extras(cls, extras: dict[str, Nest], shape: tuple[int, ...], version: int) -> Self:
        """Returns a rollout that counts as `[T, B]` steps, and holds only stored data.

        Args:
            extras: The data.
            shape: T and B.
            version: As the attribute.
        """
        no, zeros = np.zeros(shape, bool), np.zeros(shape, np.float32)
        blank: dict[str, Any] = dict.fromkeys(("observations", "last_observations", "actions"), ())
        blank |= dict.fromkeys(("masks", "used")) | {"states": np.zeros((*shape, 0), np.float32)}
        blank |= dict.fromkeys(("starts", "terminated", "truncated"), no)
        blank |= dict.fromkeys(("log_probs", "values", "rewards", "next_values"), zeros)
        return cls(**blank, valid=~no, version=version, extras=extras)

    @property
    def initial_state(self) -> np.ndarray:
        """`[B, state_size]` The recurrent state of the first step."""
        return self.states[0]

    @property
    def ended(self) -> np.ndarray:
        """`[T, B]` True where an episode ended, in either way."""
        return self.terminated | self.truncated

    @property
    def cut_short(self) -> np.ndarray:
        """`[T, B]` True where a time limit ended an episode that could have gone on."""
        return self.truncated & ~self.terminated

    @property
    def has_final(self) -> np.ndarray:
        """`[T, B]` The same as `cut_short`, or as `ended` if the observations have goals."""
        return needs_final(self.observations, self.terminated, self.truncated)

    @cached_property
    def next_observations(self) -> Nest:
        """`[T, B, ...]` What each step led to. At an episode's end, that needs `has_final`."""
        pairs = zip(flatten(self.observations), flatten(self.last_observations), strict=True)
        following = [np.concatenate([leaf[1:], last[np.newaxis]]) for leaf, last in pairs]
        if self.final_observations is not None:
            for leaf, final in zip(following, flatten(self.final_observations), strict=True):
                leaf[self.has_final] = final
        return nest_like(self.observations, following)

    @property
    def num_steps(self) -> int:
        """The number of valid steps."""
        return int(np.count_nonzero(self.valid))

    @property
    def env_steps(self) -> int:
        """What it adds to `global_step`."""
        return self.num_steps if self.new_steps is None else self.new_steps


class ExperienceSource:
    """Makes the rollouts that a worker learns from, or that an actor sends."""

    def next_rollout(self, version: int) -> Rollout | None:
        """Returns the next rollout, or None once told to stop. `version` is the weights' own."""
        raise NotImplementedError

    def restart(self) -> None:
        """Gives up the episodes in play, so that the next rollout begins new ones."""

    def set_attributes(self, values: Mapping[str, Any]) -> None:
        """Sets attributes of its environments, by name, before the next rollout."""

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
    # Returns a function from [N, ...] achieved and desired goals to their [N] rewards.
    goal_reward: Any = None
