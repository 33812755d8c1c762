"""Builds the graph of what workers share: the weights, the optimizer's slots and the counters."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from a3c.parameters.layout import Layout
from a3c.parameters.optimizers import OPTIMIZERS, Step

_COUNTERS = ("global_step", "updates", "training_secs")


class Fetches(NamedTuple):
    """Holds the tensors that a worker reads back from the servers."""

    vectors: list[tf.Tensor]  # the weights, one vector for each shard
    counters: tf.Tensor  # global_step, updates, training_secs

    @property
    def flat(self) -> list[tf.Tensor]:
        return [*self.vectors, self.counters]


class ParameterGraph:
    """Places shard i of the variables on `devices[i]`, and the counters on the first device.

    Fetching `applied` applies the fed `changes` and returns the result. Fetching `unchanged` only
    counts steps and seconds. A change is a gradient for a `trainable` variable, and an increment
    for any other.
    """

    def __init__(
        self,
        layout: Layout,
        trainable: Collection[str],
        *,
        optimizer: str,
        epsilon: float,
        devices: Sequence[str],
    ) -> None:
        self.graph = tf.Graph()
        self.variables: dict[str, tf.Variable] = {}  # by their names in a checkpoint
        self.initial_weights: dict[str, tf.Tensor] = {}  # to be fed to `initialize`
        self.layout = layout
        self.devices = devices
        self.trainable = trainable
        self._device_of = {n: devices[i] for i, names in enumerate(layout.shards) for n in names}
        self._epsilon = epsilon
        self._optimizer = OPTIMIZERS[optimizer]
        self._slots: dict[str, dict[str, tf.Variable]] = {}

        with self.graph.as_default(), tf.device(devices[0]):
            self._create_variables(optimizer)
            self.initialize = tf.group([v.initializer for v in self.variables.values()])
            self.uninitialized = tf.compat.v1.report_uninitialized_variables(
                list(self.variables.values())
            )

            # Steps, seconds and the learning rate, in one tensor.
            self.scalars = tf.compat.v1.placeholder(tf.float64, [3], "scalars")
            self.changes = [
                tf.compat.v1.placeholder(tf.float32, [layout.size(names)], "changes")
                for names in layout.shards
            ]
            steps, seconds, learning_rate = tf.unstack(self.scalars)
            self.counted = [
                self.variables["global_step"].assign_add(
                    tf.cast(steps, tf.int64), read_value=False
                ),
                self.variables["training_secs"].assign_add(seconds, read_value=False),
            ]
            with tf.control_dependencies(self.counted):
                self.unchanged = self.read()

            changes: dict[str, tf.Tensor] = {}
            for shard, vector in enumerate(self.changes):
                with tf.device(devices[shard]):
                    changes |= layout.unpack(shard, vector)
            writes = self.write(changes, tf.cast(learning_rate, tf.float32))
            with tf.control_dependencies([*self.counted, *writes]):
                self.applied = self.read()

    def read(self) -> Fetches:
        vectors = []
        for shard, names in enumerate(self.layout.shards):
            with tf.device(self.devices[shard]):
                values = {name: self.variables[name].read_value() for name in names}
                vectors.append(self.layout.pack(shard, values))
        counters = [self.variables[name].read_value() for name in _COUNTERS]
        return Fetches(vectors, tf.stack([tf.cast(counter, tf.float64) for counter in counters]))

    def write(
        self,
        changes: Mapping[str, tf.Tensor],
        learning_rate: tf.Tensor,
        gradient_scale: tf.Tensor | None = None,
    ) -> list[Any]:
        """Returns the operations of one update."""
        number = tf.cast(self.variables["updates"].assign_add(1), tf.float32)
        step, writes = Step(learning_rate, self._epsilon, number), [number]
        for name, device in self._device_of.items():
            variable, change = self.variables[name], changes[name]
            with tf.device(device):
                if name not in self.trainable:
                    writes.append(variable.assign_add(change, read_value=False))
                    continue
                gradient = change if gradient_scale is None else change * gradient_scale
                writes.append(self._optimizer.apply(variable, self._slots[name], gradient, step))
        return writes

    def _create_variables(self, optimizer: str) -> None:
        self._create("global_step", tf.constant(0, tf.int64))
        self._create("updates", tf.constant(0, tf.int64))
        self._create("training_secs", tf.constant(0, tf.float64))
        for name, device in self._device_of.items():
            shape = self.layout.shapes[name]
            with tf.device(device):
                self.initial_weights[name] = tf.compat.v1.placeholder(tf.float32, shape)
                self._create(name, self.initial_weights[name])
                if name in self.trainable:
                    self._slots[name] = {
                        slot: self._create(f"{optimizer}/{slot}/{name}", tf.fill(shape, value))
                        for slot, value in self._optimizer.slots.items()
                    }

    def _create(self, name: str, initial_value: tf.Tensor) -> tf.Variable:
        # Workers find the same variable on a server by its name.
        self.variables[name] = tf.Variable(initial_value, name=name)
        return self.variables[name]


def clip_factor(norm: tf.Tensor, limit: float | None) -> tf.Tensor:
    """Returns the factor that brings a gradient's `norm` within `limit`."""
    return limit / tf.maximum(norm, limit) if limit else tf.ones_like(norm)
