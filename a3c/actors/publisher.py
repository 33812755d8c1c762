"""The chief's weights, on their way to the actors."""

import threading
from collections import deque
from typing import Any

from a3c.actors import links, wire
from a3c.actors.background import Background
from a3c.config.endpoints import Endpoint
from a3c.networks.weights import Weights

_TEND_SECS = 0.05


class Publisher:
    """A thread does the sending, and skips any weights that newer ones overtake."""

    def __init__(self, endpoint: Endpoint, weights: Weights, setup: dict[str, Any]) -> None:
        self._weights, self._setup = weights, setup
        self._version: int | None = None
        self._newest: deque[wire.Publication] = deque(maxlen=1)
        self._has_news = threading.Event()
        self._thread = Background(endpoint, self._send)

    def offer(self, version: int) -> None:
        self._thread.check()
        if version != self._version:
            values = {name: variable.numpy() for name, variable in self._weights.items()}
            self._newest.append(wire.Publication(version, self._setup, values))
            self._version = version
            self._has_news.set()

    def close(self) -> None:
        self._thread.close()

    def _send(self, link: links.Link) -> None:
        self._has_news.wait(_TEND_SECS)
        self._has_news.clear()
        if self._newest:
            link.publish(wire.encode_publication(self._newest.pop()))
        link.tend()
