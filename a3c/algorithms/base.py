"""The interface of an algorithm."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from gymnasium.vector import VectorEnv

from a3c import plugins
from a3c.acting.runner import Runner
from a3c.acting.selector import ActionSelector
from a3c.config.trainer import ALGORITHMS, TrainerSettings
from a3c.networks.policy import Policy
from a3c.networks.weights import Weights, name_weights
from a3c.rollout import ExperienceSource, Rollout
from a3c.spaces import Nest
from a3c.stopwatch import Stopwatch

Batch = dict[str, Nest]
Metrics = dict[str, tf.Tensor]
Update = Callable[[Batch], dict[str, float]]


class RolloutContext(NamedTuple):
    """What a worker or an actor gives its experience source."""

    name: str  # for errors
    seed: int
    selector: ActionSelector
    stopwatch: Stopwatch
    should_stop: Callable[[], bool]


class Algorithm:
    """Turns rollouts into batches (`learn`), and a batch into a loss (`loss`)."""

    Settings: type[TrainerSettings] = TrainerSettings  # the keys that its `trainer` section has

    def __init__(self, policy: Policy, settings: TrainerSettings) -> None:
        self.policy = policy
        self.settings = settings
        self.rng = np.random.default_rng(np.random.randint(2**31))  # the worker has seeded that
        self.notes: dict[str, float] = {}  # metrics of its own, logged with the next update's

    def learn(self, rollout: Rollout, update: Update) -> None:
        """Calls `update(batch)` any number of times, with NumPy arrays.

        Each call applies the gradient of `loss` to the shared parameters, loads the fresh ones
        and returns the batch's metrics. Synchronous workers all get the mean of theirs, in which,
        as in the gradient, a batch weighs as much as its "valid" has true entries.
        """
        raise NotImplementedError

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[tf.Tensor, Metrics]:
        """The loss and scalar metrics. `scheduled` has each schedule's current value, by name."""
        raise NotImplementedError

    def own_weights(self) -> list[keras.Variable]:
        """State beyond the policy's, to be shared and checkpointed with it.

        Trainable variables follow the gradient. For the others, whatever a worker has changed
        since the last update is added to the shared value.
        """
        return []

    def experience(self, env: VectorEnv, context: RolloutContext) -> ExperienceSource:
        """Where its rollouts come from, in a worker or an actor."""
        return Runner(env, length=self.settings.rollout_length, **context._asdict())

    def extra_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of one step of each float32 array in its rollouts' `extras`, which actors then send."""
        return {}

    def lead(self, build_env: Callable[[], VectorEnv]) -> None:
        """Called on the chief alone, before training, for what a cluster is to do only once."""

    def games_played(self) -> int:
        """Over the whole run, if it counts them."""
        return 0

    def save_memory(self, path: Path) -> None:
        """What only this worker has, such as a replay buffer."""

    def restore_memory(self, path: Path) -> None:
        """On resuming. The file may not exist."""


def build_algorithm(policy: Policy, settings: TrainerSettings) -> Algorithm:
    built_in = ALGORITHMS.get(settings.algorithm)
    choice = built_in.reference if built_in else settings.algorithm
    return plugins.instantiate(
        "trainer.algorithm", choice, Algorithm, policy, settings, **settings.kwargs
    )


def shared_weights(algorithm: Algorithm) -> Weights:
    return name_weights(algorithm.policy.weights, "policy") | name_weights(
        algorithm.own_weights(), "algorithm"
    )
