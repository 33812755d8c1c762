"""Gives weights names that are the same in every process."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import keras
import numpy as np
import tensorflow as tf

from a3c.errors import InputError
from a3c.networks.compilation import Compiled

Weights = dict[str, keras.Variable]


def name_weights(variables: Iterable[keras.Variable], scope: str) -> Weights:
    """Names weights by their Keras paths under `scope`, renumbered inside each layer.

    Keras numbers unnamed layers ("dense_7") by how many the process has made so far, which
    differs between a worker and a notebook.
    """
    siblings: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    weights: Weights = {}
    for variable in variables:
        if variable.dtype != "float32":
            raise InputError(f"weights must be float32, but {variable.path} is {variable.dtype}")
        name = scope
        for part in variable.path.removeprefix(f"{scope}/").split("/"):
            stem = re.sub(r"_\d+$", "", re.sub(r"[^\w.-]", "_", part, flags=re.ASCII))
            seen = siblings[name, stem]
            if part not in seen:
                seen.append(part)
            name += f"/{stem}_{seen.index(part)}" if seen.index(part) else f"/{stem}"
        while name in weights:
            name += "_"
        weights[name] = variable
    return weights


def weight_shapes(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {name: tuple(variable.shape) for name, variable in weights.items()}


def loader(weights: Weights) -> Callable[[Mapping[str, np.ndarray]], object]:
    """Returns a function that assigns all of the weights in one TensorFlow call."""

    def assign(values: Mapping[str, tf.Tensor]) -> Iterable[tf.Tensor]:
        for name, variable in weights.items():
            variable.value.assign(values[name])
        return ()

    return Compiled(assign, "graph")
