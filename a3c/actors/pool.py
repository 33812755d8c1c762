"""Holds the sequences that a learner draws its batches from."""

from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from a3c.config.actors import ActorSettings

Item = TypeVar("Item")


class Entry(NamedTuple, Generic[Item]):
    """Holds a sequence, and the version of the weights that played it."""

    version: int
    item: Item


class Pool(Generic[Item]):
    """Holds sequences, and gives out batches at a set ratio of updates to rollouts.

    Each batch marks a number of new sequences as used. Those stay, to be drawn again, until their
    room is needed. New ones are never pushed out: the pool says that it is full. The settings count
    in rollouts, each of `width` sequences.
    """

    def __init__(self, settings: ActorSettings, width: int, seed: int) -> None:
        self._batch_size = settings.batch_size * width
        self._capacity = (settings.capacity or settings.batch_size) * width
        self._is_uniform = settings.sampling == "uniform"
        self._max_age = settings.max_age
        ratio = settings.updates_per_rollout or 1 / settings.batch_size
        self._new_per_batch = 0.0 if ratio == "unlimited" else round(width / ratio, 9)
        self._sequences_owed = 0.0  # charged for batches, but not yet marked as used
        self._new: deque[Entry[Item]] = deque()
        self._used: deque[Entry[Item]] = deque()
        self._rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return len(self._new) + len(self._used)

    @property
    def num_new(self) -> int:
        """Returns the number of sequences that are not yet marked as used."""
        return len(self._new)

    @property
    def is_full(self) -> bool:
        """Returns whether new sequences fill the pool."""
        return len(self._new) >= self._capacity

    def add(self, version: int, items: Iterable[Item]) -> None:
        """Adds new sequences, played by the weights of `version`."""
        self._new.extend(Entry(version, item) for item in items)
        self._mark_used()

    def drop_stale(self, version: int) -> int:
        """Drops sequences that are too old, and returns how many of them were new.

        Those below version 0 were played before the run had weights, and are not counted.
        """
        oldest = min(version, 0 if self._max_age is None else max(0, version - self._max_age))
        before = sum(entry.version >= 0 for entry in self._new)
        self._new, self._used = (
            deque(entry for entry in entries if entry.version >= oldest)
            for entries in (self._new, self._used)
        )
        return before - sum(entry.version >= 0 for entry in self._new)

    def take(self) -> list[Entry[Item]] | None:
        """Returns a batch, or None if more new sequences are needed first."""
        size = self._batch_size
        needed = min(self._new_per_batch, size)
        if len(self) < size or self._sequences_owed >= 1 or len(self._new) < needed:
            return None
        if self._is_uniform:
            entries = [*self._used, *self._new]
            batch = [entries[index] for index in self._rng.choice(len(self), size, replace=False)]
        else:
            batch = list(islice(self._new, size))
            batch += islice(reversed(self._used), size - len(batch))
        self._sequences_owed += self._new_per_batch or min(len(self._new), size)
        self._mark_used()
        return batch

    def _mark_used(self) -> None:
        while self._sequences_owed >= 1 and self._new:
            self._used.append(self._new.popleft())
            self._sequences_owed -= 1
        while self._used and len(self) > self._capacity:
            self._used.popleft()
