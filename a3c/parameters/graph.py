"""Holds what workers share in a TensorFlow session: the weights, optimizer's slots and counters."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from a3c.parameters.layout import Layout, Shapes, UpdateRules
from a3c.parameters.optimizers import OPTIMIZERS, Step
from a3c.parameters.reader import check_shapes, reading
from a3c.parameters.saver import FastSaver
from a3c.parameters.sessions import SessionCall, session_config
from a3c.storage.checkpoints import Retention

COUNTERS = {"global_step": tf.int64, "updates": tf.int64, "training_secs": tf.float64}


class Variables:
    """Holds the counters, some weights and their slots, under a `SessionManager`.

    It has a session once it has been initialised or restored.
    """

    def __init__(self, shapes: Shapes, rules: UpdateRules, threads: int = 1) -> None:
        self.rules = rules
        self._shapes, self._config = shapes, session_config(threads)
        self._variables: dict[str, tf.Variable] = {}  # by their names in a checkpoint
        self._initial_values: dict[str, tf.Tensor] = {}
        self._slots: dict[str, dict[str, tf.Variable]] = {}
        self._session: tf.compat.v1.Session = None
        self._running = threading.Lock()  # so that nobody reads half of an update
        with tf.Graph().as_default() as self._graph, tf.device("/cpu:0"):
            self._create_variables()
            self._initialize = tf.group([v.initializer for v in self._variables.values()])
            self._saver = FastSaver(self._variables)
        self._manager = tf.compat.v1.train.SessionManager(graph=self._graph)

    def initialize(self, values: Mapping[str, np.ndarray]) -> None:
        """Starts from `values`, which must have every weight, and may have slots and counters."""
        feed = {self._initial_values[name]: value for name, value in values.items()}
        self._session = self._manager.prepare_session(
            "", self._initialize, config=self._config, init_feed_dict=feed
        )

    def restore(self, checkpoint: Path) -> None:
        check_shapes(checkpoint, self._shapes)
        with reading(checkpoint) as path, self._graph.as_default():
            self._session = self._manager.prepare_session(
                "", saver=self._saver, checkpoint_filename_with_path=path, config=self._config
            )

    def values(self, weights: Sequence[str] | None = None) -> dict[str, np.ndarray]:
        """Returns the counters, and the weights with their slots: all, or those named."""
        names = [*COUNTERS, *(self._shapes if weights is None else weights)]
        names += [self._slot_name(n, slot) for n in names for slot in self._slots.get(n, ())]
        with self._running:
            return self._session.run({name: self._variables[name] for name in names})

    def save(self, directory: Path, retention: Retention) -> list[float]:
        """Adds a checkpoint to `directory`, and returns its counters."""
        with self._running:
            counters = self._session.run([self._variables[name] for name in COUNTERS])
            self._saver.save_in(self._session, directory, int(counters[0]), retention)
        return counters

    def close(self) -> None:
        """Closes the session, which frees the variables' memory."""
        if self._session:
            self._session.close()
        self._session = None

    def _create_variables(self) -> None:
        for name, dtype in COUNTERS.items():
            self._create(name, tf.constant(0, dtype))
        for name, shape in self._shapes.items():
            self._create(name, tf.compat.v1.placeholder(tf.float32, shape))
            if name in self.rules.group_of:
                self._slots[name] = {
                    slot: self._create(self._slot_name(name, slot), tf.fill(shape, value))
                    for slot, value in OPTIMIZERS[self.rules.optimizer].slots.items()
                }

    def _create(self, name: str, initial_value: tf.Tensor) -> tf.Variable:
        self._initial_values[name] = initial_value
        self._variables[name] = tf.Variable(initial_value, name=name)
        return self._variables[name]

    def _slot_name(self, weight: str, slot: str) -> str:
        return f"{self.rules.optimizer}/{slot}/{weight}"


