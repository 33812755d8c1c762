"""Defines a recurrent core whose whole state is one [B, S] array."""

import keras
import tensorflow as tf

from a3c.networks.layers import Container


class RecurrentCore(Container):
    """Runs an LSTM or a GRU. Acting and training share `call`, so they reset the state alike."""

    def __init__(self, kind: str, size: int) -> None:
        super().__init__(name="core")
        cell, self._num_parts = {
            "lstm": (keras.layers.LSTMCell, 2),
            "gru": (keras.layers.GRUCell, 1),
        }[kind]
        self.cell = cell(size, name=kind)
        self.state_size = size * self._num_parts

    def call(
        self, features: tf.Tensor, state: tf.Tensor, starts: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Maps [T, B, F] features, [B, S] state and [T, B] starts to outputs and a new state."""
        if features.shape[0] == 1:
            states = self._advance(state, (features[0], starts[0]))[tf.newaxis]
        else:
            states = tf.scan(self._advance, (features, starts), initializer=state)
        return states[..., : self.cell.units], states[-1]  # a state begins with the output

    def _advance(self, state: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        features, starts = step
        state = tf.where(starts[:, tf.newaxis], 0.0, state)
        _, parts = self.cell(features, tf.split(state, self._num_parts, axis=-1))
        return tf.concat(list(parts), axis=-1)
