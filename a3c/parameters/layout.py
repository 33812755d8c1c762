"""Describes the shared variables: how an update changes each, and which server holds it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import tensorflow as tf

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
    def sources(self) -> dict[str, str]:
        """Returns the variable that each target copy follows."""
        return {name: target.source for name, target in self.targets.items()}

    @cached_property
    def group_of(self) -> dict[str, int]:
        """Returns the index of each trainable variable's group."""
        return {name: index for index, group in enumerate(self.groups) for name in group.names}


class Layout:
    """Balances variables over shards by size.

    A shard is sent as one flat vector, since each tensor has a cost of its own. A target copy lies
    on the shard of its entry in `sources`. Workers read it, but send no change for it.
    """

    def __init__(self, shapes: Shapes, num_shards: int, sources: Mapping[str, str] = {}) -> None:
        self.shapes = shapes
        self._sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        shards: list[list[str]] = [[] for _ in range(num_shards)]
        for name in sorted(shapes.keys() - sources, key=lambda name: (-self._sizes[name], name)):
            min(shards, key=self.size).append(name)
        self.sent = [names for names in shards if names]
        self.shards = [
            [*names, *(copy for copy in sources if sources[copy] in names)] for names in self.sent
        ]

    def size(self, names: Sequence[str]) -> int:
        return sum(self._sizes[name] for name in names)

    def pack(self, names: Sequence[str], tensors: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return tf.concat([tf.reshape(tensors[name], [-1]) for name in names], axis=0)

    def unpack(self, names: Sequence[str], vector: tf.Tensor) -> dict[str, tf.Tensor]:
        pieces = tf.split(vector, [self._sizes[name] for name in names])
        return {
            name: tf.reshape(piece, self.shapes[name])
            for name, piece in zip(names, pieces, strict=True)
        }
