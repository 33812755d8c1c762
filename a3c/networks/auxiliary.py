"""Defines the heads of UNREAL's tasks, and the grid whose changes pixel control learns."""

import math

import keras
import numpy as np
import tensorflow as tf
from gymnasium import Space
from gymnasium.spaces import Box

from a3c.errors import InputError
from a3c.networks.images import pixel_range
from a3c.networks.layers import Container, dense, orthogonal
from a3c.spaces import Nest, image_axes, is_image, leaves


class CellGrid:
    """Divides an observation's first image into cells, or else its first 2-D Box."""

    def __init__(self, space: Space, cells_a_side: int) -> None:
        planes = [
            (not is_image(leaf), place, leaf)
            for place, leaf in enumerate(leaves(space))
            if isinstance(leaf, Box) and len(leaf.shape) >= 2
        ]
        if not planes:
            raise InputError(f"pixel control needs an image or a window of features, not {space}")
        _, self._place, box = min(planes)
        spatial, self._channels = image_axes(box.shape)
        self._range = pixel_range(box) if is_image(box) else 1.0
        self.shape = [min(box.shape[axis], cells_a_side) for axis in spatial]
        self._averaging = [
            _averaging_matrix(box.shape[axis], cells)
            for axis, cells in zip(spatial, self.shape, strict=True)
        ]

    def changes(self, observations: Nest) -> tf.Tensor:
        """Returns [T, B, cells] mean absolute changes to the next step. The last step's is 0."""
        frames = tf.cast(tf.nest.flatten(observations)[self._place], tf.float32) / self._range
        change = tf.reduce_mean(
            tf.abs(frames[1:] - frames[:-1]), axis=[axis + 2 for axis in self._channels]
        )
        rows, columns = self._averaging
        cells = tf.einsum("tbhc,hr->tbrc", tf.einsum("tbhw,wc->tbhc", change, columns), rows)
        return tf.pad(tf.reshape(cells, [*change.shape[:2], -1]), [[0, 1], [0, 0], [0, 0]])


def _averaging_matrix(side: int, cells: int) -> np.ndarray:
    """Returns [side, cells] weights. If `cells` does not divide `side`, some are one wider."""
    members = np.eye(cells, dtype=np.float32)[np.arange(side) * cells // side]
    return members / members.sum(axis=0)


class PixelControlHead(Container):
    """Maps [T, B, F] features to each cell's value, [cells, T, B], and action preferences."""

    def __init__(self, grid: list[int], num_logits: int) -> None:
        super().__init__(name="pixel_control")
        self._grid = tuple(grid)
        self._coarse = (*(max(1, math.ceil(side / 2) - 1) for side in grid), 32)
        self.dense = dense(math.prod(self._coarse), "relu", "dense")
        self.deconvolution = keras.layers.Conv2DTranspose(
            1 + num_logits, 4, strides=2, kernel_initializer=orthogonal(0.1), name="deconvolution"
        )

    def call(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows, columns = self._grid
        maps = self.deconvolution(tf.reshape(self.dense(features), [-1, *self._coarse]))
        cells = tf.reshape(maps[:, :rows, :columns], [*features.shape[:2], rows * columns, -1])
        cells = tf.transpose(cells, [2, 0, 1, 3])
        return cells[..., 0], cells[..., 1:]


class RewardHead(Container):
    """Maps [history, N, F] features to the logits of a negative, zero or positive reward."""

    def __init__(self) -> None:
        super().__init__(name="reward_prediction")
        self.hidden = dense(128, "relu", "hidden")
        self.signs = dense(3, None, "signs", gain=0.1)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return self.signs(self.hidden(tf.concat(tf.unstack(features), axis=-1)))
