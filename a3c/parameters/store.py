"""Connects a worker to the shared parameters."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from a3c.config.schedules import Counters
from a3c.parameters.averaging import Answer, Contribution
from a3c.parameters.barrier import BarrierEvent
from a3c.parameters.graph import Shard, Variables
from a3c.parameters.layout import Layout, Shapes, UpdateRules
from a3c.parameters.links import Request, ServerAddress, ServerLost, Servers
from a3c.storage.checkpoints import Retention

_POLL_SECS = 0.05


@dataclass(frozen=True)
class Placement:
    """Says where the parameters live. With no servers, they are in this process."""

    servers: Sequence[ServerAddress] = ()
    task: int | None = 0  # None for a process that only reads
    num_workers: int = 1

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
    """Applies a gradient and returns fresh parameters and counters, in one call to each shard.

    Its methods raise `ServerLost` if a server has died or cannot be reached.
    """

    def __init__(
        self, shapes: Shapes, rules: UpdateRules, placement: Placement, *, synchronous: bool = False
    ) -> None:
        self.layout = Layout(shapes, max(1, len(placement.servers)), rules.sources)
        self._rules, self._placement = rules, placement
        self._servers = Servers(placement.servers) if placement.servers else None
        self._num_shards = len(self.layout.shards)
        self._is_synchronous = synchronous and placement.task is not None
        self._should_stop: Callable[[], bool] = lambda: False

    def join(self) -> None:
        """Waits until the chief has put a model on the parameter servers."""
        while not self._servers_have_model():
            time.sleep(_POLL_SECS)

    def restore_or_initialize(
        self, checkpoint: Path | None, initial_weights: Callable[[], Mapping[str, np.ndarray]]
    ) -> None:
        """Keeps the servers' live model, or else restores `checkpoint`, or else initialises."""
        if self._servers and self._servers_have_model():
            return
        if checkpoint:
            self._model.restore(checkpoint)
        else:
            self._model.initialize(initial_weights())
        if self._servers:
            description = (self.layout.shapes, self._rules), self._placement.num_workers
            with contextlib.closing(self._model) as model:
                first, *others = (
                    ["set_model", *description, model.values(names)] for names in self.layout.shards
                )
            # The first server comes last, so that all have their part once it has.
            self._call(others, first=1)
            self._call([first])

    def apply(
        self, changes: Sequence[np.ndarray], *, rates: Sequence[float], steps: int, seconds: float
    ) -> Snapshot:
        """Applies one packed gradient for each shard, and counts its steps and seconds."""
        scalars = [steps, seconds, *rates]
        return _snapshot(self._call([["apply", change, scalars] for change in changes]))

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
        self._call([["offer", self._placement.task, change] for change in changes[1:]], first=1)
        event = BarrierEvent.FIRST_UPDATE if is_first else BarrierEvent.LATER_UPDATE
        stats = weight * np.array([1, *rates, *metrics], float)
        contribution = Contribution(changes[0], steps, seconds, stats)
        deadline = time.monotonic() + timeout
        answer = self._tell_barrier(event, timeout, *contribution)
        evicted = False
        while answer.is_waiting and not self._should_stop():
            event = BarrierEvent.WAIT if time.monotonic() < deadline else BarrierEvent.TIME_OUT
            answer = self._tell_barrier(event, timeout)
            evicted |= answer.evicts
        fetched = [answer.fetched] if answer.fetched else []
        fetched += self._call([["read", 0, 0]] * (self._num_shards - len(fetched)), len(fetched))
        return Round(_snapshot(fetched), answer.is_member, evicted, answer.stats)

    @contextlib.contextmanager
    def participating(self, should_stop: Callable[[], bool]) -> Iterator[None]:
        """Ends any wait for other workers once `should_stop`, and leaves the barrier at exit."""
        self._should_stop = should_stop
        try:
            yield
        finally:
            self.leave()

    def leave(self) -> None:
        """Stops synchronous rounds from waiting for this worker, until its next rollout."""
        if self._is_synchronous:
            with contextlib.suppress(ServerLost):  # the others will time out instead
                self._tell_barrier(BarrierEvent.LEAVE, 0)

    def read(self, *, steps: int = 0, seconds: float = 0.0) -> Snapshot:
        """Counts steps that gave no gradient, and returns the current parameters."""
        return _snapshot(self._call([["read", steps, seconds]] * self._num_shards))

    def counters(self) -> Counters:
        return _counters(*self._call([["count", 0, 0]]))

    def save(self, directory: Path, retention: Retention) -> Counters:
        """Adds a checkpoint to `directory`, on this process's disk, and returns its counters."""
        if not self._servers:
            return _counters(self._model.save(directory, retention))
        shards = self._call([["values"]] * self._num_shards)
        with contextlib.closing(self._model) as model:
            # In reverse, since the counters to keep are the first shard's.
            model.initialize({name: v for shard in reversed(shards) for name, v in shard.items()})
            return _counters(model.save(directory, retention))

    def close(self) -> None:
        (self._servers or self._model).close()

    @functools.cached_property
    def _model(self) -> Variables:
        """Returns the whole model. With servers, it is open only to start theirs or to save it."""
        if self._servers:
            return Variables(self.layout.shapes, self._rules)
        return Shard(self.layout, self._rules, 0)

    def _call(self, requests: Sequence[Request], first: int = 0) -> list[Any]:
        """Makes one request of each shard from `first` on, and returns their results."""
        if self._servers:
            return self._servers.call(requests, first)
        return [getattr(self._model, name)(*arguments) for name, *arguments in requests]

    def _servers_have_model(self) -> bool:
        """Answers once all the servers have started."""
        while True:
            with contextlib.suppress(ServerLost):
                return all(self._call([["has_model"]] * self._num_shards))
            time.sleep(_POLL_SECS)

    def _tell_barrier(self, event: BarrierEvent, timeout: float, *contribution: Any) -> Answer:
        request = ["synchronize", self._placement.task, event, timeout, *contribution]
        return Answer(*self._call([request])[0])


def _snapshot(fetched: Sequence[Sequence[np.ndarray]]) -> Snapshot:
    return Snapshot([vector for vector, _ in fetched], _counters(fetched[0][1]))


def _counters(values: Any) -> Counters:
    steps, updates, seconds = values
    return Counters(int(steps), int(updates), float(seconds))
