"""Fits a policy to demonstrated actions, before it is trained."""

import math
import operator
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from logbook import Logger

from a3c.algorithms.actor_critic import steps_of
from a3c.algorithms.base import Algorithm, Batch, Metrics, Update, update_each
from a3c.config.schedules import Budget, Schedule
from a3c.config.trainer import TrainerSettings
from a3c.networks.distributions import masked
from a3c.networks.policy import Policy
from a3c.parameters.store import Placement
from a3c.rollout import Rollout
from a3c.spaces import flatten, map_nest
from a3c.stopwatch import Stopwatch
from a3c.training.trainer import Trainer

log = Logger(__name__)

_BATCH_STEPS, _RECURRENT_LENGTH = 256, 32
_EPOCHS, _LEAST_UPDATES, _MOST_UPDATES, _STACK = 100, 2000, 30_000, 8


def clone_behaviour(
    policy: Policy, demonstrations: Rollout, should_stop: Callable[[], bool]
) -> None:
    """Changes the policy's weights, by training a copy in this process."""
    steps, twin = demonstrations.num_steps, policy.clone()
    count = min(max(_EPOCHS * steps // _BATCH_STEPS, _LEAST_UPDATES), _MOST_UPDATES)
    settings = TrainerSettings(learning_rate=Schedule(start=1e-3), updates_per_exchange=_STACK)
    twin.set_weights(policy.get_weights())
    cloning = _Cloning(twin, settings, count)
    trainer = Trainer(cloning, Budget(), Placement(), Stopwatch())
    trainer.store.restore_or_initialize(None, trainer.initial_values)
    trainer.refresh()
    losses = [metrics["loss"] for metrics in trainer.train(demonstrations, should_stop)]
    policy.set_weights(twin.get_weights())
    text = "Cloned {:,} demonstrated steps: the loss went from {:.3g} to {:.3g}"
    log.notice(text, steps, losses[0], np.mean(losses[-100:]))


class _Cloning(Algorithm):
    """Minimises the cross-entropy of choices, and the squared error of continuous actions.

    The standard deviation is left as it was, for exploration.
    """

    def __init__(self, policy: Policy, settings: TrainerSettings, updates: int) -> None:
        super().__init__(policy, settings)
        self._updates = updates

    def learn(self, rollout: Rollout, update: Update) -> None:
        length = min(_RECURRENT_LENGTH if self.policy.state_size else 1, rollout.num_steps)
        width, steps = _BATCH_STEPS // length, steps_of(rollout) | {"initial_state": None}
        blank = np.zeros((_STACK, width, self.policy.state_size), np.float32)
        for _ in range(math.ceil(self._updates / _STACK)):
            firsts = self.rng.integers(rollout.num_steps - length + 1, size=(_STACK, 1, width))
            rows = firsts + np.arange(length)[:, np.newaxis]
            batches = map_nest(operator.itemgetter((rows, 0)), steps)
            update_each(update, batches | {"initial_state": blank})

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[tf.Tensor, Metrics]:
        policy, actions = self.policy, batch["actions"]
        output = policy(
            batch["observations"], batch["initial_state"], batch["starts"], training=True
        )
        distribution = policy.distribution(output.logits, None)
        is_choice = tf.constant(~policy.actions.is_continuous)
        total = -tf.reduce_sum(masked(distribution.log_probs(actions), is_choice))
        triples = zip(
            policy.actions.leaves, flatten(distribution.mode()), flatten(actions), strict=True
        )
        for leaf, mode, shown in triples:
            if leaf.is_continuous:
                total += tf.reduce_sum(tf.square(mode - shown))
        return total / batch["starts"].shape.num_elements(), {}
