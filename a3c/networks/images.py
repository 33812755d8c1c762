"""Defines the convolutional encoders for images."""

import functools
import math
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box

from a3c.config.settings import PolicySettings
from a3c.networks.layers import Container, convolution, dense
from a3c.runtime import has_bfloat16
from a3c.spaces import image_axes


class Architecture(NamedTuple):
    """Describes a stack of convolutions, and the dense layer after it."""

    convolutions: tuple[tuple[int, int, int], ...]  # filters, kernel, stride
    units: int


ARCHITECTURES = {
    "small_cnn": Architecture(((16, 4, 2), (32, 4, 2), (32, 3, 2)), 256),
    "nature_cnn": Architecture(((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512),  # Mnih et al. 2015
}
_NORMALIZED_SPREAD = 0.5  # about that of the plain features, for which the heads start out
_MAX_GAIN = 10  # the most that the scale may exceed 1 / pixel_range by


def pixel_range(space: Box) -> float:
    """Returns the width of the bounds, or 1 if they say nothing about the values."""
    width = float(space.high.max()) - float(space.low.min())
    return width if 0 < width <= 65535 else 1.0


class ImageEncoder(Container):
    """Centres frames on the mean frame, which is kept with the weights, then convolves them."""

    def __init__(self, space: Box, architecture: str, settings: PolicySettings, name: str) -> None:
        super().__init__(name=name)
        dtype = "mixed_bfloat16" if settings.bfloat16 and has_bfloat16() else "float32"
        spatial, channels = image_axes(space.shape)
        self._order = [0, *(axis + 1 for axis in spatial + channels)]
        self._shape = [
            *(space.shape[axis] for axis in spatial),
            math.prod(space.shape[axis] for axis in channels),
        ]
        self._space = space
        self._range = pixel_range(space)
        self._normalizes = settings.normalize_layers
        self.needs_calibration = settings.center_images

        self.convolutions = []
        side = min(self._shape[:2])
        for index, (filters, kernel, stride) in enumerate(ARCHITECTURES[architecture].convolutions):
            # A board or a grid world is too small to lose its edges or its resolution.
            padding, stride = ("valid", stride) if side >= 2 * kernel else ("same", 1)
            side = (side - kernel) // stride + 1 if padding == "valid" else side
            options = {"padding": padding, "dtype": dtype, "name": f"conv{index}"}
            layer = convolution(keras.layers.Conv2D, filters, kernel, stride, **options)
            self.convolutions.append(layer)
        self.dense = dense(ARCHITECTURES[architecture].units, "relu", "dense", dtype=dtype)

    def build(self, *_: object) -> None:
        add_statistic = functools.partial(self.add_weight, trainable=False)
        self.mean = add_statistic(shape=self._space.shape, initializer="zeros", name="mean")
        initializer = keras.initializers.Constant(1 / self._range)
        self.scale = add_statistic(shape=(), initializer=initializer, name="scale")

    def calibrate(self, frames: np.ndarray) -> None:
        """Sets the mean frame and a scale, which remove the background and magnify what moves."""
        mean = frames.mean(axis=0, dtype=np.float32)
        spread = math.sqrt(np.mean([np.square(frame - mean).mean() for frame in frames]))
        self.mean.assign(mean)
        self.scale.assign(1 / max(spread, self._range / _MAX_GAIN))

    def call(self, frames: tf.Tensor) -> tf.Tensor:
        pixels = (tf.cast(frames, tf.float32) - self.mean) * self.scale
        pixels = tf.cast(pixels, self.dense.compute_dtype)
        features = tf.reshape(tf.transpose(pixels, self._order), [-1, *self._shape])
        for layer in self.convolutions:
            features = layer(features)
        features = tf.reshape(features, [-1, math.prod(features.shape[1:])])
        if self._normalizes:
            return _NORMALIZED_SPREAD * _standardized(self.dense(_standardized(features)))
        return tf.cast(self.dense(features), tf.float32)


def _standardized(features: tf.Tensor) -> tf.Tensor:
    """Applies layer normalisation (Ba et al. 2016) in float32, with no weights of its own."""
    features = tf.cast(features, tf.float32)
    centred = features - tf.reduce_mean(features, -1, keepdims=True)
    return centred * tf.math.rsqrt(tf.reduce_mean(centred**2, -1, keepdims=True) + 1e-5)
