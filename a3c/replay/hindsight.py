"""Replays steps with goals that were reached later (Andrychowicz et al. 2017, 1707.01495)."""

from collections.abc import Callable

import numpy as np

from a3c.replay.buffer import Batch, ReplayBuffer
from a3c.replay.steps import NEXT, Arrays


class HindsightBuffer(ReplayBuffer):
    """Gives some of each sample a goal that the same episode achieved at or after that step.

    Those transitions are of one step, since later actions were chosen for another goal.

    Args:
        capacity: As a `ReplayBuffer` takes it.
        ratio: Relabelled transitions for each real one.
        priority_exponent: As a `ReplayBuffer` takes it.

    Attributes:
        reward_of: Maps [N, ...] achieved and desired goals to rewards. Set it before sampling.
    """

    reward_of: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def __init__(self, capacity: int, ratio: float, *, priority_exponent: float = 0.0) -> None:
        super().__init__(capacity, priority_exponent=priority_exponent)
        self._share = ratio / (1 + ratio)
        self._remaining = np.zeros((0, 0), int)  # steps of the same episode after each
        self._open = np.zeros(0, int)  # steps that each environment's last episode has so far

    def append(self, steps: Arrays, priorities: np.ndarray | None = None) -> None:
        super().append(steps, priorities)
        ring = self.steps
        if not self._remaining.size:
            self._remaining = np.zeros((ring.length, ring.width), int)
            self._open = np.zeros(ring.width, int)
        count = min(len(steps["valid"]), len(ring))
        ages = np.arange(max(0, len(ring) - count - self._open.max()), len(ring))[:, np.newaxis]
        held = self.read(
            ["starts", "terminated", "truncated", "valid"], ages, np.arange(ring.width)
        )
        is_last = held["terminated"] | held["truncated"] | ~held["valid"]
        is_last[:-1] |= held["starts"][1:] | ~held["valid"][1:]
        self._open = len(ring) - 1 - np.where(is_last, ages, ages[0] - 1).max(axis=0)
        lasts = np.minimum.accumulate(np.where(is_last, ages, len(ring) - 1)[::-1])[::-1]
        self._remaining[ring.rows(ages[:, 0])] = lasts - ages

    def _transitions(
        self,
        ages: np.ndarray,
        envs: np.ndarray,
        rng: np.random.Generator,
        discount: float,
        n_steps: int | np.ndarray,
    ) -> Batch:
        is_new = rng.random(ages.shape) < self._share
        batch = super()._transitions(ages, envs, rng, discount, np.where(is_new, 1, n_steps))
        if not is_new.any():
            return batch
        ages, envs = ages[is_new], envs[is_new]
        later = ages + rng.integers(1 + self._remaining[self.steps.rows(ages), envs])
        goals = self.read([NEXT + "observations"], later, envs)[NEXT + "observations"]
        seen, following = batch["observations"], batch[NEXT + "observations"]
        seen["desired_goal"][is_new] = following["desired_goal"][is_new] = goals["achieved_goal"]
        rewards = self.reward_of(following["achieved_goal"][is_new], goals["achieved_goal"])
        batch["rewards"][is_new] = self.scaling.apply(rewards) if self.scaling else rewards
        return batch