class Shard(Variables):
    """Updates one shard of a layout, each time in one session call.

    Every shard counts its own updates, which its optimizer and target copies need. The run's
    counters are those of the first.
    """

    def __init__(self, layout: Layout, rules: UpdateRules, index: int, threads: int = 1) -> None:
        super().__init__({n: layout.shapes[n] for n in layout.shards[index]}, rules, threads)
        self.layout, self.index = layout, index
        sent = layout.sent[index]
        with self._graph.as_default(), tf.device("/cpu:0"):
            change = tf.compat.v1.placeholder(tf.float32, [layout.size(sent)])
            scalars = tf.compat.v1.placeholder(tf.float64, [None])
            steps, seconds = tf.cast(scalars[0], tf.int64), scalars[1]
            counted = [
                self._variables["global_step"].assign_add(steps, read_value=False),
                self._variables["training_secs"].assign_add(seconds, read_value=False),
            ]
            with tf.control_dependencies(counted):
                unchanged = self._read()
            rates = tf.unstack(tf.cast(scalars[2:], tf.float32), len(rules.groups))
            with tf.control_dependencies(counted + self._write(layout.unpack(sent, change), rates)):
                applied = self._read()
        self._graph.finalize()
        self._apply = SessionCall([change, scalars], applied)
        self._apply_only = SessionCall([change, scalars], applied[1:])
        self._read_all = SessionCall([scalars], unchanged)
        self._count = SessionCall([scalars], unchanged[1:])

    def apply(self, change: np.ndarray, scalars: Sequence[float]) -> list[np.ndarray]:
        """Makes one update, and returns the packed weights and the counters.

        Args:
            change: a gradient for each variable in a group, and an increment for any other.
            scalars: the steps and seconds to count, and then each group's learning rate.
        """
        return self._run(self._apply, change, scalars)

    def apply_only(self, change: np.ndarray, scalars: Sequence[float]) -> None:
        """Makes one update, without copying the weights out."""
        self._run(self._apply_only, change, scalars)

    def read(self, steps: int, seconds: float) -> list[np.ndarray]:
        """Counts steps and seconds, and returns the packed weights and the counters."""
        return self._run(self._read_all, [steps, seconds])

    def count(self, steps: int, seconds: float) -> np.ndarray:
        """Counts steps and seconds, and returns the counters."""
        return self._run(self._count, [steps, seconds])[0]

    def _run(self, call: SessionCall, *values: Any) -> list[np.ndarray]:
        with self._running:
            return call(self._session, values)

    def _read(self) -> list[tf.Tensor]:
        names = self.layout.shards[self.index]
        weights = {name: self._variables[name].read_value() for name in names}
        counters = [tf.cast(self._variables[name].read_value(), tf.float64) for name in COUNTERS]
        return [self.layout.pack(names, weights), tf.stack(counters)]

    def _write(self, changes: Mapping[str, tf.Tensor], rates: Sequence[tf.Tensor]) -> list[Any]:
        """Returns the operations of one update."""
        count = tf.identity(self._variables["updates"].assign_add(1))
        writes: list[Any] = [count]
        for name, change in changes.items():
            if name not in self.rules.group_of:
                writes.append(self._variables[name].assign_add(change, read_value=False))
        for group, rate in zip(self.rules.groups, rates, strict=True):
            # The optimizer's bias correction counts only the group's own updates.
            step = Step(rate, self.rules.epsilon, tf.cast(count // group.period, tf.float32))
            gradients = {name: changes[name] for name in group.names if name in changes}
            writes += _if_due(count, group.period, self._optimize, gradients, step)
        by_period = defaultdict(list)
        for name, target in self.rules.targets.items():
            if name in self._shapes:
                by_period[target.period].append(name)
        with tf.control_dependencies(list(writes)):
            for period, names in by_period.items():
                writes += _if_due(count, period, self._move_targets, names)
        return writes

    def _optimize(self, gradients: Mapping[str, tf.Tensor], step: Step) -> list[Any]:
        apply = OPTIMIZERS[self.rules.optimizer].apply
        return [apply(self._variables[n], self._slots[n], g, step) for n, g in gradients.items()]

    def _move_targets(self, names: Sequence[str]) -> list[Any]:
        writes = []
        for name in names:
            source, _, share = self.rules.targets[name]
            copy, value = self._variables[name], self._variables[source].read_value()
            moved = value if share == 1 else copy + share * (value - copy)
            writes.append(copy.assign(moved, read_value=False))
        return writes


def _if_due(
    count: tf.Tensor, period: int, write: Callable[..., list[Any]], *arguments: Any
) -> list[Any]:
    """Returns operations that make the writes only if `count` is a multiple of `period`."""
    if period == 1:
        return write(*arguments)

    def written() -> tf.Tensor:
        with tf.control_dependencies(write(*arguments)):
            return tf.identity(tf.constant(True))

    return [tf.cond(tf.equal(count % period, 0), written, lambda: False)]


def clip_factor(norm: tf.Tensor, limit: float | None) -> tf.Tensor:
    """Returns the factor that brings a gradient's `norm` within `limit`."""
    return limit / tf.maximum(norm, limit) if limit else tf.ones_like(norm)


def total_norms(norms: Sequence[tf.Tensor], factors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Returns the norm of all groups' gradients together, before and after their clipping."""
    return [tf.norm(tf.stack(norms)), tf.norm(tf.stack(norms) * tf.stack(factors))]
