"""Implements proximal policy optimisation (Schulman et al. 2017, arXiv:1707.06347)."""

import warnings

import numpy as np
import tensorflow as tf

from a3c.algorithms.base import Algorithm, Batch, Metrics, Update
from a3c.algorithms.batches import Sequences, steps_of, targets_of
from a3c.algorithms.losses import combine, log_ratios, score_actions, valid_mean
from a3c.config.trainer import PPOSettings
from a3c.rollout import Rollout

_RECURRENT_LENGTH = 16


class PPO(Algorithm):
    """Makes several passes over each rollout, with a clipped ratio to the acting policy."""

    Settings = PPOSettings
    settings: PPOSettings

    def learn(self, rollout: Rollout, update: Update) -> None:
        settings = self.settings
        # Advantages are computed before the rollout is cut, so that they span sequences.
        batch = steps_of(rollout) | targets_of(rollout, settings)
        batch["log_probs"] = rollout.log_probs
        if settings.value_clip_range:
            batch["values"] = rollout.values
        length = settings.sequence_length or (_RECURRENT_LENGTH if self.policy.state_size else 1)
        sequences = Sequences(batch, rollout.states, min(length, len(rollout.valid)))
        if sequences.count < settings.minibatches:
            message = f"A rollout has {sequences.count} sequences, so only as many minibatches"
            warnings.warn(message, stacklevel=1)

        for _ in range(settings.epochs):
            order = self.rng.permutation(sequences.count)
            for indices in np.array_split(order, min(settings.minibatches, sequences.count)):
                metrics = update(sequences.take(indices))
                if settings.max_kl and metrics["kl"] > settings.max_kl:
                    return  # synchronous workers get the same metrics, and so stop together

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[tf.Tensor, Metrics]:
        output = self.policy(
            batch["observations"], batch["initial_state"], batch["starts"], training=True
        )
        valid, advantages, clip = batch["valid"], batch["advantages"], scheduled["clip_range"]
        log_probs, entropies = score_actions(self.policy, output.logits, batch)
        log_ratio = log_ratios(log_probs, batch)
        ratio = tf.exp(log_ratio)
        clipped = tf.clip_by_value(ratio, 1 - clip, 1 + clip)
        objective = tf.minimum(ratio * advantages, clipped * advantages)

        value_errors = tf.square(output.values - batch["returns"])
        if limit := self.settings.value_clip_range:
            near = tf.clip_by_value(output.values, batch["values"] - limit, batch["values"] + limit)
            value_errors = tf.maximum(value_errors, tf.square(near - batch["returns"]))

        loss, metrics = combine(
            -valid_mean(objective, valid),
            valid_mean(value_errors, valid),
            entropies,
            value_weight=self.settings.value_weight,
            entropy_weight=scheduled["entropy_weight"],
        )
        return loss, metrics | {
            "kl": valid_mean(ratio - 1 - log_ratio, valid),  # unbiased, and never negative
            "clipped_share": valid_mean(tf.abs(ratio - 1) > clip, valid),
        }
