"""Implements asynchronous advantage actor-critic (Mnih et al. 2016, arXiv:1602.01783).

It may add UNREAL's auxiliary tasks (Jaderberg et al. 2016, arXiv:1611.05397).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pydantic
from logbook import Logger

from a3c import spaces
from a3c.algorithms.actor_critic import combine, score_actions, steps_of, targets_of, valid_mean
from a3c.algorithms.base import Algorithm, Batch, Metrics, Update
from a3c.algorithms.returns import replayed_returns
from a3c.config.limits import ReplaySteps, Thousands
from a3c.config.schedules import Schedule
from a3c.config.schema import Fraction, Needs, NonNegative
from a3c.config.trainer import ActorCriticSettings
from a3c.errors import InputError
from a3c.lazy import keras, tf
from a3c.networks.distributions import ActionDistribution, Categorical
from a3c.replay.buffer import ReplayBuffer
from a3c.rollout import Rollout

if TYPE_CHECKING:
    from a3c.networks.policy import Policy, PolicyOutput

log = Logger(__name__)

_HISTORY = 3  # observations that a reward is predicted from
_REPLAYED = (
    *("observations", "starts", "states", "actions", "masks", "used"),
    *("rewards", "terminated", "truncated", "valid"),
)
_PIXELS = Needs("pixel_control_weight is above 0", lambda c: c.trainer.pixel_control_weight)
_UNREAL = Needs("one of UNREAL's tasks has a weight", lambda c: c.trainer.uses_replay)


class A3CSettings(ActorCriticSettings):
    """Holds the settings of A3C, with those of UNREAL's auxiliary tasks."""

    TAKES_STALE_ROLLOUTS = False

    pixel_control_weight: NonNegative = 0
    """Weight of [UNREAL](a3c.md#unreal)'s pixel control in the loss."""
    pixel_control_cells: Annotated[Thousands, _PIXELS] = 10
    """Cells along each side of pixel control's grid."""
    pixel_control_discount: Annotated[Fraction, _PIXELS] = 0.9
    """Discount factor of changes in the pixels."""
    reward_prediction_weight: NonNegative = 0
    """Weight of UNREAL's reward prediction in the loss."""
    value_replay_weight: NonNegative = 0
    """Weight of UNREAL's value replay in the loss."""
    replay_steps: Annotated[ReplaySteps, _UNREAL] = 2000
    """Latest steps of each environment that UNREAL replays."""
    save_replay: Annotated[bool, _UNREAL] = False
    """Save each worker's replay buffer, for a resumed run."""

    @property
    def uses_replay(self) -> bool:
        weights = self.pixel_control_weight, self.reward_prediction_weight, self.value_replay_weight
        return any(weights)

    @property
    def is_plain_actor_critic(self) -> bool:
        return super().is_plain_actor_critic and not self.uses_replay

    def replay_capacity(self, num_envs: int) -> int:
        return self.replay_steps * num_envs if self.uses_replay else 0

    def defaults_for_vectors(self, has_budget: bool, is_continuous: bool) -> dict[str, Any]:
        if self.algorithm != "a3c":  # they were not tuned for a subclass's loss
            return {}
        # At a constant rate, A3C often loses a task that it has solved.
        defaults: dict[str, Any] = {"normalize_returns": True}
        if has_budget:
            defaults["learning_rate"] = Schedule(start=3e-3 if is_continuous else 1e-3, end=0)
            defaults["entropy_weight"] = Schedule(start=0.003, end=0)
        if is_continuous:  # a Gaussian needs more updates, and its gradients are small
            defaults |= {"rollout_length": 5, "discount": 0.97, "optimizer_epsilon": 1e-8}
            defaults["entropy_weight"] = Schedule(start=0)
        return defaults

    @pydantic.model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.uses_replay and not 3 <= self.rollout_length <= self.replay_steps:
            raise ValueError("UNREAL's tasks need a rollout_length from 3 to replay_steps")
        return self


