"""Holds the layers and initializers that the built-in networks share."""

import math
from typing import Any

import keras

_GAIN = math.sqrt(2)  # suits ReLU


class Container(keras.layers.Layer):
    """Holds other layers, which are built by its first call."""

    def build(self, *_: Any) -> None:
        """Does nothing, so that Keras makes no symbolic pass to look for unbuilt layers."""


def orthogonal(gain: float = _GAIN) -> keras.initializers.Initializer:
    return keras.initializers.Orthogonal(gain)


def dense(
    units: int, activation: str | None, name: str, *, gain: float = _GAIN, dtype: str | None = None
) -> keras.layers.Layer:
    """Returns a dense layer with orthogonal initial weights."""
    return keras.layers.Dense(
        units, activation, kernel_initializer=orthogonal(gain), dtype=dtype, name=name
    )


def convolution(kind: type, *arguments: Any, **options: Any) -> keras.layers.Layer:
    """Returns a Keras convolution of that `kind`, with ReLU and orthogonal initial weights."""
    return kind(*arguments, activation="relu", kernel_initializer=orthogonal(), **options)
