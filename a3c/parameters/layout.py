"""Lays out all that workers share as one flat vector, the state."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from a3c.parameters.optimizers import OPTIMIZERS, Slot

UNTRAINABLE = "untrainable"

Shapes = Mapping[str, tuple[int, ...]]


class Group(NamedTuple):
    """Names trainable variables that share a learning rate, and are clipped together."""

    names: Collection[str]
    max_norm: float | None = None
    period: int = 1  # of the updates, one moves them


class Target(NamedTuple):
    """Moves a variable `share` of the way to `source`, in every `period`-th update."""

    source: str
    period: int
    share: float


@dataclass(frozen=True)
class UpdateRules:
    """Holds the rules of all variables. One in no group and with no target gets its increments."""

    groups: Sequence[Group]
    optimizer: str
    epsilon: float
    targets: Mapping[str, Target] = field(default_factory=dict)

    @property
    def slots(self) -> Mapping[str, Slot]:
        return OPTIMIZERS[self.optimizer].slots


class Segment(NamedTuple):
    """Names adjacent variables of the state, which every update treats alike."""

    names: Sequence[str]
    decay: float = 1.0
    period: int = 1  # of the updates, one decays them


class Layout:
    """Orders the state: untrainable variables, each group, target copies, and the groups' slots.

    An update multiplies each number by a fixed decay, and adds something: the decay is 1 for a
    weight, and less for a moving average. So does any series of updates, which lets a worker make
    them on its own copy, and a shard repeat them on whatever other workers have made meanwhile.

    Attributes:
        places: Of each variable in the state, by its name in a checkpoint.
        segments: By key, which is `UNTRAINABLE`, a group's index, that index with a slot's name, or
            the period and share of some target copies.
        segment_ends: Where each ends in the state.
    """

    def __init__(self, weights: Shapes, rules: UpdateRules) -> None:
        self.rules, self.weights = rules, weights
        self.trainable = [name for group in rules.groups for name in group.names]
        others = {*self.trainable, *rules.targets}
        self.untrainable = [name for name in weights if name not in others]

        self.segments: dict[Hashable, Segment] = {UNTRAINABLE: Segment(self.untrainable)}
        self.segments |= {index: Segment([*one.names]) for index, one in enumerate(rules.groups)}
        for name, (_, period, share) in rules.targets.items():
            earlier = self.segments.get(key := (period, share), Segment([]))
            self.segments[key] = Segment([*earlier.names, name], 1 - share, period)
        self.shapes = {name: weights[name] for one in self.segments.values() for name in one.names}
        self.initial_slots: dict[str, float] = {}
        for index, group in enumerate(rules.groups):
            for slot, (start, decay) in rules.slots.items():
                shapes = {f"{rules.optimizer}/{slot}/{name}": weights[name] for name in group.names}
                self.segments[index, slot] = Segment([*shapes], decay, group.period)
                self.shapes |= shapes
                self.initial_slots |= dict.fromkeys(shapes, start)

        self.places: dict[str, slice] = {}
        self.size = 0
        for name, shape in self.shapes.items():
            self.places[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)
        self.segment_ends = np.cumsum([self.size_of(one.names) for one in self.segments.values()])

    def size_of(self, names: Collection[str]) -> int:
        return sum(math.prod(self.shapes[name]) for name in names)

    def decays(self, version: int, count: int) -> list[float]:
        """Returns each segment's decay over the `count` updates that follow `version`."""
        return [
            decay ** ((version + count) // period - version // period)
            for _, decay, period in self.segments.values()
        ]

    def views(self, state: np.ndarray) -> dict[str, np.ndarray]:
        return {name: state[at].reshape(self.shapes[name]) for name, at in self.places.items()}
