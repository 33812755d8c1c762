"""Holds one part of the shared state, in memory that every process of a machine can map.

A worker on the server's machine calls these methods itself, so that an exchange wakes no other
process. For any other worker, the server calls them.

A process may be killed at any moment. So a new state is written beside the old one, and a single
number then says which is current. The kernel releases a dead process's lock.
"""

import fcntl
import mmap
import os
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np

from a3c.kernels import in_place
from a3c.parameters.barrier import ABSENT, ARRIVED, EXPECTED, JOINING, BarrierEvent, advance

_SPIN_SECS = 0.001  # of a wait, in which the core is offered to others but not given up
_LONGEST_SLEEP_SECS = 0.005
_WAIT_SECS = 0.1  # in one call, so that a waiting worker can be stopped
_TINY = np.float32(1e-30)  # near the denormal numbers, on which arithmetic is slow

Counts = Sequence[float]  # of steps, updates and seconds


class ShardSize(NamedTuple):
    """Holds the lengths of a shard's vectors."""

    state: int
    offer: int  # its part of what a synchronous worker brings to a round, or 0
    num_workers: int

    def parts(self) -> dict[str, tuple[type, tuple[int, ...]]]:
        """Returns the type and shape of each array in the memory."""
        return {
            "current": (np.int64, (1,)),
            "counts": (np.float64, (2, 3)),
            "barrier": (np.float64, (6 + 3 * self.num_workers,)),
            "totalled": (np.int64, (1,)),
            "states": (np.float32, (2, self.state)),
            "offers": (np.float32, (self.num_workers + 1, self.offer)),  # and their total
        }

    @property
    def nbytes(self) -> int:
        return sum(np.dtype(t).itemsize * int(np.prod(shape)) for t, shape in self.parts().values())


class Answer(NamedTuple):
    """Tells a worker where it stands at the barrier."""

    is_waiting: bool
    is_member: bool
    evicts: bool
    round: int  # the number of the last that closed, which the rest describe
    contributors: list[int]
    counts: Counts  # in which the updates are those that its gradients were computed after


class _Barrier(NamedTuple):
    """Holds the state of the barrier, which is stored as one row of numbers."""

    round: int
    is_first_round: bool
    closed_at: float
    counts: Counts
    statuses: list[int]
    versions: list[int]  # of each worker's offer to the open round, or -1
    has_contributed: list[bool]  # to the last round

    @classmethod
    def from_row(cls, row: list) -> Self:
        count = (len(row) - 6) // 3
        lists = row[6 : 6 + count], row[6 + count : -count], row[-count:]
        return cls(int(row[0]), bool(row[1]), row[2], row[3:6], *lists)

    def as_row(self) -> list:
        return [*self[:3], *self.counts, *self.statuses, *self.versions, *self.has_contributed]


