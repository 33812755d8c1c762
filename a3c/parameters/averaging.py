"""Makes synchronous updates: the servers average a round's gradients, clip and apply the mean.

A worker offers each server its part of the gradient, and the first server last. That one keeps the
barrier, and tells the others what to add up and when to apply it. So a worker that dies at any
moment leaves either the whole of its gradient in the round, or none of it.
"""

import math
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from a3c.parameters.barrier import ABSENT, ARRIVED, EXPECTED, JOINING, BarrierEvent, advance
from a3c.parameters.graph import Shard
from a3c.parameters.links import Servers

_WAIT_SECS = 0.1  # in one call, so that a waiting worker can be stopped


class GradientSum:
    """Adds up a round's changes to one shard."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._offers: dict[int, np.ndarray] = {}  # by worker
        self._sum = np.zeros(0, np.float32)  # empty until a change is added
        self._gradients: list[tuple[int, slice]] = []  # each one's group, and place in the sum
        start = 0
        for name in shard.layout.sent[shard.index]:
            place = slice(start, start := start + shard.layout.size([name]))
            if name in shard.rules.group_of:
                self._gradients.append((shard.rules.group_of[name], place))

    def offer(self, worker: int, change: np.ndarray) -> None:
        """Holds a worker's change until the barrier has decided whether it counts."""
        self._offers[worker] = change.copy()  # out of the link's memory

    def add(self, worker: int) -> None:
        change = self._offers.pop(worker)
        self._sum = np.add(self._sum, change, out=self._sum) if self._sum.size else change

    def squared_norms(self) -> np.ndarray:
        """Returns this shard's part of the squared norm of each group's gradient."""
        squares = np.zeros(len(self._shard.rules.groups))
        for group, place in self._gradients:
            squares[group] += np.einsum("i,i", self._sum[place], self._sum[place])
        return squares

    def apply_scaled(self, scales: Sequence[float], rates: Sequence[float]) -> None:
        """Applies the sum with each group's scale and learning rate, and begins a new one."""
        total, self._sum = self._sum, np.zeros(0, np.float32)
        if not total.size:  # the first server is repeating a call whose answer it did not get
            return
        for group, place in self._gradients:
            total[place] *= scales[group]
        self._shard.apply_only(total, [0, 0, *rates])


class Contribution(NamedTuple):
    """Holds what a worker brings to a round."""

    change: np.ndarray  # to the first shard, multiplied by the worker's weight in the average
    steps: int
    seconds: float
    stats: np.ndarray  # that weight, times 1, each group's learning rate, and any metrics


class Answer(NamedTuple):
    """Tells a worker where it stands at the barrier."""

    is_waiting: bool
    is_member: bool
    evicts: bool
    fetched: Sequence[np.ndarray]  # the first shard after the round, for a member that is released
    stats: np.ndarray  # the last update's norm before and after clipping, then its mean metrics


class Rounds:
    """Keeps the barrier on the first server. Every worker is a member at the start."""

    def __init__(self, shard: Shard, total: GradientSum, others: Servers, num_workers: int) -> None:
        self._shard, self._total, self._others = shard, total, others
        self._statuses, self._is_first_round = [EXPECTED] * num_workers, False
        self._closed_at = -math.inf
        self._changed = threading.Condition()
        self._stats: list[np.ndarray] = []  # of the open round
        self._fetched: Sequence[np.ndarray] = ()
        self._outcome = np.zeros(0)

    def synchronize(self, worker: int, event: int, timeout: float, *contribution: Any) -> Answer:
        """Handles a `BarrierEvent`, and waits briefly for the worker's release.

        A time-out removes other workers only if no round has closed for `timeout` seconds.
        """
        with self._changed:
            is_late = time.monotonic() - self._closed_at >= timeout
            step = advance(self._statuses, self._is_first_round, worker, event, is_late)
            if event in (BarrierEvent.FIRST_UPDATE, BarrierEvent.LATER_UPDATE):
                self._take(worker, Contribution(*contribution), step.counts)
            if step.closes:
                self._close()
            self._statuses, self._is_first_round = step.statuses, step.is_first_round
            is_released = self._changed.wait_for(
                lambda: self._statuses[worker] not in (ARRIVED, JOINING), _WAIT_SECS
            )
            is_member = self._statuses[worker] != ABSENT
            fetched = self._fetched if is_released and is_member else ()
            return Answer(not is_released, is_member, step.evicts, fetched, self._outcome)

    def _take(self, worker: int, contribution: Contribution, counts: bool) -> None:
        if contribution.steps or contribution.seconds:
            self._shard.count(contribution.steps, contribution.seconds)
        if counts:
            self._total.offer(worker, contribution.change)
            self._on_every_shard("add", worker)
            self._stats.append(contribution.stats)

    def _close(self) -> None:
        if any(stats[0] for stats in self._stats):  # or no step was valid
            self._apply_mean()
        self._fetched, self._closed_at = self._shard.read(0, 0), time.monotonic()
        self._changed.notify_all()

    def _apply_mean(self) -> None:
        groups = self._shard.rules.groups
        sums = np.zeros(max(map(len, self._stats)))
        for stats in self._stats:  # whose metrics may differ in number, as their batches' keys do
            sums[: len(stats)] += stats
        weight, (rates, metrics) = sums[0], np.split(sums[1:] / sums[0], [len(groups)])
        norms = np.sqrt(sum(self._on_every_shard("squared_norms"))) / weight
        factors = np.array(
            [
                group.max_norm / max(norm, group.max_norm) if group.max_norm else 1.0
                for group, norm in zip(groups, norms, strict=True)
            ]
        )
        self._on_every_shard("apply_scaled", (factors / weight).tolist(), rates.tolist())
        self._outcome = np.array([math.hypot(*norms), math.hypot(*norms * factors), *metrics])
        self._stats = []

    def _on_every_shard(self, name: str, *arguments: Any) -> list[Any]:
        theirs = self._others.call([[name, *arguments]] * (len(self._shard.layout.shards) - 1))
        return [getattr(self._total, name)(*arguments), *theirs]
