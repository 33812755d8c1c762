"""Watches local mode's worker from a thread, since no other process supervises it."""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator

from logbook import Logger

from envs.spawning import STOP_SIGNALS
from launcher.monitoring.status import StatusBoard
from launcher.protocol.tasks import CHIEF

log = Logger(__name__)

_TICK_SECS = 0.25
_SAVE_SECS = 1.0  # without progress after a stop signal, since SIGKILL may follow soon
_GRACE_SECS = 15.0  # to finish a step, as on a cluster


class Watchdog:
    """Reports a worker that makes no progress, saves its model, and makes it obey a stop signal.

    Without a signal it leaves the worker waiting, since that may be at a breakpoint.

    Args:
        before_exit: Is called if the worker cannot be interrupted, and the process has to exit.
    """

    def __init__(
        self, board: StatusBoard, stall_secs: float, before_exit: Callable[[], object]
    ) -> None:
        self._board, self._stall_secs, self._before_exit = board, stall_secs, before_exit
        self._progress, self._watched = 0, threading.get_ident()
        self._signals: set[int] = set()
        self._has_ended = threading.Event()

    def note_progress(self) -> None:
        """Counts a call from the worker. Those that this watchdog's own save makes do not count."""
        if threading.get_ident() == self._watched:
            self._progress += 1

    @contextlib.contextmanager
    def watching(self, save: Callable[[], None]) -> Iterator[None]:
        """Watches the thread that made this watchdog. `save` is called from another."""
        signals, sender = socket.socketpair()
        signals.setblocking(False)
        sender.setblocking(False)
        thread = threading.Thread(target=self._watch, args=(signals, save), daemon=True)
        with signals, sender, contextlib.ExitStack() as stack:
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._has_ended.set)
            if threading.current_thread() is threading.main_thread():
                # Python runs no handler while native code blocks, but it does write to this.
                stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(sender.fileno()))
            yield

    def _watch(self, signals: socket.socket, save: Callable[[], None]) -> None:
        seen, idle_secs, stopping_secs = self._progress, 0.0, 0.0
        while not self._has_ended.wait(_TICK_SECS):
            with contextlib.suppress(BlockingIOError):
                self._signals.update(STOP_SIGNALS.intersection(signals.recv(4096)))
            if seen != self._progress:
                seen, idle_secs, stopping_secs = self._progress, 0.0, 0.0
                continue
            # Ticks are counted, so that time for which the process was suspended is not.
            idle_secs += _TICK_SECS
            if _has_just_reached(idle_secs, self._stall_secs):
                self._report(f"it made no progress for {self._stall_secs:g} s (cluster.stall_secs)")
                save()
            if self._signals:
                stopping_secs += _TICK_SECS
                self._enforce_stop(stopping_secs, save)

    def _enforce_stop(self, waited_secs: float, save: Callable[[], None]) -> None:
        if _has_just_reached(waited_secs, _SAVE_SECS):
            save()
        if _has_just_reached(waited_secs, _SAVE_SECS + _GRACE_SECS):
            self._report("it did not stop in time, and is being interrupted")
            # The second stop signal raises KeyboardInterrupt.
            signal.pthread_kill(self._watched, signal.SIGINT)
        last_secs = _SAVE_SECS + 2 * _GRACE_SECS
        if _has_just_reached(waited_secs, last_secs):
            self._report(f"it cannot be interrupted. SIGTERM ends its process, {os.getpid()}")
        # Ctrl-C alone is no reason to end the caller's process, which may be a notebook's.
        if waited_secs >= last_secs and (fatal := self._signals - {signal.SIGINT}):
            self._before_exit()
            os._exit(128 + min(fatal))

    def _report(self, cause: str) -> None:
        log.warning("{} has stalled: {}", CHIEF, cause)
        self._board.note_stall(CHIEF, cause)


def _has_just_reached(seconds: float, limit: float) -> bool:
    return seconds - _TICK_SECS < limit <= seconds