class Shard:
    """Holds a range of the state, the counters, and for synchronous workers the round in progress.

    A method that takes `out` copies a vector into it.

    Args:
        size: Its lengths.
        file: The file to map, or None for memory of this process's own.
    """

    def __init__(self, size: ShardSize, file: IO[bytes] | None = None) -> None:
        self.size = size
        self.while_locked_out: Callable[[], object] = lambda: None
        self._file, self._threads = file, threading.Lock()
        memory = np.frombuffer(mmap.mmap(file.fileno() if file else -1, size.nbytes), np.uint8)
        arrays, start = [], 0
        for dtype, shape in size.parts().values():
            arrays.append(np.ndarray(shape, dtype, memory, start))
            start += arrays[-1].nbytes
        self._current, self._counts, self._barrier, self._totalled = arrays[:4]
        self._states, self._offers = arrays[4:]

    @classmethod
    def create(cls, size: ShardSize, counts: Counts, state: np.ndarray, path: Path | None) -> Self:
        """Makes a shard. On a full disk it makes no file, and workers have to call the server."""
        file = None
        if path:
            path.unlink(missing_ok=True)  # a dead server's, which its workers may still have mapped
            try:
                path.write_bytes(bytes(size.nbytes))  # touching a hole is fatal on a full disk
                file = path.open("r+b")
            except OSError:
                path.unlink(missing_ok=True)
        shard, workers = cls(size, file), size.num_workers
        shard._counts[0], shard._states[0] = counts, state
        lists = [EXPECTED] * workers, [-1] * workers, [False] * workers
        shard._barrier[:] = _Barrier(0, False, -np.inf, counts, *lists).as_row()
        return shard

    def close(self) -> None:
        if self._file:
            self._file.close()

    def counts(self) -> Counts:
        with self:
            return self._counts[self._current[0]].tolist()

    def read(self, out: np.ndarray) -> Counts:
        """Gives the state, and returns the counters."""
        with self:
            out[:] = self._states[self._current[0]]
            return self._counts[self._current[0]].tolist()

    def merge(
        self,
        change: np.ndarray,
        ends: np.ndarray,
        decays: np.ndarray,
        counts: Counts,
        out: np.ndarray,
    ) -> Counts:
        """Multiplies each segment of the state by its decay and adds `change`. Then it reads."""
        if not len(change) == len(out) == self.size.state or len(ends) != len(decays):
            raise ValueError("the change does not fit this shard")
        with self:
            now = self._current[0]
            _merge(self._states[now], change, ends, decays, self._states[1 - now], out)
            self._counts[1 - now] = totals = _added(self._counts[now], counts)
            self._current[0] = 1 - now
        return totals

    def replace(self, state: np.ndarray, updates: int, out: np.ndarray) -> Counts:
        """Takes a state that has had `updates`, unless its own has had as many. Then it reads."""
        with self:
            now = self._current[0]
            steps, held, seconds = self._counts[now].tolist()
            if updates > held:
                self._states[1 - now], self._counts[1 - now] = state, (steps, updates, seconds)
                self._current[0] = now = 1 - now
            out[:] = self._states[now]
            return self._counts[now].tolist()

    def offer(self, worker: int, vector: np.ndarray) -> None:
        """Holds a worker's vector until the barrier has decided whether it counts."""
        self._offers[worker] = vector

    def total(self, round: int, contributors: Sequence[int], out: np.ndarray) -> bool:
        """Gives the sum of a closed round's offers, unless a later round has replaced it.

        The first to ask adds them up, which is before any contributor can offer again.
        """
        with self:
            total, (first, *others) = self._offers[-1], contributors
            if self._totalled[0] < round:
                total[:] = self._offers[first]
                for worker in others:
                    total += self._offers[worker]
                self._totalled[0] = round
            out[:] = total
            return bool(self._totalled[0] == round)

    def synchronize(
        self, worker: int, event: int, timeout: float, version: int, counts: Counts
    ) -> Answer:
        """Handles a `BarrierEvent`, and waits briefly for the worker's release.

        A time-out removes other workers only if no round has closed for `timeout` seconds.
        """
        with self:
            barrier, now = _Barrier.from_row(self._barrier.tolist()), time.monotonic()
            is_late = now - barrier.closed_at >= timeout
            step = advance(barrier.statuses, barrier.is_first_round, worker, event, is_late)
            held = self._counts[self._current[0]]
            held[:] = steps, _, seconds = _added(held, counts)
            if step.counts:
                barrier.versions[worker] = version
            barrier = barrier._replace(statuses=step.statuses, is_first_round=step.is_first_round)
            if step.closes:
                has_offered = [offered >= 0 for offered in barrier.versions]
                closed = steps, max(barrier.versions), seconds
                lists = step.statuses, [-1] * len(has_offered), has_offered
                barrier = _Barrier(barrier.round + 1, False, now, closed, *lists)
            self._barrier[:] = barrier.as_row()
        if event != BarrierEvent.LEAVE and barrier.statuses[worker] in (ARRIVED, JOINING):
            _wait_until(lambda: self._barrier[6 + worker] not in (ARRIVED, JOINING), _WAIT_SECS)
            with self:
                barrier = _Barrier.from_row(self._barrier.tolist())
        status = barrier.statuses[worker]
        contributors = [one for one, has in enumerate(barrier.has_contributed) if has]
        flags = status in (ARRIVED, JOINING), status != ABSENT, step.evicts
        return Answer(*flags, barrier.round, contributors, barrier.counts)

    def __enter__(self) -> None:
        """Takes the lock. A frozen process may hold it until the launcher kills that."""
        while not (self._try_to_lock() or _wait_until(self._try_to_lock, _WAIT_SECS)):
            self.while_locked_out()

    def __exit__(self, *_: object) -> None:
        if self._file:
            fcntl.flock(self._file, fcntl.LOCK_UN)
        self._threads.release()

    def _try_to_lock(self) -> bool:
        if not self._threads.acquire(timeout=_WAIT_SECS):
            return False
        try:
            if self._file:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._threads.release()
            return False
        return True


def _added(held: np.ndarray, counts: Counts) -> Counts:
    return [total + count for total, count in zip(held.tolist(), counts, strict=True)]


def _wait_until(condition: Callable[[], bool], timeout: float) -> bool:
    """Polls, since a process that has gone to sleep takes longer to wake than an update takes."""
    started = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - started) > timeout:
            return False
        if waited < _SPIN_SECS:
            os.sched_yield()
        else:
            time.sleep(min(waited / 16, _LONGEST_SLEEP_SECS))
    return True


@in_place
def _merge(
    old: np.ndarray,
    change: np.ndarray,
    ends: np.ndarray,
    decays: np.ndarray,
    new: np.ndarray,
    copy: np.ndarray,
) -> None:
    start = 0
    for segment in range(len(ends)):
        part, decay = slice(start, ends[segment]), np.float32(decays[segment])
        before, added, after, own = old[part], change[part], new[part], copy[part]
        for i in range(len(before)):
            value = decay * before[i] + added[i]
            after[i] = own[i] = np.float32(0) if abs(value) < _TINY else value
        start = ends[segment]
