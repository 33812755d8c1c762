"""Implements twin delayed DDPG (Fujimoto et al. 2018, arXiv:1802.09477)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from a3c.actions import Exploration
from a3c.algorithms.base import Batch, Metrics, TargetCopy, VariableGroup
from a3c.algorithms.off_policy import OffPolicyAlgorithm, ReplaySettings, Share, UpdateRatio
from a3c.config.limits import Repeats, Thousands
from a3c.config.schedules import Schedule
from a3c.config.schema import Needs, NonNegative, Positive
from a3c.lazy import tf
from a3c.networks.distributions import joined, masked
from a3c.spaces import Nest

if TYPE_CHECKING:
    from a3c.networks.soft_actor_critic import SoftActorCritic

_SMOOTHED = Needs("target_noise is above 0", lambda c: c.trainer.target_noise)


class TD3Settings(ReplaySettings):
    """Holds the settings of TD3."""

    TAKES_DISCRETE_ACTIONS = False
    POLICY_DEFAULTS = {
        "network": "soft_actor_critic",
        "hidden_sizes": [128, 128],
        "activation": "relu",
        "initial_std": 0.1,  # for an agent that is asked to sample. Training does not use it
    }

    rollout_length: Repeats = 2
    updates_per_step: UpdateRatio = 0.5

    actor_learning_rate: Schedule = Schedule(start=1e-3)
    """The actor's step size; `learning_rate` is the critics'."""
    actor_period: Thousands = 2
    """Updates of the critics for each move of the actor and the targets."""
    exploration_noise: Schedule = Schedule(start=0.1)
    """Deviation of the noise on actions in training, whose bounds count as ±1."""
    target_noise: NonNegative = 0.2
    """Deviation of the noise on the target actor's actions."""
    target_noise_limit: Annotated[Positive, _SMOOTHED] = 0.5
    """Largest size of that noise."""
    target_share: Share = 0.02
    """How far a target network moves to the trained one; `1` copies it."""


class TD3(OffPolicyAlgorithm):
    """Learns two critics from replay and, less often, a deterministic actor that follows the first.

    A batch is one of `ReplayBuffer.sample`. The losses are "critic" and "actor".

    Args:
        policy: A `soft_actor_critic` network, whose standard deviations are not trained.
        settings: The checked `trainer` section.

    Attributes:
        target: The slowly following copy of the policy, with its actor and critics.
    """

    Settings = TD3Settings
    settings: TD3Settings
    policy: SoftActorCritic
    needed_network = "soft_actor_critic"

    def __init__(self, policy: SoftActorCritic, settings: TD3Settings) -> None:
        super().__init__(policy, settings)
        self.target = policy.clone()
        self._noise = tf.random.Generator.from_seed(self.rng.integers(2**31))

    def variable_groups(self) -> dict[str, VariableGroup]:
        policy, limit = self.policy, self.settings.max_gradient_norm
        return {
            "critic": VariableGroup(policy.critics.trainable_weights, max_gradient_norm=limit),
            "actor": VariableGroup(
                policy.actor_weights,
                learning_rate="actor_learning_rate",
                max_gradient_norm=limit,
                period=self.settings.actor_period,
            ),
        }

    def target_copies(self) -> list[TargetCopy]:
        period, share = self.settings.actor_period, self.settings.target_share
        return [TargetCopy(self.policy, self.target, period=period, share=share)]

    def choose_exploration(self, scheduled: dict[str, float], num_envs: int) -> Exploration:
        epsilon = 0 if self.run_counters.updates else self.settings.limit_epsilon(1)
        return Exploration(greedy=True, epsilon=epsilon, noise=scheduled["exploration_noise"])

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[Metrics, Metrics]:
        settings, critics, target_critics = self.settings, self.policy.critics, self.target.critics
        observations, following = (
            self.policy.normalizer.standardize(batch[key])
            for key in ("observations", "next_observations")
        )

        actions, limit = _act(self.target, following), settings.target_noise_limit
        noise = self._noise.normal(actions.shape, stddev=settings.target_noise)
        actions = tf.clip_by_value(actions + tf.clip_by_value(noise, -limit, limit), -1.0, 1.0)
        actions = masked(actions, batch["next_masks"])
        next_values = tf.reduce_min(target_critics(target_critics.encode(following), actions), 0)
        targets = tf.stop_gradient(batch["rewards"] + batch["discounts"] * next_values)

        actions = masked(_act(self.policy, observations), batch["masks"])
        taken = masked(joined(batch["actions"]), batch["masks"])
        if (used := batch.get("used")) is not None:
            # Any value would have led to the same step, so the critics see random ones.
            anything = masked(self._noise.uniform(actions.shape, -1.0, 1.0), batch["masks"])
            taken = tf.where(used, taken, anything)
            actions = tf.where(used, actions, tf.stop_gradient(actions))
        features = critics.encode(observations)
        values = critics(features, taken)
        losses = {
            "critic": tf.reduce_mean(tf.square(values - targets)),
            "actor": -tf.reduce_mean(critics(features, actions)[0]),
        }
        return losses, {"q_value": tf.reduce_mean(values)}


def _act(policy: SoftActorCritic, observations: Nest) -> tf.Tensor:
    """Returns the [N, num_components] actions for [N, ...] standardised observations."""
    return tf.tanh(policy.actor(observations)[:, : policy.num_logits])
