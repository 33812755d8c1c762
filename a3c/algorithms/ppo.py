"""Implements proximal policy optimisation (Schulman et al. 2017, arXiv:1707.06347)."""

from __future__ import annotations

import warnings
from typing import Self

import numpy as np
import pydantic

from a3c.algorithms.actor_critic import (
    combine,
    log_ratios,
    score_actions,
    steps_of,
    targets_of,
    valid_mean,
)
from a3c.algorithms.base import Algorithm, Batch, Metrics, Update, update_each
from a3c.config.limits import Repeats, Thousands
from a3c.config.schedules import Schedule
from a3c.config.schema import Count, NonNegative, Positive
from a3c.config.trainer import ActorCriticSettings
from a3c.lazy import tf
from a3c.rollout import Rollout
from a3c.spaces import map_nest, unstack

_RECURRENT_LENGTH = 16


class PPOSettings(ActorCriticSettings):
    """Holds the settings of PPO."""

    rollout_length: Repeats = 64
    value_weight: NonNegative = 0.5
    entropy_weight: Schedule = Schedule(start=0)
    normalize_advantages: bool = True
    normalize_returns: bool = True
    learning_rate: Schedule = Schedule(start=1e-3)
    sync: bool = True

    epochs: Thousands = 4
    """Passes over each rollout."""
    minibatches: Repeats = 4
    """Shuffled parts of each pass, with one update for each."""
    sequence_length: Count | None = None
    """Steps that are shuffled together; `null` is 16 with a core, else 1."""
    clip_range: Schedule = Schedule(start=0.2)
    """How far from 1 the objective lets a probability ratio go."""
    value_clip_range: Positive | None = None
    """How far the loss lets a value move from its recorded estimate."""
    max_kl: Positive | None = None
    """KL divergence, in nats, past which a rollout gets no more updates."""

    @property
    def stacks_updates(self) -> bool:
        return not self.max_kl or super().stacks_updates

    @pydantic.model_validator(mode="after")
    def _check_sequences(self) -> Self:
        if (self.sequence_length or 0) > self.rollout_length:
            raise ValueError(f"sequence_length cannot exceed rollout_length, {self.rollout_length}")
        return self


class PPO(Algorithm):
    """Makes several passes over each rollout, with a clipped ratio to the acting policy.

    A batch is as `A3C`'s, for some shuffled sequences. It also has the rollout's "log_probs", and
    with `value_clip_range` its "values".
    """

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
            batches = sequences.deal(order, min(settings.minibatches, sequences.count))
            if not settings.max_kl:
                update_each(update, batches)
            elif any(update(batch)["kl"] > settings.max_kl for batch in unstack(batches)):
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


class Sequences:
    """Cuts a [T, B] batch into sequences of one length, each with the state that it began in.

    A short last sequence is padded with invalid steps, and so is a minibatch that is one short.
    """

    def __init__(self, batch: Batch, states: np.ndarray, length: int) -> None:
        self._steps, self._width = batch["valid"].shape
        self._batch = map_nest(  # as [T * B, ...], from which NumPy takes rows fastest
            lambda leaf: leaf.reshape(self._steps * self._width, *leaf.shape[2:]),
            batch | {"initial_state": states},
        )
        self._states = self._batch.pop("initial_state")
        self._offsets = np.arange(length)[:, np.newaxis]
        self.count = -(-self._steps // length) * self._width

    def deal(self, order: np.ndarray, count: int) -> Batch:
        """Returns the sequences in `order` as a stack of `count` [length, sequences] batches."""
        size = -(-len(order) // count)
        places = np.arange(size * count).reshape(size, count).T[:, np.newaxis]
        pieces, columns = np.divmod(order.take(places, mode="wrap"), self._width)
        times = pieces * len(self._offsets) + self._offsets
        rows = np.minimum(times, self._steps - 1) * self._width + columns
        batches = map_nest(lambda leaf: leaf.take(rows, axis=0), self._batch)
        batches["valid"] &= (times < self._steps) & (places < len(order))
        return batches | {"initial_state": self._states.take(rows[:, 0], axis=0)}
