"""Holds the layers and initializers that the built-in networks share."""

import math
from typing import Any

import keras


class Container(keras.layers.Layer):
    """Holds other layers, which are built by its first call."""

    def build(self, *_: Any) -> None:
        """Does nothing, so that Keras makes no symbolic pass to look for unbuilt layers."""


def orthogonal(gain: float = math.sqrt(2)) -> keras.initializers.Initializer:
    return keras.initializers.Orthogonal(gain)


def dense(units: int, activation: str, name: str, dtype: str | None = None) -> keras.layers.Layer:
    return keras.layers.Dense(
        units, activation, kernel_initializer=orthogonal(), dtype=dtype, name=name
    )
