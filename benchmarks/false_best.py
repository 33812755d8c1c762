"""Measures how often `compare` names a best among equal groups, and how often its intervals hold.

python -m benchmarks.false_best
"""

from collections.abc import Callable

import numpy as np

from launcher.comparing.statistics import interquartile_mean, interval, is_higher

_DRAWS = 4000
_RNG = np.random.default_rng(0)
_SCORES: dict[str, Callable[[tuple[int, ...]], np.ndarray]] = {
    "normal": lambda size: _RNG.normal(size=size),
    "skewed": lambda size: _RNG.lognormal(size=size),
    "solved or not": lambda size: _RNG.integers(2, size=size) + _RNG.normal(0, 0.02, size),
}


def _has_best(groups: np.ndarray) -> bool:
    first, *others = sorted(groups, key=lambda scores: -float(interquartile_mean(scores)))
    return all(is_higher(first, other) for other in others)


def _percentile_interval(scores: np.ndarray) -> np.ndarray:
    resampled = _RNG.choice(scores, (len(scores), 1000))
    return np.quantile(interquartile_mean(resampled), [0.025, 0.975])


def _measure(draw: Callable[[tuple[int, ...]], np.ndarray], seeds: int) -> list[float]:
    truth, pairs = interquartile_mean(draw((1_000_000,))), draw((_DRAWS, 2, seeds))
    ours = np.array([interval(scores) for scores in pairs[:, 0]])
    ends = np.array([[_percentile_interval(scores) for scores in pair] for pair in pairs])
    outcomes = [
        [_has_best(pair) for pair in pairs],
        [_has_best(groups) for groups in draw((_DRAWS, 6, seeds))],
        ends[:, :, 0].max(axis=1) > ends[:, :, 1].min(axis=1),
        *((own[:, 0] < truth) & (truth < own[:, 1]) for own in (ours, ends[:, 0])),
        [_has_best(pair) for pair in pairs + np.array([[2 * pairs.std()], [0]])],
    ]
    return [float(np.mean(outcome)) for outcome in outcomes]


if __name__ == "__main__":
    print(
        "scores | seeds | false best of 2 | of 6 | percentile intervals apart | interval holds | "
        "percentile interval holds | best found, 2 deviations ahead"
    )
    for name, draw in _SCORES.items():
        for seeds in (3, 4, 5, 10):
            print(name, seeds, *(f"{share:.1%}" for share in _measure(draw, seeds)), sep=" | ")
