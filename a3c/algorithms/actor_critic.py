"""Holds what the actor-critic algorithms share: their batches, and the terms of their losses."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from a3c.algorithms.base import Batch, Metrics
from a3c.algorithms.returns import generalized_advantages, standardize
from a3c.config.trainer import ActorCriticSettings
from a3c.lazy import tf
from a3c.rollout import Rollout

if TYPE_CHECKING:
    from a3c.networks.policy import Policy

# Past a bound every sample is clipped alike, so nothing else would bring a mean back.
_BOUND_WEIGHT = 0.1


def steps_of(rollout: Rollout) -> Batch:
    """Returns what is needed to run the policy over a rollout again, and to score its actions."""
    return {
        "observations": rollout.observations,
        "initial_state": rollout.initial_state,
        "starts": rollout.starts,
        "masks": rollout.masks,
        "actions": rollout.actions,
        "used": rollout.used,
        "valid": rollout.valid,
    }


def targets_of(rollout: Rollout, settings: ActorCriticSettings) -> Batch:
    """Returns a rollout's advantages, and the returns that the value function learns."""
    advantages = generalized_advantages(
        rollout.rewards,
        rollout.values,
        rollout.next_values,
        rollout.ended,
        discount=settings.discount,
        gae_lambda=settings.gae_lambda,
    )
    returns = advantages + rollout.values
    if settings.normalize_advantages:
        advantages = standardize(advantages, rollout.valid)
    return {"advantages": advantages, "returns": returns}


def score_actions(policy: Policy, logits: tf.Tensor, batch: Batch) -> tuple[tf.Tensor, Metrics]:
    """Returns the [T, B] log-probabilities of a batch's actions, and the mean entropies.

    The latter are "entropy", and each head's if there are several. A head counts only on the
    steps that used it. With bounded continuous actions, "bound_loss" comes along.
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
    if (excess := distribution.excess()) is not None:
        metrics["bound_loss"] = valid_mean(excess, valid)
    return distribution.log_prob(batch["actions"], used), metrics


def combine(
    policy_loss: tf.Tensor,
    value_loss: tf.Tensor,
    entropies: Metrics,
    *,
    value_weight: float,
    entropy_weight: tf.Tensor,
) -> tuple[tf.Tensor, Metrics]:
    """Returns the weighted sum of the terms of the loss, and each term as a metric."""
    loss = policy_loss + value_weight * value_loss - entropy_weight * entropies["entropy"]
    loss += _BOUND_WEIGHT * entropies.get("bound_loss", 0.0)
    return loss, {"policy_loss": policy_loss, "value_loss": value_loss, **entropies}


def valid_mean(values: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
    count = tf.reduce_sum(tf.cast(valid, tf.float32))
    return tf.reduce_sum(tf.where(valid, tf.cast(values, tf.float32), 0.0)) / tf.maximum(count, 1.0)


def log_ratios(current: tf.Tensor, batch: Batch) -> tf.Tensor:
    """Returns `current` less the actor's log-probabilities, capped so that exp is finite."""
    return tf.where(batch["valid"], tf.minimum(current - batch["log_probs"], 20.0), 0.0)
