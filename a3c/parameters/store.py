"""A worker's connection to the shared parameters."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from a3c.parameters.checkpoints import Retention
from a3c.parameters.graph import Fetches, ParameterGraph
from a3c.parameters.layout import Layout, Shapes
from a3c.parameters.reader import check_shapes, reading
from a3c.parameters.saver import FastSaver
from a3c.parameters.sessions import session_config
from a3c.schedules import Counters

_POLL_SECS = 0.1


@dataclass(frozen=True)
class Placement:
    """Where the parameters live. By default, in this process."""

    target: str = ""  # this worker's own server
    num_ps: int = 0
    task: int = 0

    @property
    def is_chief(self) -> bool:
        return self.task == 0


class Snapshot(NamedTuple):
    vectors: list[np.ndarray]  # the weights, as the layout packs them
    counters: Counters


class ParameterStore:
    """Applies a gradient and returns fresh parameters and counters, in one session call."""

    def __init__(
        self,
        shapes: Shapes,
        trainable: Collection[str],
        *,
        optimizer: str,
        epsilon: float,
        placement: Placement,
    ) -> None:
        devices = [f"/job:ps/task:{task}/cpu:0" for task in range(placement.num_ps)]
        self.layout = Layout(shapes, max(1, placement.num_ps))
        self._shared = ParameterGraph(
            self.layout,
            trainable,
            optimizer=optimizer,
            epsilon=epsilon,
            devices=devices or ["/cpu:0"],
        )
        with self._shared.graph.as_default():
            self._saver = FastSaver(self._shared.variables)
        self._shared.graph.finalize()
        self._manager = tf.compat.v1.train.SessionManager(
            ready_op=self._shared.uninitialized,
            graph=self._shared.graph,
            recovery_wait_secs=_POLL_SECS,
        )
        self._target = placement.target
        # With the filters, another worker's death is nothing to this one.
        filters = ["/job:ps", f"/job:worker/task:{placement.task}"] if devices else []
        self._config = session_config(1, filters)
        self._session: tf.compat.v1.Session = None

    def join(self) -> None:
        """Waits until the chief has put a model on the parameter servers."""
        self._session = self._manager.wait_for_session(self._target, self._config)

    def lead(
        self, checkpoint: Path | None, initial_weights: Callable[[], Mapping[str, np.ndarray]]
    ) -> None:
        """Keeps the servers' live model, or else restores `checkpoint`, or else initialises."""
        self._session, _ = self._manager.recover_session(self._target, config=self._config)
        if not self._session.run(self._shared.uninitialized).size:
            return
        self.close()
        if checkpoint is None:
            feed = {self._shared.initial_weights[n]: v for n, v in initial_weights().items()}
            self._session = self._manager.prepare_session(
                self._target, self._shared.initialize, config=self._config, init_feed_dict=feed
            )
            return
        check_shapes(checkpoint, self.layout.shapes)
        with reading(checkpoint) as path, self._shared.graph.as_default():
            self._session = self._manager.prepare_session(
                self._target,
                saver=self._saver,
                checkpoint_filename_with_path=path,
                config=self._config,
            )

    def apply(
        self, changes: Sequence[np.ndarray], *, learning_rate: float, steps: int, seconds: float
    ) -> Snapshot:
        feed = dict(zip(self._shared.changes, changes, strict=True))
        feed[self._shared.scalars] = np.array([steps, seconds, learning_rate])
        return self._fetch(self._shared.applied, feed)

    def read(self, *, steps: int = 0, seconds: float = 0.0) -> Snapshot:
        """The parameters as they are, after counting steps that gave no gradient."""
        feed = {self._shared.scalars: np.array([steps, seconds, 0.0])}
        return self._fetch(self._shared.unchanged, feed)

    def save(self, directory: Path, retention: Retention) -> Counters:
        counters = self.read().counters
        self._saver.save_in(self._session, directory, counters.global_step, retention)
        return counters

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
            self._session = None

    def _fetch(self, fetches: Fetches, feed: dict[tf.Tensor, np.ndarray]) -> Snapshot:
        *vectors, counters = self._session.run([*fetches.vectors, fetches.counters], feed)
        return Snapshot(vectors, Counters(int(counters[0]), int(counters[1]), float(counters[2])))
