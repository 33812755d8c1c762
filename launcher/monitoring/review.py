"""Says at the end of a launch what it learned, and whether something looks wrong."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import Space, spaces
from logbook import Logger

from a3c.rollout import Episode
from a3c.spaces import leaves
from launcher.monitoring.display import format_return
from launcher.monitoring.recent import EPISODES, Window

log = Logger(__name__)

_FALSE_ALARMS = 0.001  # the share of steady runs that may be said to have risen, or to have fallen
_SETTLING_EPISODES = 3  # of each environment: the first to end are the shortest, and so untypical
_LOST_SHARE = 0.2  # of what had been gained
_LEAST_ENTROPY = 0.01  # of discrete actions
_LEAST_DEVIATION = 0.01  # of continuous actions, whose bounds are ±1


class _Mean(NamedTuple):
    """Holds the mean return of consecutive episodes, and what is needed to judge it."""

    value: float
    variance: float
    episodes: int
    step: int  # at the last of them
    position: float  # how many episodes came before the middle one

    @classmethod
    def of(cls, scores: Sequence[float], step: int, ended: int) -> Self:
        count = len(scores)
        return cls(float(np.mean(scores)), float(np.var(scores)), count, step, ended - count / 2)

    def exceeds(self, other: "_Mean", *, chosen_from: int = 1) -> bool:
        """Returns whether it is higher beyond chance, though it be the best of `chosen_from`.

        This is a permutation test of two samples of one size, in its normal approximation and
        with Bonferroni's correction. Unlike a t-test, it is never sure of a few equal returns.
        """
        gap = self.value - other.value
        variance_of_all = (self.variance + other.variance) / 2 + gap**2 / 4
        error = 2 * math.sqrt(variance_of_all / (2 * self.episodes - 1))
        return gap > -NormalDist().inv_cdf(_FALSE_ALARMS / chosen_from) * error


class Review:
    """Follows the episodes and the metrics of one launch."""

    def __init__(self) -> None:
        self._first: Window[tuple[int, float]] = Window(keeps_first=True)
        self._last: Window[float] = Window()
        self._means: list[_Mean] = []
        self._scores: list[float] = []  # since the last mean
        self._environments: set[tuple[int, int]] = set()  # by worker and index
        self._count = 0
        self._entropy: float | None = None

    def note_metrics(self, metrics: Mapping[str, Any]) -> None:
        self._entropy = metrics.get("entropy", self._entropy)

    def add(self, episodes: Sequence[Episode], steps: Sequence[int], worker: int = 0) -> None:
        """Takes one worker's episodes, with the step at which each ended."""
        scores = [episode.score for episode in episodes]
        self._first.add(list(zip(steps, scores, strict=True)), steps, worker)
        self._last.add(scores, steps, worker)
        self._environments.update((worker, episode.env_index) for episode in episodes)
        for score, step in zip(scores, steps, strict=True):
            self._scores.append(score)
            self._count += 1
            if len(self._scores) == EPISODES:
                self._means.append(_Mean.of(self._scores, step, self._count))
                self._scores = []

    def report(self, action_space: Space, *, has_entropy_bonus: bool, has_best: bool) -> None:
        """Logs the change in the return, and a warning for each sign of trouble."""
        if not self._count:
            log.warning(
                "No episode ended in this launch. Train for longer, or set a time limit with "
                "env.kwargs.max_episode_steps"
            )
        has_improved = self._count >= 4 and self._report_returns(has_best)
        if has_entropy_bonus and self._has_collapsed(action_space):
            (log.notice if has_improved else log.warning)(
                "The entropy collapsed to {:.2g}, so the policy no longer explores. If the return "
                "is too low, raise trainer.entropy_weight or lower trainer.learning_rate",
                self._entropy,
            )

    def _report_returns(self, has_best: bool) -> bool:
        """Returns whether the last episodes were clearly better than the first."""
        count = min(EPISODES, self._count // 2)
        steps, scores = zip(*self._first.values[:count], strict=True)
        first = _Mean.of(scores, steps[-1], count)
        last = _Mean.of(self._last.values[-count:], 0, self._count)
        text = "The mean return went from {} in the first {} episodes to {} in the last {}"
        log.notice(text, format_return(first.value), count, format_return(last.value), count)
        settled = _SETTLING_EPISODES * len(self._environments)
        earlier = self._means if count == EPISODES else [first]
        peaks = [mean for mean in earlier if mean.position >= settled] or [last]
        best = max(peaks)
        gain = best.value - min(first.value, last.value)
        is_far = best.value - last.value > _LOST_SHARE * gain
        if is_far and best.exceeds(last, chosen_from=len(peaks)):
            advice = (
                "Commands use the evaluator's best weights"
                if has_best
                else "An `evaluation:` section would keep the best weights"
            )
            log.warning(
                "The return ended far below its best, which was {} near step {:,}. {}, and a "
                "lower trainer.learning_rate may prevent the fall",
                format_return(best.value),
                best.step,
                advice,
            )
        return last.exceeds(first)

    def _has_collapsed(self, action_space: Space) -> bool:
        boxes = [part for part in leaves(action_space) if isinstance(part, spaces.Box)]
        of_narrow_gaussian = math.log(_LEAST_DEVIATION * math.sqrt(2 * math.pi * math.e))
        least = sum(map(spaces.flatdim, boxes)) * of_narrow_gaussian if boxes else _LEAST_ENTROPY
        return self._entropy is not None and self._entropy < least
