"""Implements UNREAL's auxiliary tasks (Jaderberg et al. 2016, arXiv:1611.05397)."""

import keras
import numpy as np
import tensorflow as tf
from logbook import Logger

from a3c import spaces
from a3c.algorithms.base import Batch, Metrics
from a3c.algorithms.losses import valid_mean
from a3c.algorithms.returns import replayed_returns
from a3c.config.trainer import A3CSettings
from a3c.errors import InputError
from a3c.networks.auxiliary import CellGrid, PixelControlHead, RewardHead
from a3c.networks.distributions import ActionDistribution, Categorical
from a3c.networks.policy import Policy, PolicyOutput
from a3c.replay.buffer import ReplayBuffer
from a3c.rollout import Rollout

log = Logger(__name__)

_HISTORY = 3  # observations that a reward is predicted from
_REPLAYED = (
    *("observations", "starts", "states", "actions", "masks", "used"),
    *("rewards", "terminated", "truncated", "valid"),
)


class AuxiliaryTasks:
    """Replays steps for the losses of value replay, pixel control and reward prediction."""

    def __init__(self, policy: Policy, settings: A3CSettings) -> None:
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
