"""Chooses actions for a batch of environments, in one call of the policy."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import tensorflow as tf

from a3c import spaces
from a3c.actions import Decision, Exploration
from a3c.config.settings import Compilation
from a3c.native.policy import NativePolicy
from a3c.native.program import can_translate
from a3c.native.sampling import KEY, advance_key, new_generator
from a3c.networks.compilation import Compiled, choose_compilation
from a3c.networks.policy import Policy
from a3c.spaces import Nest

# In one call. Beyond it, TensorFlow's arithmetic makes up for the cost of calling it.
_MOST_NATIVE_PRODUCTS = 25_000_000


def decide(
    policy: Policy,
    observations: Nest,
    state: tf.Tensor,
    starts: tf.Tensor,
    masks: tf.Tensor | None,
    seed: tf.Tensor | None,
    exploration: tuple[tf.Tensor, ...] | None = None,
) -> Decision:
    """Runs the policy for one step, on tensors. With no `seed`, it takes the likeliest actions.

    `exploration` holds an `Exploration`'s `greedy`, `epsilons` and `noise`.
    """
    one_step = tf.nest.map_structure(lambda leaf: leaf[tf.newaxis], observations)
    output = policy(one_step, state, starts[tf.newaxis], training=False)
    distribution = policy.distribution(output.logits[0], masks)
    if exploration is not None:
        samples = distribution.explore(seed, *exploration)
    else:
        samples = distribution.mode() if seed is None else distribution.sample(seed)
    return Decision(
        distribution.for_environment(samples),
        tf.nest.flatten(samples),
        distribution.log_probs(samples),
        output.values[0],
        output.state,
    )


class ActionSelector:
    """Samples from the policy, or takes its likeliest action, with randomness of its own.

    With "auto", a small built-in network runs natively, on a copy of its weights. So call
    `refresh` before acting whenever the weights may have changed. Without `needs_values`, the
    values in a decision may be wrong. `explore` is asked how to act at each `refresh`. Random
    numbers are held for up to `noise_steps`.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        seed: int | None,
        greedy: bool = False,
        compilation: Compilation = "auto",
        needs_values: bool = True,
        explore: Callable[[], Exploration] | None = None,
        noise_steps: int = 1,
    ) -> None:
        self.policy = policy
        self._layout = policy.actions
        self._is_recurrent = policy.state_size > 0
        self._greedy, self._explore = greedy, explore
        self._exploration: Exploration | None = None  # unless it differs from plain sampling
        self._native: NativePolicy | None = None
        self._generator, self._holds_noise = new_generator(noise_steps), noise_steps > 1
        if compilation == "auto" and can_translate(policy, needs_values=needs_values):
            self._native = NativePolicy(policy, greedy=greedy, needs_values=needs_values)
            self._native.generator = self._generator
        self._is_stale = True
        self._compiled = Compiled(self._step, choose_compilation(compilation, policy.weights))
        self._seed = tf.Variable([0, 0], dtype=tf.int64)  # cheaper than an argument
        self.reseed(seed)

    def reseed(self, seed: int | list[int] | None) -> None:
        key = np.random.default_rng(seed).integers(2**62)
        self._seed.assign([key, 0])
        self._generator[:3] = key, 0, 0

    def refresh(self) -> None:
        """Makes the next call use the policy's current weights."""
        self._is_stale = True
        if self._explore:
            chosen = self._explore()
            differs = chosen.greedy or chosen.noise or np.count_nonzero(chosen.epsilon)
            self._exploration = chosen if differs else None
            if self._native:
                self._native.exploration = chosen

    def is_native(self, num_envs: int) -> bool:
        """Says whether it acts for this many environments without calling TensorFlow."""
        native = self._native
        return (
            native is not None and num_envs * native.program.num_products <= _MOST_NATIVE_PRODUCTS
        )

    def native_policy(self) -> NativePolicy:
        """Returns the native policy, with the weights as of the last `refresh` or later."""
        assert self._native
        if self._is_stale:
            self._native.program.copy_weights()
            self._is_stale = False
        return self._native

    @cached_property
    def graph(self) -> tf.Graph | None:
        """Returns the graph of a step, for TensorBoard. Ask only after the first call."""
        if self._compiled.graph or not self._native:
            return self._compiled.graph
        # Of a copy, since a worker has to keep variables current once they have been traced.
        twin = ActionSelector(self.policy.clone(), seed=0, compilation="graph")
        observations = spaces.zeros(self.policy.observation_space, 1)
        arguments = observations, None, None, self.policy.initial_state(1), np.ones(1, bool)
        return tf.function(twin._step, autograph=False).get_concrete_function(*arguments).graph

    def __call__(
        self, observations: Nest, state: np.ndarray, starts: np.ndarray, masks: np.ndarray | None
    ) -> Decision:
        """Takes observations that are nested as their space is, or as a tuple of the leaves."""
        if self.is_native(len(starts)):
            return self.native_policy()(observations, state, starts, masks)
        if self._holds_noise:
            advance_key(self._generator)
            self._seed.assign([int(self._generator[KEY]), 0])
        # Each argument and result costs more than a small network does, so send only what is used.
        how = self._exploration and (
            self._exploration.greedy,
            self._exploration.epsilons(len(starts)),
            np.float32(self._exploration.noise),
        )
        if self._is_recurrent:
            *leaves, estimates, state = self._compiled(observations, masks, how, state, starts)
        else:
            *leaves, estimates = self._compiled(observations, masks, how)
        half = len(leaves) // 2
        actions = self._layout.nest([leaf.copy() for leaf in leaves[:half]])  # writable copies
        return Decision(actions, leaves[half:], estimates[:, :-1], estimates[:, -1], state)

    def _step(
        self,
        observations: Nest,
        masks: tf.Tensor | None,
        exploration: tuple[tf.Tensor, ...] | None,
        state: tf.Tensor | None = None,
        starts: tf.Tensor | None = None,
    ) -> list[tf.Tensor]:
        if state is None or starts is None:
            batch_size = tf.nest.flatten(observations)[0].shape[0]
            state, starts = tf.zeros([batch_size, 0]), tf.zeros([batch_size], tf.bool)
        observations = spaces.nest(self.policy.observation_space, tf.nest.flatten(observations))
        seed = None if self._greedy else tf.identity(self._seed.assign_add([0, 1]))
        chosen = decide(self.policy, observations, state, starts, masks, seed, exploration)
        return [
            *tf.nest.flatten(chosen.actions),
            *chosen.samples,
            tf.concat([chosen.log_probs, chosen.values[:, tf.newaxis]], axis=1),
            *([chosen.state] if self._is_recurrent else []),
        ]
