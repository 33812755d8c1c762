"""Measures how long a worker's exchange with one ps takes, through shared memory and by TCP."""

import contextlib
import multiprocessing
import socket
import time
from pathlib import Path

import numpy as np

from a3c.parameters.links import PortAddress, ServerAddress, SocketAddress
from a3c.parameters.server import ParameterServer
from a3c.runtime import private_folder, start_tensorflow
from benchmarks.commands import markdown_table
from envs.spawning import spawning
from launcher.cluster.cleanup import socket_folder

_SIZES = (10_000, 100_000, 1_000_000, 10_000_000)
_SECONDS = 2


def run(directory: Path) -> str:
    start_tensorflow(threads=1)
    rows = []
    for size in _SIZES:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = PortAddress("127.0.0.1", free.getsockname()[1], key=b"benchmark")
        with private_folder(socket_folder()) as folder:
            addresses = SocketAddress(str(folder / "ps")), port
            rows.append([f"{size:,}", *(f"{1e6 * _seconds(size, one):,.0f}" for one in addresses)])
    return markdown_table(["Weights", "Shared memory, µs", "TCP on loopback, µs"], rows)


def _seconds(size: int, address: ServerAddress) -> float:
    from a3c.parameters.layout import Group, Layout, UpdateRules
    from a3c.parameters.store import ParameterStore, Placement

    layout = Layout({"weights": (size,)}, UpdateRules([Group(["weights"])], "adam", 1e-5))
    server = multiprocessing.get_context("spawn").Process(target=ParameterServer([address]).serve)
    with contextlib.ExitStack() as cleanup:
        with spawning():
            server.start()
        cleanup.callback(server.kill)
        store = ParameterStore(layout, Placement([address]))
        cleanup.callback(store.close)
        store.restore_or_initialize(None, lambda: {"weights": np.zeros(size)})
        exchange = np.ones(layout.size, np.float32), np.array(layout.decays(0, 1)), (1, 1, 0.0)
        store.merge(*exchange)  # which compiles
        count, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < _SECONDS:
            store.merge(*exchange)
            count += 1
    return elapsed / count
