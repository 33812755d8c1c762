"""Closes users' environments, whose `close` may raise or never return."""

import contextlib
import signal
import threading
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

CLOSE_SECS = 10.0


class _Overdue(BaseException):
    """Interrupts a `close`, and passes any `except Exception` within it."""


def close_all(envs: Iterable[Any]) -> None:
    """Closes each environment, and warns of a failure. After one hangs, the rest are left open."""
    for env in envs:
        name = type(getattr(env, "unwrapped", env)).__name__
        try:
            with _deadline(CLOSE_SECS):
                env.close()
        except _Overdue:
            warnings.warn(f"{name}.close() did not return in {CLOSE_SECS:g} s", stacklevel=1)
            return
        except Exception as error:
            warnings.warn(f"{name}.close() raised {error!r}", stacklevel=1)


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Uses a signal, since a window or a database may be closed only by the thread that made it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise _Overdue

    handler = signal.signal(signal.SIGALRM, interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
