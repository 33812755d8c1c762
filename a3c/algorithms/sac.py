"""Implements soft actor-critic, with a learned temperature (Haarnoja et al. 2018, 1812.05905)."""

import math

import keras
import numpy as np
import tensorflow as tf

from a3c.actions import Exploration
from a3c.algorithms.base import Batch, Metrics, Update
from a3c.algorithms.declarations import TargetCopy, VariableGroup
from a3c.algorithms.off_policy import OffPolicyAlgorithm
from a3c.config.replay import SACSettings
from a3c.errors import InputError
from a3c.networks.distributions import SquashedGaussian
from a3c.networks.policy import Policy
from a3c.networks.soft_actor_critic import SoftActorCritic
from a3c.spaces import Nest


class SAC(OffPolicyAlgorithm):
    """Learns two critics from replay, and an actor that seeks their value plus its own entropy."""

    Settings = SACSettings
    settings: SACSettings
    policy: SoftActorCritic

    def __init__(self, policy: Policy, settings: SACSettings) -> None:
        if not isinstance(policy, SoftActorCritic):
            raise InputError("sac needs policy.network to be soft_actor_critic")
        super().__init__(policy, settings)
        self.target_critics = policy.clone().critics
        start = math.log(settings.initial_temperature)
        self.log_temperature = keras.Variable(start, name="log_temperature")

    def own_weights(self) -> list[keras.Variable]:
        return [self.log_temperature]

    def uninherited_weights(self) -> list[keras.Variable]:
        fixed = [] if self.settings.learns_temperature else [self.log_temperature]
        return super().uninherited_weights() + fixed

    def variable_groups(self) -> dict[str, VariableGroup]:
        policy, limit = self.policy, self.settings.max_gradient_norm
        actor = [*policy.torsos[0].trainable_weights, *policy.logits_head.weights]
        return {
            "critic": VariableGroup(policy.critics.trainable_weights, max_gradient_norm=limit),
            "actor": VariableGroup(
                actor, learning_rate="actor_learning_rate", max_gradient_norm=limit
            ),
            "temperature": VariableGroup(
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

    def learn_from(self, batch: Batch, update: Update) -> None:
        shape = 2, self.settings.batch_size, self.policy.num_logits
        update(batch | {"noise": self.rng.standard_normal(shape, np.float32)})

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[Metrics, Metrics]:
        policy, critics = self.policy, self.policy.critics
        temperature = tf.exp(self.log_temperature)
        observations, following = (
            policy.normalizer.standardize(batch[key])
            for key in ("observations", "next_observations")
        )
        masks, used = batch["masks"], batch.get("used")

        actions, log_probs = self._sample(
            following, batch["next_masks"], batch.get("next_used"), batch["noise"][0]
        )
        next_values = self.target_critics(self.target_critics.encode(following), actions)
        soft_values = tf.reduce_min(next_values, axis=0) - temperature * log_probs
        targets = tf.stop_gradient(batch["rewards"] + batch["discounts"] * soft_values)

        actions, log_probs = self._sample(observations, masks, used, batch["noise"][1])
        features, taken = critics.encode(observations), _masked(_joined(batch["actions"]), masks)
        if used is not None:  # any value would have led to the same step, and the critics see that
            taken = tf.where(used, taken, actions)
        values = critics(features, taken)
        critic_loss = tf.reduce_mean(tf.square(values - targets))

        own_values = tf.reduce_min(critics(features, actions), axis=0)
        actor_loss = tf.reduce_mean(temperature * log_probs - own_values)

        free = _masked(_masked(tf.ones_like(actions), masks), used)
        wanted = self.settings.target_entropy * tf.reduce_mean(tf.reduce_sum(free, axis=1))
        entropy = -tf.reduce_mean(log_probs)
        temperature_loss = self.log_temperature * (entropy - wanted)

        losses = {"critic": critic_loss, "actor": actor_loss, "temperature": temperature_loss}
        metrics = {"q_value": tf.reduce_mean(values), "entropy": entropy}
        return losses, metrics | {"temperature": temperature}

    def _sample(
        self, observations: Nest, masks: tf.Tensor | None, used: tf.Tensor | None, noise: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the actor's [N, num_components] actions, and their [N] log-probabilities.

        A component that was not `used` has no gradient, and no share in the log-probability.
        """
        means, log_stds = tf.split(self.policy.actor(observations), 2, axis=1)
        actions, log_probs = SquashedGaussian(means, log_stds, masks).transform(noise)
        if used is not None:
            actions = tf.where(used, actions, tf.stop_gradient(actions))
        return _masked(actions, masks), tf.reduce_sum(_masked(log_probs, used), axis=1)


def _joined(actions: Nest) -> tf.Tensor:
    return tf.concat(
        [tf.reshape(leaf, [leaf.shape[0], -1]) for leaf in tf.nest.flatten(actions)], 1
    )


def _masked(actions: tf.Tensor, masks: tf.Tensor | None) -> tf.Tensor:
    return actions if masks is None else tf.where(masks, actions, 0.0)
