"""Each environment's most recent steps."""

import numpy as np
import tensorflow as tf

from a3c.algorithms.base import Batch


class ReplayMemory:
    """A ring of [capacity, B, ...] arrays, read by age: step 0 is the oldest that it holds."""

    def __init__(self, example: Batch, capacity: int) -> None:
        self._rings = tf.nest.map_structure(
            lambda leaf: np.zeros((capacity, *leaf.shape[1:]), leaf.dtype), example
        )
        self._capacity = capacity
        self._written = 0

    @property
    def nbytes(self) -> int:
        return sum(ring.nbytes for ring in tf.nest.flatten(self._rings))

    def __len__(self) -> int:
        return min(self._written, self._capacity)

    def append(self, steps: Batch) -> None:
        pairs = zip(tf.nest.flatten(self._rings), tf.nest.flatten(steps), strict=True)
        rows = (self._written + np.arange(len(steps["valid"]))) % self._capacity
        for ring, leaf in pairs:
            ring[rows] = leaf
        self._written += len(rows)

    def read(self, keys: list[str], steps: np.ndarray, envs: np.ndarray | slice) -> Batch:
        rows = (self._written - len(self) + steps) % self._capacity
        wanted = {key: self._rings[key] for key in keys}
        return tf.nest.map_structure(lambda ring: ring[rows, envs], wanted)
