"""Finding ports for the servers, and closing them to other hosts."""

import contextlib
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

from a3c.errors import InputError
from launcher.config import Address


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        probes = [held.enter_context(socket.socket()) for _ in range(count)]
        for probe in probes:
            probe.bind(("", 0))  # on every interface, as the server will
        return [probe.getsockname()[1] for probe in probes]


def check_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", port))
        except OSError as error:
            raise InputError(f"cluster.spec: cannot use port {port}: {error.strerror}") from None


def close_to_other_hosts(port: int) -> None:
    """Ties this process's listener on `port` to the loopback device, or raises OSError.

    TensorFlow listens on every interface whatever the cluster spec says, and runs any graph it
    is sent.
    """
    if sys.platform != "linux":
        raise OSError(f"not supported on {sys.platform}")
    closed = False
    for own in _sockets_on(port):
        if own.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            own.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            closed = True
    if not closed:
        raise OSError("its listening socket was not found")
    for own in _sockets_on(port):  # anyone who came in the moment before
        with contextlib.suppress(OSError):
            host = own.getpeername()[0].removeprefix("::ffff:")
            if not Address(host, port).is_loopback:
                own.shutdown(socket.SHUT_RDWR)


def _sockets_on(port: int) -> Iterator[socket.socket]:
    for entry in Path("/proc/self/fd").iterdir():
        try:
            if not os.readlink(entry).startswith("socket:"):  # noqa: PTH115
                continue
            own = socket.socket(fileno=os.dup(int(entry.name)))
        except OSError:
            continue  # closed since the listing
        with own:
            if own.family in (socket.AF_INET, socket.AF_INET6) and own.getsockname()[1] == port:
                yield own
