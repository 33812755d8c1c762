"""Measures where a worker's time goes."""

from collections import defaultdict
from time import perf_counter


class Stopwatch:
    """Adds all elapsed time to one phase or another, so that the phases sum to the wall clock."""

    def __init__(self) -> None:
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._last_lap = perf_counter()

    def lap(self, phase: str) -> None:
        """Adds the time since the last lap to `phase`."""
        now = perf_counter()
        self._seconds[phase] += now - self._last_lap
        self._last_lap = now

    def take(self) -> dict[str, float]:
        """Returns the seconds in each phase since the last call."""
        seconds = dict(self._seconds)
        self._seconds.clear()
        return seconds
