"""Runs a link on a thread of its own, so that it stays alive however long an update takes."""

import contextlib
import threading
from collections.abc import Callable

from a3c.actors import links
from a3c.config.endpoints import Endpoint

_CLOSING_SECS = 2.0


class Background:
    """Calls `step` with a link again and again, on a thread. Each call must return quickly."""

    def __init__(self, endpoint: Endpoint, step: Callable[[links.Link], None]) -> None:
        self._closing = threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(endpoint, step), daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Raises whatever ended the thread."""
        if self._error:
            raise self._error

    def close(self) -> None:
        """Asks the thread to end, and waits briefly for it."""
        self._closing.set()
        self._thread.join(_CLOSING_SECS)

    def _run(self, endpoint: Endpoint, step: Callable[[links.Link], None]) -> None:
        try:
            with contextlib.closing(links.connect(endpoint)) as link:
                while not (self._closing.is_set() or link.run_has_ended):
                    step(link)
        except Exception as error:
            self._error = error
