"""Holds the loop that algorithms share if they learn from a replay buffer."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pydantic
from logbook import Logger

from a3c.algorithms.base import Algorithm, Batch, Update, update_each
from a3c.config.limits import Repeats, ReplaySteps, Thousands
from a3c.config.schedules import Schedule
from a3c.config.schema import Count, Fraction, Needs, NonNegative, Positive
from a3c.config.trainer import TrainerSettings
from a3c.errors import InputError
from a3c.replay.buffer import ReplayBuffer
from a3c.replay.hindsight import HindsightBuffer
from a3c.rollout import ExperienceSource, Rollout, RolloutContext
from a3c.spaces import flatten, nest_like, parts, unstack, zeros

if TYPE_CHECKING:
    from a3c.networks.policy import Policy

log = Logger(__name__)

Share = Annotated[Positive, pydantic.Field(le=1)]
UpdateRatio = Annotated[Positive, pydantic.Field(le=1000)]

_MOST_STACK_BYTES = 2**23  # of observations, beyond which one call for several saves nothing
_DEMONSTRATED_SHARE = 0.5  # of each batch (Ball et al. 2023, arXiv:2302.02948)
_WARM = Needs(
    "run.initial_ckpt_dir or demonstrations is set",
    lambda c: c.run.initial_ckpt_dir or c.trainer.demonstrations or c.is_resuming,
)
_GOALS = Needs(
    "the observation has an achieved_goal and a desired_goal",
    lambda c: (
        not c.trainer.hindsight
        or {"achieved_goal", "desired_goal"} <= {*parts(c.observation_space)}
    ),
)


class ReplaySettings(TrainerSettings):
    """Holds the settings of every algorithm that samples transitions from a replay buffer."""

    REPLAYS = True

    rollout_length: Repeats = 4
    learning_rate: Schedule = Schedule(start=1e-3)
    max_gradient_norm: Positive | None = None

    replay_steps: ReplaySteps = 500_000
    """Steps that each worker's replay buffer holds."""
    min_replay_steps: Count = 1000
    """Steps in a worker's buffer before its first update."""
    save_replay: bool = True
    """Save each worker's replay buffer, for a resumed run."""
    warm_epsilon: Annotated[Fraction | None, _WARM] = None
    """Highest chance of a random action after a [warm start](replay.md#a-warm-start)."""
    batch_size: Repeats = 256
    """Steps sampled for each update."""
    updates_per_step: UpdateRatio = 0.125
    """Gradients that a worker computes for each step that it gets."""
    n_steps: Thousands = 1
    """Rewards that a target sums before it bootstraps."""
    hindsight: Annotated[NonNegative | None, _GOALS] = None
    """[Relabelled goals](goals.md) for each real one; `null` is 4 in a goal environment."""

    def limit_epsilon(self, epsilon: float) -> float:
        return epsilon if self.warm_epsilon is None else min(epsilon, self.warm_epsilon)

    def replay_capacity(self, num_envs: int) -> int:
        return self.replay_steps

    def warm_start_values(
        self, earlier: Mapping[str, Any], step: int, max_env_steps: int | None
    ) -> dict[str, Any]:
        return {"warm_epsilon": 0.0} if self.warm_epsilon is None else {}

    @pydantic.model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.min_replay_steps > self.replay_steps:
            raise ValueError("min_replay_steps cannot exceed replay_steps")
        return self


