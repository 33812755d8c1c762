"""Makes synchronous workers wait for each other, by operations on a parameter server.

A round closes when every member has arrived. A worker that leaves, or keeps the rest waiting too
long, stops being a member. It asks to rejoin with the first update of a new rollout, and is
admitted at the members' next first update, so that all are again at the same point of their work.
"""

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

ABSENT, EXPECTED, ARRIVED, JOINING = range(4)


class BarrierEvent(enum.IntEnum):
    """Says why a worker calls the barrier."""

    FIRST_UPDATE = enum.auto()  # of a rollout
    LATER_UPDATE = enum.auto()
    TIME_OUT = enum.auto()
    LEAVE = enum.auto()


class Transition(NamedTuple):
    """Holds the barrier's state after an event, and what the event caused."""

    statuses: tf.Tensor  # [workers] afterwards
    is_first_round: tf.Tensor  # whether the round now open has a member's first update
    counts: tf.Tensor  # the caller's update is part of this round
    waits: tf.Tensor  # the caller is to wait for its release
    evicts: tf.Tensor  # the caller's time-out has removed another worker
    closes: tf.Tensor  # the round ends
    released: tf.Tensor  # [workers]


def advance(
    statuses: tf.Tensor,
    is_first_round: tf.Tensor,
    worker: int,
    event: tf.Tensor,
    is_late: tf.Tensor,
) -> Transition:
    """Applies the barrier's rules to one worker's event, as a pure function."""
    status, is_first = statuses[worker], tf.equal(event, BarrierEvent.FIRST_UPDATE)
    counts = (is_first | tf.equal(event, BarrierEvent.LATER_UPDATE)) & tf.equal(status, EXPECTED)
    status = tf.where(counts, ARRIVED, status)
    status = tf.where(is_first & tf.equal(status, ABSENT), JOINING, status)
    status = tf.where(tf.equal(event, BarrierEvent.LEAVE), ABSENT, status)
    statuses = tf.tensor_scatter_nd_update(statuses, [[worker]], [status])
    evicted = tf.equal(event, BarrierEvent.TIME_OUT) & is_late & tf.equal(statuses, EXPECTED)
    statuses = tf.where(evicted, ABSENT, statuses)

    arrived, joining = tf.equal(statuses, ARRIVED), tf.equal(statuses, JOINING)
    closes = tf.reduce_all(tf.not_equal(statuses, EXPECTED)) & tf.reduce_any(arrived | joining)
    is_first_round |= counts & is_first
    released = closes & (arrived | joining & (is_first_round | ~tf.reduce_any(arrived)))
    return Transition(
        statuses=tf.where(released, EXPECTED, statuses),
        is_first_round=is_first_round & ~closes,
        counts=counts,
        waits=arrived[worker] | joining[worker],
        evicts=tf.reduce_any(evicted),
        closes=closes,
        released=released,
    )


class Barrier:
    """Holds one worker's operations on the barrier. Every worker is a member at the start."""

    def __init__(self, num_workers: int, worker: int) -> None:
        self._worker = worker
        self._statuses = tf.Variable([EXPECTED] * num_workers, name="barrier/statuses")
        self._is_first_round = tf.Variable(False, name="barrier/is_first_round")
        self._closed_at = tf.Variable(0.0, dtype=tf.float64, name="barrier/closed_at")
        self.variables = [self._statuses, self._is_first_round, self._closed_at]
        self._mutex = tf.raw_ops.MutexV2(shared_name="barrier/mutex")
        self._releases = [
            tf.queue.FIFOQueue(-1, [tf.int32], [()], shared_name=f"barrier/releases_{index}")
            for index in range(num_workers)
        ]
        self.wake = self._releases[worker].enqueue(0)  # ends this worker's wait early

    def synchronize(
        self,
        event: tf.Tensor,
        timeout: tf.Tensor,
        inputs: Sequence[tf.Tensor],
        work: Callable[[Transition], tf.Tensor],
    ) -> tf.Tensor:
        """Runs `work` under the lock, waits for release, and returns [is a member, evicts]."""
        own = self._releases[self._worker]
        # With all it needs already on the servers, a worker that dies cannot keep the lock.
        with tf.control_dependencies([event, timeout, *inputs]):
            lock = tf.raw_ops.MutexLock(mutex=self._mutex)
        with tf.control_dependencies([lock]):
            stale_tokens = own.dequeue_many(own.size())  # left by `wake`, or by a time-out
            statuses, is_first_round, closed_at = (v.read_value() for v in self.variables)
            now = tf.timestamp()
        step = advance(statuses, is_first_round, self._worker, event, now - closed_at >= timeout)
        with tf.control_dependencies([stale_tokens]):
            done = work(step)
        with tf.control_dependencies([done]):
            tokens = tf.unstack(tf.cast(step.released, tf.int32))
            writes = [
                self._statuses.assign(step.statuses),
                self._is_first_round.assign(step.is_first_round),
                self._closed_at.assign(tf.where(step.closes, now, closed_at)),
                *(
                    queue.enqueue_many([tf.zeros([count], tf.int32)])
                    for queue, count in zip(self._releases, tokens, strict=True)
                ),
            ]
        with tf.control_dependencies(writes):
            unlocked = tf.raw_ops.ConsumeMutexLock(mutex_lock=lock)
        with tf.control_dependencies([unlocked]):
            released = own.dequeue_many(tf.cast(step.waits, tf.int32))
        with tf.control_dependencies([released]):
            return tf.stack([tf.not_equal(step.statuses[self._worker], ABSENT), step.evicts])
