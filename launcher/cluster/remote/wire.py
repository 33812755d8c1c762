"""Defines the packets that launchers exchange: JSON checked against its type, never a pickle.

A packet is `[name of its class, fields]`. That envelope, `Hello` and `Refusal.reason` are the same
in every protocol, so that a launcher of another one is refused with both protocols' numbers.
"""

import json
from typing import Any

import msgspec
import zmq

from launcher.protocol.hosts import Command, TaskEvent
from launcher.protocol.messages import Record
from launcher.runs.result import Outcome

PROTOCOL = 2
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


def new_socket(kind: int) -> zmq.Socket:
    """Returns a ZeroMQ socket with a limit on the size of a packet."""
    socket: zmq.Socket = zmq.Context.instance().socket(kind)
    socket.linger, socket.maxmsgsize = 1000, _LARGEST_BYTES
    return socket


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
