"""Implements asynchronous advantage actor-critic (Mnih et al. 2016, arXiv:1602.01783)."""

import keras
import tensorflow as tf

from a3c.algorithms.base import Algorithm, Batch, Metrics, Update
from a3c.algorithms.batches import steps_of, targets_of
from a3c.algorithms.losses import combine, score_actions, valid_mean
from a3c.algorithms.unreal import AuxiliaryTasks
from a3c.config.trainer import A3CSettings
from a3c.networks.policy import Policy
from a3c.rollout import Rollout


class A3C(Algorithm):
    """Takes one gradient from each rollout, at the weights that acted."""

    Settings = A3CSettings
    settings: A3CSettings

    def __init__(self, policy: Policy, settings: A3CSettings) -> None:
        super().__init__(policy, settings)
        self._unreal = AuxiliaryTasks(policy, settings) if settings.uses_replay else None
        if self._unreal and settings.save_replay:
            self.saved_replay = self._unreal.replay

    def learn(self, rollout: Rollout, update: Update) -> None:
        batch = steps_of(rollout) | targets_of(rollout, self.settings)
        if self._unreal:
            batch["replay"] = self._unreal.remember_and_sample(rollout, self.rng)
        update(batch)

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[tf.Tensor, Metrics]:
        output = self.policy(
            batch["observations"], batch["initial_state"], batch["starts"], training=True
        )
        log_probs, entropies = score_actions(self.policy, output.logits, batch)
        loss, metrics = combine(
            -valid_mean(log_probs * batch["advantages"], batch["valid"]),
            valid_mean(tf.square(output.values - batch["returns"]), batch["valid"]),
            entropies,
            value_weight=self.settings.value_weight,
            entropy_weight=scheduled["entropy_weight"],
        )
        if not self._unreal:
            return loss, metrics
        auxiliary_loss, auxiliary_metrics = self._unreal.loss(batch["replay"])
        return loss + auxiliary_loss, metrics | auxiliary_metrics

    def own_weights(self) -> list[keras.Variable]:
        return self._unreal.weights if self._unreal else []
