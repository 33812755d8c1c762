"""Asynchronous advantage actor-critic (Mnih et al. 2016, arXiv:1602.01783)."""

import tensorflow as tf

from a3c.algorithms.base import Algorithm, Batch, Update
from a3c.algorithms.returns import generalized_advantages, standardize
from a3c.rollout import Rollout


class A3C(Algorithm):
    """One gradient from each rollout, taken at the weights that acted."""

    def learn(self, rollout: Rollout, update: Update) -> None:
        advantages = generalized_advantages(
            rollout.rewards,
            rollout.values,
            rollout.next_values,
            rollout.terminated | rollout.truncated,
            discount=self.settings.discount,
            gae_lambda=self.settings.gae_lambda,
        )
        returns = advantages + rollout.values
        if self.settings.normalize_advantages:
            advantages = standardize(advantages, rollout.valid)
        update(
            {
                "observations": rollout.observations,
                "initial_state": rollout.initial_state,
                "starts": rollout.starts,
                "masks": rollout.masks,
                "actions": rollout.actions,
                "advantages": advantages,
                "returns": returns,
                "valid": rollout.valid,
            }
        )

    def loss(
        self, batch: Batch, scheduled: dict[str, tf.Tensor]
    ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        output = self.policy(
            batch["observations"], batch["initial_state"], batch["starts"], training=True
        )
        distribution = self.policy.distribution(output.logits, batch["masks"])
        valid = batch["valid"]

        policy_loss = -valid_mean(
            distribution.log_prob(batch["actions"]) * batch["advantages"], valid
        )
        value_loss = valid_mean(tf.square(output.values - batch["returns"]), valid)
        entropy = valid_mean(distribution.entropy(), valid)
        loss = (
            policy_loss
            + self.settings.value_weight * value_loss
            - scheduled["entropy_weight"] * entropy
        )
        return loss, {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}


def valid_mean(values: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
    count = tf.reduce_sum(tf.cast(valid, tf.float32))
    return tf.reduce_sum(tf.where(valid, values, 0.0)) / tf.maximum(count, 1.0)
