"""Defines the interface of an algorithm."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from a3c import plugins
from a3c.acting.compiled_runner import CompiledRunner, can_play
from a3c.acting.runner import Runner
from a3c.acting.selector import ActionSelector
from a3c.actions import Exploration
from a3c.algorithms.declarations import TargetCopy, VariableGroup
from a3c.config.algorithm import CLASSES, TrainerSettings
from a3c.config.schedules import Counters
from a3c.config.trainer import ActorCriticSettings
from a3c.networks.policy import Policy
from a3c.networks.weights import Weights, name_weights
from a3c.replay.buffer import ReplayBuffer
from a3c.rollout import ExperienceSource, Rollout, RolloutContext
from a3c.spaces import Nest

Batch = dict[str, Nest]
Metrics = dict[str, tf.Tensor]
Update = Callable[[Batch], dict[str, Any]]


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

    Settings: type[TrainerSettings] = ActorCriticSettings  # the keys of its `trainer` section
    own_counters: tuple[SharedCounter, ...] = ()
    uses_values = True  # if not, a rollout's `values` and `next_values` may be left at 0
    saved_replay: ReplayBuffer | None = None  # which each worker keeps for a resumption
    extra_shapes: dict[str, tuple[int, ...]] = {}  # of one step of the `extras` that actors send

    def __init__(self, policy: Policy, settings: TrainerSettings) -> None:
        self.policy = policy
        self.settings = settings
        self.rng = np.random.default_rng(np.random.randint(2**31))  # the worker has seeded that
        self.notes: dict[str, float] = {}  # metrics of its own, logged with the next update's
        self.set_progress(Counters(), {name: s.start for name, s in settings.schedules().items()})

    def set_progress(self, counters: Counters, scheduled: dict[str, float]) -> None:
        """Receives the run's counters and the schedules' values, with each new set of weights."""
        self.run_counters, self.schedule_values = counters, scheduled

    def learn(self, rollout: Rollout, update: Update) -> None:
        """Calls `update(batch)` any number of times, with NumPy arrays.

        Each call applies the gradient of `loss` to the shared parameters, loads the fresh ones
        and returns the batch's metrics. Synchronous workers all get the mean of theirs, in which,
        as in the gradient, a batch weighs as much as its "valid" has true entries.
        """
        raise NotImplementedError

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[tf.Tensor | Metrics, Metrics]:
        """Returns the loss, or one for each variable group, and the metrics.

        `scheduled` has each schedule's current value. A metric that is not a scalar is not logged,
        and only returned by `update`.
        """
        raise NotImplementedError

    def own_weights(self) -> list[keras.Variable]:
        """Lists the variables beyond the policy's that are to be shared and checkpointed.

        Trainable variables follow the gradient. For the others, whatever a worker has changed
        since the last update is added to the shared value.
        """
        return []

    def uninherited_weights(self) -> list[keras.Variable]:
        """Lists the shared variables that a warm start does not take from the earlier run."""
        return [counter.variable for counter in self.own_counters]

    def variable_groups(self) -> dict[str, VariableGroup]:
        """Divides the trainable variables among the losses, by the losses' names."""
        variables = [v for v in (*self.policy.weights, *self.own_weights()) if v.trainable]
        return {"all": VariableGroup(variables, max_gradient_norm=self.settings.max_gradient_norm)}

    def target_copies(self) -> list[TargetCopy]:
        """Lists the copies that the parameter servers keep up to date, and checkpoint."""
        return []

    def choose_exploration(self, scheduled: dict[str, float], num_envs: int) -> Exploration:
        """Says how to act in the next rollout. By default, actions are sampled from the policy."""
        return Exploration()

    def experience(self, context: RolloutContext) -> ExperienceSource:
        """Returns the source of this worker's or actor's rollouts."""
        if context.pool:
            return context.pool
        env, length = context.env(), self.settings.rollout_length
        selector = ActionSelector(
            self.policy,
            seed=context.seed,
            compilation=self.settings.compile,
            needs_values=self.uses_values,
            explore=lambda: self.choose_exploration(self.schedule_values, env.num_envs),
        )
        if can_play(selector, env.num_envs) and (compiled := context.compiled_env()):
            return CompiledRunner(compiled, selector, length, context)
        return Runner(env, selector, length, context)


def build_algorithm(policy: Policy, settings: TrainerSettings) -> Algorithm:
    choice = CLASSES.get(settings.algorithm, settings.algorithm)
    return plugins.instantiate(
        "trainer.algorithm", choice, Algorithm, policy, settings, **settings.kwargs
    )


def shared_weights(algorithm: Algorithm) -> Weights:
    own = [*(counter.variable for counter in algorithm.own_counters), *algorithm.own_weights()]
    return name_weights(algorithm.policy.weights, "policy") | name_weights(own, "algorithm")
