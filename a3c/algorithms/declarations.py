"""Defines what an algorithm declares about its variables, for the servers to carry out."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import keras

from a3c.errors import InputError


@dataclass(frozen=True)
class VariableGroup:
    """Holds trainable variables that follow one of the losses.

    Attributes:
        learning_rate: The name of a schedule among the algorithm's settings.
        max_gradient_norm: The limit on this group's gradient, or None for no clipping.
    """

    variables: Sequence[keras.Variable]
    _: KW_ONLY
    learning_rate: str = "learning_rate"
    max_gradient_norm: float | None = None


@dataclass(frozen=True)
class TargetCopy:
    """Has the weights of `copy` follow those of `source`, a layer of the same structure.

    They start equal. In every `period`-th update, the copy moves `share` of the way to the source:
    a share of 1 is a hard update, and a small one is Polyak averaging.
    """

    source: keras.layers.Layer
    copy: keras.layers.Layer
    _: KW_ONLY
    period: int = 1
    share: float = 1.0

    def __post_init__(self) -> None:
        if not (self.period >= 1 and 0 < self.share <= 1):
            raise InputError("a target copy needs a period of 1 or more, and a share from 0 to 1")
        shapes = [[weight.shape for weight in layer.weights] for layer in (self.source, self.copy)]
        if shapes[0] != shapes[1] or not shapes[0] or self.source is self.copy:
            raise InputError(
                "a target copy needs two layers with weights of the same shapes. Call each once, "
                "so that Keras makes them"
            )
