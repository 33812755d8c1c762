"""The launcher on any host but the chief's: it starts and ends its tasks as it is told."""

import math
import socket
import time
from typing import Any

import zmq
from logbook import Logger

from a3c.errors import InputError
from launcher.cluster.local_host import LocalHost
from launcher.cluster.remote import wire
from launcher.cluster.remote.shipping import Shipper
from launcher.cluster.topology import Topology
from launcher.protocol.hosts import Kill, Start, Tell
from launcher.protocol.messages import Plan
from launcher.protocol.signals import Interruption
from launcher.runs.result import RunError

log = Logger(__name__)

_POLL_SECS = 0.05
_ANSWER_SECS = 3.0  # before dialling again
_REFUSALS = 10  # in a row, of those that may pass


class Follower:
    def __init__(
        self,
        host: LocalHost,
        plan: Plan,
        topology: Topology,
        setup: dict[str, Any],
        interruption: Interruption,
    ) -> None:
        self._host = host
        self._hello = wire.Hello(socket.gethostname(), [task.name for task in topology.own], setup)
        self._hub, self._settings = topology.hub, plan.config.cluster
        self._interruption = interruption
        self._has_gap = False  # in what this session has sent
        self._has_server = any(task.job == "ps" for task in topology.own)
        self._shipper = Shipper(plan.run_dir)

    def run(self) -> wire.RunEnded | None:
        """Returns how the run ended, or None if this host was told to stop before that."""
        log.notice(
            "Offering {} to the chief's host, at {}", ", ".join(self._hello.tasks), self._hub
        )
        alone_since, refusals = time.monotonic(), 0
        while not self._interruption.signal:
            if time.monotonic() - alone_since > self._settings.host_secs:
                raise RunError(
                    f"the chief's host, {self._hub}, did not answer for "
                    f"{self._settings.host_secs:g} s (cluster.host_secs)"
                )
            with wire.new_socket(zmq.DEALER) as self._socket:
                match answer := self._dial():
                    case wire.RunEnded():
                        return answer
                    case wire.Refusal():
                        if (refusals := refusals + 1) == _REFUSALS or not answer.is_temporary:
                            raise InputError(f"the chief's host refused this one: {answer.reason}")
                        time.sleep(wire.PING_SECS)
                    case wire.Ping():
                        log.notice("Joined the run")
                        if ending := self._obey():
                            return ending
                        alone_since, refusals = time.monotonic(), 0
        return None

    def _dial(self) -> wire.Packet | None:
        self._socket.reconnect_ivl = -1  # a new connection is a new session, so none has gaps
        self._socket.connect(f"tcp://{self._hub}")
        self._send(self._hello)
        if self._socket.poll(int(1000 * _ANSWER_SECS)):
            unreadable = wire.Refusal("its answer is in another protocol. Is it another release?")
            return wire.decode(self._socket.recv()) or unreadable
        self._socket.linger = 0
        return None

    def _obey(self) -> wire.RunEnded | None:
        """Until the run ends, or the connection does."""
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
                log.warning("Lost touch with the chief's host. Its tasks here end until it is back")
                self._socket.linger = 0
                self._host.kill_all()
                return None
            if now - pinged_at >= wire.PING_SECS:
                pinged_at = now
                number = self._interruption.signal
                self._send(wire.Signalled(number) if number else wire.Ping())
                self._ship()
        self._leave()
        return None

    def _leave(self) -> None:
        self._host.kill_all()
        self._ship()
        self._send(wire.Leaving())

    def _ship(self) -> None:
        for chunk in self._shipper.news():
            self._send(chunk)

    def _send(self, packet: wire.Packet) -> None:
        try:
            self._socket.send(wire.encode(packet), zmq.NOBLOCK)
        except zmq.Again:
            self._has_gap = True
