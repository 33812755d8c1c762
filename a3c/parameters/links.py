"""Carries calls to parameter servers: by Unix socket on one machine, and by TCP between hosts.

A message is msgpack, followed by the bytes of its arrays. It holds only data, never code. On one
machine, large arrays pass through shared memory instead.
"""

import contextlib
import mmap
import os
import socket
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from multiprocessing import AuthenticationError
from multiprocessing.connection import answer_challenge, deliver_challenge
from pathlib import Path
from typing import IO, Any

import numpy as np
from msgspec import msgpack

_ALIGNMENT = 64  # TensorFlow copies an array that it is fed, unless it is aligned
_LARGE_BYTES = 2**16  # below this, a socket is as fast as shared memory
_IN_STREAM, _IN_MEMORY = range(2)
_HANDSHAKE_SECS = 30.0

Request = Sequence[Any]  # the name of a call, and then its arguments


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
        return msgpack.Ext(_IN_STREAM, msgpack.encode([array.dtype.str, array.shape, array.nbytes]))

    def _find_array(self, _place: int, description: memoryview) -> np.ndarray:
        dtype, shape, size = msgpack.decode(description)
        padded = np.empty(size + _ALIGNMENT, np.uint8)
        self._arrays.append(content := padded[-padded.ctypes.data % _ALIGNMENT :][:size])
        return content.view(dtype).reshape(shape)  # which refuses Python objects


class SharedMemoryLink(Link):
    """Passes large arrays through a file with no name, which both ends map.

    The ends take turns, so one file serves both. An array that is received is a copy, unless the
    link `borrows`: then it is valid only until this end's next message.
    """

    def __init__(self, connected: socket.socket, file: IO[bytes], *, borrows: bool) -> None:
        super().__init__(connected)
        self._file, self._borrows = file, borrows
        self._memory, self._used = np.empty(0, np.uint8), 0

    def send(self, message: Any) -> None:
        self._used = 0
        super().send(message)

    def close(self) -> None:
        with self._file:
            super().close()

    def _describe_array(self, array: np.ndarray | np.generic) -> Any:
        start, end = self._used, self._used + array.nbytes
        if array.nbytes < _LARGE_BYTES or not self._make_room(end):
            return super()._describe_array(array)
        self._used = end + -end % _ALIGNMENT
        description = array.dtype.str, array.shape, start, end
        self._view(*description)[...] = array
        return msgpack.Ext(_IN_MEMORY, msgpack.encode(description))

    def _find_array(self, place: int, description: memoryview) -> np.ndarray:
        if place == _IN_STREAM:
            return super()._find_array(place, description)
        view = self._view(*msgpack.decode(description))
        return view if self._borrows else view.copy()

    def _make_room(self, size: int) -> bool:
        """Returns False if the disk is full, which must not stop training."""
        if size > len(self._memory) and size > (end := self._file.seek(0, os.SEEK_END)):
            # Written out, since touching a hole in the file would be fatal on a full disk.
            with contextlib.suppress(OSError):
                if self._file.write(bytes(size - end)) == size - end:
                    return True
            self._file.truncate(end)
            return False
        return True

    def _view(self, dtype: str, shape: Sequence[int], start: int, end: int) -> np.ndarray:
        if end > len(self._memory):
            self._memory = np.frombuffer(mmap.mmap(self._file.fileno(), 0), np.uint8)
        return self._memory[start:end].view(dtype).reshape(shape)


@dataclass(frozen=True)
class SocketAddress:
    """Names a Unix socket. Whoever may enter its folder may connect."""

    path: str

    def listen(self) -> socket.socket:
        Path(self.path).unlink(missing_ok=True)  # a dead server's
        return socket.create_server(self.path, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)

    def connect(self) -> Link:
        with contextlib.ExitStack() as stack:
            connected = stack.enter_context(socket.socket(socket.AF_UNIX))
            connected.connect(self.path)
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            socket.send_fds(connected, [b"."], [file.fileno()])
            stack.pop_all()
        return SharedMemoryLink(connected, file, borrows=False)

    def admit(self, connected: socket.socket) -> Link:
        if not (descriptors := socket.recv_fds(connected, 1, 1)[1]):
            raise ConnectionError("the connection has closed")
        return SharedMemoryLink(connected, os.fdopen(descriptors[0], "r+b", 0), borrows=True)


@dataclass(frozen=True)
class PortAddress:
    """Names a TCP port. Each end of a connection first proves that it has the key."""

    host: str
    port: int
    key: bytes = field(repr=False)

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

    def call(self, requests: Sequence[Request], first: int = 0) -> list[Any]:
        """Sends one request to each server from `first` on, and returns their results."""
        indices = range(first, first + len(requests))
        with self._calling:
            try:
                for index, request in zip(indices, requests, strict=True):
                    if index not in self._links:
                        self._links[index] = self._addresses[index].connect()
                    self._links[index].send(request)
                replies = [self._links[index].receive() for index in indices]
            except BaseException as error:
                self.close()  # or a reply still on its way would answer the next call
                if isinstance(error, OSError):
                    raise ServerLost(str(error)) from error
                raise
        if failure := next((failure for failure, _ in replies if failure), None):
            raise RuntimeError(f"a parameter server failed: {failure}")
        return [result for _, result in replies]

    def close(self) -> None:
        while self._links:
            self._links.popitem()[1].close()