class A3C(Algorithm):
    """Takes one gradient from each rollout, at the weights that acted.

    A batch has `[T, B, ...]` "observations", "starts", "masks", "actions", "used" and "valid" as a
    `Rollout` does, a `[B, S]` "initial_state", and `[T, B]` "advantages" and "returns".

    Args:
        policy: The network to train.
        settings: The checked `trainer` section.
    """

    Settings = A3CSettings
    settings: A3CSettings

    def __init__(self, policy: Policy, settings: A3CSettings) -> None:
        super().__init__(policy, settings)
        self._unreal = AuxiliaryTasks(policy, settings) if settings.uses_replay else None
        if self._unreal and settings.save_replay:
            self.saved_replay = self._unreal.replay

    def learn(self, rollout: Rollout, update: Update) -> None:
        batch = steps_of(rollout) | targets_of(rollout, self.settings)
        if self._unreal:
            batch["replay"] = self._unreal.remember_and_sample(rollout, self.rng)
        update(batch)

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[tf.Tensor, Metrics]:
        output = self.policy(
            batch["observations"], batch["initial_state"], batch["starts"], training=True
        )
        log_probs, entropies = score_actions(self.policy, output.logits, batch)
        loss, metrics = combine(
            -valid_mean(log_probs * batch["advantages"], batch["valid"]),
            valid_mean(tf.square(output.values - batch["returns"]), batch["valid"]),
            entropies,
            value_weight=self.settings.value_weight,
            entropy_weight=scheduled["entropy_weight"],
        )
        if not self._unreal:
            return loss, metrics
        auxiliary_loss, auxiliary_metrics = self._unreal.loss(batch["replay"])
        return loss + auxiliary_loss, metrics | auxiliary_metrics

    def own_weights(self) -> list[keras.Variable]:
        return self._unreal.weights if self._unreal else []


