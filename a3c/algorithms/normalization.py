"""What each rollout adds to the shared statistics, and its rewards in their scale."""

import dataclasses
from typing import NamedTuple

import numpy as np

from a3c.config.trainer import TrainerSettings
from a3c.networks.moments import LIMIT, Moments
from a3c.networks.policy import Policy
from a3c.networks.weights import Weights, name_weights
from a3c.rollout import Rollout


class RewardScaling(NamedTuple):
    """In a rollout's `extras["scaled"]`, for an algorithm that keeps rewards for later."""

    raw_rewards: np.ndarray
    divisor: np.ndarray

    def apply(self, raw_rewards: np.ndarray) -> np.ndarray:
        return np.clip(raw_rewards / self.divisor, -LIMIT, LIMIT)


class RunningReturns:
    """Each step's discounted sum of its episode's rewards so far, across consecutive rollouts."""

    def __init__(self, discount: float) -> None:
        self._discount = discount
        self._last = np.zeros(1)  # then one for each environment

    def __call__(self, rewards: np.ndarray, starts: np.ndarray) -> np.ndarray:
        carried = np.where(starts, 0.0, self._discount)
        returns = np.empty(rewards.shape)
        for t, row in enumerate(rewards):
            returns[t] = self._last = carried[t] * self._last + row
        return returns


class Normalization:
    """Statistics change only on the parameter servers, so every worker scales alike."""

    def __init__(self, policy: Policy, settings: TrainerSettings) -> None:
        self._normalizer = policy.normalizer
        self._return_moments = Moments(1, "returns") if settings.normalize_returns else None
        self._running_returns = RunningReturns(settings.discount)

    def own_weights(self) -> Weights:
        return name_weights(self._return_moments.weights, "returns") if self._return_moments else {}

    def samples(self, rollout: Rollout) -> list[tuple[Moments, np.ndarray]]:
        """Call it once for each rollout, in order."""
        samples = self._normalizer.samples(rollout.observations, rollout.valid)
        if self._return_moments:
            returns = rollout.extras.get("returns")  # a pool's rollouts do not follow on
            if returns is None:
                returns = self._running_returns(rollout.rewards, rollout.starts)
            samples.append((self._return_moments, returns[rollout.valid][:, np.newaxis]))
        return samples

    def scale_rewards(self, rollout: Rollout) -> Rollout:
        """Divides, and never shifts: a shift would change how much it pays to stay alive."""
        if not self._return_moments:
            return rollout
        # By the root mean square. By the deviation, 100 and 101 would both be clipped to the limit.
        scaled = RewardScaling(rollout.rewards, self._return_moments.root_mean_square())
        extras = rollout.extras | {"scaled": scaled}
        return dataclasses.replace(rollout, rewards=scaled.apply(rollout.rewards), extras=extras)
