"""Defines the interface of an algorithm."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from a3c import plugins
from a3c.acting.compiled_runner import CompiledRunner, can_play
from a3c.acting.runner import Runner
from a3c.acting.selector import ActionSelector
from a3c.algorithms.replay import ReplayMemory
from a3c.config.trainer import ALGORITHMS, TrainerSettings
from a3c.networks.policy import Policy
from a3c.networks.weights import Weights, name_weights
from a3c.rollout import ExperienceSource, Rollout, RolloutContext
from a3c.spaces import Nest

Batch = dict[str, Nest]
Metrics = dict[str, tf.Tensor]
Update = Callable[[Batch], dict[str, float]]


class SharedCounter:
    """Counts over all workers and resumptions. It is logged, and a budget can limit it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.variable = keras.Variable(0.0, trainable=False, name=name)
        self.unsent = 0  # what this worker has counted since its last update

    @property
    def value(self) -> int:
        return int(self.variable.numpy()) + self.unsent

    def flush(self) -> None:
        """Moves the unsent count into the variable, whose change the next update shares."""
        if self.unsent:
            self.variable.assign_add(self.unsent)
            self.unsent = 0


class Algorithm:
    """Turns rollouts into batches (`learn`), and a batch into a loss (`loss`)."""

    Settings: type[TrainerSettings] = TrainerSettings  # the keys that its `trainer` section has
    counters: tuple[SharedCounter, ...] = ()
    saved_replay: ReplayMemory | None = None  # which each worker keeps for a resumption
    extra_shapes: dict[str, tuple[int, ...]] = {}  # of one step of the `extras` that actors send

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
        """Returns the loss and scalar metrics. `scheduled` has each schedule's current value."""
        raise NotImplementedError

    def own_weights(self) -> list[keras.Variable]:
        """Lists the variables beyond the policy's that are to be shared and checkpointed.

        Trainable variables follow the gradient. For the others, whatever a worker has changed
        since the last update is added to the shared value.
        """
        return []

    def experience(self, context: RolloutContext) -> ExperienceSource:
        """Returns the source of this worker's or actor's rollouts."""
        if context.pool:
            return context.pool
        selector = ActionSelector(self.policy, seed=context.seed, compilation=self.settings.compile)
        env, length = context.env(), self.settings.rollout_length
        if can_play(selector, env.num_envs) and (compiled := context.compiled_env()):
            return CompiledRunner(compiled, selector, length, context)
        return Runner(env, selector, length, context)


def build_algorithm(policy: Policy, settings: TrainerSettings) -> Algorithm:
    built_in = ALGORITHMS.get(settings.algorithm)
    choice = built_in.reference if built_in else settings.algorithm
    return plugins.instantiate(
        "trainer.algorithm", choice, Algorithm, policy, settings, **settings.kwargs
    )


def shared_weights(algorithm: Algorithm) -> Weights:
    own = [*(counter.variable for counter in algorithm.counters), *algorithm.own_weights()]
    return name_weights(algorithm.policy.weights, "policy") | name_weights(own, "algorithm")
