"""Defines the interface of an algorithm."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from a3c import plugins
from a3c.actions import Exploration
from a3c.config.schedules import Counters
from a3c.config.trainer import ActorCriticSettings, TrainerSettings
from a3c.errors import InputError
from a3c.lazy import keras, tf
from a3c.replay.buffer import ReplayBuffer
from a3c.rollout import ExperienceSource, Rollout, RolloutContext
from a3c.spaces import Nest, unstack

if TYPE_CHECKING:
    from a3c.networks.policy import Policy
    from a3c.networks.weights import Weights

Batch = dict[str, Nest]
Metrics = dict[str, "tf.Tensor"]
Update = Callable[[Batch], dict[str, Any]]


def update_each(update: Update, batches: Batch) -> list[dict[str, Any]]:
    """Makes an update from each of several batches in turn, much faster than a loop would.

    Up to `trainer.updates_per_exchange` of them are one compiled call, and reach the shared
    parameters together. Schedules have the same values throughout such a call.

    Args:
        update: As `Algorithm.learn` takes it. A function that wraps it is called for each batch.
        batches: A batch whose arrays all have a further first axis, of the K updates.

    Returns:
        What `update` would have returned for each.
    """
    if at_once := getattr(update, "each", None):
        return at_once(batches)
    return [update(batch) for batch in unstack(batches)]


@dataclass(frozen=True)
class VariableGroup:
    """Holds trainable variables that follow one of the losses.

    Attributes:
        variables: The policy's or `own_weights`. Each trainable one is in exactly one group.
        learning_rate: The name of a schedule among the algorithm's settings.
        max_gradient_norm: The limit on this group's gradient, or None for no clipping.
        period: The group moves only in every `period`-th update of the run. In the others its
            gradient is dropped, and its optimizer's state stands still.
    """

    variables: Sequence[keras.Variable]
    _: KW_ONLY
    learning_rate: str = "learning_rate"
    max_gradient_norm: float | None = None
    period: int = 1

    def __post_init__(self) -> None:
        if not (isinstance(self.period, Integral) and self.period >= 1):
            raise InputError("a variable group needs a period that is a whole number of 1 or more")


@dataclass(frozen=True)
class TargetCopy:
    """Has one layer's weights follow another's. They start equal, and both are checkpointed.

    Attributes:
        source: A built layer, whose weights are the policy's or `own_weights`.
        copy: A built layer of the same structure, which is not in `own_weights`.
        period: The copy moves in every `period`-th update of the run, after the source has.
        share: How far it moves to the source: 1 for a hard update, less for Polyak averaging.
    """

    source: keras.layers.Layer
    copy: keras.layers.Layer
    _: KW_ONLY
    period: int = 1
    share: float = 1.0

    def __post_init__(self) -> None:
        if not (self.period >= 1 and 0 < self.share <= 1):
            raise InputError("a target copy needs a period of 1 or more, and a share from 0 to 1")
        shapes = [[weight.shape for weight in layer.weights] for layer in (self.source, self.copy)]
        if shapes[0] != shapes[1] or not shapes[0] or self.source is self.copy:
            raise InputError(
                "a target copy needs two layers with weights of the same shapes. Call each once, "
                "so that Keras makes them"
            )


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
    """Turns rollouts into batches (`learn`), and a batch into a loss (`loss`).

    Args:
        policy: The network to train.
        settings: The checked `trainer` section, an instance of `Settings`.

    Attributes:
        Settings: The class of its `trainer` section, a subclass of `TrainerSettings`.
        needed_network: The name of a built-in network that `policy` must be or extend, or None.
        uses_values: Whether it reads a rollout's `values` and `next_values`, or they may be 0.
        saved_replay: A buffer that each worker saves and a resumed run restores, or None.
        rng: A seeded NumPy generator, for shuffling and sampling.
        run_counters: The run's `global_step`, `updates` and `training_secs`.
        schedule_values: Each schedule's current value, by key.
        notes: Metrics of its own, by name, which are logged with the next update's.
    """

    Settings: type[TrainerSettings] = ActorCriticSettings
    needed_network: str | None = None
    uses_values = True
    saved_replay: ReplayBuffer | None = None
    own_counters: tuple[SharedCounter, ...] = ()
    extra_shapes: dict[str, tuple[int, ...]] = {}  # of one step of the `extras` that actors send

    def __init__(self, policy: Policy, settings: TrainerSettings) -> None:
        name = self.needed_network
        if name and not isinstance(policy, plugins.resolve(plugins.NETWORKS[name].reference)):
            raise InputError(f"{type(self).__name__} needs policy.network to be {name}")
        self.policy = policy
        self.settings = settings
        self.rng = np.random.default_rng(np.random.randint(2**31))  # the worker has seeded that
        self.notes: dict[str, float] = {}
        self.set_progress(Counters(), {name: s.start for name, s in settings.schedules().items()})

    def set_progress(self, counters: Counters, scheduled: dict[str, float]) -> None:
        """Receives the run's progress, with each new set of weights.

        Args:
            counters: The new `run_counters`.
            scheduled: The new `schedule_values`.
        """
        self.run_counters, self.schedule_values = counters, scheduled

    def learn(self, rollout: Rollout, update: Update) -> None:
        """Makes any number of updates from a rollout, including none.

        Args:
            rollout: The newest steps.
            update: Takes a batch, a dict of NumPy arrays. Applies the gradient of `loss` to the
                shared parameters, loads the fresh ones, and returns the metrics. A batch weighs
                as much as its "valid" has true entries, and with none causes no update.
                Synchronous workers all get the weighted mean of their scalar metrics. For
                several batches, see `update_each`.
        """
        raise NotImplementedError

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[tf.Tensor | Metrics, Metrics]:
        """Computes the loss. It is traced without AutoGraph.

        Args:
            batch: What `learn` gave to `update`, as tensors.
            scheduled: Each schedule's current value, by key.

        Returns:
            A scalar loss, or a dict with one for each variable group; and the metrics, by name.
            A metric that is not a scalar is not logged, but `update` returns it.
        """
        raise NotImplementedError

    def take_demonstrations(self, demonstrations: Rollout) -> None:
        """Receives `trainer.demonstrations` before training, if it is to keep learning from them.

        Args:
            demonstrations: All the episodes, end to end in one environment.
        """

    def own_weights(self) -> list[keras.Variable]:
        """Lists the variables beyond the policy's to share, checkpoint and warm start.

        Trainable variables follow the gradient. For the others, whatever a worker has changed is
        added to the shared value with its next update.
        """
        return []

    def uninherited_weights(self) -> list[keras.Variable]:
        """Lists the shared variables that a warm start does not take from the earlier run."""
        return [counter.variable for counter in self.own_counters]

    def variable_groups(self) -> dict[str, VariableGroup]:
        """Returns the variables that each loss trains, by the losses' names."""
        variables = [v for v in (*self.policy.weights, *self.own_weights()) if v.trainable]
        return {"all": VariableGroup(variables, max_gradient_norm=self.settings.max_gradient_norm)}

    def target_copies(self) -> list[TargetCopy]:
        """Lists the copies that follow the run's updates, and are checkpointed."""
        return []

    def choose_exploration(self, scheduled: dict[str, float], num_envs: int) -> Exploration:
        """Says how a worker or an actor acts in its next rollout. By default, it samples.

        Args:
            scheduled: Each schedule's current value, by key.
            num_envs: The environments that it plays.
        """
        return Exploration()

    def experience(self, context: RolloutContext) -> ExperienceSource:
        """Returns the source of a worker's or an actor's rollouts.

        Args:
            context: What its task offers: a seed, environments, or the pool of actors' rollouts.
        """
        from a3c.acting.compiled_runner import CompiledRunner, can_play
        from a3c.acting.runner import Runner
        from a3c.acting.selector import ActionSelector

        if context.pool:
            return context.pool
        env, length = context.env(), self.settings.rollout_length
        selector = ActionSelector(
            self.policy,
            seed=context.seed,
            compilation=self.settings.compile,
            needs_values=self.uses_values,
            explore=lambda: self.choose_exploration(self.schedule_values, env.num_envs),
            noise_steps=self.settings.noise_steps,
        )
        if can_play(selector, env.num_envs) and (compiled := context.compiled_env()):
            return CompiledRunner(compiled, selector, length, context)
        return Runner(env, selector, length, context)


def build_algorithm(policy: Policy, settings: TrainerSettings) -> Algorithm:
    choice = plugins.ALGORITHMS.get(settings.algorithm, settings.algorithm)
    return plugins.instantiate(
        "trainer.algorithm", choice, Algorithm, policy, settings, **settings.kwargs
    )


def shared_weights(algorithm: Algorithm) -> Weights:
    from a3c.networks.weights import name_weights

    own = [*(counter.variable for counter in algorithm.own_counters), *algorithm.own_weights()]
    return name_weights(algorithm.policy.weights, "policy") | name_weights(own, "algorithm")
