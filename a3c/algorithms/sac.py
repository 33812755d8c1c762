"""Implements soft actor-critic, with a learned temperature (Haarnoja et al. 2018, 1812.05905)."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Annotated, Any

import pydantic

from a3c.actions import Exploration
from a3c.algorithms.base import Batch, Metrics, TargetCopy, VariableGroup
from a3c.algorithms.off_policy import OffPolicyAlgorithm, ReplaySettings, Share, UpdateRatio
from a3c.config.limits import Repeats, Thousands
from a3c.config.schedules import Schedule
from a3c.config.schema import Needs, Number, OnlyIf, Positive
from a3c.lazy import keras, tf
from a3c.networks.distributions import SquashedGaussian, joined, masked
from a3c.spaces import Nest

if TYPE_CHECKING:
    from a3c.networks.soft_actor_critic import SoftActorCritic

_LEARNED = Needs("temperature_learning_rate is above 0", lambda c: c.trainer.learns_temperature)
_NOT_INHERITED = OnlyIf(
    "no warm start brings a learned temperature",
    lambda c: (
        c.run.initial_ckpt_partial or not (c.run.initial_ckpt_dir and c.trainer.learns_temperature)
    ),
)


class SACSettings(ReplaySettings):
    """Holds the settings of SAC."""

    TAKES_DISCRETE_ACTIONS = False
    FROM_WARM_START = ("normalize_returns", "reward_scale")
    POLICY_DEFAULTS = {
        "network": "soft_actor_critic",
        "hidden_sizes": [128, 128],
        "activation": "relu",
    }

    rollout_length: Repeats = 2
    batch_size: Repeats = 128
    updates_per_step: UpdateRatio = 1

    reward_scale: Positive = 1
    """Factor on the rewards, after any normalisation."""
    actor_learning_rate: Schedule = Schedule(start=1e-3)
    """The actor's step size; `learning_rate` is the critics'."""
    actor_period: Thousands = 2
    """Updates of the critics for each move of the actor and the temperature."""
    temperature_learning_rate: Schedule = Schedule(start=1e-3)
    """Step size of the temperature's logarithm; `0` fixes it."""
    initial_temperature: Annotated[Positive, _NOT_INHERITED] = 1
    """First weight of the entropy against the rewards."""
    target_entropy: Annotated[Number, pydantic.Field(lt=0.693), _LEARNED] = -1
    """Entropy that the temperature aims for, in nats for each action component."""
    target_share: Share = 0.01
    """How far a target network moves to the trained one; `1` copies it."""

    @property
    def learns_temperature(self) -> bool:
        return bool(self.temperature_learning_rate.start or self.temperature_learning_rate.end)

    def defaults_for_vectors(self, has_budget: bool, is_continuous: bool) -> dict[str, Any]:
        if self.algorithm != "sac":  # they were not tuned for a subclass's loss
            return {}
        if not self.learns_temperature:
            return {"n_steps": 3}
        defaults: dict[str, Any] = {"n_steps": 3, "target_entropy": -0.5}
        in_own_units = self.model_fields_set & {"initial_temperature", "normalize_returns"}
        # Values of about 20 dwarf the jitter of Adam's steps, which values of about 1 do not.
        scaled = {"normalize_returns": True, "reward_scale": 20.0, "initial_temperature": 0.1}
        return defaults if in_own_units else defaults | scaled


