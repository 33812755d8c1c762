"""Choosing actions for a batch of environments, in one call of the policy."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from a3c.compilation import Compiled, choose_compilation
from a3c.networks.policy import Policy
from a3c.settings import Compilation
from a3c.spaces import Nest


class Decision(NamedTuple):
    actions: np.ndarray  # [B] counted from 0
    log_probs: np.ndarray  # [B]
    values: np.ndarray  # [B]
    state: np.ndarray  # [B, S]


class ActionSelector:
    """Samples from the policy, or takes its likeliest action, with randomness of its own."""

    def __init__(
        self,
        policy: Policy,
        *,
        seed: int | None,
        greedy: bool = False,
        compilation: Compilation = "auto",
    ) -> None:
        self.policy = policy
        self._greedy = greedy
        self._seed = np.array([np.random.default_rng(seed).integers(2**62), 0])
        self.step = Compiled(self._step, choose_compilation(compilation, policy.weights))

    def __call__(
        self, observations: Nest, state: np.ndarray, starts: np.ndarray, masks: np.ndarray | None
    ) -> Decision:
        self._seed[1] += 1
        # Each argument and result costs more than a small network does, so send only what is used.
        if not self.policy.state_size:
            actions, estimates = self.step(observations, masks, self._seed)
        else:
            actions, estimates, state = self.step(observations, masks, self._seed, state, starts)
        return Decision(actions, estimates[0], estimates[1], state)

    def _step(
        self,
        observations: Nest,
        masks: tf.Tensor | None,
        seed: tf.Tensor,
        state: tf.Tensor | None = None,
        starts: tf.Tensor | None = None,
    ) -> list[tf.Tensor]:
        if state is None or starts is None:
            batch_size = tf.nest.flatten(observations)[0].shape[0]
            state, starts = tf.zeros([batch_size, 0]), tf.zeros([batch_size], tf.bool)
        one_step = tf.nest.map_structure(lambda leaf: leaf[tf.newaxis], observations)
        output = self.policy(one_step, state, starts[tf.newaxis], training=False)
        distribution = self.policy.distribution(output.logits[0], masks)
        actions = distribution.mode() if self._greedy else distribution.sample(seed)
        estimates = tf.stack([distribution.log_prob(actions), output.values[0]])
        return [actions, estimates, *([output.state] if self.policy.state_size else [])]
