"""What the built-in networks have in common."""

import math
from typing import Any

import keras


class Container(keras.layers.Layer):
    """A layer made of other layers, which are built by its first call."""

    def build(self, *_: Any) -> None:
        """Spares Keras a symbolic pass to look for unbuilt layers."""


def orthogonal(gain: float = math.sqrt(2)) -> keras.initializers.Initializer:
    return keras.initializers.Orthogonal(gain)


def dense(units: int, activation: str, name: str, dtype: str | None = None) -> keras.layers.Layer:
    return keras.layers.Dense(
        units, activation, kernel_initializer=orthogonal(), dtype=dtype, name=name
    )
