"""Returns and advantages, as pure functions of [T, B] arrays."""

import numpy as np


def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    ended: np.ndarray,
    *,
    discount: float,
    gae_lambda: float,
) -> np.ndarray:
    """GAE (Schulman et al. 2016, arXiv:1506.02438). With lambda 1, n-step returns less `values`.

    `next_values` are those of the state that each step led to: zero after termination, and the
    final observation's at a time limit. No sum reaches past a step that `ended` its episode.
    """
    shapes = {array.shape for array in (rewards, values, next_values, ended)}
    if len(shapes) != 1:
        raise ValueError(f"the arrays must have one shape, [T, B], but have {sorted(shapes)}")
    advantages = rewards + discount * next_values - values
    carried = np.where(ended, 0, discount * gae_lambda).astype(advantages.dtype)
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] += carried[t] * advantages[t + 1]
    return advantages


def standardize(advantages: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Zero mean and unit variance over the valid steps. A lone step is left as it is."""
    sample = advantages[valid]
    if sample.size < 2:
        return advantages
    return (advantages - sample.mean()) / (sample.std() + 1e-8)
