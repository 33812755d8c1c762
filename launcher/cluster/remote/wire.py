"""What launchers say to each other: JSON, checked against its dataclass, and never a pickle."""

import functools
import json
import typing
from dataclasses import dataclass
from typing import Any

import pydantic
import zmq

from launcher.protocol.hosts import Command, Gone, TaskEvent
from launcher.protocol.messages import Message
from launcher.runs.result import Outcome

PROTOCOL = 1
PING_SECS = 1.0
_LARGEST_BYTES = 2**24


@dataclass(frozen=True)
class Hello:
    host: str
    tasks: list[str]
    setup: dict[str, Any]  # all that must be the same on every host


@dataclass(frozen=True)
class Refusal:
    reason: str
    may_pass: bool = False


@dataclass(frozen=True)
class Ping:
    """Also the answer to a `Hello` that is accepted."""


@dataclass(frozen=True)
class Leaving:
    """The host's tasks have ended."""


@dataclass(frozen=True)
class Signalled:
    """A host with a server has been told to stop, so the whole run must."""

    signal: int


@dataclass(frozen=True)
class Chunk:
    """More of a file that belongs in the run directory."""

    path: str
    offset: int
    base64: str


@dataclass(frozen=True)
class Farewell:
    status: Outcome
    env_steps: int
    cause: str = ""
    signal: int | None = None


Packet = Hello | Refusal | Ping | Leaving | Signalled | Chunk | Farewell | Command | TaskEvent
_KINDS = {kind.__name__: kind for kind in typing.get_args(Packet | Message | Gone)}


def new_socket(kind: int) -> zmq.Socket:
    socket: zmq.Socket = zmq.Context.instance().socket(kind)
    socket.linger, socket.maxmsgsize = 1000, _LARGEST_BYTES
    return socket


def encode(packet: Packet) -> bytes:
    return json.dumps(_to_data(packet), default=lambda value: value.item()).encode()


def decode(content: bytes) -> Packet | None:
    """None for anything else."""
    try:
        return _from_data(json.loads(content))
    except (ValueError, TypeError, LookupError, RecursionError):
        return None


def _to_data(packet: Any) -> list[Any]:
    if isinstance(packet, TaskEvent):
        return ["TaskEvent", [packet.task, packet.life, _to_data(packet.message)]]
    name = type(packet).__name__
    return [name, _adapter(name).dump_python(packet, warnings=False)]


def _from_data(data: Any) -> Any:
    name, fields = data
    if name != "TaskEvent":
        return _adapter(name).validate_python(fields)
    task, life, message = str(fields[0]), int(fields[1]), _from_data(fields[2])
    return TaskEvent(task, life, message) if isinstance(message, Message | Gone) else None


@functools.cache
def _adapter(name: str) -> pydantic.TypeAdapter:
    return pydantic.TypeAdapter(_KINDS[name])
