"""Implements deep Q-learning (Mnih et al. 2015), with four of Rainbow's extensions.

They are n-step returns, double Q-learning (van Hasselt et al. 2016, arXiv:1509.06461), a dueling
network (Wang et al. 2016, arXiv:1511.06581) and prioritised replay (Schaul et al. 2016).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pydantic

from a3c.actions import Exploration
from a3c.algorithms.base import Batch, Metrics, TargetCopy
from a3c.algorithms.off_policy import OffPolicyAlgorithm, ReplaySettings, Share
from a3c.config.limits import Repeats, Thousands
from a3c.config.schedules import Budget, Counters, Schedule
from a3c.config.schema import Count, Fraction, Needs, NonNegative, Positive
from a3c.errors import InputError
from a3c.lazy import tf
from a3c.spaces import Nest

if TYPE_CHECKING:
    from a3c.networks.policy import Policy

_PRIORITIES = Needs("priority_exponent is above 0", lambda c: c.trainer.priority_exponent)


class DQNSettings(ReplaySettings):
    """Holds the settings of DQN."""

    POLICY_DEFAULTS = {"hidden_sizes": [128, 128], "activation": "relu", "share_encoder": True}

    batch_size: Repeats = 128
    n_steps: Thousands = 3
    max_gradient_norm: Positive | None = 10

    epsilon: Schedule = Schedule(start=1, end=0.02, steps=20_000)
    """Chance of a random legal action in training."""
    epsilon_spread: NonNegative = 0
    """Environments raise `epsilon` to powers from 1 to 1 + this; Ape-X uses 7."""
    target_period: Count = 50
    """Updates between moves of the target network."""
    target_share: Share = 1
    """How far a target network moves to the trained one; `1` copies it."""
    huber_delta: Positive | None = None
    """Error beyond which the loss grows linearly; `null` squares every error."""
    priority_exponent: Fraction = 0
    """Replay a step in proportion to this power of its last error."""
    importance_exponent: Annotated[Schedule, _PRIORITIES] = Schedule(start=0.4)
    """How fully the loss corrects the bias of priorities, up to 1."""

    def schedules(self) -> dict[str, Schedule]:
        unused = () if self.priority_exponent else ("importance_exponent",)
        return {name: one for name, one in super().schedules().items() if name not in unused}

    def warm_start_values(
        self, earlier: Mapping[str, Any], step: int, max_env_steps: int | None
    ) -> dict[str, Any]:
        schedule = Schedule.model_validate(earlier["epsilon"]) if "epsilon" in earlier else None
        is_for_this_run = self.is_changed("epsilon") and self.epsilon != schedule
        if is_for_this_run or self.warm_epsilon is not None:
            return {}
        if schedule is None:
            return {"warm_epsilon": self.epsilon.end}
        budget = Budget(max_env_steps, max_secs=1)  # a schedule over time is taken to have ended
        reached = schedule.value(Counters(step, training_secs=math.inf), budget)
        limit = earlier.get("warm_epsilon")
        return {"warm_epsilon": reached if limit is None else min(reached, limit)}

    @pydantic.model_validator(mode="after")
    def _check_fractions(self) -> Self:
        for name in ("epsilon", "importance_exponent"):
            if max(getattr(self, name).start, getattr(self, name).end or 0) > 1:
                raise ValueError(f"{name} cannot exceed 1")
        return self


class DQN(OffPolicyAlgorithm):
    """Learns the values of actions from replay, and acts epsilon-greedily on them.

    A batch is one of `ReplayBuffer.sample`. The metric "errors" has its `[N]` errors.

    Args:
        policy: A network with no core, whose logits are taken as advantages.
        settings: The checked `trainer` section.

    Attributes:
        target: The target network, a copy of the policy.
    """

    Settings = DQNSettings
    settings: DQNSettings

    def __init__(self, policy: Policy, settings: DQNSettings) -> None:
        if policy.actions.is_continuous.any():
            raise InputError(
                f"dqn needs discrete actions, and not {policy.action_space}. "
                "Use sac for continuous actions, or ppo for any"
            )
        super().__init__(policy, settings, priority_exponent=settings.priority_exponent)
        self.target = policy.clone()
        self._rank_offset = self.rng.random()  # so that no two workers have the same rates

    def target_copies(self) -> list[TargetCopy]:
        period, share = self.settings.target_period, self.settings.target_share
        return [TargetCopy(self.policy, self.target, period=period, share=share)]

    def set_progress(self, counters: Counters, scheduled: dict[str, float]) -> None:
        epsilon = self.settings.limit_epsilon(scheduled["epsilon"])
        super().set_progress(counters, scheduled | {"epsilon": epsilon})
        self.notes["epsilon"] = epsilon  # which a warm start may limit

    def choose_exploration(self, scheduled: dict[str, float], num_envs: int) -> Exploration:
        # As in Ape-X (Horgan et al. 2018), the environments' exponents may range from 1 upwards.
        ranks = (np.arange(num_envs) + self._rank_offset) / num_envs
        exponents = 1 + self.settings.epsilon_spread * ranks
        return Exploration(greedy=True, epsilon=scheduled["epsilon"] ** exponents)

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[tf.Tensor, Metrics]:
        following = batch["next_observations"], batch["next_masks"]
        _, best_next = action_values(self.policy, *following)
        target_q, _ = action_values(self.target, *following)
        targets = tf.stop_gradient(batch["rewards"] + batch["discounts"] * target_q(best_next))

        q, _ = action_values(self.policy, batch["observations"], batch["masks"], training=True)
        values = q(batch["actions"], batch.get("used"))
        errors = values - targets
        losses = tf.square(errors) / 2
        if limit := self.settings.huber_delta:
            losses -= tf.square(tf.nn.relu(tf.abs(errors) - limit)) / 2
        if "probabilities" in batch:
            losses *= batch["probabilities"] ** -scheduled["importance_exponent"]
        return tf.reduce_mean(losses), {
            "q_value": tf.reduce_mean(values),
            "max_q_value": tf.reduce_max(values),
            "td_error": tf.reduce_mean(tf.abs(errors)),
            "errors": errors,
        }


def action_values(
    policy: Policy, observations: Nest, masks: tf.Tensor | None, *, training: bool = False
) -> tuple[Callable[..., tf.Tensor], Nest]:
    """Returns Q as a function of [N, ...] actions, and the legal actions at which it is highest.

    The logits are the dueling network's advantages: Q(s, a) = V(s) + A(s, a) - max A(s, .). A
    difference of logits is one of log-probabilities, which handles any mask and several heads.
    Q also takes [N, num_components] flags, and a head that was not used adds no advantage.
    """
    logits, values = policy.run_batch(observations, training=training)
    ranking = policy.distribution(logits, masks)
    best = ranking.mode()

    def q(actions: Nest, used: tf.Tensor | None = None) -> tf.Tensor:
        return values + ranking.log_prob(actions, used) - ranking.log_prob(best, used)

    return q, best
