"""Moves the shared state between a flat vector and checkpoints, through a TensorFlow session."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from a3c.config.schedules import Counters
from a3c.parameters.layout import Layout
from a3c.parameters.reader import check_shapes, reading
from a3c.parameters.saver import FastSaver
from a3c.storage.checkpoints import Retention

_COUNTERS = {"global_step": tf.int64, "updates": tf.int64, "training_secs": tf.float64}


class Variables:
    """Holds a variable for each counter, weight and slot, under a `SessionManager`.

    A session lasts for one call, so the variables take memory only then.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        with tf.Graph().as_default() as self._graph, tf.device("/cpu:0"):
            values = {name: tf.constant(0, dtype) for name, dtype in _COUNTERS.items()}
            values |= {
                n: tf.compat.v1.placeholder(tf.float32, layout.shapes[n]) for n in layout.weights
            }
            values |= {n: tf.fill(layout.shapes[n], v) for n, v in layout.initial_slots.items()}
            self._initial_values = values
            self._variables = {name: tf.Variable(v, name=name) for name, v in values.items()}
            self._initialize = tf.group([v.initializer for v in self._variables.values()])
            self._saver = FastSaver(self._variables)
        self._manager = tf.compat.v1.train.SessionManager(graph=self._graph)
        self._config = tf.compat.v1.ConfigProto(
            intra_op_parallelism_threads=1, inter_op_parallelism_threads=1, device_count={"GPU": 0}
        )
        # The graph optimizer finds nothing to improve, and delays the first run of each fetch.
        self._config.graph_options.rewrite_options.disable_meta_optimizer = True

    def initialize(self, weights: Mapping[str, np.ndarray], state: np.ndarray) -> Counters:
        """Fills `state` with these weights and new slots, and returns a new run's counters."""
        with self._session_with(weights) as session:
            return self._fetch(session, state)

    def restore(self, checkpoint: Path, state: np.ndarray) -> Counters:
        """Fills `state` from a checkpoint, and returns its counters."""
        check_shapes(checkpoint, self._layout.weights)
        with reading(checkpoint) as path, self._graph.as_default():
            session = self._manager.prepare_session(
                "", saver=self._saver, checkpoint_filename_with_path=path, config=self._config
            )
        with session:
            return self._fetch(session, state)

    def save(
        self, state: np.ndarray, counters: Counters, directory: Path, retention: Retention
    ) -> None:
        """Adds a checkpoint to `directory`."""
        values = self._layout.views(state) | {name: getattr(counters, name) for name in _COUNTERS}
        with self._session_with(values) as session:
            self._saver.save_in(session, directory, counters.global_step, retention)

    def _session_with(self, values: Mapping[str, np.ndarray]) -> tf.compat.v1.Session:
        feed = {self._initial_values[name]: value for name, value in values.items()}
        return self._manager.prepare_session(
            "", self._initialize, config=self._config, init_feed_dict=feed
        )

    def _fetch(self, session: tf.compat.v1.Session, state: np.ndarray) -> Counters:
        values = session.run(self._variables)
        for name, view in self._layout.views(state).items():
            view[...] = values[name]
        return Counters(*(values[name].item() for name in _COUNTERS))
