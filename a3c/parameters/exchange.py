"""Passes updates to a ps on the same machine through shared memory, in place of gRPC.

The ps runs the worker's graph on its own server, as it does for any other session. So only the
transport differs: the gradient and the weights pass through one buffer, and the few other numbers
through a Unix socket. Neither has a name, so nothing outlives the two processes.
"""

import contextlib
import mmap
import os
import select
import socket
import struct
import sys
import threading
from collections.abc import Sequence
from io import FileIO
from multiprocessing.connection import Connection
from tempfile import TemporaryFile

import msgspec
import numpy as np
import tensorflow as tf
from msgspec import msgpack
from numpy.typing import ArrayLike

from a3c.parameters.sessions import SessionCall

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class _Setup(msgspec.Struct):
    """Describes the one call that a connection makes."""

    graph: bytes
    config: bytes
    feeds: list[str]
    fetches: list[str]


class _Request(msgspec.Struct, array_like=True):
    """Holds every feed but the first, which is in the buffer."""

    feeds: list[list[float]]
    timeout: float | None


class _Reply(msgspec.Struct, array_like=True):
    """Holds every result but the first, which is in the buffer, or else TensorFlow's error."""

    results: list[list[float]] = []
    error_code: int = tf.errors.OK
    error_message: str = ""


class SharedMemoryCall:
    """Does what a `SessionCall` does, on a ps that `serve` has opened on this machine.

    The feeds and fetches are vectors, and the first feed is no longer than the first fetch. Making
    one raises `OSError` if there is no such ps.
    """

    def __init__(
        self,
        target: str,
        config: tf.compat.v1.ConfigProto,
        feeds: Sequence[tf.Tensor],
        fetches: Sequence[tf.Tensor],
    ) -> None:
        if sys.platform != "linux":
            raise OSError("it needs Linux")
        with socket.socket(socket.AF_UNIX) as link, TemporaryFile(buffering=0) as file:
            link.connect(_socket_name(target))
            if not _is_same_user(link):
                raise PermissionError(f"another user serves {target}")
            os.posix_fallocate(file.fileno(), 0, fetches[0].shape[0] * fetches[0].dtype.size)
            self._buffer = _map(file.fileno())
            socket.send_fds(link, [b"."], [file.fileno()])
            self._connection: Connection = Connection(link.detach())
        graph = feeds[0].graph.as_graph_def().SerializeToString()
        names = [feed.name for feed in feeds], [fetch.name for fetch in fetches]
        self._connection.send_bytes(
            msgpack.encode(_Setup(graph, config.SerializeToString(), *names))
        )

    def __call__(
        self, values: Sequence[ArrayLike], timeout: float | None = None
    ) -> list[np.ndarray]:
        self._buffer[: np.size(values[0])] = values[0]
        request = _Request([np.asarray(value, float).tolist() for value in values[1:]], timeout)
        try:
            self._connection.send_bytes(msgpack.encode(request))
            reply = msgpack.decode(self._connection.recv_bytes(), type=_Reply)
        except (EOFError, OSError) as error:
            raise tf.errors.UnavailableError(None, None, "the ps has gone") from error
        if reply.error_code:
            error_type = tf.compat.v1.errors.exception_type_from_error_code(reply.error_code)
            raise error_type(None, None, reply.error_message)
        return [self._buffer.copy(), *map(np.array, reply.results)]

    def close(self) -> None:
        self._connection.close()


def serve(target: str, own_target: str) -> None:
    """Answers this user's calls to `target` from threads, or raises `OSError` if it cannot.

    `own_target` is the same server, as its own process knows it.
    """
    if sys.platform != "linux":
        raise OSError("it needs Linux")
    listener = socket.create_server(_socket_name(target), family=socket.AF_UNIX)

    def accept() -> None:
        while True:
            link, _ = listener.accept()
            threading.Thread(target=_serve_worker, args=(link, own_target), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _serve_worker(link: socket.socket, target: str) -> None:
    with link, contextlib.suppress(EOFError, OSError):  # the worker has gone
        if not (_is_same_user(link) and (descriptors := socket.recv_fds(link, 1, 1)[1])):
            return
        with FileIO(descriptors[0]) as file:
            buffer = _map(file.fileno())
        with Connection(os.dup(link.fileno())) as connection:
            session, call, size = _open_session(target, connection.recv_bytes())
            # Closing ends a dead worker's wait at the barrier, which its successor needs.
            with contextlib.closing(session):
                arguments = link, connection, call, buffer[:size], buffer
                answering = threading.Thread(target=_answer, args=arguments, daemon=True)
                answering.start()
                _wait_for_hang_up(link)
            answering.join()


def _open_session(target: str, message: bytes) -> tuple[tf.compat.v1.Session, SessionCall, int]:
    """Returns the session, its call, and the size of the first feed."""
    setup = msgpack.decode(message, type=_Setup)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(setup.graph), name="")
    session = tf.compat.v1.Session(target, graph, tf.compat.v1.ConfigProto.FromString(setup.config))
    feeds = [graph.get_tensor_by_name(name) for name in setup.feeds]
    fetches = [graph.get_tensor_by_name(name) for name in setup.fetches]
    return session, SessionCall(session, feeds, fetches), feeds[0].shape[0]


def _answer(
    link: socket.socket,
    connection: Connection,
    call: SessionCall,
    fed: np.ndarray,
    buffer: np.ndarray,
) -> None:
    with contextlib.suppress(EOFError, OSError), contextlib.ExitStack() as cleanup:
        cleanup.callback(link.shutdown, socket.SHUT_RDWR)  # so that no error leaves it waiting
        while True:
            request = msgpack.decode(connection.recv_bytes(), type=_Request)
            try:
                buffer[:], *results = call([fed, *request.feeds], request.timeout)
                reply = _Reply([result.tolist() for result in results])
            except tf.errors.OpError as error:
                reply = _Reply(error_code=error.error_code, error_message=error.message)
            connection.send_bytes(msgpack.encode(reply))


def _wait_for_hang_up(link: socket.socket) -> None:
    poller = select.poll()
    poller.register(link, select.POLLRDHUP)
    poller.poll()


def _socket_name(target: str) -> str:
    """Returns a name in Linux's abstract namespace, which only this machine can reach."""
    return f"\0a3c-lab {target}"


def _is_same_user(link: socket.socket) -> bool:
    credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return _CREDENTIALS.unpack(credentials)[1] == os.geteuid()


def _map(descriptor: int) -> np.ndarray:
    return np.frombuffer(mmap.mmap(descriptor, 0), np.float32)
