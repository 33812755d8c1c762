"""Encoders turn a batch of observations, [N, ...], into features, [N, F]."""

import math
import re
from typing import Any

import keras
import tensorflow as tf
from gymnasium import Space, spaces

from a3c import plugins
from a3c.config.encoders import OwnEncoder, choose_encoders
from a3c.config.settings import PolicySettings
from a3c.networks.images import ARCHITECTURES, ImageEncoder
from a3c.networks.layers import Container, convolution, dense
from a3c.spaces import Nest, leaves, map_leaves, parts


def build_encoder(space: Space, settings: PolicySettings) -> keras.layers.Layer:
    """Builds the encoder that `settings` choose for an observation space."""
    return _build(space, choose_encoders(space, settings.encoder), settings, "encoder")


def _build(space: Any, chosen: Any, settings: PolicySettings, name: str) -> keras.layers.Layer:
    if isinstance(chosen, OwnEncoder):
        layer = plugins.instantiate(
            "policy.encoder", chosen.choice, keras.layers.Layer, space, **settings.encoder_kwargs
        )
        return UserEncoder(space, layer, name)
    if isinstance(chosen, dict):
        encoders = {}
        for key, part in parts(space).items():
            safe_key = re.sub(r"\W", "_", str(key), flags=re.ASCII)
            encoders[key] = _build(part, chosen[key], settings, f"{safe_key}_encoder")
        return NestedEncoder(encoders, settings, name)
    if chosen in ARCHITECTURES:
        return ImageEncoder(space, chosen, settings, name)
    return (SequenceEncoder if chosen == "sequence" else DenseEncoder)(space, settings, name)


def _as_floats(space: Any, values: tf.Tensor) -> tf.Tensor:
    """Encodes discrete values as one-hot, and scales bytes to at most 1."""
    if isinstance(space, spaces.Discrete):
        return tf.one_hot(values - int(space.start), int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        columns = tf.unstack(tf.reshape(values - space.start, [-1, space.nvec.size]), axis=1)
        sizes = space.nvec.ravel().tolist()
        return tf.concat([tf.one_hot(*pair) for pair in zip(columns, sizes, strict=True)], axis=1)
    if values.dtype == tf.uint8:
        return tf.cast(values, tf.float32) / max(1.0, float(space.high.max()))
    return values


def _flatten(features: tf.Tensor) -> tf.Tensor:
    return tf.reshape(features, [-1, math.prod(features.shape[1:])])


class DenseEncoder(Container):
    """Flattens and joins an observation's parts, and applies dense layers."""

    def __init__(self, space: Space, settings: PolicySettings, name: str) -> None:
        super().__init__(name=name)
        self._space = space
        self.hidden = [
            dense(units, settings.activation, f"dense{index}")
            for index, units in enumerate(settings.hidden_sizes)
        ]

    def call(self, observations: Nest) -> tf.Tensor:
        pairs = zip(leaves(self._space), tf.nest.flatten(observations), strict=True)
        features = tf.concat([_flatten(_as_floats(*pair)) for pair in pairs], axis=1)
        for layer in self.hidden:
            features = layer(features)
        return features


class SequenceEncoder(Container):
    """Convolves [N, time, features] over time. Causal padding keeps the newest row in view."""

    def __init__(self, space: spaces.Box, settings: PolicySettings, name: str) -> None:
        super().__init__(name=name)
        self._space = space
        self.convolutions = [
            convolution(keras.layers.Conv1D, filters, kernel_size=4, strides=2, name=f"conv{index}")
            for index, filters in enumerate((16, 32))
        ]
        self.dense = dense(_output_size(settings), settings.activation, "dense")

    @staticmethod
    def padding(rows: int) -> int:
        """Returns the rows of zeros to put first, so that the last window ends on the last row."""
        return 2 + rows % 2

    def call(self, observations: tf.Tensor) -> tf.Tensor:
        features = _as_floats(self._space, observations)
        for layer in self.convolutions:
            padding = self.padding(features.shape[1])
            features = layer(tf.pad(features, [[0, 0], [padding, 0], [0, 0]]))
        return self.dense(_flatten(features))


class NestedEncoder(Container):
    """Encodes each part of a Dict or Tuple on its own, and mixes them in a dense layer."""

    def __init__(
        self, encoders: dict[Any, keras.layers.Layer], settings: PolicySettings, name: str
    ) -> None:
        super().__init__(name=name)
        self._keys = list(encoders)
        self.encoders = list(encoders.values())
        widths = [e.dense.units for e in self.encoders if isinstance(e, ImageEncoder)]
        self.mixer = dense(max([_output_size(settings), *widths]), settings.activation, "mixer")
        self.needs_calibration = any(map(needs_calibration, self.encoders))

    def calibrate(self, observations: Nest) -> None:
        for key, encoder in zip(self._keys, self.encoders, strict=True):
            if needs_calibration(encoder):
                encoder.calibrate(observations[key])

    def call(self, observations: Nest) -> tf.Tensor:
        pairs = zip(self._keys, self.encoders, strict=True)
        return self.mixer(tf.concat([encode(observations[key]) for key, encode in pairs], axis=1))


class UserEncoder(Container):
    """Gives a user's layer float32 for every Box, and flattens what it returns."""

    def __init__(self, space: Space, layer: keras.layers.Layer, name: str) -> None:
        super().__init__(name=name)
        self._space = space
        self.layer = layer

    def call(self, observations: Nest) -> tf.Tensor:
        def cast(space: Space, values: tf.Tensor) -> tf.Tensor:
            return tf.cast(values, tf.float32) if isinstance(space, spaces.Box) else values

        return _flatten(self.layer(map_leaves(cast, self._space, observations)))


def needs_calibration(encoder: keras.layers.Layer) -> bool:
    return getattr(encoder, "needs_calibration", False)


def _output_size(settings: PolicySettings) -> int:
    return settings.hidden_sizes[-1] if settings.hidden_sizes else 64
