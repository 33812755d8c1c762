"""Decides how soon a failed task is started again, and when to give up on it."""

import math

from launcher.protocol.messages import Failure

_WINDOW_SECS = 600.0
_REPEATS = 3
_HEALTHY_SECS = 5.0
_FIRST_PAUSE_SECS, _LONGEST_PAUSE_SECS = 0.5, 30.0


class Restarts:
    """Counts one task's recent failures against its budget of restarts."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._recent: list[tuple[float, tuple[str, str]]] = []  # times, and errors' origins
        self._joined_at = math.inf
        self._pause = 0.0

    def note_joining(self, now: float) -> None:
        """Records that the task's process has started its work."""
        self._joined_at = min(self._joined_at, now)

    def exclude_stalled_time(self, seconds: float) -> None:
        """Keeps the time that a task spent stuck from ageing its earlier failures."""
        self._recent = [(at + seconds, origin) for at, origin in self._recent]

    def reason_to_give_up(self, failure: Failure, now: float) -> str | None:
        """Counts the failure. Returns None to restart, or else text to append to its cause."""
        origin = failure.error_type, failure.raised_at
        self._recent = [(at, o) for at, o in self._recent if now - at < _WINDOW_SECS]
        self._recent.append((now, origin))
        if failure.error_type and sum(o == origin for _, o in self._recent) >= _REPEATS:
            return f"\nThat has happened {_REPEATS} times in ten minutes."
        if len(self._recent) <= self._budget:
            return None
        spent = f"\nIt has had its {self._budget} restarts in ten minutes (cluster.max_restarts)."
        return spent if self._budget else ""

    def pause(self, now: float) -> float:
        """Returns the wait before a restart. It doubles while the task fails soon after joining."""
        if now - self._joined_at >= _HEALTHY_SECS:
            self._pause = 0.0
        pause, self._joined_at = self._pause, math.inf
        self._pause = min(max(2 * pause, _FIRST_PAUSE_SECS), _LONGEST_PAUSE_SECS)
        return pause
