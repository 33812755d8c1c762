"""Defers Ctrl-C, SIGTERM and SIGHUP until the run is saved."""

import signal
import threading
import time
from typing import Any, Self

from envs.spawning import STOP_SIGNALS


class Interruption:
    """Records the first stop signal, so that the run can save. A second Ctrl-C raises at once."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._first_at = 0.0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            numbers = STOP_SIGNALS - {signal.SIGHUP} if under_nohup else STOP_SIGNALS
            self._previous = {number: signal.signal(number, self._receive) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def deliver(self) -> None:
        """Raises the recorded signal's exception, so that a loop over runs ends too."""
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if self.signal is not None:
            raise SystemExit(128 + self.signal)

    def _receive(self, number: int, _frame: object) -> None:
        if self.signal is None:
            self.signal, self._first_at = number, time.monotonic()
        # Wrappers such as `make` and `timeout` forward a signal that the terminal also sent.
        elif number == signal.SIGINT and time.monotonic() - self._first_at > 0.5:
            raise KeyboardInterrupt
