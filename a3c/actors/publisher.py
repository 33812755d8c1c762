"""Publishes the chief's weights to the actors."""

import threading
from collections import deque
from typing import Any

from a3c.actors import links, wire
from a3c.actors.background import Background
from a3c.config.endpoints import Endpoint
from a3c.networks.weights import Weights

_POLL_SECS = 0.05


class Publisher:
    """Sends weights from a thread, and skips any that newer ones overtake."""

    def __init__(self, endpoint: Endpoint, weights: Weights, setup: dict[str, Any]) -> None:
        self._weights, self._setup = weights, setup
        self._version: int | None = None
        self._newest: deque[wire.Publication] = deque(maxlen=1)
        self._is_pending = threading.Event()
        self._thread = Background(endpoint, self._send)

    def offer(self, version: int) -> None:
        """Queues the current weights, unless this version has been queued already."""
        self._thread.check()
        if version != self._version:
            values = {name: variable.numpy() for name, variable in self._weights.items()}
            self._newest.append(wire.Publication(version, self._setup, values))
            self._version = version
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
