"""Distributions over actions."""

import tensorflow as tf

# Finite, so that an illegal action adds 0 * log(0) = 0 to the entropy rather than NaN.
_ILLEGAL_LOGIT = -1e9


class Categorical:
    """A choice among A actions, for `logits` and an optional boolean `mask` of shape [..., A]."""

    def __init__(self, logits: tf.Tensor, mask: tf.Tensor | None = None) -> None:
        if mask is not None:
            logits = tf.where(mask, logits, _ILLEGAL_LOGIT)
        self._log_probs = tf.nn.log_softmax(logits)

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        """By the Gumbel-max trick, which takes any number of leading dimensions."""
        uniform = tf.random.stateless_uniform(self._log_probs.shape, seed, minval=1e-20, maxval=1.0)
        return tf.argmax(self._log_probs - tf.math.log(-tf.math.log(uniform)), axis=-1)

    def mode(self) -> tf.Tensor:
        return tf.argmax(self._log_probs, axis=-1)

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self._log_probs * tf.one_hot(actions, self._log_probs.shape[-1]), -1)

    def entropy(self) -> tf.Tensor:
        return -tf.reduce_sum(tf.exp(self._log_probs) * self._log_probs, axis=-1)
