"""Estimates what chance alone gives: random policies, resampled returns, the best of many tries."""

import math
from statistics import NormalDist

import numpy as np

from envs.kernels import kernel

_CHUNK = 2**20  # means of blocks that are drawn at once


def random_timings(
    weights: np.ndarray, moves: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Returns the gross returns of `count` policies that hold the same positions at random times.

    `weights` and `moves` are [T, K]. The spells between changes of side are shuffled, and the
    result is rotated. Rotation alone would let a cycle in the prices line up with them again.
    """
    changes = np.flatnonzero(np.diff(np.sign(weights), axis=0).any(axis=1)) + 1
    spells = np.column_stack([np.append(0, changes), np.append(changes, len(weights))])
    width, flat_weights = weights.shape[1], weights.ravel()
    twice = np.tile(moves.ravel(), 2)  # so that a rotation needs no wrapping
    starts = rng.integers(len(weights), size=count)
    return _gross_returns(flat_weights, twice, width * spells, width * starts, rng)


@kernel
def _gross_returns(
    weights: np.ndarray,
    moves: np.ndarray,
    spells: np.ndarray,
    starts: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    totals, order = np.empty(len(starts)), np.arange(len(spells))
    for draw, now in enumerate(starts):
        total = 0.0
        for done in range(len(order)):  # a Fisher-Yates shuffle
            pick = done + int(rng.random() * (len(order) - done))
            order[done], order[pick] = order[pick], order[done]
            for then in range(spells[order[done], 0], spells[order[done], 1]):
                total += weights[then] * moves[now]
                now += 1
        totals[draw] = total
    return totals


def resampled_means(values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Resamples the means of [T, S] values by a circular block bootstrap (Politis and Romano 1992).

    Returns [count, S]. All columns are drawn at the same times, which keeps their correlation.
    """
    block = math.ceil(len(values) ** (1 / 3))
    totals = np.vstack([0 * values[:1], values, values[: block - 1]]).cumsum(axis=0)
    block_means = ((totals[block:] - totals[:-block]) / block).T.copy()
    blocks, means = len(values) // block, []
    for size in np.bincount(np.arange(count) // max(1, _CHUNK // (blocks * values.shape[1]))):
        starts = rng.integers(len(values), size=(size, blocks))
        means.append(block_means.take(starts, axis=1).mean(axis=2).T)
    return np.concatenate(means)


def resampled_sharpes(returns: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Resamples the Sharpe ratio of one bar."""
    mean, square = resampled_means(np.column_stack([returns, returns**2]), count, rng).T
    variance = square - mean**2
    return mean / np.sqrt(np.where(variance > 0, variance, np.inf))


def expected_best(trials: int) -> float:
    """Returns the expected maximum of standard normal draws (Bailey and López de Prado 2014)."""
    if trials < 2:
        return 0.0
    one, other = (NormalDist().inv_cdf(1 - 1 / n) for n in (trials, trials * math.e))
    return (1 - np.euler_gamma) * one + np.euler_gamma * other
