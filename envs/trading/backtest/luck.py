"""Estimates what chance alone would give: random policies, resampled returns, and the best of many
tries.
"""

import math
from statistics import NormalDist

import numpy as np

from envs.kernels import kernel

_CHUNK = 2**20  # blocks drawn at once


def random_timings(
    weights: np.ndarray, moves: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Returns the gross returns of `count` policies that hold the same positions, each as long, at
    random.

    `weights` and `moves` are [T, K]. The spells between changes of side are shuffled, and the
    result is rotated. Rotation alone would let a cycle in the prices line up with them again.
    """
    changes = np.flatnonzero(np.diff(np.sign(weights), axis=0).any(axis=1)) + 1
    spells = np.column_stack([np.append(0, changes), np.append(changes, len(weights))])
    width, flat_weights = weights.shape[1], weights.ravel()
    twice = np.tile(moves.ravel(), 2)  # so that a rotation needs no wrapping
    return np.array(
        [
            _gross_return(
                flat_weights, twice[width * start :], width * spells, rng.permutation(len(spells))
            )
            for start in rng.integers(len(weights), size=count)
        ]
    )


@kernel
def _gross_return(
    weights: np.ndarray, moves: np.ndarray, spells: np.ndarray, order: np.ndarray
) -> float:
    total, now = 0.0, 0
    for spell in order:
        for then in range(spells[spell, 0], spells[spell, 1]):
            total += weights[then] * moves[now]
            now += 1
    return total


def resampled_sharpes(returns: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Returns sharpe ratios for one bar, by a circular block bootstrap (Politis and
    Romano 1992).
    """
    block = math.ceil(len(returns) ** (1 / 3))
    blocks = len(returns) // block
    wrapped = np.append(returns, returns[: block - 1])
    sums, squares = (np.convolve(wrapped**power, np.ones(block), "valid") for power in (1, 2))
    sharpes = []
    for size in np.bincount(np.arange(count) // max(1, _CHUNK // blocks)):
        starts = rng.integers(len(returns), size=(size, blocks))
        mean, square = (each[starts].mean(axis=1) / block for each in (sums, squares))
        variance = square - mean**2
        sharpes.append(mean / np.sqrt(np.where(variance > 0, variance, np.inf)))
    return np.concatenate(sharpes)


def expected_best(trials: int) -> float:
    """Returns the expected maximum of standard normal draws (Bailey and López de Prado 2014)."""
    if trials < 2:
        return 0.0
    one, other = (NormalDist().inv_cdf(1 - 1 / n) for n in (trials, trials * math.e))
    return (1 - np.euler_gamma) * one + np.euler_gamma * other
