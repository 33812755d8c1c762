"""Finds ports for the servers, and closes them to all but one network interface."""

import contextlib
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from a3c.errors import InputError, as_input_error
from launcher.config.schema import Address

LOOPBACK = "lo"


def free_ports(count: int) -> list[int]:
    """Returns `count` different ports that are free at this moment."""
    with contextlib.ExitStack() as held:
        probes = [held.enter_context(socket.socket()) for _ in range(count)]
        for probe in probes:
            probe.bind(("", 0))  # on every interface, as the server will
        return [probe.getsockname()[1] for probe in probes]


def check_free(port: int) -> None:
    """Raises `InputError` if the port cannot be listened on."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with as_input_error(f"cluster.spec: cannot use port {port}", OSError):
            probe.bind(("", port))


def address_of(interface: str) -> str:
    """Returns the first IPv4 address of a network interface."""
    if interface == LOOPBACK:
        return "127.0.0.1"
    if interface not in (known := _own_addresses()):
        raise InputError(
            f"cluster.trusted_interface: this machine has no {interface} with an IPv4 address. "
            f"It has {', '.join(known)}"
        )
    return known[interface][0]


def resolve(host: str) -> list[str]:
    """Returns a host's IPv4 addresses, or none if its name is unknown."""
    with contextlib.suppress(OSError, UnicodeError):  # a host that is not up yet may have no name
        return socket.gethostbyname_ex(host)[2]
    return []


def is_ours(host: str) -> bool:
    """Returns whether `host` names this machine."""
    own = {address for addresses in _own_addresses().values() for address in addresses}
    return Address(host, 0).is_loopback or any(
        address in own or Address(address, 0).is_loopback for address in resolve(host)
    )


def check_on_interface(host: str, interface: str) -> None:
    """Raises `InputError` if `host` is this machine's address on another interface.

    An address that is on none of them passes: it may still lead here, as a Kubernetes service's
    does.
    """
    owners = {name for name, own in _own_addresses().items() if set(own) & set(resolve(host))}
    if owners - {LOOPBACK} and interface not in owners:
        raise InputError(
            f"cluster.trusted_interface is {interface}, but the other hosts would come to "
            f"{host} on {', '.join(sorted(owners))}"
        )


def _own_addresses() -> dict[str, list[str]]:
    return {
        name: addresses
        for name, entries in psutil.net_if_addrs().items()
        if (addresses := [entry.address for entry in entries if entry.family == socket.AF_INET])
    }


def why_cannot_bind(interface: str) -> str | None:
    """Returns why this process cannot bind a socket to a network interface, or None if it can."""
    if sys.platform != "linux":
        return f"not supported on {sys.platform}"
    try:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
    except PermissionError:
        return "binding to one needs Linux 5.7 or later, or else root or CAP_NET_RAW"
    except OSError as error:
        return f"cannot bind to {interface}: {error.strerror}"
    return None


def bind_to_interface(port: int, interface: str) -> None:
    """Closes this process's listener on `port` to every other interface, or raises OSError.

    TensorFlow listens on every interface whatever the cluster spec says, and runs any graph it
    is sent.
    """
    if reason := why_cannot_bind(interface):
        raise OSError(reason)
    closed = False
    for own in _sockets_on(port):
        if own.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            own.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
            closed = True
    if not closed:
        raise OSError("its listening socket was not found")
    allowed = _own_addresses().get(interface, [])
    for own in _sockets_on(port):  # connections accepted before the listener was bound
        with contextlib.suppress(OSError):  # the listener itself has no peer
            if own.getpeername() and own.getsockname()[0].removeprefix("::ffff:") not in allowed:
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
