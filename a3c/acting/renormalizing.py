"""Notices when an agent that normalises its observations is given normalised ones."""

import gc
from collections.abc import Collection, Sequence

import numpy as np

from a3c.errors import InputError
from a3c.networks.moments import LIMIT
from a3c.networks.policy import Policy

_LEAST_DEVIATION = 1e-6  # a number that never varied says nothing


class RenormalizationCheck:
    """Refuses observations that come through a wrapper which training skipped.

    An array does not say where it came from. So the numbers must fit a standard normal far better
    than the statistics of training (a CUSUM test), and such a wrapper must be at work in this
    process. Samples of the observation space, as in a smoke test, meet only the first condition.
    """

    def __init__(self, policy: Policy, wrappers: Collection[str]) -> None:
        self._normalizer, self._wrappers = policy.normalizer, wrappers
        self._statistics = [moments.current_scale() for moments in policy.normalizer.moments]
        self._evidence, self._enough = 0.0, 20.0  # log-likelihood ratios

    def __call__(self, leaves: Sequence[np.ndarray]) -> None:
        samples = self._normalizer.samples(leaves, slice(None))
        for (_, values), (mean, deviation) in zip(samples, self._statistics, strict=True):
            as_raw = np.clip((values - mean) / deviation, -LIMIT, LIMIT) ** 2 / 2 + np.log(
                deviation
            )
            ratios = (as_raw - values.astype(float) ** 2 / 2) * (deviation > _LEAST_DEVIATION)
            self._evidence = max(0.0, self._evidence + ratios.mean())
        if self._evidence < self._enough:
            return
        self._evidence = 0.0
        if name := self._wrapper_at_work():
            raise InputError(
                f"these observations seem to have passed through {name}. The agent normalises them "
                "itself, with the statistics of training: use the environment without that "
                "wrapper, and without any clipping of its result"
            )
        self._enough *= 4  # since looking is slow

    def _wrapper_at_work(self) -> str | None:
        gc.collect()
        named = (one for one in gc.get_objects() if type(one).__name__ in self._wrappers)
        # One that is being skipped has a `step` of its own.
        return next((type(one).__name__ for one in named if "step" not in vars(one)), None)
