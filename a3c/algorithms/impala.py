"""Implements IMPALA, which corrects for stale actors (Espeholt et al. 2018, arXiv:1802.01561)."""

from __future__ import annotations

import numpy as np

from a3c.algorithms.actor_critic import combine, log_ratios, score_actions, steps_of, valid_mean
from a3c.algorithms.base import Algorithm, Batch, Metrics, Update
from a3c.algorithms.returns import vtrace
from a3c.config.schema import Positive
from a3c.config.trainer import ActorCriticSettings
from a3c.lazy import tf
from a3c.rollout import Rollout


class IMPALASettings(ActorCriticSettings):
    """Holds the settings of IMPALA."""

    max_rho: Positive = 1
    """V-trace's cap on the ratio that weighs a step's error (rho-bar)."""
    max_trace: Positive = 1
    """V-trace's cap on the ratios that carry an error back (c-bar)."""


class IMPALA(Algorithm):
    """Takes one gradient from each rollout, with V-trace targets from the current weights.

    A batch has a rollout's `[T + 1, B, ...]` "observations" and "starts", a `[B, S]`
    "initial_state", and its `[T, B, ...]` "masks", "actions", "used", "valid", "log_probs",
    "rewards", "ended" and, as "final_values", `next_values`.
    """

    Settings = IMPALASettings
    settings: IMPALASettings

    def learn(self, rollout: Rollout, update: Update) -> None:
        # The policy runs one step further than the rollout, for the value to bootstrap from.
        observations = tf.nest.map_structure(
            _append, rollout.observations, rollout.last_observations
        )
        update(
            steps_of(rollout)
            | {
                "observations": observations,
                "starts": _append(rollout.starts, rollout.ended[-1]),
                "log_probs": rollout.log_probs,
                "rewards": rollout.rewards,
                "ended": rollout.ended,
                "final_values": rollout.next_values,
            }
        )

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[tf.Tensor, Metrics]:
        settings, valid = self.settings, batch["valid"]
        output = self.policy(
            batch["observations"], batch["initial_state"], batch["starts"], training=True
        )
        values = output.values[:-1]
        log_probs, entropies = score_actions(self.policy, output.logits[:-1], batch)
        ratios = tf.exp(log_ratios(log_probs, batch))
        returns, advantages = vtrace(
            ratios,
            batch["rewards"],
            values,
            tf.where(batch["ended"], batch["final_values"], output.values[1:]),
            batch["ended"],
            discount=settings.discount,
            trace_decay=settings.gae_lambda,
            max_rho=settings.max_rho,
            max_trace=settings.max_trace,
        )
        if settings.normalize_advantages:
            advantages = _standardize(advantages, valid)

        loss, metrics = combine(
            -valid_mean(log_probs * advantages, valid),
            valid_mean(tf.square(values - returns), valid),
            entropies,
            value_weight=settings.value_weight,
            entropy_weight=scheduled["entropy_weight"],
        )
        return loss, metrics | {"rho": valid_mean(tf.minimum(ratios, settings.max_rho), valid)}


def _append(steps: np.ndarray, last: np.ndarray) -> np.ndarray:
    return np.concatenate([steps, last[np.newaxis]])


def _standardize(advantages: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
    """Does what `returns.standardize` does, for advantages that exist only inside the graph."""
    centred = advantages - valid_mean(advantages, valid)
    scaled = centred / (tf.sqrt(valid_mean(tf.square(centred), valid)) + 1e-8)
    return tf.where(tf.math.count_nonzero(valid) > 1, scaled, advantages)
