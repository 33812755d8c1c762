"""Estimates a group's score from its seeds, and decides whether two groups differ.

The interquartile mean and the probability of improvement are those that Agarwal et al. (2021)
recommend. Their percentile intervals pool many tasks. On one task with a few seeds those are far
too narrow, so the intervals here are of other kinds.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

FEWEST_SEEDS = 3  # for an interval or a verdict
_LEVEL = 0.95
_RANK_P_VALUE = 0.1  # the least that three seeds against three can reach
_RESAMPLES = 2000


def interquartile_mean(scores: np.ndarray, axis: int = 0) -> np.ndarray:
    """Returns the mean without the top and bottom quarters. Of under four, it is the mean."""
    return stats.trim_mean(scores, 0.25, axis=axis)


def interval(
    scores: ArrayLike, statistic: Callable[..., np.ndarray] = interquartile_mean
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ends of a 95% interval for a statistic of [seeds, ...] scores, or NaNs.

    It is Student's t interval with a bootstrap standard error. A percentile interval cannot leave
    the range of the scores, which for three seeds misses the median one time in four.
    """
    values = np.sort(np.asarray(scores, float), axis=0)  # so the order of the runs does not matter
    if (count := len(values)) < FEWEST_SEEDS:
        return np.full(values.shape[1:], np.nan), np.full(values.shape[1:], np.nan)
    resampled = values[np.random.default_rng(0).integers(count, size=(count, _RESAMPLES))]
    error = statistic(resampled, axis=0).std(axis=0) * np.sqrt(count / (count - 1))
    margin = stats.t.ppf((1 + _LEVEL) / 2, count - 1) * error
    centre = statistic(values, axis=0)
    return centre - margin, centre + margin


def probability_of_improvement(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """Returns the share of pairs of seeds in which ours scores higher. A tie counts as half."""
    return float(np.sign(np.subtract.outer(ours, theirs)).mean() + 1) / 2


def improvement_interval(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    """Returns Newcombe's 95% score interval for the probability of improvement, or NaNs.

    Where the groups do not overlap, a bootstrap would give an interval of no width.
    """
    m, n = len(ours), len(theirs)
    if min(m, n) < FEWEST_SEEDS:
        return np.nan, np.nan
    p = np.linspace(0, 1, 1001)
    variance = p * (1 - p) * (1 + ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))) / (m * n)
    distance = np.abs(p - probability_of_improvement(ours, theirs))
    inside = p[distance <= stats.norm.ppf((1 + _LEVEL) / 2) * np.sqrt(variance)]
    return float(inside[0]), float(inside[-1])


def is_higher(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Returns whether our scores are higher by more than the choice of seeds explains.

    Welch's test must find it at 5%. It is fooled when seeds either solve a task or fail, so the
    Mann-Whitney test must agree at 10%. Both are two-sided.
    """
    if (
        min(len(ours), len(theirs)) < FEWEST_SEEDS
        or probability_of_improvement(ours, theirs) <= 0.5
    ):
        return False
    moments = [x for own in (ours, theirs) for x in (np.mean(own), np.std(own, ddof=1), len(own))]
    welch = stats.ttest_ind_from_stats(*moments, equal_var=False)
    if not (welch.statistic > 0 and welch.pvalue < 1 - _LEVEL):
        return False
    return bool(stats.mannwhitneyu(ours, theirs, method="exact").pvalue <= _RANK_P_VALUE + 1e-9)


def why_undecided(counts: Iterable[int]) -> str:
    """Says why groups with these numbers of seeds could not be told apart."""
    if min(counts) < FEWEST_SEEDS:
        return f"that takes at least {FEWEST_SEEDS} seeds of each"
    return "the choice of seeds could explain the difference"