class SAC(OffPolicyAlgorithm):
    """Learns two critics from replay, and an actor that seeks their value plus its own entropy.

    A batch is one of `ReplayBuffer.sample`. The losses are "critic", "actor" and "temperature".

    Args:
        policy: A `soft_actor_critic` network.
        settings: The checked `trainer` section.

    Attributes:
        target_critics: The slowly following copy of the policy's `critics`.
        log_temperature: The logarithm of the entropy's weight, a scalar variable.
    """

    Settings = SACSettings
    settings: SACSettings
    policy: SoftActorCritic
    needed_network = "soft_actor_critic"

    def __init__(self, policy: SoftActorCritic, settings: SACSettings) -> None:
        super().__init__(policy, settings)
        self.target_critics = policy.clone().critics
        start = math.log(settings.initial_temperature)
        self.log_temperature = keras.Variable(start, name="log_temperature")
        self._noise = tf.random.Generator.from_seed(self.rng.integers(2**31))

    def own_weights(self) -> list[keras.Variable]:
        return [self.log_temperature]

    def uninherited_weights(self) -> list[keras.Variable]:
        fixed = [] if self.settings.learns_temperature else [self.log_temperature]
        return super().uninherited_weights() + fixed

    def variable_groups(self) -> dict[str, VariableGroup]:
        policy, limit = self.policy, self.settings.max_gradient_norm
        delayed = functools.partial(VariableGroup, period=self.settings.actor_period)
        return {
            "critic": VariableGroup(policy.critics.trainable_weights, max_gradient_norm=limit),
            "actor": delayed(
                policy.actor_weights, learning_rate="actor_learning_rate", max_gradient_norm=limit
            ),
            "temperature": delayed(
                [self.log_temperature], learning_rate="temperature_learning_rate"
            ),
        }

    def target_copies(self) -> list[TargetCopy]:
        share = self.settings.target_share
        return [TargetCopy(self.policy.critics, self.target_critics, share=share)]

    def choose_exploration(self, scheduled: dict[str, float], num_envs: int) -> Exploration:
        return Exploration(
            epsilon=0 if self.run_counters.updates else self.settings.limit_epsilon(1)
        )

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[Metrics, Metrics]:
        policy, critics = self.policy, self.policy.critics
        temperature = tf.exp(self.log_temperature)
        observations, following = (
            policy.normalizer.standardize(batch[key])
            for key in ("observations", "next_observations")
        )
        masks, used = batch["masks"], batch.get("used")

        actions, log_probs = self._sample(following, batch["next_masks"], batch.get("next_used"))
        next_values = self.target_critics(self.target_critics.encode(following), actions)
        # Of these actions, so that an update of the critics alone need not run the actor again.
        metrics = {"entropy": -tf.reduce_mean(log_probs), "temperature": temperature}
        soft_values = tf.reduce_min(next_values, axis=0) - temperature * log_probs
        rewards = self.settings.reward_scale * batch["rewards"]
        targets = tf.stop_gradient(rewards + batch["discounts"] * soft_values)

        actions, log_probs = self._sample(observations, masks, used)
        features, taken = critics.encode(observations), masked(joined(batch["actions"]), masks)
        if used is not None:  # any value would have led to the same step, and the critics see that
            taken = tf.where(used, taken, actions)
        values = critics(features, taken)
        critic_loss = tf.reduce_mean(tf.square(values - targets))

        own_values = tf.reduce_min(critics(features, actions), axis=0)
        actor_loss = tf.reduce_mean(temperature * log_probs - own_values)

        free = masked(masked(tf.ones_like(actions), masks), used)
        wanted = self.settings.target_entropy * tf.reduce_mean(tf.reduce_sum(free, axis=1))
        entropy = -tf.reduce_mean(log_probs)
        temperature_loss = self.log_temperature * (entropy - wanted)

        losses = {"critic": critic_loss, "actor": actor_loss, "temperature": temperature_loss}
        return losses, {"q_value": tf.reduce_mean(values)} | metrics

    def _sample(
        self, observations: Nest, masks: tf.Tensor | None, used: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the actor's [N, num_components] actions, and their [N] log-probabilities.

        A component that was not `used` has no gradient, and no share in the log-probability.
        """
        means, log_stds = tf.split(self.policy.actor(observations), 2, axis=1)
        noise = self._noise.normal(means.shape)
        actions, log_probs = SquashedGaussian(means, log_stds, masks).transform(noise)
        if used is not None:
            actions = tf.where(used, actions, tf.stop_gradient(actions))
        return masked(actions, masks), tf.reduce_sum(masked(log_probs, used), axis=1)
