"""Solves the linear recurrence of discounted sums. It is apart so that settings need no Numba."""

import numpy as np

from a3c.kernels import in_place


@in_place
def accumulate(sums: np.ndarray, carried: np.ndarray) -> None:
    """Adds carried[t] * sums[t - 1] to each row of the [T, B] `sums`, from the second on."""
    for t in range(1, len(sums)):
        for env in range(sums.shape[1]):
            sums[t, env] += carried[t, env] * sums[t - 1, env]
