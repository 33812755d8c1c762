"""Where actors and learners meet."""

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
_FORMS = "tcp://HOST:PORT, or amqp://HOST[:PORT][/VHOST][?queue=NAME]"


@dataclass(frozen=True)
class Endpoint:
    scheme: str
    host: str
    port: int
    keys: Path | None = None  # ZeroMQ's
    vhost: str = "/"  # RabbitMQ's
    queue: str | None = None

    @classmethod
    def parse(cls, address: str, keys: Path | None = None) -> Self:
        """Raises a ValueError that does not quote the address."""
        if "@" in address:
            raise ValueError(f"the address must hold no credentials: set {USERNAME} and {PASSWORD}")
        try:
            url = urlsplit(address if "://" in address else f"tcp://{address}")
            port, options = url.port or _DEFAULT_PORTS[url.scheme], parse_qs(url.query)
            queue = options.pop("queue", [None])[0]
            is_bare = url.scheme != "tcp" or not (url.path.strip("/") or queue)
            is_whole = (
                url.hostname and port and url.scheme in _DEFAULT_PORTS and is_bare and not options
            )
        except (ValueError, KeyError):
            is_whole = False
        if not is_whole or (queue and not re.fullmatch(r"[\w.-]{1,200}", queue)):
            raise ValueError(f"the address should be {_FORMS}")
        assert url.hostname and port
        endpoint = cls(url.scheme, url.hostname, port, keys, unquote(url.path[1:]) or "/", queue)
        if endpoint.transport == "zeromq" and not (keys or is_loopback(endpoint.host)):
            raise ValueError(
                "an address that other hosts can reach needs keys. `python -m launcher keys DIR` "
                "makes them for actors.keys, and an actor takes the run's with --keys"
            )
        return endpoint

    @property
    def transport(self) -> Transport:
        return "zeromq" if self.scheme == "tcp" else "rabbitmq"

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("*", "0.0.0.0", "::")

    def for_joining(self) -> str:
        return str(replace(self, host=socket.gethostname()) if self.is_wildcard else self)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        vhost = "" if self.vhost == "/" else f"/{quote(self.vhost, safe='')}"
        return f"{self.scheme}://{host}:{self.port}{vhost}" + (
            f"?queue={self.queue}" if self.queue else ""
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
