"""Rollout to gradient to shared parameters, and fresh parameters back."""

import math
import time
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from a3c.algorithms.base import Algorithm, Batch, shared_weights
from a3c.compilation import Compiled, choose_compilation
from a3c.networks.weights import weight_shapes
from a3c.parameters.store import ParameterStore, Placement, Snapshot
from a3c.rollout import Rollout
from a3c.schedules import Budget, Counters
from a3c.stopwatch import Stopwatch


class Trainer:
    """Keeps a worker's local weights in step with the shared ones, whatever the algorithm."""

    def __init__(
        self, algorithm: Algorithm, budget: Budget, placement: Placement, stopwatch: Stopwatch
    ) -> None:
        self.algorithm = algorithm
        self.weights = shared_weights(algorithm)
        self.counters = Counters()
        self._settings = settings = algorithm.settings
        self._schedules = settings.schedules()
        self._budget = budget
        self._stopwatch = stopwatch
        self._trainable = {name: v for name, v in self.weights.items() if v.trainable}
        # The other variables as last loaded, to tell what this worker has changed since.
        self._baselines = {
            name: tf.Variable(variable.value)
            for name, variable in self.weights.items()
            if name not in self._trainable
        }
        self.store = ParameterStore(
            weight_shapes(self.weights),
            self._trainable.keys(),
            optimizer=settings.optimizer,
            epsilon=settings.optimizer_epsilon,
            placement=placement,
        )
        compilation = choose_compilation(settings.compile, self.weights.values())
        self._differentiate = Compiled(self._changes_and_metrics, compilation)
        self._assign = Compiled(self._assign_weights, "graph")
        self._metric_names: list[str] = []
        self._keeps_time = placement.is_chief  # one clock for the whole cluster
        self._clock = time.monotonic()
        self._uncounted_steps = 0

    def begin(self) -> None:
        """Loads the shared weights and starts the clock, once the store has a session."""
        self._load(self.store.read())
        self._clock = time.monotonic()

    def train(self, rollout: Rollout) -> list[dict[str, float]]:
        """Learns from a rollout, and returns the metrics of each update that it gave."""
        history: list[dict[str, float]] = []

        def update(batch: Batch) -> dict[str, float]:
            history.append(self._update(batch, rollout.version))
            return history[-1]

        self._uncounted_steps = rollout.num_steps
        if self._uncounted_steps:
            self.algorithm.learn(rollout, update)
        if not history:
            self._load(self.store.read(steps=self._take_steps(), seconds=self._take_seconds()))
        return history

    def _update(self, batch: Batch, version: int) -> dict[str, float]:
        scheduled = {
            name: schedule.value(self.counters, self._budget)
            for name, schedule in self._schedules.items()
        }
        *changes, values = self._differentiate(batch, np.array([*scheduled.values()], np.float32))
        metrics = dict(zip(self._metric_names, values.tolist(), strict=True)) | scheduled
        if not math.isfinite(metrics["gradient_norm"]):
            raise FloatingPointError(
                f"the gradient is not finite at step {self.counters.global_step:,}, and was not "
                "applied. Look for NaN or infinity in the observations and rewards"
            )
        self._stopwatch.lap("gradient")

        snapshot = self.store.apply(
            changes,
            learning_rate=scheduled["learning_rate"],
            steps=self._take_steps(),
            seconds=self._take_seconds(),
        )
        self._load(snapshot)
        self._stopwatch.lap("parameters")
        return metrics | {"weights_age": max(0, self.counters.updates - 1 - version)}

    def _changes_and_metrics(self, batch: Batch, scheduled: tf.Tensor) -> list[tf.Tensor]:
        """One vector of changes for each shard, and then a vector of metrics."""
        with tf.GradientTape() as tape:
            loss, metrics = self.algorithm.loss(
                batch, dict(zip(self._schedules, tf.unstack(scheduled), strict=True))
            )
        variables = {name: variable.value for name, variable in self._trainable.items()}
        gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
        gradients = {name: tf.convert_to_tensor(gradient) for name, gradient in gradients.items()}
        norm = tf.linalg.global_norm(list(gradients.values()))
        limit = self._settings.max_gradient_norm
        scale = limit / tf.maximum(norm, limit) if limit else 1.0

        changes = {name: gradient * scale for name, gradient in gradients.items()}
        changes |= {name: self.weights[name].value - old for name, old in self._baselines.items()}
        metrics = metrics | {
            "loss": loss,
            "gradient_norm": norm,
            "clipped_gradient_norm": norm * scale,
        }
        self._metric_names = list(metrics)
        layout = self.store.layout
        return [
            *(layout.pack(shard, changes) for shard in range(len(layout.shards))),
            tf.stack([tf.cast(value, tf.float32) for value in metrics.values()]),
        ]

    def _load(self, snapshot: Snapshot) -> None:
        self._assign(*snapshot.vectors)
        self.counters = snapshot.counters

    def _assign_weights(self, *vectors: tf.Tensor) -> Iterable[tf.Tensor]:
        for shard, vector in enumerate(vectors):
            for name, value in self.store.layout.unpack(shard, vector).items():
                self.weights[name].value.assign(value)
                if name in self._baselines:
                    self._baselines[name].assign(value)
        return ()

    def _take_steps(self) -> int:
        steps, self._uncounted_steps = self._uncounted_steps, 0
        return steps

    def _take_seconds(self) -> float:
        before, self._clock = self._clock, time.monotonic()
        return self._clock - before if self._keeps_time else 0.0
