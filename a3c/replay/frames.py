"""Stores one leaf of the observations, with no frame stored twice in a row."""

import math
from typing import Self

import numpy as np

_HEADROOM = 1.1  # for the episodes' first and last observations
_GROWTH = 1.25


class FrameRing:
    """Holds a ring of frames for each of B environments.

    An observation is `depth` successive frames, and is known by its `end`: the count of frames up
    to its last. One that repeats the observation before it adds no frame, and a stack that has
    moved on by one frame adds only that.
    """

    def __init__(self, frames: np.ndarray, counts: np.ndarray, depth: int) -> None:
        self.frames = frames  # [B, size, ...], in which a whole observation is a stack of one
        self.counts = counts  # [B] of the frames ever added
        self.depth = depth

    @classmethod
    def fitting(cls, observations: np.ndarray, following: np.ndarray, steps: int) -> Self:
        """Makes room for `steps` steps of environments like these [T, B, ...] ones."""
        _, width, *shape = observations.shape
        depth = 1
        if len(shape) > 1 and _equal(observations[:, :, 1:], following[:, :, :-1]).mean() > 0.5:
            depth = shape[0]  # a wrong guess costs only memory
        size, frame = math.ceil(_HEADROOM * steps) + depth, math.prod(shape) // depth
        return cls(np.zeros((width, size, frame), observations.dtype), np.zeros(width, int), depth)

    def add(self, observations: np.ndarray, oldest: np.ndarray) -> np.ndarray:
        """Adds [T, B, ...] observations in order, and returns their ends.

        `oldest` is the end of each environment's oldest observation that must be kept.
        """
        envs = np.arange(len(self.counts))
        stacks = observations.reshape(*observations.shape[:2], self.depth, -1)
        before = np.concatenate([self.read(self.counts, envs)[np.newaxis], stacks[:-1]])
        added = np.where(_equal(stacks, before), 0, self.depth)
        if self.depth > 1:
            added[(added > 0) & _equal(stacks[:, :, :-1], before[:, :, 1:])] = 1
        added[0, self.counts == 0] = self.depth
        ends = self.counts + added.cumsum(axis=0)
        self._make_room(int((ends[-1] - oldest).max()) + self.depth)

        times, envs, places = np.nonzero(added[..., np.newaxis] >= np.arange(self.depth, 0, -1))
        rows = (ends[times, envs] - self.depth + places) % self.frames.shape[1]
        self.frames[envs, rows] = stacks[times, envs, places]
        self.counts = ends[-1]
        return ends

    def read(self, ends: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Returns the observations with these ends, as [..., depth, frame]."""
        rows = (ends[..., np.newaxis] + np.arange(-self.depth, 0)) % self.frames.shape[1]
        return self.frames[envs[..., np.newaxis], rows]

    def _make_room(self, needed: int) -> None:
        old, (width, size, frame) = self.frames, self.frames.shape
        if needed > size:
            self.frames = np.zeros((width, math.ceil(_GROWTH * needed), frame), old.dtype)
            for env, count in enumerate(self.counts):
                held = np.arange(max(0, count - size), count)
                self.frames[env, held % self.frames.shape[1]] = old[env, held % size]


def _equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compares [T, B, ...] arrays, and returns [T, B] flags."""
    return (first == second).all(axis=tuple(range(2, first.ndim)))