class AuxiliaryTasks:
    """Replays steps for the losses of value replay, pixel control and reward prediction."""

    def __init__(self, policy: Policy, settings: A3CSettings) -> None:
        from a3c.networks.auxiliary import CellGrid, PixelControlHead, RewardHead

        self._policy = policy
        self._settings = settings
        self.replay = ReplayBuffer(settings.replay_steps, per_environment=True)
        self.weights: list[keras.Variable] = []

        blank = spaces.zeros(policy.observation_space, _HISTORY, 2)
        blank = tf.nest.map_structure(tf.constant, blank)
        if settings.pixel_control_weight:
            state, starts = tf.constant(policy.initial_state(2)), tf.ones([_HISTORY, 2], tf.bool)
            features = policy(blank, state, starts).features
            if features is None:
                raise InputError("pixel control needs the policy's output to have `features`")
            self._grid = CellGrid(policy.observation_space, settings.pixel_control_cells)
            self._control_head = PixelControlHead(self._grid.shape, policy.actions.num_logits)
            self._control_head(features)
            self.weights += self._control_head.weights
        if settings.reward_prediction_weight:
            self._reward_head = RewardHead()
            self._reward_head(policy.encode(blank))
            self.weights += self._reward_head.weights

    def remember_and_sample(self, rollout: Rollout, rng: np.random.Generator) -> Batch:
        is_first = not self.replay
        self.replay.add(rollout)
        if is_first:
            log.notice(
                "A worker's replay memory is {:,.1f} MB: {:,} steps of {} environments",
                self.replay.steps.nbytes / 1e6,
                self._settings.replay_steps,
                rollout.valid.shape[1],
            )

        length, num_envs = rollout.valid.shape
        sample = {}
        if self._settings.pixel_control_weight or self._settings.value_replay_weight:
            first = rng.integers(len(self.replay.steps) - length + 1, size=num_envs)
            times = first + np.arange(length)[:, np.newaxis]
            sample["sequences"] = self.replay.read(_REPLAYED, times, np.arange(num_envs))
        if self._settings.reward_prediction_weight:
            sample["histories"] = sample_histories(self.replay, num_envs, rng)
        return sample

    def loss(self, sample: Batch) -> tuple[tf.Tensor, Metrics]:
        settings, terms = self._settings, {}
        if steps := sample.get("sequences"):
            output = self._policy(
                steps["observations"], steps["states"][0], steps["starts"], training=True
            )
            if weight := settings.value_replay_weight:
                terms["value_replay_loss"] = weight, self._value_replay(output, steps)
            if weight := settings.pixel_control_weight:
                terms["pixel_control_loss"] = weight, self._pixel_control(output, steps)
        if weight := settings.reward_prediction_weight:
            terms["reward_prediction_loss"] = weight, self._reward_prediction(sample["histories"])
        total = tf.add_n([weight * term for weight, term in terms.values()])
        return total, {name: term for name, (_, term) in terms.items()}

    def _value_replay(self, output: PolicyOutput, steps: Batch) -> tf.Tensor:
        returns, known = replayed_returns(
            steps["rewards"],
            output.values,
            steps["terminated"],
            steps["truncated"],
            discount=self._settings.discount,
        )
        return valid_mean(tf.square(output.values - returns), steps["valid"] & known)

    def _pixel_control(self, output: PolicyOutput, steps: Batch) -> tf.Tensor:
        """Returns the loss of n-step Q-learning of how much each cell will change."""
        best_values, preferences = self._control_head(output.features)  # [cells, T, B, ...]
        # Duelling: Q is the best action's value, less what the action taken falls short by. As a
        # difference of log-probabilities, that shortfall is defined for any space and any mask.
        layout = self._policy.actions
        log_std = tf.zeros(layout.num_components)
        ranking = ActionDistribution(layout, preferences, steps["masks"], log_std)
        taken, best = (
            ranking.log_prob(actions, steps["used"])
            for actions in (steps["actions"], ranking.mode())
        )
        q_values = best_values + taken - best

        changes = self._grid.changes(self._policy.normalizer.standardize(steps["observations"]))
        returns, known = replayed_returns(
            tf.where(steps["terminated"][..., tf.newaxis], 0.0, changes),
            tf.transpose(best_values, [1, 2, 0]),
            steps["terminated"][..., tf.newaxis],
            steps["truncated"][..., tf.newaxis],
            discount=self._settings.pixel_control_discount,
        )
        errors = tf.reduce_sum(tf.square(tf.transpose(q_values, [1, 2, 0]) - returns), axis=-1)
        return valid_mean(errors, steps["valid"] & known[..., 0])

    def _reward_prediction(self, histories: Batch) -> tf.Tensor:
        observations = self._policy.normalizer.standardize(histories["observations"])
        logits = self._reward_head(self._policy.encode(observations))
        return -valid_mean(Categorical(logits).log_prob(histories["signs"] + 1), histories["valid"])


def sample_histories(memory: ReplayBuffer, count: int, rng: np.random.Generator) -> Batch:
    """Samples three successive observations and the next reward's sign. Half are rewarded.

    The three are always from one episode.
    """
    ages, every_env = np.arange(len(memory.steps))[:, np.newaxis], np.arange(memory.steps.width)
    held = memory.read(["starts", "valid", "rewards"], ages, every_env)
    is_whole = held["valid"][2:] & ~held["starts"][2:] & ~held["starts"][1:-1]
    signs = np.sign(held["rewards"][2:]).astype(np.int32)
    groups = [np.flatnonzero(is_whole & wanted) for wanted in (signs == 0, signs != 0)]
    groups = [group for group in groups if group.size] or [np.zeros(1, int)]
    chosen = np.where(
        rng.random(count) < 0.5, rng.choice(groups[0], count), rng.choice(groups[-1], count)
    )
    first, envs = np.unravel_index(chosen, signs.shape)
    histories = memory.read(["observations"], first + np.arange(_HISTORY)[:, np.newaxis], envs)
    return histories | {"signs": signs[first, envs], "valid": is_whole[first, envs]}
