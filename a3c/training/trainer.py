"""Turns rollouts into gradients, applies them to the shared parameters."""

import contextlib
import dataclasses
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf
from logbook import Logger

from a3c.algorithms.base import Algorithm, Batch, shared_weights
from a3c.algorithms.normalization import Normalization
from a3c.config.schedules import Budget, Counters
from a3c.networks.compilation import Compiled, choose_compilation
from a3c.networks.weights import weight_shapes
from a3c.parameters.graph import clip_factor
from a3c.parameters.store import Averaging, ParameterStore, Placement, Snapshot
from a3c.rollout import Rollout
from a3c.stopwatch import Stopwatch

log = Logger(__name__)


class _StopLearning(BaseException):
    """Ends the learning from a rollout early, past any `except Exception` of an algorithm's."""


class Trainer:
    """Keeps a worker's local weights in step with the shared ones, whatever the algorithm."""

    def __init__(
        self, algorithm: Algorithm, budget: Budget, placement: Placement, stopwatch: Stopwatch
    ) -> None:
        self.algorithm = algorithm
        self.counters = Counters()
        self._settings = settings = algorithm.settings
        self._schedules = settings.schedules()
        self._budget = budget
        self._stopwatch = stopwatch
        self._normalization = Normalization(algorithm.policy, settings)
        self.weights = shared_weights(algorithm) | self._normalization.own_weights()
        self._names = {id(variable): name for name, variable in self.weights.items()}
        self._trainable = {name: v for name, v in self.weights.items() if v.trainable}
        # The other variables as last loaded, to tell what this worker has changed since.
        self._baselines = {
            name: tf.Variable(variable.value)
            for name, variable in self.weights.items()
            if name not in self._trainable
        }
        self._is_synchronous = settings.sync and placement.num_workers > 1
        self.store = ParameterStore(
            weight_shapes(self.weights),
            self._trainable.keys(),
            optimizer=settings.optimizer,
            epsilon=settings.optimizer_epsilon,
            placement=placement,
            averaging=Averaging(settings.max_gradient_norm) if self._is_synchronous else None,
        )
        compilation = choose_compilation(settings.compile, self.weights.values())
        self._differentiate = Compiled(self._changes_and_metrics, compilation)
        self._assign = Compiled(self._assign_weights, "graph")
        self._metric_names: dict[frozenset[str], list[str]] = {}  # by the batch's keys
        self._keeps_time = placement.is_chief  # one clock for the whole cluster
        self._clock = self._released_at = time.monotonic()
        # What the next update is to take to the servers, besides its gradient.
        self._uncounted_steps = 0
        self._increments: dict[str, np.ndarray] = {}

    def refresh(self) -> None:
        """Loads the shared weights and starts the clock, once the store has a session."""
        self._load(self.store.read())
        self._clock = self._released_at = time.monotonic()

    def train(
        self, rollout: Rollout, should_stop: Callable[[], bool] = lambda: False
    ) -> list[dict[str, float]]:
        """Learns from a rollout, and returns the metrics of each update that it gave."""
        history: list[dict[str, float]] = []

        def update(batch: Batch) -> dict[str, float]:
            if history and should_stop():
                raise _StopLearning
            if not (self._is_synchronous or np.any(batch.get("valid", True))):
                return defaultdict(lambda: math.nan)  # momentum alone would move the weights
            history.append(self._update(batch, rollout.version, is_first=not history))
            return history[-1]

        self._uncounted_steps = rollout.env_steps
        self._increments = {
            self._names[id(moments.sums)]: moments.increment(samples)
            for moments, samples in self._normalization.samples(rollout)
        }
        if rollout.num_steps:
            with contextlib.suppress(_StopLearning):
                self.algorithm.learn(self._normalization.scale_rewards(rollout), update)
        if not history:
            self._load(self.store.read(steps=self._take_steps(), seconds=self._take_seconds()))
        return history

    def _update(self, batch: Batch, version: int, *, is_first: bool) -> dict[str, float]:
        scheduled = {
            name: schedule.value(self.counters, self._budget)
            for name, schedule in self._schedules.items()
        }
        for counter in self.algorithm.counters:
            counter.flush()
        weight = int(np.count_nonzero(batch["valid"])) if "valid" in batch else 1
        *changes, values = self._differentiate(
            batch, np.array([weight, *scheduled.values()], np.float32), self._take_increments()
        )
        if not (math.isfinite(values[0]) and all(np.isfinite(c).all() for c in changes)):
            raise FloatingPointError(
                f"the gradient is not finite at step {self.counters.global_step:,}, and was not "
                "applied. Try a lower learning rate, or normalised observations and returns"
            )
        self._stopwatch.lap("gradient")

        rate = scheduled["learning_rate"]
        if self._is_synchronous:
            values = self._apply_together(changes, values, weight, rate, is_first)
        else:
            steps, seconds = self._take_steps(), self._take_seconds()
            self._load(self.store.apply(changes, learning_rate=rate, steps=steps, seconds=seconds))
        self._stopwatch.lap("parameters")
        names = self._metric_names[frozenset(batch)]
        metrics = dict(zip(names, values.tolist(), strict=True)) | scheduled
        notes, self.algorithm.notes = self.algorithm.notes, {}
        return metrics | notes | {"weights_age": max(0, self.counters.updates - 1 - version)}

    def _apply_together(
        self, changes: list[np.ndarray], values: np.ndarray, weight: int, rate: float, first: bool
    ) -> np.ndarray:
        """Returns the metrics of the whole round."""
        worked = time.monotonic() - self._released_at  # which the others may fairly need too
        result = self.store.apply_synchronously(
            changes,
            values[2:],
            weight=weight,
            is_first=first,
            learning_rate=rate,
            steps=self._take_steps(),
            seconds=self._take_seconds(),
            timeout=self._settings.sync_timeout + worked,
        )
        self._released_at = time.monotonic()
        self._load(result.snapshot)
        if result.evicted:
            log.warning("Going on without a worker that took over trainer.sync_timeout longer")
        if not result.is_member:
            raise _StopLearning  # the others have gone on to their next rollout
        return result.stats if result.stats.size else values

    def _changes_and_metrics(
        self, batch: Batch, scalars: tf.Tensor, increments: dict[str, tf.Tensor]
    ) -> list[tf.Tensor]:
        """Returns one vector of changes for each shard, and then a vector of metrics."""
        weight, *scheduled = tf.unstack(scalars)
        with tf.GradientTape() as tape:
            loss, metrics = self.algorithm.loss(
                batch, dict(zip(self._schedules, scheduled, strict=True))
            )
            if (penalty := self.algorithm.policy.penalty()) is not None:
                loss, metrics = loss + penalty, metrics | {"penalty": penalty}
        variables = {name: variable.value for name, variable in self._trainable.items()}
        gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
        gradients = {name: tf.convert_to_tensor(gradient) for name, gradient in gradients.items()}
        norm = tf.linalg.global_norm(list(gradients.values()))
        factor = clip_factor(norm, self._settings.max_gradient_norm)

        scale = weight if self._is_synchronous else factor  # then the servers clip the average
        changes = {name: gradient * scale for name, gradient in gradients.items()}
        for name, old in self._baselines.items():
            changes[name] = self.weights[name].value - old + increments.get(name, 0.0)
        norms = {"gradient_norm": norm, "clipped_gradient_norm": norm * factor}
        metrics = norms | metrics | {"loss": loss}
        self._metric_names[frozenset(batch)] = list(metrics)
        layout = self.store.layout
        return [
            *(layout.pack(shard, changes) for shard in range(len(layout.shards))),
            tf.stack([tf.cast(value, tf.float32) for value in metrics.values()]),
        ]

    def _load(self, snapshot: Snapshot) -> None:
        self._assign(*snapshot.vectors)
        self.counters = snapshot.counters
        if own := {counter.name: counter.value for counter in self.algorithm.counters}:
            self.counters = dataclasses.replace(snapshot.counters, own=own)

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

    def _take_increments(self) -> dict[str, np.ndarray]:
        increments = self._increments
        self._increments = {name: np.zeros_like(value) for name, value in increments.items()}
        return increments

    def _take_seconds(self) -> float:
        before, self._clock = self._clock, time.monotonic()
        return self._clock - before if self._keeps_time else 0.0
