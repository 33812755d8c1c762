"""Implements a link to the launcher's ZeroMQ exchange. See docs/wire-format.md."""

import contextlib
import time
import uuid
from collections.abc import Callable
from dataclasses import replace

import zmq

from a3c.actors import keys
from a3c.config.endpoints import Endpoint
from a3c.errors import as_input_error

_POLL_MS = 100
_HEARTBEAT_MS, _DEAD_MS = 5000, 60_000


class ZeroMQLink:
    """Implements `Link` with one request at a time, on a new socket after each disconnection."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.answered_at = time.monotonic()
        self.backlog = 0
        self.run_has_ended = False
        if endpoint.is_wildcard:
            endpoint = replace(endpoint, host="::1" if ":" in endpoint.host else "127.0.0.1")
        self._endpoint = endpoint
        self._tag = b""  # of the weights that it last returned
        self._unpublished: bytes | None = None
        self._connect()

    def send(self, rollout: bytes, should_stop: Callable[[], bool]) -> None:
        answer = self._ask(b"rollout", rollout)
        while answer == [b"held"] and not should_stop():
            answer = self._ask(b"wait")

    def receive(self) -> bytes | None:
        match self._ask(b"take"):
            case [b"rollout", backlog, rollout]:
                self.backlog = int(backlog)
                return rollout
        self.backlog = 0
        return None

    def publish(self, weights: bytes) -> None:
        self._unpublished = None if self._ask(b"publish", weights) else weights

    def newest_weights(self) -> bytes | None:
        match self._ask(b"weights", self._tag):
            case [b"weights", tag, weights]:
                self._tag = tag
                return weights
        return None

    def keep_alive(self) -> None:
        if self._unpublished:
            self.publish(self._unpublished)

    def close(self) -> None:
        self._socket.disable_monitor()
        self._disconnections.close()
        self._socket.close()

    def _connect(self) -> None:
        socket: zmq.Socket = zmq.Context.instance().socket(zmq.DEALER)
        self._socket = socket
        socket.linger, socket.ipv6 = 0, ":" in self._endpoint.host
        socket.connect_timeout = _HEARTBEAT_MS
        socket.heartbeat_ivl, socket.heartbeat_timeout = _HEARTBEAT_MS, _DEAD_MS
        if self._endpoint.keys:
            keys.secure_client(socket, self._endpoint.keys)
        events = zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
        self._disconnections = socket.get_monitor_socket(events, f"inproc://{uuid.uuid4()}")
        with as_input_error(f"cannot dial {self._endpoint}", zmq.ZMQError):
            socket.connect(str(self._endpoint))

    def _ask(self, *request: bytes) -> list[bytes]:
        """Returns the answer, however slow, or no frames if the connection breaks first."""
        if self.run_has_ended:
            return []
        # After a failed handshake ZeroMQ dials no more, and a waiting send would never return.
        with contextlib.suppress(zmq.Again):
            self._socket.send_multipart(request, zmq.DONTWAIT, copy=False)
            zmq.select([self._socket, self._disconnections], [], [])
        if not self._socket.poll(_POLL_MS):  # an exchange may have answered just before it closed
            self.close()
            self._connect()
            return []
        self.answered_at, answer = time.monotonic(), self._socket.recv_multipart()
        self.run_has_ended = answer == [b"end"]
        return answer
