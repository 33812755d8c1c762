"""Carries calls to parameter servers: by Unix socket on one machine, and by TCP between hosts.

A message is msgpack, followed by the bytes of its arrays. It holds only data, never code.
"""

import contextlib
import socket
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing import AuthenticationError
from multiprocessing.connection import answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import msgpack

_HANDSHAKE_SECS = 30.0


class Request(NamedTuple):
    """Describes a call of a shard's method."""

    name: str
    arguments: Sequence[Any] = ()
    out: np.ndarray | None = None  # a vector for it to fill, as its last argument


class ServerLost(Exception):
    """Says that a parameter server cannot be reached, or has lost its model."""


class Link:
    """Sends and receives messages on a connected socket. A broken one raises `OSError`."""

    def __init__(self, connected: socket.socket) -> None:
        connected.settimeout(None)  # whatever default a user's code has set
        self._socket, self._stream = connected, connected.makefile("rwb")
        self._arrays: list[np.ndarray] = []  # of the message in hand
        self._encoder = msgpack.Encoder(enc_hook=self._describe_array)
        self._decoder = msgpack.Decoder(ext_hook=self._find_array)

    def send(self, message: Any) -> None:
        self._arrays = []
        content = self._encoder.encode(message)
        self.send_bytes(content, *self._arrays)

    def receive(self) -> Any:
        self._arrays = []
        message = self._decoder.decode(self.recv_bytes())
        for array in self._arrays:
            self._fill(array)
        return message

    # These two are named as in `multiprocessing`, whose handshake calls them.
    def send_bytes(self, content: bytes, *attachments: Any) -> None:
        for part in (len(content).to_bytes(4), content, *attachments):
            self._stream.write(part)
        self._stream.flush()

    def recv_bytes(self, limit: int = 2**32) -> bytes:
        if (size := int.from_bytes(self._fill(bytearray(4)))) > limit:
            raise ConnectionError("the message is too long")
        return bytes(self._fill(bytearray(size)))

    def close(self) -> None:
        with self._socket, contextlib.suppress(OSError):  # from flushing to a peer that has gone
            self._stream.close()

    def _fill(self, buffer: Any) -> Any:
        if self._stream.readinto(buffer) < len(buffer):
            raise ConnectionError("the connection has closed")
        return buffer

    def _describe_array(self, array: np.ndarray | np.generic) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        self._arrays.append(array.ravel())
        return msgpack.Ext(0, msgpack.encode([array.dtype.str, array.shape, array.nbytes]))

    def _find_array(self, _code: int, description: memoryview) -> np.ndarray:
        dtype, shape, size = msgpack.decode(description)
        self._arrays.append(content := np.empty(size, np.uint8))
        return content.view(dtype).reshape(shape)  # which refuses Python objects


@dataclass(frozen=True)
class SocketAddress:
    """Names a Unix socket. Whoever may enter its folder may connect."""

    path: str

    @property
    def memory(self) -> Path | None:
        """The file of the server's shard, which a client may map."""
        return Path(f"{self.path}.shard")

    def listen(self) -> socket.socket:
        Path(self.path).unlink(missing_ok=True)  # a dead server's
        return socket.create_server(self.path, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)

    def connect(self) -> Link:
        with contextlib.ExitStack() as stack:
            connected = stack.enter_context(socket.socket(socket.AF_UNIX))
            connected.connect(self.path)
            stack.pop_all()
        return Link(connected)

    def admit(self, connected: socket.socket) -> Link:
        return Link(connected)


@dataclass(frozen=True)
class PortAddress:
    """Names a TCP port. Each end of a connection first proves that it has the key."""

    host: str
    port: int
    key: bytes = field(repr=False)
    memory = None

    def listen(self) -> socket.socket:
        return socket.create_server((self.host, self.port), backlog=socket.SOMAXCONN)

    def connect(self) -> Link:
        connected = socket.create_connection((self.host, self.port), _HANDSHAKE_SECS)
        return self._shake_hands(connected, answer_challenge, deliver_challenge)

    def admit(self, connected: socket.socket) -> Link:
        return self._shake_hands(connected, deliver_challenge, answer_challenge)

    def _shake_hands(self, connected: socket.socket, first: Any, second: Any) -> Link:
        link = Link(connected)
        try:
            connected.settimeout(_HANDSHAKE_SECS)
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            # Each end has a key of its own, so that a client's answer cannot pass for a server's.
            first(link, self.key + b"client")
            second(link, self.key + b"server")
            connected.settimeout(None)
        except (OSError, AuthenticationError, AssertionError, ValueError) as error:
            link.close()
            raise ConnectionError(f"the handshake failed: {error}") from error
        return link


ServerAddress = SocketAddress | PortAddress


class Servers:
    """Calls several servers at once. It connects when needed, and again after a failure."""

    def __init__(self, addresses: Sequence[ServerAddress]) -> None:
        self._addresses = addresses
        self._links: dict[int, Link] = {}
        self._calling = threading.Lock()

    def call(self, requests: Mapping[int, Request]) -> dict[int, Any]:
        """Sends each request to the server of its index, and returns their results."""
        with self._calling:
            try:
                for index, (name, arguments, out) in requests.items():
                    if index not in self._links:
                        self._links[index] = self._addresses[index].connect()
                    self._links[index].send([name, arguments, None if out is None else len(out)])
                replies = {index: self._links[index].receive() for index in requests}
            except BaseException as error:
                self.close()  # or a reply still on its way would answer the next call
                if isinstance(error, OSError):
                    raise ServerLost(str(error)) from error
                raise
        for index, (failure, _, *filled) in replies.items():
            if failure:
                raise RuntimeError(f"a parameter server failed: {failure}")
            if (out := requests[index].out) is not None:
                out[:] = filled[0]
        return {index: reply[1] for index, reply in replies.items()}

    def close(self) -> None:
        while self._links:
            self._links.popitem()[1].close()
