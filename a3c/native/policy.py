"""Chooses actions from a copy of a policy's weights, without calling TensorFlow."""

from typing import Any

import numpy as np

from a3c import spaces
from a3c.actions import Decision, Exploration
from a3c.native.playing import Network, act
from a3c.native.program import Program
from a3c.native.sampling import describe_components, new_generator
from a3c.networks.policy import Policy
from a3c.spaces import Nest


class NativePolicy:
    """Acts with the weights that its policy had at the last `program.copy_weights`."""

    def __init__(self, policy: Policy, *, greedy: bool, needs_values: bool) -> None:
        self.program = Program(policy, needs_values=needs_values)
        self.generator = new_generator(noise_steps=1)
        self.exploration = Exploration(greedy=greedy)
        self._layout = policy.actions
        self._components = describe_components(policy.actions, is_squashed=policy.is_squashed)
        leaves = list(spaces.leaves(policy.observation_space))
        self._first_options = [getattr(leaf, "start", np.zeros(leaf.shape)) for leaf in leaves]
        self._counts_from_zero = not any(first.any() for first in self._first_options)
        self._flat_first_options = np.concatenate(self._first_options, axis=None, dtype=np.float32)
        self._action_leaves = [
            (leaf.components, (-1, *leaf.space.shape), leaf.space.dtype)
            for leaf in policy.actions.leaves
        ]
        self._prepared: tuple[Any, ...] = (None,)  # for the last exploration and size of batch

    def as_network(self, num_envs: int) -> Network:
        program = self.program
        return Network(
            operations=program.operations,
            weights=program.weights,
            width=program.width,
            first_options=self._flat_first_options,
            logits=program.logits.start,
            num_logits=program.logits.size,
            value=program.value.start,
            log_stds=program.weights[program.log_stds],
            components=self._components,
            is_greedy=self.exploration.greedy,
            epsilons=self.exploration.epsilons(num_envs),
            noise=float(self.exploration.noise),
            generator=self.generator,
        )

    def __call__(
        self, observations: Nest, state: np.ndarray, starts: np.ndarray, masks: np.ndarray | None
    ) -> Decision:
        program, size = self.program, len(starts)
        memory = np.zeros((size, program.width), np.float32)  # anew, so that threads share none
        self._write_observations(observations, memory)
        if state.size:
            memory[:, program.state.columns] = np.where(starts[:, np.newaxis], 0, state)
        if (prepared := self._prepared)[0] is not self.exploration or prepared[1] != size:
            everything = np.ones((size, self._layout.num_logits), bool)
            prepared = self._prepared = self.exploration, size, self.as_network(size), everything
        network, legal = prepared[2:]
        if masks is not None:
            legal = legal & masks
        results = np.empty((3, size, len(self._components)))
        act(network, memory, legal, results)

        samples, actions = [], []
        for components, shape, dtype in self._action_leaves:
            samples.append(results[0, :, components].reshape(shape))
            actions.append(results[1, :, components].reshape(shape).astype(dtype))
        values = memory[:, program.value.start].copy()
        state = memory[:, program.state.columns].copy() if state.size else state
        return Decision(self._layout.nest(actions), samples, results[2], values, state)

    def _write_observations(self, observations: Nest, memory: np.ndarray) -> None:
        given = [observations] if type(observations) is np.ndarray else spaces.flatten(observations)
        if not self._counts_from_zero:  # before float32 can round a large first option
            given = [leaf - first for leaf, first in zip(given, self._first_options, strict=True)]
        for span, leaf in zip(self.program.observations, given, strict=True):
            memory[:, span.columns] = leaf.reshape(len(memory), span.size)
