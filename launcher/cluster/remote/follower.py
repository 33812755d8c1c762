"""Runs the launcher of any host but the chief's, which starts and ends tasks on command."""

import math
import socket
import time
import uuid
from typing import Any

import zmq
from logbook import Logger

from a3c.errors import InputError
from launcher.cluster.local_host import LocalHost
from launcher.cluster.remote import wire
from launcher.cluster.remote.shipping import Shipper
from launcher.cluster.topology import Topology
from launcher.protocol import secret
from launcher.protocol.hosts import Kill, Start, Tell
from launcher.protocol.messages import Plan
from launcher.protocol.signals import Interruption
from launcher.runs.result import RunError

log = Logger(__name__)

_POLL_SECS = 0.05
_ANSWER_SECS = 3.0  # before connecting again
_REFUSALS = 10  # temporary ones in a row, before giving up
_HANDSHAKE_FAILED = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL


class Follower:
    """Passes the hub's commands to this host's tasks, and their events and files back."""

    def __init__(
        self,
        host: LocalHost,
        plan: Plan,
        topology: Topology,
        setup: dict[str, Any],
        interruption: Interruption,
    ) -> None:
        self._host, self._interruption = host, interruption
        self._hello = wire.Hello(socket.gethostname(), [task.name for task in topology.own], setup)
        self._hub, self._settings = topology.hub, plan.config.cluster
        self._has_gap = False  # in what this session has sent
        self._has_server = any(task.job == "ps" for task in topology.own)
        self._shipper = Shipper(plan.run_dir)

    def run(self) -> wire.RunEnded | None:
        """Returns how the run ended, or None if this host was told to stop before that."""
        tasks = ", ".join(self._hello.tasks)
        log.notice("Offering {} to the chief's host, at {}", tasks, self._hub)
        last_contact, refusals = time.monotonic(), 0
        while not self._interruption.signal:
            if time.monotonic() - last_contact > self._settings.host_secs:
                raise RunError(
                    f"the chief's host, {self._hub}, did not answer for "
                    f"{self._settings.host_secs:g} s (cluster.host_secs)"
                )
            with wire.new_socket(zmq.Context.instance(), zmq.DEALER) as self._socket:
                match answer := self._connect():
                    case wire.RunEnded():
                        return answer
                    case wire.Refusal():
                        if (refusals := refusals + 1) == _REFUSALS or not answer.is_temporary:
                            raise InputError(f"the chief's host refused this one: {answer.reason}")
                        time.sleep(wire.PING_SECS)
                    case wire.Ping():
                        log.notice("Joined the run")
                        if ending := self._serve():
                            return ending
                        last_contact, refusals = time.monotonic(), 0
        return None

    def _connect(self) -> wire.Packet | None:
        self._socket.reconnect_ivl = -1  # a new connection is a new session, so none has gaps
        monitor = f"inproc://{uuid.uuid4()}"
        with self._socket.get_monitor_socket(_HANDSHAKE_FAILED, monitor) as failures:
            self._socket.connect(f"tcp://{self._hub}")
            self._send(self._hello)
            ready, _, _ = zmq.select([self._socket, failures], [], [], _ANSWER_SECS)
            self._socket.disable_monitor()
        if self._socket in ready:
            unreadable = wire.Refusal("its answer is in another protocol. Is it another release?")
            return wire.decode(self._socket.recv()) or unreadable
        self._socket.linger = 0
        # Temporary, since a hub that closes at this moment looks the same.
        reason = f"it has another secret, or is of another release. {secret.ADVICE}"
        return wire.Refusal(reason, is_temporary=True) if ready else None

    def _serve(self) -> wire.RunEnded | None:
        """Serves the hub until the run ends, the connection breaks or this host is told to stop."""
        self._shipper.resend_events()
        self._has_gap = False
        heard_at, pinged_at = time.monotonic(), -math.inf
        while self._has_server or not self._interruption.signal:
            for event in self._host.receive(_POLL_SECS):
                self._send(event)
            while self._socket.poll(0):
                heard_at = time.monotonic()
                match packet := wire.decode(self._socket.recv()):
                    case Start() | Tell() | Kill() if self._host.has(packet.task):
                        self._host.send(packet)
                    case wire.RunEnded():
                        self._leave()
                        return packet
                    case wire.Refusal():
                        heard_at = -math.inf
            if (now := time.monotonic()) - heard_at > self._settings.silence_secs or self._has_gap:
                log.warning(
                    "Lost the connection to the chief's host. Its tasks here end until it is back"
                )
                self._socket.linger = 0
                self._host.kill_all()
                return None
            if now - pinged_at >= wire.PING_SECS:
                pinged_at = now
                self._send(wire.Ping(self._interruption.signal))
                self._send_files()
        self._leave()
        return None

    def _leave(self) -> None:
        self._host.kill_all()
        self._send_files()
        self._send(wire.Leaving())

    def _send_files(self) -> None:
        for chunk in self._shipper.read_new():
            self._send(chunk)

    def _send(self, packet: wire.Packet) -> None:
        try:
            self._socket.send(wire.encode(packet), zmq.NOBLOCK)
        except zmq.Again:
            self._has_gap = True
