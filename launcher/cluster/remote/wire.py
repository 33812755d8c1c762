"""Defines the packets that launchers exchange: JSON checked against its type, never a pickle.

A packet is `[name of its class, fields]`. That envelope, `Hello` and `Refusal.reason` are the same
in every protocol, so that a launcher of another one is refused with both protocols' numbers.
Connections are encrypted, and open only to holders of the cluster's secret.
"""

import json
from typing import Any

import msgspec
import zmq
from zmq.utils import z85

from launcher.protocol import secret
from launcher.protocol.hosts import Command, TaskEvent
from launcher.protocol.messages import Record
from launcher.runs.result import Outcome

PROTOCOL = 4
PING_SECS = 1.0
_LARGEST_BYTES = 2**24


class Hello(Record, frozen=True):
    """Offers a host's tasks to the hub."""

    host: str
    tasks: list[str]
    setup: dict[str, Any]  # all that must be the same on every host


class Refusal(Record, frozen=True):
    """Tells a host why it may not join."""

    reason: str
    is_temporary: bool = False


class Ping(Record, frozen=True):
    """Keeps a connection alive, and is the answer to a `Hello` that is accepted."""

    signal: int | None = None  # a host with a server was told to stop, so the whole run must


class Leaving(Record, frozen=True):
    """Reports that a host's tasks have ended."""


class Chunk(Record, frozen=True):
    """Holds the next part of a file that belongs in the run directory."""

    path: str
    offset: int
    content: bytes


class RunEnded(Record, frozen=True):
    """Tells a host how the run ended."""

    status: Outcome
    env_steps: int
    cause: str = ""
    signal: int | None = None


Packet = Hello | Refusal | Ping | Leaving | Chunk | RunEnded | Command | TaskEvent


def new_socket(context: zmq.Context, kind: int) -> zmq.Socket:
    """Returns the hub's ROUTER or a follower's DEALER, with the key pair that all hosts share."""
    socket: zmq.Socket = context.socket(kind)
    socket.linger, socket.maxmsgsize = 1000, _LARGEST_BYTES
    socket.curve_secretkey, socket.curve_publickey = _private_key(), public_key()
    if kind == zmq.ROUTER:
        socket.curve_server = True
    else:
        socket.curve_serverkey = public_key()
    return socket


def public_key() -> bytes:
    """Returns the one CURVE key that the hub admits."""
    return zmq.curve_public(_private_key())


def _private_key() -> bytes:
    return z85.encode(secret.key_for("hub"))


def encode(packet: Packet) -> bytes:
    """Returns the packet as JSON, in which NumPy's scalars become Python's."""
    fields = msgspec.to_builtins(packet, enc_hook=lambda scalar: scalar.item())
    # Unlike msgspec's JSON, the standard library's keeps a loss that is NaN or infinite.
    return json.dumps([fields.pop("type"), fields]).encode()


def decode(content: bytes) -> Packet | None:
    """Returns the packet, or None if `content` is not one of this protocol."""
    try:
        name, fields = json.loads(content)
        return msgspec.convert(fields | {"type": name}, Packet, strict=False)
    except (ValueError, TypeError, RecursionError, msgspec.ValidationError):
        return None
