"""Holds the terms that the actor-critic losses share."""

import math

import tensorflow as tf

from a3c.algorithms.base import Batch, Metrics
from a3c.networks.policy import Policy


def score_actions(policy: Policy, logits: tf.Tensor, batch: Batch) -> tuple[tf.Tensor, Metrics]:
    """Returns the [T, B] log-probabilities of a batch's actions, and the mean entropies.

    The latter are "entropy", and each head's if there are several. A head counts only on the
    steps that used it.
    """
    valid, used = batch["valid"], batch.get("used")
    distribution = policy.distribution(logits, batch["masks"])
    entropies = distribution.entropies(used)
    metrics = {"entropy": valid_mean(tf.reduce_sum(entropies, axis=-1), valid)}
    if len(heads := policy.actions.heads) > 1:
        for name, span in heads.items():
            counts = valid if used is None else valid & tf.reduce_any(used[..., span], axis=-1)
            mean = valid_mean(tf.reduce_sum(entropies[..., span], axis=-1), counts)
            metrics[f"entropy/{name}"] = tf.where(tf.reduce_any(counts), mean, math.nan)
    return distribution.log_prob(batch["actions"], used), metrics


def combine(
    policy_loss: tf.Tensor,
    value_loss: tf.Tensor,
    entropies: Metrics,
    *,
    value_weight: float,
    entropy_weight: tf.Tensor,
) -> tuple[tf.Tensor, Metrics]:
    """Returns the weighted sum of the three terms of the loss, and each term as a metric."""
    loss = policy_loss + value_weight * value_loss - entropy_weight * entropies["entropy"]
    return loss, {"policy_loss": policy_loss, "value_loss": value_loss, **entropies}


def valid_mean(values: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
    count = tf.reduce_sum(tf.cast(valid, tf.float32))
    return tf.reduce_sum(tf.where(valid, tf.cast(values, tf.float32), 0.0)) / tf.maximum(count, 1.0)


def log_ratios(current: tf.Tensor, batch: Batch) -> tf.Tensor:
    """Returns `current` less the actor's log-probabilities, capped so that exp is finite."""
    return tf.where(batch["valid"], tf.minimum(current - batch["log_probs"], 20.0), 0.0)
