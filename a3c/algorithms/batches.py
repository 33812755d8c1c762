"""Turns rollouts into the batches that losses read."""

import numpy as np
import tensorflow as tf

from a3c.algorithms.base import Batch
from a3c.algorithms.returns import generalized_advantages, standardize
from a3c.config.trainer import ActorCriticSettings
from a3c.rollout import Rollout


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


class Sequences:
    """Cuts a [T, B] batch into sequences of one length, each with the state that it began in.

    A short last sequence is padded with invalid steps.
    """

    def __init__(self, batch: Batch, states: np.ndarray, length: int) -> None:
        self._structure = {key: part for key, part in batch.items() if key != "initial_state"}
        self._leaves = tf.nest.flatten(self._structure)
        self._states = states
        self._offsets = np.arange(length)[:, np.newaxis]
        self._steps, self._width = batch["valid"].shape
        self.count = -(-self._steps // length) * self._width

    def take(self, indices: np.ndarray) -> Batch:
        """Returns the chosen sequences as a [length, len(indices)] batch."""
        pieces, columns = np.divmod(indices, self._width)
        times = pieces * len(self._offsets) + self._offsets
        rows = np.minimum(times, self._steps - 1)
        leaves = [None if leaf is None else leaf[rows, columns] for leaf in self._leaves]
        batch = tf.nest.pack_sequence_as(self._structure, leaves)
        batch["valid"] &= times < self._steps
        return batch | {"initial_state": self._states[rows[0], columns]}
