"""Shows how far a long backtest has come."""

import sys
import time

_EVERY_SECS = 5


class Progress:
    """Prints a line to standard error every few seconds, and so nothing for a short task."""

    def __init__(self, task: str, total: int) -> None:
        self._task, self._total = task, total
        self._last: tuple[float, int] | None = None  # a time, and the bars done by then

    def update(self, done: int) -> None:
        now = time.monotonic()
        then, before = self._last = self._last or (now, done)  # the first step compiles kernels
        if now - then >= _EVERY_SECS and before < done < self._total:
            self._last, left = (now, done), (now - then) * (self._total - done) / (done - before)
            line = f"{self._task}: {done:,} of {self._total:,} bars, about {left:.0f} s left"
            print(line, file=sys.stderr, flush=True)
