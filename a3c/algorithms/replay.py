"""Stores each environment's most recent steps."""

import contextlib
import zipfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from logbook import Logger

from a3c.spaces import Nest
from a3c.storage.files import replacing

log = Logger(__name__)

Batch = dict[str, Nest]


class ReplayMemory:
    """Holds rings of [capacity, B, ...] arrays, read by age: step 0 is the oldest."""

    def __init__(self, capacity: int) -> None:
        self._rings: Batch = {}  # shaped like the first steps
        self._capacity = capacity
        self._written = 0

    @property
    def nbytes(self) -> int:
        return sum(ring.nbytes for ring in tf.nest.flatten(self._rings))

    def __len__(self) -> int:
        return min(self._written, self._capacity)

    def append(self, steps: Batch) -> None:
        self._rings = self._rings or tf.nest.map_structure(
            lambda leaf: np.zeros((self._capacity, *leaf.shape[1:]), leaf.dtype), steps
        )
        pairs = zip(tf.nest.flatten(self._rings), tf.nest.flatten(steps), strict=True)
        rows = (self._written + np.arange(len(steps["valid"]))) % self._capacity
        for ring, leaf in pairs:
            ring[rows] = leaf
        self._written += len(rows)

    def read(self, keys: list[str], steps: np.ndarray, envs: np.ndarray | slice | int) -> Batch:
        rows = (self._written - len(self) + steps) % self._capacity
        wanted = {key: self._rings[key] for key in keys}
        return tf.nest.map_structure(lambda ring: ring[rows, envs], wanted)

    def save(self, path: Path) -> None:
        """Writes the steps to an .npz file. The memory's arrays must not be nested."""
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as draft:
            np.savez(draft, **self.read(list(self._rings), np.arange(len(self)), slice(None)))

    def restore(self, path: Path) -> None:
        """Appends the steps that `save` wrote, if it did."""
        try:
            with (
                contextlib.suppress(FileNotFoundError),
                np.load(path, allow_pickle=False) as arrays,
            ):
                self.append(dict(arrays))
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            log.warning("{} is damaged, so the replay buffer starts empty", path)
