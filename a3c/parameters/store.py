"""Connects a worker to the shared parameters."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from logbook import Logger
from numpy.typing import ArrayLike

from a3c.config.schedules import Counters
from a3c.parameters.averaging import AveragingGraph
from a3c.parameters.barrier import BarrierEvent
from a3c.parameters.exchange import SharedMemoryCall
from a3c.parameters.graph import ParameterGraph
from a3c.parameters.layout import Layout, Shapes
from a3c.parameters.reader import check_shapes, reading
from a3c.parameters.rules import UpdateRules
from a3c.parameters.saver import FastSaver
from a3c.parameters.sessions import SessionCall, resending, session_config
from a3c.storage.checkpoints import Retention

log = Logger(__name__)

_POLL_SECS = 0.1
_LEAVING_SECS = 5.0


@dataclass(frozen=True)
class Placement:
    """Says where the parameters live. By default, they are in this process."""

    target: str = ""  # a server: the worker's own, or a ps
    num_ps: int = 0
    task: int | None = 0  # None for a process that only reads
    num_workers: int = 1
    # The only ps, if there is one. An update sent to it is one RPC, not one for each tensor, or
    # passes through shared memory if it is on this machine.
    direct_target: str | None = None

    @property
    def is_chief(self) -> bool:
        return self.task == 0


class Snapshot(NamedTuple):
    """Holds the shared weights and counters as they were at one moment."""

    vectors: list[np.ndarray]  # the weights, as the layout packs them
    counters: Counters


class Round(NamedTuple):
    """Says how a synchronous update ended."""

    snapshot: Snapshot
    is_member: bool  # false if the others went on without this worker
    evicted: bool  # true if this worker went on without another
    stats: np.ndarray  # the norm before and after clipping, then the mean metrics; or empty


class ParameterStore:
    """Applies a gradient and returns fresh parameters and counters, in one session call."""

    def __init__(
        self, shapes: Shapes, rules: UpdateRules, placement: Placement, *, synchronous: bool = False
    ) -> None:
        devices = [f"/job:ps/task:{task}/cpu:0" for task in range(placement.num_ps)]
        sources = {name: target.source for name, target in rules.targets.items()}
        self.layout = Layout(shapes, max(1, placement.num_ps), sources)
        self._shared = ParameterGraph(self.layout, rules, devices or ["/cpu:0"])
        self._no_rates = [0.0] * len(rules.groups)
        self._averaging: AveragingGraph | None = None
        if synchronous and placement.task is not None:
            self._averaging = AveragingGraph(self._shared, placement.num_workers, placement.task)
        with self._shared.graph.as_default():
            self._saver = FastSaver(self._shared.variables)
        self._shared.graph.finalize()
        self._manager = tf.compat.v1.train.SessionManager(
            ready_op=self._shared.uninitialized,
            graph=self._shared.graph,
            recovery_wait_secs=_POLL_SECS,
        )
        self._target, self._direct_target = placement.target, placement.direct_target
        # With the filters, another worker's death does not affect this one.
        itself = [] if placement.task is None else [f"/job:worker/task:{placement.task}"]
        filters = ["/job:ps", *itself] if devices else []
        self._config = session_config(1, filters)
        self._session: tf.compat.v1.Session = None
        self._direct_session: tf.compat.v1.Session = None
        self._update: SessionCall | SharedMemoryCall | None = None
        if placement.direct_target:  # not for checkpoints, which it would put on the ps's disk
            graph = self._shared.graph
            self._direct_session = tf.compat.v1.Session(
                placement.direct_target, graph, self._config
            )

    def join(self) -> None:
        """Waits until the chief has put a model on the parameter servers."""
        self._session = self._manager.wait_for_session(self._target, self._config)

    def restore_or_initialize(
        self, checkpoint: Path | None, initial_weights: Callable[[], Mapping[str, np.ndarray]]
    ) -> None:
        """Keeps the servers' live model, or else restores `checkpoint`, or else initialises."""
        self._session, _ = self._manager.recover_session(self._target, config=self._config)
        if not self._session.run(self._shared.uninitialized).size:
            return
        if self._averaging:  # first, since the other workers start as soon as there is a model
            self._session.run(self._averaging.initialize)
        self._session.close()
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
        self, changes: Sequence[np.ndarray], *, rates: Sequence[float], steps: int, seconds: float
    ) -> Snapshot:
        """Applies one packed gradient for each shard, and counts its steps and seconds."""
        self._update = self._update or self._open_update()
        return _snapshot(*self._update([*changes, [steps, seconds, *rates]]))

    def apply_synchronously(
        self,
        changes: Sequence[np.ndarray],
        metrics: np.ndarray,
        *,
        weight: float,
        is_first: bool,
        rates: Sequence[float],
        steps: int,
        seconds: float,
        timeout: float,
    ) -> Round:
        """Waits for the other workers' gradients, but no longer than `timeout` seconds.

        The gradient in `changes` is unclipped, and already multiplied by `weight`.
        """
        event = BarrierEvent.FIRST_UPDATE if is_first else BarrierEvent.LATER_UPDATE
        message = np.append([event, timeout], weight * np.array([1, *rates, *metrics]))
        scalars = [steps, seconds, *self._no_rates]
        self._update = self._update or self._open_update()
        with contextlib.suppress(tf.errors.DeadlineExceededError):
            return _round(*self._update([*changes, scalars, message], timeout))
        while True:
            with contextlib.suppress(tf.errors.DeadlineExceededError):
                return self._tell_barrier(BarrierEvent.TIME_OUT, timeout)

    @contextlib.contextmanager
    def participating(self, should_stop: Callable[[], bool]) -> Iterator[None]:
        """Ends any wait for other workers once `should_stop`, and leaves the barrier at exit."""
        if self._averaging is None:
            yield
            return
        wake, has_left = self._averaging.wake, threading.Event()

        def wake_on_stop() -> None:
            with contextlib.suppress(tf.errors.OpError):  # the waiting call gets the same error
                while not has_left.wait(_POLL_SECS):
                    if should_stop():
                        resending(self._nearest_session.run, wake)

        watcher = threading.Thread(target=wake_on_stop, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            has_left.set()
            watcher.join()
            self.leave()

    def leave(self) -> None:
        """Stops synchronous rounds from waiting for this worker, until its next rollout."""
        if self._averaging:
            with contextlib.suppress(tf.errors.OpError):  # the others will time out instead
                self._tell_barrier(BarrierEvent.LEAVE, _LEAVING_SECS)

    def read(self, *, steps: int = 0, seconds: float = 0.0) -> Snapshot:
        """Counts steps that gave no gradient, and returns the current parameters."""
        fetches = self._shared.unchanged.flat
        call = SessionCall(self._nearest_session, [self._shared.scalars], fetches)
        return _snapshot(*call([[steps, seconds, *self._no_rates]]))

    def counters(self) -> Counters:
        fetches = [self._shared.unchanged.counters]
        call = SessionCall(self._nearest_session, [self._shared.scalars], fetches)
        return _snapshot(*call([[0, 0, *self._no_rates]])).counters

    def save(self, directory: Path, retention: Retention) -> Counters:
        counters = self.counters()
        self._saver.save_in(self._session, directory, counters.global_step, retention)
        return counters

    def close(self) -> None:
        if isinstance(self._update, SharedMemoryCall):
            self._update.close()
        for session in filter(None, (self._session, self._direct_session)):
            session.close()
        self._session = self._direct_session = self._update = None

    @property
    def _nearest_session(self) -> tf.compat.v1.Session:
        return self._direct_session or self._session

    def _update_tensors(self) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """Returns the feeds and the fetches of an update."""
        feeds = [*self._shared.changes, self._shared.scalars]
        if averaging := self._averaging:
            return [*feeds, averaging.message], [*averaging.fetches.flat, averaging.outcome]
        return feeds, self._shared.applied.flat

    def _open_update(self) -> SessionCall | SharedMemoryCall:
        if self._direct_target:
            try:
                return SharedMemoryCall(self._direct_target, self._config, *self._update_tensors())
            except OSError as error:
                log.info("Updates go by gRPC, not through shared memory: {}", error)
        return SessionCall(self._nearest_session, *self._update_tensors())

    def _tell_barrier(self, event: BarrierEvent, timeout: float) -> Round:
        """Sends an event that has no gradient. The session keeps `timeout` even if the ps hangs."""
        nothing: list[ArrayLike] = [np.zeros(vector.shape) for vector in self._shared.changes]
        call = SessionCall(self._nearest_session, *self._update_tensors())
        return _round(*call([*nothing, [0, 0, *self._no_rates], [event, timeout]], timeout))


def _round(*fetched: np.ndarray) -> Round:
    *snapshot, outcome = fetched
    return Round(_snapshot(*snapshot), bool(outcome[0]), bool(outcome[1]), outcome[2:])


def _snapshot(*fetched: np.ndarray) -> Snapshot:
    *vectors, (steps, updates, seconds) = fetched
    return Snapshot(vectors, Counters(int(steps), int(updates), float(seconds)))
