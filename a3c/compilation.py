"""Calling TensorFlow code on NumPy arrays, at a low cost per call."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from a3c.settings import Compilation
from a3c.spaces import Nest


def choose_compilation(requested: Compilation, weights: Iterable[Any]) -> Compilation:
    """On a CPU, XLA suits dense networks, but its convolutions are slower than oneDNN's."""
    has_convolutions = any(len(weight.shape) > 2 for weight in weights)
    return "graph" if requested == "auto" and has_convolutions else requested


class Compiled:
    """A function from nests of arrays to a flat sequence of arrays, traced once for each shape.

    None passes through as an argument. With "auto", what XLA cannot compile runs as a graph.
    """

    def __init__(self, function: Callable[..., Iterable[tf.Tensor]], mode: Compilation) -> None:
        self._function = function
        self._mode = mode
        self._traces: dict[tuple[Any, ...], Callable[..., list[tf.Tensor]]] = {}

    def __call__(self, *arguments: Nest) -> list[np.ndarray]:
        leaves = tf.nest.flatten(arguments)
        shapes = tuple([None if leaf is None else np.shape(leaf) for leaf in leaves])
        tensors = [tf.constant(leaf) for leaf in leaves if leaf is not None]
        if shapes in self._traces:
            return [output.numpy() for output in self._traces[shapes](*tensors)]
        try:
            trace = self._trace(arguments, tensors)
            outputs = trace(*tensors)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
            if self._mode != "auto":
                raise
            self._mode = "graph"
            return self(*arguments)
        self._traces[shapes] = trace
        return [output.numpy() for output in outputs]

    def graph(self) -> tf.Graph | None:
        """The first trace, for TensorBoard."""
        return getattr(next(iter(self._traces.values()), None), "graph", None)

    def _trace(self, arguments: Nest, tensors: list[tf.Tensor]) -> Callable[..., list[tf.Tensor]]:
        given = tf.nest.map_structure(lambda leaf: leaf is not None, arguments)

        def flat_function(*flat: tf.Tensor) -> list[tf.Tensor]:
            remaining = iter(flat)
            nested = tf.nest.map_structure(lambda there: next(remaining) if there else None, given)
            return list(self._function(*nested))

        if self._mode == "eager":
            return flat_function
        use_xla = self._mode != "graph"
        function = tf.function(flat_function, jit_compile=use_xla, autograph=False)
        return function.get_concrete_function(*tensors)
