"""Chooses actions from a copy of a policy's weights, without calling TensorFlow."""

import numpy as np

from a3c import spaces
from a3c.actions import Decision, Exploration
from a3c.native.forward import forward
from a3c.native.playing import Network
from a3c.native.program import Program
from a3c.native.sampling import describe_components, draw
from a3c.networks.compilation import Compiled
from a3c.networks.policy import Policy
from a3c.spaces import Nest


class NativePolicy:
    """Acts with the weights that its policy had at the last `copy_weights`."""

    def __init__(self, policy: Policy, *, greedy: bool, needs_values: bool) -> None:
        self.program = Program(policy, needs_values=needs_values)
        self.generator = np.zeros(1, np.uint64)
        self.exploration = Exploration(greedy=greedy)
        self._layout = policy.actions
        self._components = describe_components(policy.actions, is_squashed=policy.is_squashed)
        leaves = list(spaces.leaves(policy.observation_space))
        self._first_options = [getattr(leaf, "start", np.zeros(leaf.shape)) for leaf in leaves]
        self._counts_from_zero = not any(first.any() for first in self._first_options)
        self._pack_weights = Compiled(self.program.pack_weights, "graph")
        self._flat_first_options = np.concatenate(self._first_options, axis=None, dtype=np.float32)
        self._action_leaves = [(leaf, (-1, *leaf.space.shape)) for leaf in policy.actions.leaves]

    def copy_weights(self) -> None:
        (self._weights,) = self._pack_weights()

    def as_network(self, num_envs: int) -> Network:
        program = self.program
        return Network(
            operations=program.operations,
            weights=self._weights,
            width=program.width,
            first_options=self._flat_first_options,
            logits=program.logits.start,
            num_logits=program.logits.size,
            value=program.value.start,
            log_stds=self._weights[program.log_stds],
            components=self._components,
            is_greedy=self.exploration.greedy,
            epsilons=self.exploration.epsilons(num_envs),
            noise=float(self.exploration.noise),
            generator=self.generator,
        )

    def __call__(
        self, observations: Nest, state: np.ndarray, starts: np.ndarray, masks: np.ndarray | None
    ) -> Decision:
        program, weights, size = self.program, self._weights, len(starts)
        memory = np.zeros((size, program.width), np.float32)  # anew, so that threads share none
        self._write_observations(observations, memory)
        if state.size:
            memory[:, program.state.columns] = np.where(starts[:, np.newaxis], 0, state)
        forward(program.operations, weights, memory)

        logits, log_stds = memory[:, program.logits.columns].copy(), weights[program.log_stds]
        legal = np.empty((size, self._layout.num_logits), bool)
        legal[...] = True if masks is None else masks
        results = np.empty((3, size, len(self._components)))
        how = (
            self.exploration.greedy,
            self.exploration.epsilons(size),
            float(self.exploration.noise),
        )
        draw(self._components, logits, legal, log_stds, *how, self.generator, results)

        samples, actions = [], []
        for leaf, shape in self._action_leaves:
            samples.append(results[0, :, leaf.components].reshape(shape))
            actions.append(results[1, :, leaf.components].reshape(shape).astype(leaf.space.dtype))
        values = memory[:, program.value.start].copy()
        state = memory[:, program.state.columns].copy() if state.size else state
        return Decision(self._layout.nest(actions), samples, results[2], values, state)

    def _write_observations(self, observations: Nest, memory: np.ndarray) -> None:
        given = [observations] if type(observations) is np.ndarray else spaces.flatten(observations)
        if not self._counts_from_zero:  # before float32 can round a large first option
            given = [leaf - first for leaf, first in zip(given, self._first_options, strict=True)]
        for span, leaf in zip(self.program.observations, given, strict=True):
            memory[:, span.columns] = leaf.reshape(len(memory), span.size)
