"""Makes synchronous updates: the servers average a round's gradients, clip and apply the mean."""

import functools

import tensorflow as tf

from a3c.parameters.barrier import Barrier, Transition
from a3c.parameters.graph import Fetches, ParameterGraph, clip_factor, total_norms


class AveragingGraph:
    """Adds synchronous updates to a `ParameterGraph`, whose `changes` and `scalars` it reads.

    The gradients and `stats` arrive multiplied by the worker's weight in the average. The stats are
    1, the learning rates, and any metrics. `outcome` is the barrier's two flags, the round's
    gradient norm before and after clipping, and then its mean metrics.
    """

    def __init__(self, shared: ParameterGraph, num_workers: int, worker: int) -> None:
        self._shared = shared
        self._first_metric = 1 + len(shared.rules.groups)  # among the stats
        with shared.graph.as_default(), tf.device(shared.devices[0]):
            # The event, the time to wait for others, and the stats.
            self.message = tf.compat.v1.placeholder(tf.float32, [None], "message")
            self._sums, inputs = [], []
            for shard, changes in enumerate(shared.changes):
                with tf.device(shared.devices[shard]):
                    self._sums.append(tf.Variable(tf.zeros(changes.shape), name=f"round/{shard}"))
                    inputs.append(tf.identity(changes))
            self._stats, self._outcome = (
                tf.Variable(tf.zeros([size]), shape=[None], name=f"round/{name}")
                for name, size in (("stats", self._first_metric), ("outcome", 0))
            )
            barrier = Barrier(num_workers, worker)
            self.wake = barrier.wake
            variables = [*self._sums, self._stats, self._outcome, *barrier.variables]
            self.initialize = tf.group([variable.initializer for variable in variables])

            event, timeout = tf.cast(self.message[0], tf.int32), self.message[1]
            work = functools.partial(self._contribute, inputs, self.message[2:])
            flags = barrier.synchronize(
                event, tf.cast(timeout, tf.float64), [*inputs, *shared.counted], work
            )
            with tf.control_dependencies([flags]):
                self.fetches: Fetches = shared.read()
                self.outcome = tf.concat(
                    [tf.cast(flags, tf.float32), self._outcome.read_value()], 0
                )

    def _contribute(
        self, changes: list[tf.Tensor], stats: tf.Tensor, step: Transition
    ) -> tf.Tensor:
        share, sums = tf.cast(step.counts, tf.float32), []
        for device, total, change in zip(self._shared.devices, self._sums, changes, strict=False):
            with tf.device(device):
                sums.append(tf.identity(total.assign_add(share * change)))
        stats = _padded_sum(self._stats.read_value(), share * stats)
        stored = self._stats.assign(stats)
        with tf.control_dependencies([stored, *sums]):
            is_due = step.closes & (stats[0] > 0)
            return tf.cond(is_due, lambda: self._apply(sums, stats), lambda: tf.constant(False))

    def _apply(self, sums: list[tf.Tensor], stats: tf.Tensor) -> tf.Tensor:
        shared, weight = self._shared, stats[0]
        changes: dict[str, tf.Tensor] = {}
        squares: dict[str, tf.Tensor] = {}
        for shard, total in enumerate(sums):
            with tf.device(shared.devices[shard]):
                own = shared.layout.unpack(shared.layout.sent[shard], total)
                squares |= {name: 2 * tf.nn.l2_loss(own[name]) for name in own}
                changes |= own
        norms, factors = [], []
        for group in shared.rules.groups:
            norms.append(tf.sqrt(tf.add_n([squares[name] for name in group.names])) / weight)
            factors.append(clip_factor(norms[-1], group.max_norm))
        rates = [stats[1 + index] / weight for index in range(len(factors))]
        writes = shared.write(changes, rates, [factor / weight for factor in factors])
        for device, total in zip(shared.devices, self._sums, strict=False):
            with tf.device(device):
                writes.append(total.assign(tf.zeros(total.shape), read_value=False))
        metrics = stats[self._first_metric :] / weight
        writes.append(self._outcome.assign(tf.concat([total_norms(norms, factors), metrics], 0)))
        writes.append(self._stats.assign(tf.zeros([self._first_metric])))
        with tf.control_dependencies(writes):
            return tf.identity(tf.constant(True))


def _padded_sum(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Adds vectors of any lengths, since the number of metrics is unknown until a loss runs."""
    size = tf.maximum(tf.size(first), tf.size(second))
    return tf.add_n([tf.pad(vector, [[0, size - tf.size(vector)]]) for vector in (first, second)])
