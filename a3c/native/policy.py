"""Chooses actions from a copy of a policy's weights, without calling TensorFlow."""

from typing import Any

import numpy as np

from a3c import spaces
from a3c.actions import Decision
from a3c.native.forward import forward
from a3c.native.program import Program
from a3c.native.sampling import describe_components, draw
from a3c.networks.compilation import Compiled
from a3c.networks.policy import ActorCritic
from a3c.spaces import Nest


class NativePolicy:
    """Acts with the weights that its policy had at the last `copy_weights`."""

    def __init__(self, policy: ActorCritic, *, greedy: bool) -> None:
        self.program = Program(policy)
        self.generator = np.zeros(1, np.uint64)
        self._greedy = greedy
        self._layout = policy.actions
        self._components = describe_components(policy.actions)
        self._leaves: list[Any] = list(spaces.leaves(policy.observation_space))
        self._first_options = [getattr(leaf, "start", np.zeros(())) for leaf in self._leaves]
        self._counts_from_zero = not any(first.any() for first in self._first_options)
        self._pack_weights = Compiled(self.program.pack_weights, "graph")
        self._resize(0)

    def copy_weights(self) -> None:
        (self._weights,) = self._pack_weights()
        self._log_stds = self._weights[self.program.log_stds]

    def __call__(
        self, observations: Nest, state: np.ndarray, starts: np.ndarray, masks: np.ndarray | None
    ) -> Decision:
        size = len(starts)
        if size != len(self._memory):
            self._resize(size)
        given = [observations] if type(observations) is np.ndarray else spaces.flatten(observations)
        if not self._counts_from_zero:  # before float32 can round a large first option
            given = [leaf - first for leaf, first in zip(given, self._first_options, strict=True)]
        for own, leaf in zip(self._observations, given, strict=True):
            own[...] = leaf
        if state.size:
            self._state[...] = state
            self._state[starts] = 0
        self._masks[...] = True if masks is None else masks

        forward(self.program.operations, self._weights, self._memory)
        results = np.empty((3, size, len(self._components)))
        draw(
            self._components,
            self._logits,
            self._masks,
            self._log_stds,
            self._greedy,
            self.generator,
            results,
        )

        samples, actions = [], []
        for leaf, shape, is_rounded in self._action_leaves:
            samples.append(results[0, :, leaf.components].reshape(shape))
            chosen = results[1, :, leaf.components].reshape(shape)
            actions.append((chosen.round() if is_rounded else chosen).astype(leaf.space.dtype))
        state = self._state.copy() if state.size else state
        return Decision(self._layout.nest(actions), samples, results[2], self._values.copy(), state)

    def _resize(self, size: int) -> None:
        """Makes the memory for a batch, and the views of it that each step fills or reads."""
        program = self.program
        self._memory = memory = np.zeros((size, program.width), np.float32)
        self._observations = [
            memory[:, span.columns].reshape(size, *leaf.shape, copy=False)
            for span, leaf in zip(program.observations, self._leaves, strict=True)
        ]
        self._state = memory[:, program.state.columns]
        self._logits = memory[:, program.logits.columns]
        self._values = memory[:, program.value.start]
        self._masks = np.ones((size, self._layout.num_logits), bool)
        self._action_leaves = [
            (leaf, (size, *leaf.space.shape), leaf.is_continuous and leaf.space.dtype.kind != "f")
            for leaf in self._layout.leaves
        ]
