"""Connects a worker to the shared state."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from a3c.config.schedules import Counters
from a3c.networks.compilation import aligned_zeros
from a3c.parameters.barrier import BarrierEvent
from a3c.parameters.layout import Layout
from a3c.parameters.links import Request, ServerAddress, ServerLost, Servers
from a3c.parameters.shard import Answer, Counts, Shard, ShardSize
from a3c.parameters.variables import Variables
from a3c.storage.checkpoints import Retention

_POLL_SECS = 0.05
_NOTHING = 0, 0, 0.0  # to count


@dataclass(frozen=True)
class Placement:
    """Says where the parameters live. With no servers, they are in this process."""

    servers: Sequence[ServerAddress] = ()
    task: int | None = 0  # None for a process that only reads
    num_workers: int = 1

    @property
    def is_chief(self) -> bool:
        return self.task == 0


class Round(NamedTuple):
    """Says how a synchronous round ended."""

    total: np.ndarray | None  # of the workers' offers, or None if this worker gets none
    counters: Counters  # at its close, before its update
    is_member: bool  # false if the others went on without this worker
    evicted: bool  # true if this worker went on without another


class ParameterStore:
    """Keeps a worker's copy of the state, and exchanges it with the shards.

    Its methods raise `ServerLost` if they have to call a server that has died or cannot be reached.

    Args:
        layout: Of the state.
        placement: Where the shards are.
        offer_size: The length of what a synchronous worker brings to a round, or else 0.

    Attributes:
        state: The copy, which each exchange overwrites.
    """

    def __init__(self, layout: Layout, placement: Placement, *, offer_size: int = 0) -> None:
        self.layout, self.state = layout, aligned_zeros(layout.size)
        self._placement, self._servers = placement, Servers(placement.servers)
        self._mapped: dict[int, Shard] = {}  # by index
        count = max(1, len(placement.servers))
        # Untrainable variables stay on one shard, so that nobody reads a count without its sums.
        self._parts = _divide(layout.size, count, layout.size_of(layout.untrainable))
        self._ends = [
            np.clip(layout.segment_ends - p.start, 0, p.stop - p.start) for p in self._parts
        ]
        self._offer_parts, self._total = _divide(offer_size, count), aligned_zeros(offer_size)
        self._is_synchronous = offer_size > 0 and placement.task is not None
        self._should_stop: Callable[[], bool] = lambda: False

    def join(self) -> None:
        """Waits until the chief has put a model on the servers, and maps this machine's shards."""
        while not all(sizes := self._describe_servers()):
            time.sleep(_POLL_SECS)
        for index, address in enumerate(self._placement.servers):
            with contextlib.suppress(FileNotFoundError):  # the server found the disk full
                if address.memory:
                    shard = Shard(ShardSize(*sizes[index]), address.memory.open("r+b"))
                    shard.while_locked_out = lambda: self._should_stop()  # a sign of life
                    self._mapped[index] = shard

    def restore_or_initialize(
        self, checkpoint: Path | None, initial_weights: Callable[[], Mapping[str, np.ndarray]]
    ) -> None:
        """Keeps the servers' live model, or else restores `checkpoint`, or else initialises."""
        if self._placement.servers and all(self._describe_servers()):
            return self.join()
        if checkpoint:
            start = self._variables.restore(checkpoint, self.state)
        else:
            start = self._variables.initialize(initial_weights(), self.state)
        counts, models = (start.global_step, start.updates, start.training_secs), []
        for part, offered in zip(self._parts, self._offer_parts, strict=True):
            lengths = part.stop - part.start, offered.stop - offered.start
            models.append(
                (ShardSize(*lengths, self._placement.num_workers), counts, self.state[part])
            )
        if not self._placement.servers:
            self._mapped[0] = Shard.create(*models[0], path=None)
        for index in reversed(range(len(self._placement.servers))):  # so the first has it last
            self._servers.call({index: Request("set_model", models[index])})
        return self.join()

    def read(self) -> Counters:
        """Takes the current state."""
        return self._read_into(self.state)

    def add(self, increments: np.ndarray, counts: Counts) -> Counters:
        """Adds to the untrainable variables and to the counters, and takes the result."""
        change = np.zeros_like(self.state)
        change[: len(increments)] = increments
        return self.merge(change, np.ones(len(self.layout.segments)), counts)

    def merge(self, change: np.ndarray, decays: np.ndarray, counts: Counts) -> Counters:
        """Repeats this worker's updates on the shared state, and takes the result.

        Args:
            change: The state after them, less the state before times its decay.
            decays: Of each of the layout's segments.
            counts: The steps, updates and seconds to count.
        """
        requests = [
            Request("merge", (change[part], ends, decays, counts), self.state[part])
            for part, ends in zip(self._parts, self._ends, strict=True)
        ]
        return _counters(self._call(requests)[0])

    def replace(self, updates: int) -> Counters:
        """Shares this copy, which has had `updates`, unless another worker has. Then it reads."""
        parts = (self.state[part] for part in self._parts)
        return _counters(self._call([Request("replace", (own, updates), own) for own in parts])[0])

    def add_up(
        self, offer: np.ndarray, version: int, counts: Counts, *, is_first: bool, timeout: float
    ) -> Round:
        """Waits for the other synchronous workers' offers, but no longer than `timeout` seconds.

        The offer counts only once every shard has its part, so a worker that dies at any moment
        leaves either the whole of it in the round, or none.

        Args:
            offer: The vector to add to theirs.
            version: The updates that the weights had had, from which it was computed.
            counts: The steps and seconds to count, and no update.
            is_first: Whether it is a rollout's first.
            timeout: After which the others are taken to be dead.
        """
        task = self._placement.task
        self._call([Request("offer", (task, offer[part])) for part in self._offer_parts])
        event = BarrierEvent.FIRST_UPDATE if is_first else BarrierEvent.LATER_UPDATE
        deadline = time.monotonic() + timeout
        answer, evicted = self._tell_barrier(event, timeout, version, counts), False
        while answer.is_waiting and not self._should_stop():
            event = BarrierEvent.WAIT if time.monotonic() < deadline else BarrierEvent.TIME_OUT
            answer = self._tell_barrier(event, timeout)
            evicted |= answer.evicts
        is_member, total = answer.is_member, None
        if is_member and answer.contributors and not answer.is_waiting:
            which = answer.round, answer.contributors
            requests = [Request("total", which, self._total[part]) for part in self._offer_parts]
            is_member = all(self._call(requests).values())
            total = self._total if is_member else None
        return Round(total, _counters(answer.counts), is_member, evicted)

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

    def counters(self) -> Counters:
        return _counters(self._call([Request("counts")])[0])

    def save(self, directory: Path, retention: Retention) -> Counters:
        """Adds a checkpoint of the shared state to `directory`, and returns its counters."""
        counters = self._read_into(state := np.empty_like(self.state))
        self._variables.save(state, counters, directory, retention)
        return counters

    def close(self) -> None:
        self._servers.close()
        while self._mapped:
            self._mapped.popitem()[1].close()

    @functools.cached_property
    def _variables(self) -> Variables:
        return Variables(self.layout)

    def _read_into(self, state: np.ndarray) -> Counters:
        return _counters(self._call([Request("read", (), state[p]) for p in self._parts])[0])

    def _call(self, requests: Sequence[Request]) -> dict[int, Any]:
        """Makes one request of each shard from the first on, and returns their results by index."""
        results, remote = {}, {}
        for index, request in enumerate(requests):
            if shard := self._mapped.get(index):
                name, arguments, out = request
                results[index] = getattr(shard, name)(*arguments, *[out] * (out is not None))
            else:
                remote[index] = request
        return results | self._servers.call(remote) if remote else results

    def _describe_servers(self) -> list[Any]:
        """Returns each server's `ShardSize`, or None if it has no model, once all have started."""
        requests = dict.fromkeys(range(len(self._placement.servers)), Request("describe"))
        while True:
            with contextlib.suppress(ServerLost):
                return list(self._servers.call(requests).values())
            time.sleep(_POLL_SECS)

    def _tell_barrier(
        self, event: BarrierEvent, timeout: float, version: int = 0, counts: Counts = _NOTHING
    ) -> Answer:
        arguments = self._placement.task, event, timeout, version, counts
        return Answer(*self._call([Request("synchronize", arguments)])[0])


def _divide(size: int, count: int, least_first: int = 0) -> list[slice]:
    """Cuts a vector into `count` parts, as equal as a first of at least `least_first` allows."""
    cuts = [max(least_first, size * index // count) for index in range(1, count + 1)]
    return [slice(*ends) for ends in itertools.pairwise([0, *cuts])]


def _counters(counts: Counts) -> Counters:
    steps, updates, seconds = counts
    return Counters(int(steps), int(updates), float(seconds))
