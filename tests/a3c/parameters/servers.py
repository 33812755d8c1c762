"""Real parameter servers, on threads of the test's process."""

import contextlib
import threading

from a3c.parameters.links import SocketAddress
from a3c.parameters.server import ParameterServer
from a3c.runtime import private_folder
from launcher.cluster.cleanup import socket_folder


@contextlib.contextmanager
def socket_addresses(count):
    with private_folder(socket_folder()) as folder:
        yield [SocketAddress(str(folder / f"ps{index}")) for index in range(count)]


def serve(addresses):
    for address in addresses:
        threading.Thread(target=ParameterServer([address]).serve, daemon=True).start()
    return addresses
