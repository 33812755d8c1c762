"""Passes rollouts and weights between ZeroMQ's actors and learners.

The exchange runs in the launcher, so it outlives any of them. It holds at most one rollout of each
actor, and that actor waits until a learner has taken it.
"""

import contextlib
import dataclasses
import secrets
import socket as sockets
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import zmq

from a3c.actors import keys
from a3c.config.endpoints import Endpoint
from a3c.errors import InputError
from a3c.runtime import private_folder

_ANSWER_SECS = 0.2
_POLL_MS = 50
_LARGEST_BYTES = 2**31  # of weights too
_REMEMBERED_PEERS = 10_000

Peer = bytes


@contextlib.contextmanager
def hosting(endpoint: Endpoint, max_message_bytes: int) -> Iterator[Endpoint]:
    """Runs the exchange on a thread, and yields its address."""
    with contextlib.ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        socket = stack.enter_context(context.socket(zmq.ROUTER))
        socket.linger, socket.maxmsgsize, socket.router_mandatory = 1000, _LARGEST_BYTES, True
        socket.rcvhwm = socket.sndhwm = 4
        if endpoint.keys:
            actor_key = keys.secure_server(socket, endpoint.keys)
            stack.enter_context(keys.admitting_only(context, actor_key))
        if endpoint.scheme == "ipc":
            stack.enter_context(private_folder(Path(endpoint.host).parent))
        _bind(socket, endpoint)

        closing = threading.Event()
        exchange = _Exchange(socket, max_message_bytes)
        thread = threading.Thread(target=exchange.serve, args=(closing,), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(closing.set)
        yield endpoint


def _bind(socket: zmq.Socket, endpoint: Endpoint) -> None:
    try:
        socket.ipv6 = ":" in endpoint.host
        is_literal = socket.ipv6 or endpoint.host == "*" or endpoint.scheme == "ipc"
        host = endpoint.host if is_literal else sockets.gethostbyname(endpoint.host)
        socket.bind(str(dataclasses.replace(endpoint, host=host)))
    except (zmq.ZMQError, OSError) as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise InputError(f"actors.address: cannot listen on {endpoint}: {reason}") from None


class _Exchange:
    def __init__(self, socket: zmq.Socket, max_message_bytes: int) -> None:
        self._socket = socket
        self._max_bytes = max_message_bytes
        self._tag, self._weights = b"", b""
        self._held: dict[Peer, memoryview] = {}  # oldest first, as are those below
        # The peers that wait for an answer, and when each is due.
        self._actors: dict[Peer, float] = {}
        self._learners: dict[Peer, float] = {}
        self._peers: dict[Peer, None] = {}

    def serve(self, closing: threading.Event) -> None:
        while not closing.is_set():
            if self._socket.poll(_POLL_MS):
                sender, *request = self._socket.recv_multipart(copy=False)
                self._handle(sender.bytes, request[0].bytes, request[-1].buffer)
            self._forward_rollouts()
            for waiting, answer in ((self._actors, b"held"), (self._learners, b"none")):
                for peer in [peer for peer, due in waiting.items() if due <= time.monotonic()]:
                    del waiting[peer]
                    self._answer(peer, answer)
        for peer in self._peers:
            self._answer(peer, b"end")

    def _handle(self, peer: Peer, verb: bytes, content: memoryview) -> None:
        self._peers[peer] = self._peers.pop(peer, None)
        if len(self._peers) > _REMEMBERED_PEERS:
            del self._peers[next(iter(self._peers))]
        due = time.monotonic() + _ANSWER_SECS
        match verb:
            case b"weights" if self._weights and content != self._tag:
                self._answer(peer, b"weights", self._tag, self._weights)
            case b"weights":
                self._answer(peer, b"none")
            case b"publish":
                self._tag, self._weights = secrets.token_bytes(8), content.tobytes()
                self._answer(peer, b"taken")
            case b"take":
                self._learners[peer] = due
            case b"wait" if peer in self._held:
                self._actors[peer] = due
            case b"wait":
                self._answer(peer, b"taken")
            case _:  # a malformed or oversized rollout goes on too, for a learner to count
                self._held[peer], self._actors[peer] = content[: self._max_bytes + 1], due

    def _forward_rollouts(self) -> None:
        while self._held and self._learners:
            actor, learner = next(iter(self._held)), next(iter(self._learners))
            del self._learners[learner]
            if self._answer(learner, b"rollout", b"%d" % (len(self._held) - 1), self._held[actor]):
                del self._held[actor]
                if self._actors.pop(actor, None):
                    self._answer(actor, b"taken")

    def _answer(self, peer: Peer, *frames: bytes | memoryview) -> bool:
        try:
            self._socket.send_multipart([peer, *frames], zmq.DONTWAIT, copy=False)
        except zmq.ZMQError:  # it has gone, or does not read
            return False
        return True
