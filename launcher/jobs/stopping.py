"""Decides from the evaluations' scores when a run should stop."""

import math
from statistics import fmean

from launcher.config.schema import EvaluationSettings

_LEAST_STALLS = 8  # with `patience: auto`
_SMOOTHED = 4  # scores whose mean must rise, likewise
_LEAST_GAIN = 0.02  # likewise, as a share of the scores' range or of the best, whichever is less


class StoppingRule:
    """Follows `target` and `patience`. With `auto`, it holds in any units of reward and time.

    Args:
        settings: The `evaluation` section.
        untrained: The score of untrained weights, if `patience` is `auto`.
    """

    def __init__(self, settings: EvaluationSettings, untrained: float | None = None) -> None:
        self._settings, self._scores = settings, [] if untrained is None else [untrained]
        self._last_gain, self._gained_at, self._stalls = -math.inf, 0, 0

    def reason(self, score: float, steps: int) -> str | None:
        """Takes a score, and the steps of this launch. Returns any reason to stop."""
        settings, scores = self._settings, self._scores
        if settings.target is not None and score >= settings.target:
            return f"the evaluation has reached its target of {settings.target:g}"
        if math.isfinite(score):
            scores.append(score)
        is_auto, best = settings.patience == "auto", max(scores, default=0)
        spread = min(best - min(scores, default=0), abs(best))  # one disaster must not widen it
        if is_auto and math.isfinite(score):  # or one lucky score would hide a steady rise
            score = fmean(scores[-_SMOOTHED:])
        if score > self._last_gain + max(settings.min_improvement, is_auto * _LEAST_GAIN * spread):
            self._last_gain, self._gained_at, self._stalls = score, steps, 0
            return None
        self._stalls += 1
        if settings.patience == "auto":
            has_learned = bool(scores) and best - scores[0] > _LEAST_GAIN * spread
            has_waited = self._stalls >= _LEAST_STALLS and steps >= 2 * self._gained_at
            is_plateau = has_learned and has_waited
        else:
            is_plateau = self._stalls >= (settings.patience or math.inf)
        return f"the last {self._stalls} evaluations brought no improvement" if is_plateau else None
