"""Turns rollouts into gradients, applies them to the shared parameters."""

import contextlib
import dataclasses
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from logbook import Logger

from a3c.algorithms.base import Algorithm, Batch, Metrics, shared_weights
from a3c.algorithms.normalization import Normalization
from a3c.config.schedules import Budget, Counters
from a3c.errors import InputError
from a3c.networks.compilation import Compiled, choose_compilation
from a3c.networks.weights import Weights, weight_shapes
from a3c.parameters.graph import clip_factor, total_norms
from a3c.parameters.layout import Group, Target, UpdateRules
from a3c.parameters.store import ParameterStore, Placement, Snapshot
from a3c.rollout import Rollout
from a3c.stopwatch import Stopwatch

log = Logger(__name__)

_NORMS = ("gradient_norm", "clipped_gradient_norm")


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
        self._scheduled = {name: one.start for name, one in self._schedules.items()}
        self._budget = budget
        self._stopwatch = stopwatch
        self._normalization = Normalization(algorithm.policy, settings)
        self.weights = shared_weights(algorithm) | self._normalization.own_weights()
        self._names = {id(variable): name for name, variable in self.weights.items()}
        self._plan = _UpdatePlan(algorithm, self.weights)
        self._loaded = self.weights | self._plan.copies
        # The untrainable variables as last loaded, to tell what this worker has changed since.
        self._baselines = {
            name: tf.Variable(variable.value)
            for name, variable in self.weights.items()
            if not variable.trainable
        }
        self._is_synchronous = settings.sync and placement.num_workers > 1
        self.store = ParameterStore(
            weight_shapes(self._loaded),
            self._plan.rules,
            placement,
            synchronous=self._is_synchronous,
        )
        compilation = choose_compilation(settings.compile, self.weights.values())
        self._differentiate = Compiled(self._changes_and_metrics, compilation)
        self._assign = Compiled(self._assign_weights, "graph")
        # Of the scalars and of the other arrays, by the batch's keys.
        self._metric_names: dict[frozenset[str], tuple[list[str], list[str]]] = {}
        self._keeps_time = placement.is_chief  # one clock for the whole cluster
        self._clock = self._released_at = time.monotonic()
        # What the next update is to take to the servers, besides its gradient.
        self._uncounted_steps = 0
        self._increments: dict[str, np.ndarray] = {}

    def initial_values(self) -> dict[str, np.ndarray]:
        """Returns the local weights for a new run to start from, with each target as its source."""
        values = {name: variable.numpy() for name, variable in self.weights.items()}
        return values | {name: values[t.source] for name, t in self._plan.rules.targets.items()}

    def refresh(self) -> None:
        """Loads the shared weights and starts the clock, once the store has a session."""
        self._load(self.store.read())
        self._clock = self._released_at = time.monotonic()

    def train(
        self, rollout: Rollout, should_stop: Callable[[], bool] = lambda: False
    ) -> list[dict[str, float]]:
        """Learns from a rollout, and returns the metrics of each update that it gave."""
        history: list[dict[str, float]] = []

        def update(batch: Batch) -> dict[str, Any]:
            if history and should_stop():
                raise _StopLearning
            if not (self._is_synchronous or np.any(batch.get("valid", True))):
                return defaultdict(lambda: math.nan)  # momentum alone would move the weights
            metrics, arrays = self._update(batch, rollout.version, is_first=not history)
            history.append(metrics)
            return metrics | arrays

        self._uncounted_steps = rollout.env_steps
        for moments, samples in self._normalization.samples(rollout):
            name = self._names[id(moments.sums)]  # they add up until there is an update
            self._increments[name] = self._increments.get(name, 0) + moments.increment(samples)
        if rollout.num_steps:
            with contextlib.suppress(_StopLearning):
                self.algorithm.learn(self._normalization.scale_rewards(rollout), update)
        if not history:
            self._load(self.store.read(steps=self._take_steps(), seconds=self._take_seconds()))
        return history

    def _update(
        self, batch: Batch, version: int, *, is_first: bool
    ) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """Returns the scalar metrics, and the others."""
        scheduled = self._scheduled
        for counter in self.algorithm.own_counters:
            counter.flush()
        weight = int(np.count_nonzero(batch["valid"])) if "valid" in batch else 1
        outputs = self._differentiate(
            batch, np.array([weight, *scheduled.values()], np.float32), self._take_increments()
        )
        num_shards = len(self.store.layout.shards)
        changes, (values, *arrays) = outputs[:num_shards], outputs[num_shards:]
        if not (math.isfinite(values[0]) and all(np.isfinite(c).all() for c in changes)):
            raise FloatingPointError(
                f"the gradient is not finite at step {self.counters.global_step:,}, and was not "
                "applied. Try a lower learning rate, or normalised observations and returns"
            )
        self._stopwatch.lap("gradient")

        rates = [scheduled[name] for name in self._plan.rates]
        if self._is_synchronous:
            values = self._apply_together(changes, values, weight, rates, is_first)
        else:
            steps, seconds = self._take_steps(), self._take_seconds()
            self._load(self.store.apply(changes, rates=rates, steps=steps, seconds=seconds))
        self._stopwatch.lap("parameters")
        names, array_names = self._metric_names[frozenset(batch)]
        metrics = dict(zip(names, values.tolist(), strict=True)) | scheduled
        notes, self.algorithm.notes = self.algorithm.notes, {}
        metrics |= notes | {"weights_age": max(0, self.counters.updates - 1 - version)}
        return metrics, dict(zip(array_names, arrays, strict=True))

    def _apply_together(
        self,
        changes: list[np.ndarray],
        values: np.ndarray,
        weight: int,
        rates: list[float],
        first: bool,
    ) -> np.ndarray:
        """Returns the metrics of the whole round."""
        worked = time.monotonic() - self._released_at  # which the others may fairly need too
        result = self.store.apply_synchronously(
            changes,
            values[2:],
            weight=weight,
            is_first=first,
            rates=rates,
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
        """Returns a vector of changes for each shard, one of scalar metrics, and any others."""
        weight, *scheduled = tf.unstack(scalars)
        with tf.GradientTape(persistent=True) as tape:
            losses, metrics = self._losses(
                batch, dict(zip(self._schedules, scheduled, strict=True))
            )

        changes: dict[str, tf.Tensor] = {}
        norms, factors = [], []
        for key, group in self._plan.groups.items():
            variables = [self.weights[name].value for name in group.names]
            gradients = tape.gradient(losses[key], variables, unconnected_gradients="zero")
            gradients = list(map(tf.convert_to_tensor, gradients))
            norms.append(tf.linalg.global_norm(gradients))
            factors.append(clip_factor(norms[-1], group.max_norm))
            scale = weight if self._is_synchronous else factors[-1]  # the servers clip an average
            changes |= {name: g * scale for name, g in zip(group.names, gradients, strict=True)}
        for name, old in self._baselines.items():
            changes[name] = self.weights[name].value - old + increments.get(name, 0.0)

        metrics = dict(zip(_NORMS, total_norms(norms, factors), strict=True)) | metrics
        metrics = {name: tf.convert_to_tensor(value) for name, value in metrics.items()}
        arrays = {name: value for name, value in metrics.items() if value.shape.rank}
        numbers = {name: value for name, value in metrics.items() if name not in arrays}
        self._metric_names[frozenset(batch)] = list(numbers), list(arrays)
        layout = self.store.layout
        return [
            *(layout.pack(names, changes) for names in layout.sent),
            tf.stack([tf.cast(value, tf.float32) for value in numbers.values()]),
            *arrays.values(),
        ]

    def _losses(self, batch: Batch, scheduled: Metrics) -> tuple[Metrics, Metrics]:
        """Returns each group's loss, with the policy's penalty, and the metrics."""
        loss, metrics = self.algorithm.loss(batch, scheduled)
        losses = loss if isinstance(loss, dict) else dict.fromkeys(self._plan.groups, loss)
        if losses.keys() != self._plan.groups.keys():
            groups = list(self._plan.groups)
            raise InputError(f"the losses are {list(losses)}, but the variable groups are {groups}")
        if (penalty := self.algorithm.policy.penalty()) is not None:
            losses = {key: own + penalty for key, own in losses.items()}
            metrics = metrics | {"penalty": penalty}
        names = {key: f"{key}_loss" if isinstance(loss, dict) else "loss" for key in losses}
        return losses, metrics | {names[key]: own for key, own in losses.items()}

    def _load(self, snapshot: Snapshot) -> None:
        self._assign(*snapshot.vectors)
        self.counters = snapshot.counters
        if own := {counter.name: counter.value for counter in self.algorithm.own_counters}:
            self.counters = dataclasses.replace(snapshot.counters, own=own)
        self._scheduled = {
            name: schedule.value(self.counters, self._budget)
            for name, schedule in self._schedules.items()
        }
        self.algorithm.set_progress(self.counters, dict(self._scheduled))

    def _assign_weights(self, *vectors: tf.Tensor) -> Iterable[tf.Tensor]:
        for names, vector in zip(self.store.layout.shards, vectors, strict=True):
            for name, value in self.store.layout.unpack(names, vector).items():
                self._loaded[name].value.assign(value)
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


class _UpdatePlan:
    """Holds an algorithm's groups and target copies, by the names of their variables.

    `weights` are all of its other shared variables.
    """

    def __init__(self, algorithm: Algorithm, weights: Weights) -> None:
        self._names: dict[int, list[str]] = {}  # two, if own_weights repeats one of the policy's
        for name, variable in weights.items():
            self._names.setdefault(id(variable), []).append(name)
        settings, declared = algorithm.settings, algorithm.variable_groups()
        self.groups = {
            key: Group(self._all_names(group.variables), group.max_gradient_norm, int(group.period))
            for key, group in declared.items()
        }
        self.rates = [group.learning_rate for group in declared.values()]  # names of schedules
        if unknown := set(self.rates) - settings.schedules().keys():
            raise InputError(f"a group's learning rate, {min(unknown)}, is not a schedule setting")
        grouped = [name for group in self.groups.values() for name in group.names]
        for name, variable in weights.items():
            if (count := grouped.count(name)) != variable.trainable:
                needed = "one" if variable.trainable else "none, as it is not trainable"
                raise InputError(f"{name} is in {count} variable groups, and must be in {needed}")

        self.copies: Weights = {}
        targets = {}
        for target in algorithm.target_copies():
            for source, copy in zip(target.source.weights, target.copy.weights, strict=True):
                if id(copy) in self._names:
                    raise InputError(f"leave the target copy {copy.path} out of own_weights")
                source_name = self._all_names([source])[0]
                name = f"target/{source_name}"
                while name in targets:
                    name += "_"
                self.copies[name] = copy
                targets[name] = Target(source_name, target.period, target.share)
        groups = list(self.groups.values())
        self.rules = UpdateRules(groups, settings.optimizer, settings.optimizer_epsilon, targets)

    def _all_names(self, variables: Iterable[keras.Variable]) -> list[str]:
        names = []
        for variable in variables:
            if id(variable) not in self._names:
                raise InputError(f"{variable.path} is not the policy's, so list it in own_weights")
            names += self._names[id(variable)]
        return list(dict.fromkeys(names))
