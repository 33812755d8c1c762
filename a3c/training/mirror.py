"""Keeps a worker's Keras variables equal to its flat state, at no cost while nothing reads them."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from a3c.networks.compilation import Compiled
from a3c.networks.weights import Weights
from a3c.parameters.layout import Layout


class Mirror:
    """Copies the state into the variables when they are next used.

    Updates run on the state itself, and the native actor reads it through `numpy()`, so a small
    built-in network trains with no such copy. A traced function reads variables without asking, so
    from the first one on, they are copied after every exchange.

    Args:
        variables: By their names in the layout.
        layout: Of the state.
        state: The vector that each exchange overwrites.
        may_be_traced: Whether a function that reads them may have been traced already.
    """

    def __init__(
        self, variables: Weights, layout: Layout, state: np.ndarray, *, may_be_traced: bool
    ) -> None:
        self.is_current = True  # until the first exchange, the variables are the only copy
        self._variables, self._layout, self._is_traced = variables, layout, may_be_traced
        self._is_replaced = False
        self._weights = state[: layout.size_of(variables)]
        self._views = layout.views(state)
        self._backing = {name: variable.value for name, variable in variables.items()}
        self._assign = Compiled(self._assign_weights, "graph")
        for name, variable in variables.items():
            variable.__class__ = _MirroredVariable
            vars(variable).update(_mirror=self, _view=self._views[name])

    def note_exchange(self) -> None:
        self.is_current = False
        if self._is_traced:
            self.note_use()

    @contextlib.contextmanager
    def replaced_by(self, values: dict[str, tf.Tensor]) -> Iterator[Callable[[str], tf.Tensor]]:
        """Runs layers on tensors in place of the variables. Yields what gives each one's value."""
        self._is_replaced = True
        try:
            with _ValuesScope(self._variables, values) as scope:
                yield lambda name: scope.get_current_value(self._variables[name])
        finally:
            self._is_replaced = False

    def note_use(self) -> None:
        if self._is_replaced:
            return
        if not self.is_current:
            self.is_current = True
            with tf.init_scope():
                self._assign(self._weights.copy())  # the variables may keep its memory
        self._is_traced |= tf.inside_function()

    def find_edits(self, edits: np.ndarray) -> None:
        """Fills in what this worker has added to untrainable variables since the last exchange."""
        if not self.is_current:
            edits.fill(0)
            return
        for name in self._layout.untrainable:
            edit = self._variables[name].numpy() - self._views[name]
            edits[self._layout.places[name]] = edit.ravel()

    def _assign_weights(self, weights: tf.Tensor) -> Iterable[tf.Tensor]:
        names = list(self._layout.shapes)[: len(self._variables)]
        parts = tf.split(weights, [self._layout.size_of([name]) for name in names])
        for name, part in zip(names, parts, strict=True):
            self._backing[name].assign(tf.reshape(part, self._layout.shapes[name]))
        return ()


class _ValuesScope(keras.StatelessScope):
    """Lets variables that are not shared, such as the seed of dropout, be written as usual."""

    def __init__(self, variables: Weights, values: dict[str, tf.Tensor]) -> None:
        mapping = [(variable, values[name]) for name, variable in variables.items()]
        super().__init__(mapping, collect_losses=True)

    def add_update(self, update: tuple[keras.Variable, tf.Tensor]) -> None:
        variable, value = update
        if id(variable) in self.state_mapping:
            super().add_update(update)
        else:
            variable.value.assign(value)


class _MirroredVariable(keras.Variable):
    """Tells its mirror of each use."""

    _mirror: Mirror
    _view: np.ndarray

    @property
    def value(self) -> Any:
        self._mirror.note_use()
        return super().value

    def assign(self, value: Any) -> Any:
        self._mirror.note_use()
        return super().assign(value)

    def numpy(self) -> np.ndarray:
        return super().numpy() if self._mirror.is_current else self._view.copy()
