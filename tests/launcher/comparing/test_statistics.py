import numpy as np
import pytest
from scipy import stats

from launcher.comparing.statistics import (
    improvement_interval,
    interquartile_mean,
    interval,
    is_higher,
    probability_of_improvement,
)

SCORES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.lognormal(size=size),
    "solved or not": lambda rng, size: rng.integers(2, size=size) + rng.normal(0, 0.02, size),
}


def test_the_interquartile_mean_ignores_a_quarter_at_each_end():
    assert interquartile_mean(np.array([1000, 3, 4, -50, 5, 6, 0, 7])) == 4.5
    assert interquartile_mean(np.array([1, 2, 9])) == 4


def test_the_probability_of_improvement_counts_pairs_and_halves_ties():
    assert probability_of_improvement([1, 3, 5], [3, 4]) == pytest.approx(2.5 / 6)


def test_three_seeds_get_students_interval_and_two_get_none():
    scores = [154, 454, 168]
    expected = stats.t.interval(0.95, 2, np.mean(scores), stats.sem(scores))
    assert np.diff(interval(scores)) == pytest.approx(np.diff(expected), rel=0.05)
    assert np.isnan([*interval([1, 2]), *improvement_interval([1, 2], [3, 4, 5])]).all()


def test_groups_that_do_not_overlap_still_leave_doubt_about_the_probability():
    few, many = (improvement_interval(np.arange(n) + 100, np.arange(n)) for n in (3, 20))
    assert 0.45 < few[0] < 0.55 < 0.85 < many[0] < few[1] == 1


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([154, 454, 168], [110, 140, 78], False),
        ([500, 480, 490], [110, 140, 78], True),
        ([110, 140, 78], [500, 480, 490], False),
        ([500, 500, 500], [9, 9, 9], True),
        ([500, 500, 500], [500, 500, 500], False),
        ([500, 499], [9, 10], False),
        ([500, 500, 500], [9, 9, 9, 9, 9, 500, 500, 500, 500, 500], False),
    ],
)
def test_a_group_is_higher_only_beyond_doubt(ours, theirs, expected):
    assert is_higher(ours, theirs) is expected


@pytest.mark.slow
@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize(("groups", "seeds"), [(2, 3), (2, 10), (6, 3)])
def test_equal_groups_seldom_have_a_best(kind, groups, seeds):
    def has_best(scores):
        first, *others = sorted(scores, key=interquartile_mean, reverse=True)
        return all(is_higher(first, other) for other in others)

    draws = SCORES[kind](np.random.default_rng(0), (500, groups, seeds))
    assert np.mean([has_best(scores) for scores in draws]) < 0.07


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_interval_holds_the_truth_about_as_often_as_it_claims(seeds):
    low, high = interval(np.random.default_rng(0).normal(size=(seeds, 500)))
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.99
