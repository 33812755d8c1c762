"""Implements Gumbel AlphaZero (Danihelka et al. 2022), with or without self-competition."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pydantic
from logbook import Logger

from a3c.algorithms.base import Algorithm, Batch, Metrics, SharedCounter, Update
from a3c.config.limits import MOST_REPEATS, Repeats, ReplaySteps
from a3c.config.schedules import Schedule
from a3c.config.schema import Count, Fraction, Needs, NonNegative, Positive
from a3c.config.settings import Compilation
from a3c.lazy import keras, tf
from a3c.networks.distributions import Categorical
from a3c.replay.buffer import ReplayBuffer
from a3c.rollout import ExperienceSource, Rollout, RolloutContext
from a3c.search.problem import Problem, problem_of
from a3c.search.settings import SearchSettings

if TYPE_CHECKING:
    from a3c.networks.attention import AttentionPolicy

log = Logger(__name__)

_OWN, _RIVAL = "own/", "rival/"
_UNUSED = Needs("the algorithm is other than gaz", lambda _: False)


class GAZSettings(SearchSettings):
    """Holds the settings of Gumbel AlphaZero and self-competition."""

    REPLAYS = True
    POLICY_DEFAULTS = {"network": "attention"}

    value_weight: NonNegative = 1
    learning_rate: Schedule = Schedule(start=1e-3)
    max_gradient_norm: Positive | None = 1
    compile: Compilation = "graph"  # XLA is no faster here, and takes seconds for each width

    rollout_length: Annotated[Repeats, _UNUSED] = 20
    discount: Annotated[Fraction, _UNUSED] = 0.99
    gae_lambda: Annotated[Fraction, _UNUSED] = 0.95
    entropy_weight: Annotated[Schedule, _UNUSED] = Schedule(start=0.01)
    normalize_advantages: Annotated[bool, _UNUSED] = False
    normalize_returns: Annotated[bool, _UNUSED] = False

    batch_size: Repeats = 256
    """Steps sampled for each update."""
    updates_per_game: Annotated[Positive, pydantic.Field(le=MOST_REPEATS)] = 0.125
    """Gradients that a worker computes for each game that it gets."""
    replay_steps: ReplaySteps = 40_000
    """Steps that each worker's replay buffer holds."""
    min_replay_steps: Count = 2000
    """Steps in a worker's buffer before its first update."""
    save_replay: bool = False
    """Save each worker's replay buffer, for a resumed run."""
    augment: bool = True
    """Rotate and mirror sampled states at random, if they have `vectors`."""

    def schedules(self) -> dict[str, Schedule]:
        return {"learning_rate": self.learning_rate}

    @pydantic.model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.min_replay_steps > self.replay_steps:
            raise ValueError("min_replay_steps cannot exceed replay_steps")
        return self


class GAZ(Algorithm):
    """Trains the network to predict the search's policy and the game's result, from replay."""

    Settings = GAZSettings
    settings: GAZSettings
    policy: AttentionPolicy
    needed_network = "attention"

    def __init__(self, policy: AttentionPolicy, settings: GAZSettings) -> None:
        from a3c.search.champion import Champion

        super().__init__(policy, settings)
        self.champion = Champion(policy, settings) if settings.has_rival else None
        self._games = SharedCounter("games")
        self._memory = ReplayBuffer(settings.replay_steps)
        self._owed_updates = 0.0
        self._arena: Problem | None = None  # only the chief has one
        self._next_arena = 0

        self.own_counters = (self._games,)
        self.saved_replay = self._memory if settings.save_replay else None
        self.extra_shapes = {"policies": (policy.num_logits,), "targets": ()}
        if self.champion:
            space: Any = policy.observation_space
            self.extra_shapes |= {_RIVAL + key: part.shape for key, part in space.items()}
            self.extra_shapes["is_first"] = ()

    def own_weights(self) -> list[keras.Variable]:
        return self.champion.weights if self.champion else []

    def experience(self, context: RolloutContext) -> ExperienceSource:
        from a3c.search.source import SearchSource

        if self.champion and context.is_chief:
            self._arena = problem_of(context.env())
        return context.pool or SearchSource(self.policy, self.champion, self.settings, context)

    def learn(self, rollout: Rollout, update: Update) -> None:
        settings = self.settings
        steps = {_OWN + key: part for key, part in rollout.observations.items()}
        steps |= {name: rollout.extras[name] for name in self.extra_shapes}
        steps |= {"legal": rollout.masks, "valid": rollout.valid}
        self._memory.append(
            {name: array[rollout.valid][:, np.newaxis] for name, array in steps.items()}
        )
        self._games.unsent += len(rollout.episodes)
        if len(self._memory) < settings.min_replay_steps:
            if self._games.unsent == len(rollout.episodes):
                log.notice("Updates begin once {:,} moves are buffered", settings.min_replay_steps)
            return

        self._owed_updates += settings.updates_per_game * len(rollout.episodes)
        while self._owed_updates >= 1:
            self._owed_updates -= 1
            # Changes to the algorithm's own weights reach the servers with the next gradient.
            self._hold_arena_if_due()
            drawn = self.rng.integers(len(self._memory), size=settings.batch_size)
            batch = self._memory.steps.read(steps, drawn, np.array(0))
            update(self._augmented(batch) if settings.augment else batch)

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[tf.Tensor, Metrics]:
        logits, own = self.policy.assess(_side(batch, _OWN))
        values = -own[:, -1]
        if self.champion:
            rival = self.policy.assess(_side(batch, _RIVAL))[1]
            values = self.policy.compare(own, rival, batch["is_first"])
        prior, improved = Categorical(logits, batch["legal"]), batch["policies"]
        divergences = tf.math.xlogy(improved, improved) - improved * prior.log_probs
        policy_loss = tf.reduce_mean(tf.reduce_sum(divergences, axis=-1))
        value_loss = tf.reduce_mean(tf.square(values - batch["targets"]))
        entropy = tf.reduce_mean(prior.entropy())
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return policy_loss + self.settings.value_weight * value_loss, metrics

    def _hold_arena_if_due(self) -> None:
        if self.champion and self._arena and self._games.value >= self._next_arena:
            self.notes |= self.champion.challenge(self._arena)
            self._next_arena = self._games.value + self.settings.arena_games

    def _augmented(self, batch: Batch) -> Batch:
        """Rotates each state by a random angle, and mirrors half of them."""
        for key in batch.keys() & {_OWN + "vectors", _RIVAL + "vectors"}:
            vectors = batch[key].view(np.complex64)
            turns = np.exp(1j * self.rng.uniform(0, math.tau, len(vectors))).astype(np.complex64)
            vectors[::2] = vectors[::2].conj()
            vectors *= turns[:, np.newaxis, np.newaxis]
        return batch


def _side(batch: Batch, prefix: str) -> Batch:
    return {key.removeprefix(prefix): part for key, part in batch.items() if key.startswith(prefix)}
