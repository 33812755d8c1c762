"""Publishes the chief's weights to the actors."""

import threading
from collections import deque
from typing import Any

from a3c.actors import links, wire
from a3c.actors.background import Background
from a3c.algorithms.base import Algorithm, shared_weights
from a3c.config.endpoints import Endpoint

_POLL_SECS = 0.05


class Publisher:
    """Sends weights from a thread, and skips any that newer ones overtake."""

    def __init__(self, endpoint: Endpoint, algorithm: Algorithm, setup: dict[str, Any]) -> None:
        self._algorithm, self._weights, self._setup = algorithm, shared_weights(algorithm), setup
        self._queued: tuple[int, dict[str, float]] | None = None
        self._newest: deque[wire.Publication] = deque(maxlen=1)
        self._is_pending = threading.Event()
        self._thread = Background(endpoint, self._send)

    def offer(self, version: int) -> None:
        """Queues the current weights, unless they and the schedules' values are as last time."""
        self._thread.check()
        counters, scheduled = self._algorithm.run_counters, self._algorithm.schedule_values
        if (version, scheduled) != self._queued:
            values = {name: variable.numpy() for name, variable in self._weights.items()}
            self._newest.append(wire.Publication(version, self._setup, values, counters, scheduled))
            self._queued = version, scheduled
            self._is_pending.set()

    def close(self) -> None:
        """Ends the sending thread."""
        self._thread.close()

    def _send(self, link: links.Link) -> None:
        self._is_pending.wait(_POLL_SECS)
        self._is_pending.clear()
        if self._newest:
            link.publish(wire.encode_publication(self._newest.pop()))
        link.keep_alive()
