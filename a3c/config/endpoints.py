"""Parses and prints the address at which actors reach their learners."""

import ipaddress
import re
import socket
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self
from urllib.parse import parse_qs, quote, unquote, urlsplit

Transport = Literal["zeromq", "rabbitmq"]

USERNAME, PASSWORD = "RABBITMQ_USERNAME", "RABBITMQ_PASSWORD"
_DEFAULT_PORTS = {"tcp": None, "amqp": 5672, "amqps": 5671}
_FORMS = "tcp://HOST:PORT, ipc:///PATH, or amqp://HOST[:PORT][/VHOST][?queue=NAME]"


@dataclass(frozen=True)
class Endpoint:
    """Holds the address of a ZeroMQ exchange, or of a queue on a RabbitMQ broker."""

    scheme: str
    host: str  # or the path of a Unix socket
    port: int
    keys: Path | None = None  # for ZeroMQ
    vhost: str = "/"  # for RabbitMQ, as is the queue
    queue: str | None = None

    @classmethod
    def parse(cls, address: str, keys: Path | None = None) -> Self:
        """Parses an address, or raises a ValueError that does not quote it."""
        if address.startswith("ipc:///"):
            return cls("ipc", address.removeprefix("ipc://"), 0, keys)
        if "@" in address:
            raise ValueError(f"the address must hold no credentials: set {USERNAME} and {PASSWORD}")
        try:
            url = urlsplit(address if "://" in address else f"tcp://{address}")
            default_port = _DEFAULT_PORTS[url.scheme]
            port, options = url.port or default_port, parse_qs(url.query)
            queue = options.pop("queue", [None])[0]
            is_bare = url.scheme != "tcp" or not (url.path.strip("/") or queue)
            is_valid = url.hostname and port and is_bare and not options
        except (ValueError, KeyError):
            is_valid = False
        if not is_valid or (queue and not re.fullmatch(r"[\w.-]{1,200}", queue)):
            raise ValueError(f"the address should be {_FORMS}")
        assert url.hostname and port
        endpoint = cls(url.scheme, url.hostname, port, keys, unquote(url.path[1:]) or "/", queue)
        if endpoint.transport == "zeromq" and not (keys or is_loopback(endpoint.host)):
            raise ValueError(
                "an address that other hosts can reach needs keys. `a3c-lab keys DIR` "
                "makes them for actors.keys, and an actor takes the run's with --keys"
            )
        return endpoint

    @property
    def transport(self) -> Transport:
        """Returns the transport that the scheme implies."""
        return "zeromq" if self.scheme in ("tcp", "ipc") else "rabbitmq"

    @property
    def is_wildcard(self) -> bool:
        """Returns whether the host stands for every interface."""
        return self.host in ("*", "0.0.0.0", "::")

    def for_joining(self) -> str:
        """Returns the address for other hosts, with this machine's name in place of a wildcard."""
        return str(replace(self, host=socket.gethostname()) if self.is_wildcard else self)

    def __str__(self) -> str:
        if self.scheme == "ipc":
            return f"ipc://{self.host}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        vhost = "" if self.vhost == "/" else f"/{quote(self.vhost, safe='')}"
        query = f"?queue={self.queue}" if self.queue else ""
        return f"{self.scheme}://{host}:{self.port}{vhost}{query}"


def is_loopback(host: str) -> bool:
    """Returns whether `host` is a loopback address or `localhost`, without resolving it."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
