"""The graph of everything that workers share: weights, the optimizer's slots and the counters."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from a3c.parameters.layout import Layout
from a3c.parameters.optimizers import OPTIMIZERS, Step


class Fetches(NamedTuple):
    vectors: list[tf.Tensor]  # the weights, one vector for each shard
    counters: tf.Tensor  # global_step, updates, training_secs


class ParameterGraph:
    """Shard i lives on `devices[i]`, and the counters on the first device.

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
        self._layout = layout
        self._devices = devices
        self._optimizer = OPTIMIZERS[optimizer]
        self._slots: dict[str, dict[str, tf.Variable]] = {}

        with self.graph.as_default(), tf.device(devices[0]):
            self._create_variables(trainable, optimizer)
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
            global_step = self.variables["global_step"].assign_add(tf.cast(steps, tf.int64))
            training_secs = self.variables["training_secs"].assign_add(seconds)
            updates = self.variables["updates"].assign_add(1)

            self.unchanged = Fetches(
                [self._read(shard) for shard in range(len(layout.shards))],
                _stack(global_step, self.variables["updates"], training_secs),
            )
            step = Step(tf.cast(learning_rate, tf.float32), epsilon, tf.cast(updates, tf.float32))
            self.applied = Fetches(
                [self._apply(shard, step) for shard in range(len(layout.shards))],
                _stack(global_step, updates, training_secs),
            )

    def _create_variables(self, trainable: Collection[str], optimizer: str) -> None:
        self._create("global_step", tf.constant(0, tf.int64))
        self._create("updates", tf.constant(0, tf.int64))
        self._create("training_secs", tf.constant(0, tf.float64))
        for device, names in zip(self._devices, self._layout.shards, strict=False):
            with tf.device(device):
                for name in names:
                    shape = self._layout.shapes[name]
                    self.initial_weights[name] = tf.compat.v1.placeholder(tf.float32, shape)
                    self._create(name, self.initial_weights[name])
                    if name in trainable:
                        self._slots[name] = {
                            slot: self._create(f"{optimizer}/{slot}/{name}", tf.fill(shape, value))
                            for slot, value in self._optimizer.slots.items()
                        }

    def _create(self, name: str, initial_value: tf.Tensor) -> tf.Variable:
        # Workers find the same variable on a server by its name.
        self.variables[name] = tf.Variable(initial_value, name=name)
        return self.variables[name]

    def _read(self, shard: int) -> tf.Tensor:
        with tf.device(self._devices[shard]):
            names = self._layout.shards[shard]
            return self._layout.pack(shard, {n: self.variables[n].read_value() for n in names})

    def _apply(self, shard: int, step: Step) -> tf.Tensor:
        with tf.device(self._devices[shard]):
            writes = [
                self._optimizer.apply(self.variables[name], self._slots[name], change, step)
                if name in self._slots
                else self.variables[name].assign_add(change, read_value=False)
                for name, change in self._layout.unpack(shard, self.changes[shard]).items()
            ]
        with tf.control_dependencies(writes):
            return self._read(shard)


def _stack(*counters: Any) -> tf.Tensor:
    return tf.stack([tf.cast(counter, tf.float64) for counter in counters])
