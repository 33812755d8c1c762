"""Stores each environment's most recent steps."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from a3c.replay.frames import FrameRing

Arrays = dict[str, np.ndarray]

NEXT = "next_"  # an array that has such a twin is stored in a `FrameRing` with it
_SAVED = "frames/{}/{}"


class StepRing:
    """Holds named [length, width, ...] arrays, whose steps are read by age: 0 is the oldest."""

    def __init__(self, length: int, width: int) -> None:
        self.length, self.width = length, width
        self.written = 0  # steps of each environment, ever
        self.arrays: Arrays = {}  # for observations, these are their ends in `_frames`
        self._frames: dict[str, FrameRing] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}

    def __len__(self) -> int:
        return min(self.written, self.length)

    @property
    def nbytes(self) -> int:
        """Returns the memory that it will take when it is full."""
        arrays = [*self.arrays.values(), *(ring.frames for ring in self._frames.values())]
        return sum(array.nbytes for array in arrays)

    def rows(self, ages: np.ndarray) -> np.ndarray:
        return (self.written - len(self) + ages) % self.length

    def append(self, steps: Mapping[str, np.ndarray]) -> np.ndarray:
        """Adds [T, width, ...] arrays, with zeros for missing ones, and returns their rows."""
        steps = {name: array[-self.length :] for name, array in steps.items()}
        for name in [name for name in steps if NEXT + name in steps]:
            steps[name], steps[NEXT + name] = self._add_frames(name, steps)
        count = len(next(iter(steps.values())))
        rows = (self.written + np.arange(count)) % self.length
        for name in [name for name in steps if name not in self.arrays]:
            self.arrays[name] = np.zeros((self.length, *steps[name].shape[1:]), steps[name].dtype)
        for name, array in self.arrays.items():
            array[rows] = steps.get(name, 0)
        self.written += count
        return rows

    def read(self, names: Iterable[str], ages: np.ndarray, envs: np.ndarray) -> Arrays:
        """Returns the steps at `ages` and `envs`, which are broadcast together."""
        rows, steps = self.rows(ages), {}
        for name in names:
            steps[name] = found = self.arrays[name][rows, envs]
            if (stem := name.removeprefix(NEXT)) in self._frames:
                stacks = self._frames[stem].read(found, envs)
                steps[name] = stacks.reshape(found.shape + self._shapes[stem])
        return steps

    def to_arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yields named arrays to save, with each one's steps from the oldest to the newest."""
        rows = self.rows(np.arange(len(self)))
        for name, array in self.arrays.items():
            yield name, array[rows]
        for name, ring in self._frames.items():
            parts = ring.frames[:, : ring.counts.max()], ring.counts, ring.depth, self._shapes[name]
            for index, part in enumerate(parts):
                yield _SAVED.format(name, index), np.asarray(part)

    @classmethod
    def from_arrays(cls, saved: Mapping[str, Any]) -> Self:
        """Returns a ring to read from, given `to_arrays`, or objects indexed as those are."""
        ring = cls(*saved["valid"].shape)
        ring.arrays = {name: one for name, one in saved.items() if not name.startswith("frames/")}
        ring.written = ring.length
        for name in (name for name in saved if NEXT + name in saved):
            frames, counts, depth, shape = (saved[_SAVED.format(name, i)] for i in range(4))
            ring._frames[name] = FrameRing(frames, counts[...], int(depth[...]))
            ring._shapes[name] = tuple(shape[...].tolist())
        return ring

    def _add_frames(self, name: str, steps: Arrays) -> tuple[np.ndarray, np.ndarray]:
        observations, following = steps[name], steps[NEXT + name]
        if name not in self._frames:
            self._frames[name] = FrameRing.fitting(observations, following, self.length)
            self._shapes[name] = observations.shape[2:]
        ring = self._frames[name]
        dropped = max(0, len(self) + len(observations) - self.length)
        oldest = ring.counts
        if dropped < len(self):
            oldest = self.arrays[name][self.rows(np.array(dropped))]
        in_order = np.stack([observations, following], axis=1).reshape(-1, *following.shape[1:])
        ends = ring.add(in_order, oldest)
        return ends[0::2], ends[1::2]
