"""Decides which parameter server holds which variable, and packs variables for sending."""

import math
from collections.abc import Mapping, Sequence

import tensorflow as tf

Shapes = Mapping[str, tuple[int, ...]]


class Layout:
    """Balances variables over shards by size.

    A shard is sent as one flat vector, since each tensor costs an RPC.
    """

    def __init__(self, shapes: Shapes, num_shards: int) -> None:
        self.shapes = shapes
        self._sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        shards: list[list[str]] = [[] for _ in range(num_shards)]
        for name in sorted(shapes, key=lambda name: (-self._sizes[name], name)):
            min(shards, key=self.size).append(name)
        self.shards = [names for names in shards if names]

    def size(self, names: Sequence[str]) -> int:
        return sum(self._sizes[name] for name in names)

    def pack(self, shard: int, tensors: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return tf.concat([tf.reshape(tensors[name], [-1]) for name in self.shards[shard]], axis=0)

    def unpack(self, shard: int, vector: tf.Tensor) -> dict[str, tf.Tensor]:
        names = self.shards[shard]
        pieces = tf.split(vector, [self._sizes[name] for name in names])
        return {
            name: tf.reshape(piece, self.shapes[name])
            for name, piece in zip(names, pieces, strict=True)
        }