class OffPolicyAlgorithm(Algorithm):
    """Stores each rollout, and makes `updates_per_step` updates for each of its steps.

    A subclass writes `loss`, whose batch is one of `ReplayBuffer.sample`. With priorities, they
    follow its metric "errors", of shape `[N]`.

    Args:
        policy: The network to train, which cannot be recurrent.
        settings: The checked `trainer` section, with the keys of replay.
        priority_exponent: As a `ReplayBuffer` takes it.

    Attributes:
        replay: The worker's `ReplayBuffer`.
    """

    Settings: type[ReplaySettings] = ReplaySettings
    settings: ReplaySettings
    uses_values = False

    def __init__(
        self, policy: Policy, settings: ReplaySettings, *, priority_exponent: float = 0.0
    ) -> None:
        if policy.state_size:
            raise InputError(
                "an algorithm that replays single steps cannot train a recurrent policy. Stack "
                "observations with env.wrappers, or use ppo"
            )
        super().__init__(policy, settings)
        size, options = settings.replay_steps, {"priority_exponent": priority_exponent}
        self.replay = ReplayBuffer(size, priority_exponent=priority_exponent)
        if settings.hindsight:
            self.replay = HindsightBuffer(size, settings.hindsight, **options)
        self._demonstrations: ReplayBuffer | None = None
        self.saved_replay = self.replay if settings.save_replay else None
        self._owed_updates = 0.0
        self._observation_bytes = sum(
            one.nbytes for one in flatten(zeros(policy.observation_space))
        )

    def learn(self, rollout: Rollout, update: Update) -> None:
        settings, is_first = self.settings, not self.replay
        self.replay.add(rollout)
        if is_first:
            size = self.replay.steps.nbytes / 1e6
            log.info("A worker's replay buffer will take about {:,.0f} MB when full", size)
        if len(self.replay) < settings.min_replay_steps and not self.replay.is_full:
            return
        self._owed_updates += settings.updates_per_step * rollout.num_steps
        count, self._owed_updates = divmod(self._owed_updates, 1)
        is_plain = type(self).learn_from is OffPolicyAlgorithm.learn_from
        at_once = self._batches_at_once() if is_plain else 1
        for done in range(0, int(count), at_once):
            batches = self._sample_stack(min(at_once, int(count) - done))
            if not is_plain:
                self.learn_from(next(unstack(batches)), update)
                continue
            for index, metrics in enumerate(update_each(update, batches)):
                if "places" in batches:
                    self._set_priorities(batches["places"][index], metrics)

    def learn_from(self, batch: Batch, update: Update) -> None:
        """Makes one update. Override it to add arrays to the batch, or to read the metrics.

        Then each update is a call of its own, which is slower for a small network.

        Args:
            batch: A sample of `replay`.
            update: As `learn` takes it.
        """
        metrics = update(batch)
        if "places" in batch:
            self._set_priorities(batch["places"], metrics)

    def experience(self, context: RolloutContext) -> ExperienceSource:
        if isinstance(self.replay, HindsightBuffer):
            reward_of = functools.cache(context.goal_reward)  # which an actor never needs
            self.replay.reward_of = lambda *goals: reward_of()(*goals)
        return super().experience(context)

    def take_demonstrations(self, demonstrations: Rollout) -> None:
        self._demonstrations = ReplayBuffer(len(demonstrations.valid))
        self._demonstrations.add(demonstrations)

    def _sample_stack(self, count: int) -> Batch:
        """Returns `count` batches, which end with any demonstrations."""
        settings, shown = self.settings, self._demonstrations
        how: dict[str, Any] = {"discount": settings.discount, "n_steps": settings.n_steps}
        size = int(_DEMONSTRATED_SHARE * settings.batch_size) if shown else 0
        batches = self.replay.sample((count, settings.batch_size - size), self.rng, **how)
        if not (shown and size):
            return batches
        shown.scaling = self.replay.scaling
        others = shown.sample((count, size), self.rng, **how)
        for key in batches.keys() - {"places"}:
            if (own := batches[key]) is not None:
                theirs = others.get(key)
                if theirs is None:  # masks, flags and probabilities, of which it has none
                    theirs = np.ones((count, size, *own.shape[2:]), own.dtype)
                pairs = zip(flatten(own), flatten(theirs), strict=True)
                batches[key] = nest_like(own, [np.concatenate(pair, axis=1) for pair in pairs])
        return batches

    def _set_priorities(self, places: np.ndarray, metrics: dict[str, Any]) -> None:
        if "errors" in metrics:
            self.replay.set_errors(places, metrics["errors"][: len(places)])

    def _batches_at_once(self) -> int:
        batch_bytes = 2 * self.settings.batch_size * self._observation_bytes
        return min(self.settings.updates_per_exchange, max(1, _MOST_STACK_BYTES // batch_bytes))
