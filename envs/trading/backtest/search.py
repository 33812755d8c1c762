"""Judges the best of several strategies, from the [T, S] returns of all that were tried."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from envs.trading.backtest.luck import expected_best, resampled_means

_DRAWS = 2000
_PARTS = 12  # into which the bars are cut, to be shared out in every way between two halves
_FEWEST_BARS = 3 * _PARTS


class SearchTest(NamedTuple):
    """Holds what the search's returns say of its winner."""

    p_value: float  # that no strategy has a positive expected return
    overfitting_probability: float  # that the winner on half the bars is no better than the median
    independent_trials: float  # as many as would have so good a best by chance


def assess_search(returns: np.ndarray) -> SearchTest | None:
    """Returns None if there are too few bars, or fewer than two strategies that ever traded."""
    returns = returns[:, np.ptp(returns, axis=0) > 1e-15]
    if len(returns) < _FEWEST_BARS or returns.shape[1] < 2:
        return None
    means = resampled_means(returns, _DRAWS, np.random.default_rng(0))
    errors = np.maximum(means.std(axis=0), returns.std(axis=0) / np.sqrt(len(returns)) / 2)
    statistics, noise = returns.mean(axis=0) / errors, (means - returns.mean(axis=0)) / errors

    # Hansen's (2005) test of superior predictive ability: clear losers cannot win by chance.
    is_loser = statistics < -math.sqrt(2 * math.log(math.log(len(returns))))
    by_chance = (noise + np.where(is_loser, statistics, 0)).max(axis=1).clip(0)
    p_value = (1 + np.count_nonzero(by_chance >= max(statistics.max(), 0))) / (1 + _DRAWS)

    counts = np.arange(1, returns.shape[1] + 1)
    best = noise.max(axis=1).mean() - noise.mean()
    independent = np.interp(best, [expected_best(count) for count in counts], counts)
    return SearchTest(float(p_value), _overfitting_probability(returns), float(independent))


def _overfitting_probability(returns: np.ndarray) -> float:
    """Cross-validates the choice by Sharpe ratio (Bailey, Borwein, López de Prado and Zhu 2017)."""
    parts = np.array_split(returns, _PARTS)
    moments = np.array([[(part**power).mean(axis=0) for power in (1, 2)] for part in parts])
    halves = np.array(list(itertools.combinations(range(_PARTS), _PARTS // 2)))
    mean, square = moments[halves].mean(axis=1).swapaxes(0, 1)
    chosen_on = mean / np.sqrt((square - mean**2).clip(1e-30))
    tested_on = chosen_on[::-1]  # the combinations' complements come in the opposite order
    winners = np.take_along_axis(tested_on, chosen_on.argmax(axis=1, keepdims=True), axis=1)
    margins = np.sign(winners - tested_on).sum(axis=1)  # those beaten, less those that beat it
    return float(np.mean((1 - np.sign(margins)) / 2))
