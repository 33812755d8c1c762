"""Says at the end of a launch what it learned, and whether something looks wrong."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from logbook import Logger

from a3c.rollout import Episode
from a3c.spaces import leaves
from launcher.monitoring.display import format_return

log = Logger(__name__)

_EPISODES = 100  # in each mean
_STANDARD_ERRORS = 4  # not the usual 2, since the best of many means is flattered by chance
_LOST_SHARE = 0.2  # of what had been gained
_LEAST_ENTROPY = 0.01  # of discrete actions
_LEAST_DEVIATION = 0.01  # of continuous actions, whose bounds are ±1


class _Mean(NamedTuple):
    """Holds the mean return of consecutive episodes, its standard error and the step reached."""

    value: float
    error: float
    step: int

    def exceeds(self, other: "_Mean") -> bool:
        return self.value - other.value > _STANDARD_ERRORS * math.hypot(self.error, other.error)


class Review:
    """Follows the episodes and the metrics of one launch."""

    def __init__(self) -> None:
        self._means: list[_Mean] = []
        self._scores: list[float] = []  # those of the last mean, and any since
        self._count = 0
        self._step = 0
        self._entropy: float | None = None

    def add(self, episodes: Iterable[Episode], metrics: Mapping[str, Any], step: int) -> None:
        self._step, self._entropy = step, metrics.get("entropy", self._entropy)
        for episode in episodes:
            self._scores.append(episode.score)
            self._count += 1
            if self._count % _EPISODES == 0:
                del self._scores[:-_EPISODES]
                self._means.append(self._mean_of(self._scores))

    def report(self, action_space: Space, *, has_entropy_bonus: bool, has_best: bool) -> None:
        """Logs the change in the return, and a warning for each sign of trouble."""
        if not self._count:
            log.warning(
                "No episode ended, so there is no return to report. Train for longer, or set a "
                "time limit with env.kwargs.max_episode_steps"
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
        count = min(_EPISODES, self._count // 2)
        first = self._means[0] if count == _EPISODES else self._mean_of(self._scores[:count])
        last = self._mean_of(self._scores[-count:])
        text = "The mean return went from {} in the first {} episodes to {} in the last {}"
        log.notice(text, format_return(first.value), count, format_return(last.value), count)
        best = max([first, *self._means])
        gain = best.value - min(first.value, last.value)
        if best.exceeds(last) and best.value - last.value > _LOST_SHARE * gain:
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

    def _mean_of(self, scores: list[float]) -> _Mean:
        return _Mean(float(np.mean(scores)), np.std(scores) / math.sqrt(len(scores)), self._step)
