"""Starts child processes safely from any script or notebook."""

import contextlib
import multiprocessing.resource_tracker
import signal
import sys
import types
from collections.abc import Iterator
from importlib.machinery import ModuleSpec

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


@contextlib.contextmanager
def spawning() -> Iterator[None]:
    """Spawns children that do not re-run the user's script, and start with signals blocked.

    So a script needs no `__main__` guard, and Ctrl-C cannot catch a child half started. Each child
    must call `leave_to_parent`.
    """
    multiprocessing.resource_tracker.ensure_running()  # starting it later would lift the mask
    script = sys.modules["__main__"]
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    sys.modules["__main__"] = stand_in = types.ModuleType("__main__")
    if "launcher.shadowing" in sys.modules:
        stand_in.__spec__ = ModuleSpec("launcher.preload", None)  # which a child runs first
    try:
        yield
    finally:
        sys.modules["__main__"] = script
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def leave_to_parent(*signals: signal.Signals) -> None:
    """Ignores the signals, which a terminal or scheduler sends to all, so only the parent acts."""
    for number in signals:
        signal.signal(number, lambda *_: None)  # SIG_IGN would be inherited by a user's simulator
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
