"""Computes returns and advantages, as pure functions of [T, B] arrays."""

from __future__ import annotations

import numpy as np

from a3c.lazy import tf


def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    ended: np.ndarray,
    *,
    discount: float,
    gae_lambda: float,
) -> np.ndarray:
    """Computes GAE (Schulman et al. 2016, arXiv:1506.02438).

    With lambda 1, the result is the n-step returns less `values`. `next_values` are those of the
    state that each step led to: zero after termination, and the final observation's at a time
    limit. No sum reaches past a step that `ended` its episode.
    """
    from a3c.algorithms.recurrence import accumulate

    _check_same_shape(rewards, values, next_values, ended)
    advantages = rewards + discount * next_values - values
    accumulate(advantages[::-1], (~ended * advantages.dtype.type(discount * gae_lambda))[::-1])
    return advantages


def standardize(advantages: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Gives the valid steps zero mean and unit variance. A single step is left as it is."""
    sample = advantages[valid]
    if sample.size < 2:
        return advantages
    return (advantages - sample.mean()) / (sample.std() + 1e-8)


def vtrace(
    ratios: tf.Tensor,
    rewards: tf.Tensor,
    values: tf.Tensor,
    next_values: tf.Tensor,
    ended: tf.Tensor,
    *,
    discount: float,
    trace_decay: float,
    max_rho: float,
    max_trace: float,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Computes V-trace targets and advantages (Espeholt et al. 2018, arXiv:1802.01561, section 4).

    `ratios` are each action's probability now, over its probability when it was taken.
    """
    _check_same_shape(ratios, rewards, values, next_values, ended)
    ratios, values, next_values = map(tf.stop_gradient, (ratios, values, next_values))
    rhos, traces = tf.minimum(ratios, max_rho), trace_decay * tf.minimum(ratios, max_trace)
    errors = rewards + discount * next_values - values
    carried = tf.where(ended, 0.0, discount)
    corrections = _sum_backwards(rhos * errors, carried * traces)
    following = tf.concat([corrections[1:], tf.zeros_like(corrections[:1])], axis=0)
    return values + corrections, rhos * (errors + carried * following)


def replayed_returns(
    rewards: tf.Tensor,
    values: tf.Tensor,
    terminated: tf.Tensor,
    truncated: tf.Tensor,
    *,
    discount: float,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the n-step returns of a stored sequence, and flags for where they are known.

    What followed its last step, or a time limit, is not in it. There the return is the step's own
    value, for the steps before to bootstrap from.
    """
    is_cut = tf.concat([truncated[:-1], tf.ones_like(truncated[-1:])], axis=0) & ~terminated
    terms = tf.where(is_cut, tf.stop_gradient(values), rewards)
    return _sum_backwards(terms, tf.where(is_cut | terminated, 0.0, discount)), ~is_cut


def _sum_backwards(terms: tf.Tensor, carried: tf.Tensor) -> tf.Tensor:
    """Computes sums[t] = terms[t] + carried[t] * sums[t + 1]."""
    sums = tf.scan(
        lambda later, step: step[0] + step[1] * later,
        (tf.stop_gradient(terms), tf.stop_gradient(carried)),
        initializer=tf.zeros_like(terms[0]),
        reverse=True,
    )
    return tf.stop_gradient(sums)


def _check_same_shape(*arrays: np.ndarray | tf.Tensor) -> None:
    shapes = {tuple(array.shape) for array in arrays}
    if len(shapes) != 1:
        raise ValueError(f"the arrays must have one shape, [T, B], but have {sorted(shapes)}")
