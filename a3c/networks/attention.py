"""Defines a policy that attends over the remaining items, and so takes instances of any size."""

import keras
import numpy as np
import tensorflow as tf
from gymnasium import Space, spaces

from a3c.config.settings import PolicySettings
from a3c.errors import InputError
from a3c.networks.layers import Container, dense
from a3c.networks.policy import Policy, PolicyOutput
from a3c.spaces import Nest


class AttentionPolicy(Policy):
    """Scores the items of a planning problem, and predicts the final objective."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        settings: PolicySettings,
        *,
        width: int = 32,
        layers: int = 2,
        heads: int = 2,
    ) -> None:
        super().__init__(observation_space, action_space, settings)
        keys = observation_space.keys() if isinstance(observation_space, spaces.Dict) else ()
        if not {"items", "remaining", "estimate"} <= set(keys):
            raise InputError("the attention network is for planning problems, such as TSP-v0")
        if width % heads:
            raise ValueError("its width must be a multiple of its heads")
        self.embedding = dense(width, "relu", "embedding", gain=1)
        # The first head starts by attending to near items, and the last to far ones too.
        steepness = keras.initializers.Constant(np.linspace(2, -1, heads))
        self.slopes = self.add_weight(shape=(heads,), initializer=steepness, name="slopes")
        self.blocks = [_Block(width, heads, f"block{n}") for n in range(layers)]
        self.item_head = dense(2, None, "item_head", gain=0.01)
        self.pooled_head = dense(1, None, "whole_head", gain=0.01)
        self.result_head = [
            dense(width, "relu", "rivalry", gain=1),
            dense(2, None, "odds", gain=0.01),
        ]
        blank = tf.zeros([1, width + 1])
        self.compare(blank, blank, tf.zeros([1]))  # makes their weights

    def call(self, observations: Nest, state: tf.Tensor, starts: tf.Tensor) -> PolicyOutput:
        view = {key: tf.reshape(leaf, [-1, *leaf.shape[2:]]) for key, leaf in observations.items()}
        logits, summaries = self.assess(view)
        values = view["estimate"][:, 0] - summaries[:, -1]
        return PolicyOutput(
            tf.reshape(logits, [*starts.shape, -1]), tf.reshape(values, starts.shape), state
        )

    def assess(self, view: Nest) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns [B, N] logits, and [B, width + 1] summaries that end with the objective.

        That last entry is the network's prediction of the final objective.
        """
        remaining = view["remaining"][..., tf.newaxis]
        inputs = [view[key] for key in ("items", "vectors") if key in view]
        if "context" in view:
            inputs.append(view["context"][:, tf.newaxis] * tf.ones_like(remaining))
        # One row for each item, so that a layer is one product and not one for each instance.
        rows = tf.concat(inputs, axis=-1)
        rows = self.embedding(tf.reshape(rows, [-1, rows.shape[-1]]))
        masking = 1e9 * (view["remaining"][:, tf.newaxis, tf.newaxis] - 1)
        distances = _distances(view["places"])[:, tf.newaxis] if "places" in view else 0.0
        biases = masking - tf.nn.softplus(self.slopes)[:, tf.newaxis, tf.newaxis] * distances
        for block in self.blocks:
            rows = block(rows, biases)

        shape = [*remaining.shape[:2], -1]
        items = tf.reshape(rows, shape)
        logits, corrections = tf.unstack(
            tf.reshape(self.item_head(rows), shape) * remaining, axis=-1
        )
        count = tf.reduce_sum(remaining, axis=1)
        pooled = tf.reduce_sum(items * remaining, axis=1) / tf.maximum(count, 1)
        # A sum over items carries over to other sizes. With none left, the estimate is exact.
        correction = tf.reduce_sum(corrections, 1, keepdims=True) + self.pooled_head(pooled)
        expected = view["estimate"] + tf.minimum(count, 1) * correction
        return logits, tf.concat([pooled, expected], axis=-1)

    def compare(self, own: tf.Tensor, rival: tf.Tensor, is_first: tf.Tensor) -> tf.Tensor:
        """Predicts the result of a game against a rival, from -1 to 1, given both summaries."""
        hidden, head = self.result_head
        both = tf.concat([own[:, :-1], rival[:, :-1], is_first[:, tf.newaxis]], axis=-1)
        scale, bias = tf.unstack(head(hidden(both)), axis=-1)
        return tf.tanh(tf.nn.softplus(scale) * (rival[:, -1] - own[:, -1]) + bias)


class _Block(Container):
    """Applies a transformer block. It has no normalisation, since the network is shallow.

    Its residual branches start small instead.
    """

    def __init__(self, width: int, heads: int, name: str) -> None:
        super().__init__(name=name)
        self.heads = heads
        self.project = dense(3 * width, None, "project", gain=1)
        self.merge = dense(width, None, "merge", gain=0.3)
        self.widen = dense(2 * width, "relu", "widen", gain=1)
        self.narrow = dense(width, None, "narrow", gain=0.3)

    def call(self, rows: tf.Tensor, biases: tf.Tensor) -> tf.Tensor:
        """Updates [B * N, width] items. [B, heads, N or 1, N] `biases` add to the logits."""
        batch, _, _, count = biases.shape
        parts = tf.reshape(self.project(rows), [batch, count, 3, self.heads, -1])
        queries, keys, values = tf.unstack(tf.transpose(parts, [2, 0, 3, 1, 4]))
        scores = tf.matmul(queries, keys, transpose_b=True) * keys.shape[-1] ** -0.5
        attended = tf.transpose(tf.nn.softmax(scores + biases) @ values, [0, 2, 1, 3])
        rows += self.merge(tf.reshape(attended, rows.shape))
        return rows + self.narrow(self.widen(rows))


def _distances(places: tf.Tensor) -> tf.Tensor:
    squares = [
        tf.square(axis[:, :, tf.newaxis] - axis[:, tf.newaxis])
        for axis in tf.unstack(places, axis=-1)
    ]
    return tf.sqrt(tf.add_n(squares))
