"""Presents the chief's host and all the others to the supervisor as one set of hosts."""

import contextlib
import signal
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import zmq
from logbook import Logger
from msgspec.structs import replace

from a3c.actors.keys import admitting_only
from a3c.errors import as_input_error
from launcher.cluster.remote import setups, shipping, wire
from launcher.cluster.topology import Topology
from launcher.protocol.hosts import Command, Ended, Hosts, Kill, Start, TaskEvent
from launcher.protocol.messages import Report
from launcher.runs.result import RunResult

log = Logger(__name__)

_CLAIM_SECS = 3 * wire.PING_SECS  # a launcher heard from this recently keeps its tasks
_CLOSING_SECS, _POLL_SECS = 30.0, 0.05


@dataclass
class _Session:
    hello: wire.Hello
    heard_at: float
    attempts: dict[str, int] = field(default_factory=dict)  # of its running tasks


class Hub:
    """Implements `Hosts` for several machines. On closing, it tells them how the run ended."""

    def __init__(
        self, topology: Topology, setup: dict[str, Any], run_dir: Path, silence_secs: float
    ) -> None:
        assert topology.hub
        self.signal: int | None = None  # a stop signal that another host received
        self.result: RunResult | None = None  # sent to the other hosts on closing
        self._setup, self._run_dir, self._silence_secs = setup, run_dir, silence_secs
        self._remote_tasks = {task.name for task in topology.tasks if task not in topology.own}
        self._followers: dict[bytes, _Session] = {}  # by connection
        self._events: list[TaskEvent] = []
        self._ending: wire.RunEnded | None = None
        self._using_socket, self._closing = threading.RLock(), threading.Event()
        with contextlib.ExitStack() as stack:
            context = stack.enter_context(zmq.Context())
            self._socket = stack.enter_context(wire.new_socket(context, zmq.ROUTER))
            stack.enter_context(admitting_only(context, wire.public_key()))
            address = topology.listening_address(topology.hub)
            with as_input_error(f"cluster.hub_port: cannot use port {address.port}", zmq.ZMQError):
                self._socket.bind(f"tcp://{address}")
            (pinger := threading.Thread(target=self._ping, daemon=True)).start()
            stack.callback(pinger.join)
            stack.callback(self._closing.set)
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self._socket.closed:
            return
        with self._cleanup:
            if self.result:
                self._announce_end(wire.RunEnded(self.result.status, self.result.env_steps))
            elif isinstance(error, Exception):
                self._announce_end(wire.RunEnded("failed", 0, str(error)))
            else:
                self._remote_tasks = set()  # do not wait for hosts that have yet to connect
                code = getattr(error, "code", None)
                number = code - 128 if isinstance(code, int) else signal.SIGINT
                self._announce_end(wire.RunEnded("interrupted", 0, signal=number))

    def with_local(self, local: Hosts) -> Self:
        """Adds the host that runs this machine's own tasks, and returns the hub."""
        self._local = local
        log.notice("Waiting for the hosts of {}", ", ".join(sorted(self._remote_tasks)))
        return self

    def has(self, task: str) -> bool:
        return self._local.has(task) or self._connection_of(task) is not None

    def send(self, command: Command) -> None:
        if self._local.has(command.task):
            self._local.send(command)
        elif connection := self._connection_of(command.task):
            attempts = self._followers[connection].attempts
            if isinstance(command, Start):
                attempts[command.task] = command.attempt
            elif isinstance(command, Kill):
                attempts.pop(command.task, None)
            self._send_to(connection, command)

    def receive(self, timeout: float) -> list[TaskEvent]:
        local = self._local.receive(timeout)
        with self._using_socket:
            self._serve()
        remote, self._events = self._events, []
        return remote + local

    def _announce_end(self, ending: wire.RunEnded) -> None:
        """Tells every host of the end, and waits a while for late hosts and the last files."""
        self._ending, deadline = ending, time.monotonic() + _CLOSING_SECS
        for connection, follower in self._followers.items():
            self._send_to(connection, ending)
            self._remote_tasks -= set(follower.hello.tasks)
        while time.monotonic() < deadline and (self._followers or self._remote_tasks):
            time.sleep(_POLL_SECS)
            with self._using_socket:
                self._serve()

    def _ping(self) -> None:
        """Runs on a thread of its own, so that a slow callback does not cut off the other hosts."""
        while not self._closing.wait(wire.PING_SECS):
            with self._using_socket:
                for connection in self._followers:
                    self._send_to(connection, wire.Ping())

    def _serve(self) -> None:
        while self._socket.poll(0):
            connection, *frames = self._socket.recv_multipart()
            packet = wire.decode(frames[0]) if frames else None
            if follower := self._followers.get(connection):
                follower.heard_at = time.monotonic()
                self._handle(connection, follower, packet)
            elif isinstance(packet, wire.Hello):
                self._send_to(connection, self._answer_hello(connection, packet))
            elif packet:
                self._send_to(
                    connection, wire.Refusal("its session has expired", is_temporary=True)
                )
        now = time.monotonic()
        for connection, follower in list(self._followers.items()):
            if now - follower.heard_at > self._silence_secs:
                self._drop(connection, f"its host was silent for {self._silence_secs:g} s")

    def _answer_hello(self, connection: bytes, hello: wire.Hello) -> wire.Packet:
        tasks, who = set(hello.tasks), f"{hello.host} ({', '.join(hello.tasks)})"
        problems = setups.differences(self._setup, hello.setup)
        if self._ending and not problems:
            self._remote_tasks -= tasks
            return self._ending
        problems += [f"{task} is run by the chief's host" for task in tasks - self._remote_tasks]
        if problems:
            log.warning("Refused {}: {}", who, "; ".join(problems))
            return wire.Refusal("; ".join(problems))
        for earlier in filter(None, {self._connection_of(task) for task in tasks}):
            if time.monotonic() - self._followers[earlier].heard_at < _CLAIM_SECS:
                owner = self._followers[earlier].hello
                return wire.Refusal(f"{owner.host} already runs {', '.join(owner.tasks)}", True)
            self._drop(earlier, "its host was cut off, or started again")
        self._followers[connection] = _Session(hello, time.monotonic())
        log.notice("{} has joined", who)
        return wire.Ping()

    def _handle(self, connection: bytes, follower: _Session, packet: wire.Packet | None) -> None:
        match packet:
            case TaskEvent() if packet.task in follower.attempts:
                if isinstance(packet.message, Report):  # hosts' clocks may differ
                    packet = replace(packet, message=replace(packet.message, time=time.time()))
                self._events.append(packet)
            case wire.Chunk():
                shipping.deliver(packet, self._run_dir)
            case wire.Ping() if packet.signal:
                self.signal = packet.signal
            case wire.Leaving():
                self._drop(connection, "its host has left")

    def _drop(self, connection: bytes, cause: str) -> None:
        for task, attempt in self._followers.pop(connection).attempts.items():
            self._events.append(TaskEvent(task, attempt, Ended(cause, is_host_lost=True)))

    def _connection_of(self, task: str) -> bytes | None:
        return next((c for c, f in self._followers.items() if task in f.hello.tasks), None)

    def _send_to(self, connection: bytes, packet: wire.Packet) -> None:
        with self._using_socket:
            self._socket.send_multipart([connection, wire.encode(packet)])  # a router never waits
