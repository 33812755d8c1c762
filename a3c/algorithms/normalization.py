"""Adds each rollout to the shared statistics, and scales its rewards by them."""

import dataclasses

import numpy as np

from a3c.algorithms.recurrence import accumulate
from a3c.config.trainer import TrainerSettings
from a3c.networks.moments import LIMIT, Moments
from a3c.networks.policy import Policy
from a3c.networks.weights import Weights, name_weights
from a3c.rollout import RewardScaling, Rollout


class RunningReturns:
    """Computes each step's discounted sum of its episode's rewards so far, across rollouts."""

    def __init__(self, discount: float) -> None:
        self._discount = discount
        self._last = np.zeros(1)  # then one for each environment

    def __call__(self, rewards: np.ndarray, starts: np.ndarray) -> np.ndarray:
        carried, returns = ~starts * self._discount, rewards.astype(float)
        returns[0] += carried[0] * self._last
        accumulate(returns, carried)
        self._last = returns[-1].copy()
        return returns


class Normalization:
    """Normalises rollouts by statistics that only the servers change, so all workers agree."""

    def __init__(self, policy: Policy, settings: TrainerSettings) -> None:
        self._normalizer = policy.normalizer
        self._return_moments = Moments(1, "returns") if settings.normalize_returns else None
        self._running_returns = RunningReturns(settings.discount)

    def own_weights(self) -> Weights:
        return name_weights(self._return_moments.weights, "returns") if self._return_moments else {}

    def samples(self, rollout: Rollout) -> list[tuple[Moments, np.ndarray]]:
        """Returns the samples for each statistic. Call it once for each rollout, in order."""
        samples = self._normalizer.samples(rollout.observations, rollout.valid)
        if self._return_moments:
            returns = rollout.extras.get("returns")  # a pool's rollouts are not consecutive
            if returns is None:
                returns = self._running_returns(rollout.rewards, rollout.starts)
            samples.append((self._return_moments, returns[rollout.valid][:, np.newaxis]))
        return samples

    def scale_rewards(self, rollout: Rollout) -> Rollout:
        """Divides the rewards by the returns' root mean square.

        It never shifts them, since that would change how much a longer episode is worth.
        """
        if not self._return_moments:
            return rollout
        # Not by the standard deviation, under which 100 and 101 would both be clipped to the limit.
        scaled = RewardScaling(rollout.rewards, self._return_moments.root_mean_square(), LIMIT)
        extras = rollout.extras | {"scaled": scaled}
        return dataclasses.replace(rollout, rewards=scaled.apply(rollout.rewards), extras=extras)
