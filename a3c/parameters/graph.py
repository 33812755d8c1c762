"""Builds the graph of what workers share: the weights, the optimizer's slots and the counters."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from a3c.parameters.layout import Layout
from a3c.parameters.optimizers import OPTIMIZERS, Step
from a3c.parameters.rules import UpdateRules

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
    counts steps and seconds. A change is a gradient for a variable in one of the rules' groups, and
    an increment for any other.
    """

    def __init__(self, layout: Layout, rules: UpdateRules, devices: Sequence[str]) -> None:
        self.graph = tf.Graph()
        self.variables: dict[str, tf.Variable] = {}  # by their names in a checkpoint
        self.initial_weights: dict[str, tf.Tensor] = {}  # to be fed to `initialize`
        self.layout = layout
        self.devices = devices
        self.rules = rules
        self._device_of = {n: devices[i] for i, names in enumerate(layout.shards) for n in names}
        self._optimizer = OPTIMIZERS[rules.optimizer]
        self._slots: dict[str, dict[str, tf.Variable]] = {}

        with self.graph.as_default(), tf.device(devices[0]):
            self._create_variables()
            self.initialize = tf.group([v.initializer for v in self.variables.values()])
            self.uninitialized = tf.compat.v1.report_uninitialized_variables(
                list(self.variables.values())
            )

            # Steps, seconds and each group's learning rate, in one tensor.
            self.scalars = tf.compat.v1.placeholder(tf.float64, [2 + len(rules.groups)], "scalars")
            self.changes = [
                tf.compat.v1.placeholder(tf.float32, [layout.size(names)], "changes")
                for names in layout.sent
            ]
            steps, seconds, *rates = tf.unstack(self.scalars)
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
                    changes |= layout.unpack(layout.sent[shard], vector)
            writes = self.write(changes, [tf.cast(rate, tf.float32) for rate in rates])
            with tf.control_dependencies([*self.counted, *writes]):
                self.applied = self.read()

    def read(self) -> Fetches:
        vectors = []
        for shard, names in enumerate(self.layout.shards):
            with tf.device(self.devices[shard]):
                values = {name: self.variables[name].read_value() for name in names}
                vectors.append(self.layout.pack(names, values))
        counters = [self.variables[name].read_value() for name in _COUNTERS]
        return Fetches(vectors, tf.stack([tf.cast(counter, tf.float64) for counter in counters]))

    def write(
        self,
        changes: Mapping[str, tf.Tensor],
        rates: Sequence[tf.Tensor],
        gradient_scales: Sequence[tf.Tensor] = (),
    ) -> list[Any]:
        """Returns the operations of one update, given a rate and a scale for each group."""
        count = tf.identity(self.variables["updates"].assign_add(1))
        number = tf.cast(count, tf.float32)
        writes: list[Any] = [number]
        for name, change in changes.items():
            variable, group = self.variables[name], self.rules.group_of.get(name)
            with tf.device(self._device_of[name]):
                if group is None:
                    writes.append(variable.assign_add(change, read_value=False))
                    continue
                gradient = change * gradient_scales[group] if gradient_scales else change
                step = Step(rates[group], self.rules.epsilon, number)
                writes.append(self._optimizer.apply(variable, self._slots[name], gradient, step))
        with tf.control_dependencies(writes):
            return writes + self._move_targets(count)

    def _move_targets(self, count: tf.Tensor) -> list[tf.Tensor]:
        due_together = defaultdict(list)
        for name, target in self.rules.targets.items():
            due_together[self._device_of[name], target.period].append(name)
        moves = []
        for (device, period), names in due_together.items():
            with tf.device(device):
                move = functools.partial(self._move, names)
                is_due = tf.equal(count % period, 0)
                moves.append(tf.cond(is_due, move, lambda: False) if period > 1 else move())
        return moves

    def _move(self, names: Sequence[str]) -> tf.Tensor:
        writes = []
        for name in names:
            source, _, share = self.rules.targets[name]
            copy, value = self.variables[name], self.variables[source].read_value()
            # An assignment, since two interleaved increments could pass the source.
            moved = value if share == 1 else copy + share * (value - copy)
            writes.append(copy.assign(moved, read_value=False))
        with tf.control_dependencies(writes):
            return tf.identity(tf.constant(True))

    def _create_variables(self) -> None:
        optimizer = self.rules.optimizer
        self._create("global_step", tf.constant(0, tf.int64))
        self._create("updates", tf.constant(0, tf.int64))
        self._create("training_secs", tf.constant(0, tf.float64))
        for name, device in self._device_of.items():
            shape = self.layout.shapes[name]
            with tf.device(device):
                self.initial_weights[name] = tf.compat.v1.placeholder(tf.float32, shape)
                self._create(name, self.initial_weights[name])
                if name in self.rules.group_of:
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


def total_norms(norms: Sequence[tf.Tensor], factors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Returns the norm of all groups' gradients together, before and after their clipping."""
    return [tf.norm(tf.stack(norms)), tf.norm(tf.stack(norms) * tf.stack(factors))]
