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
        self.attributes: dict[str, Any] = {}  # for the actors' environments
        self._queued: tuple[Any, ...] = ()
        self._newest: deque[wire.Publication] = deque(maxlen=1)
        self._is_pending = threading.Event()
        self._thread = Background(endpoint, self._send)

    def offer(self, version: int) -> None:
        """Queues the current weights, unless they and all settings are as last time."""
        self._thread.check()
        counters, scheduled = self._algorithm.run_counters, self._algorithm.schedule_values
        if (state := (version, scheduled, self.attributes)) != self._queued:
            setup = self._setup | {"attributes": self.attributes}
            values = {name: variable.numpy() for name, variable in self._weights.items()}
            self._newest.append(wire.Publication(version, setup, values, counters, scheduled))
            self._queued = state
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
