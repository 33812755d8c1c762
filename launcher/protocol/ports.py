"""Finds the addresses and ports of a run on several hosts."""

import contextlib
import socket

import psutil

from a3c.errors import InputError, as_input_error
from launcher.config.schema import Address

LOOPBACK = "lo"


def check_free(address: Address) -> None:
    """Raises `InputError` if the address cannot be listened on."""
    with as_input_error(f"cluster.spec: cannot use port {address.port}", OSError):
        socket.create_server(address).close()


def address_on(interface: str, host: str) -> str:
    """Returns the IPv4 address of a network interface that `host` names, or else its first."""
    if interface == LOOPBACK:
        return next((ip for ip in resolve(host) if ip.startswith("127.")), "127.0.0.1")
    if interface not in (known := _own_addresses()):
        raise InputError(
            f"cluster.trusted_interface: this machine has no {interface} with an IPv4 address. "
            f"It has {', '.join(known)}"
        )
    return next((ip for ip in resolve(host) if ip in known[interface]), known[interface][0])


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
