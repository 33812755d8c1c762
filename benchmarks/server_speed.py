"""Measures the updates a second that one ps sustains, from clients with ready-made gradients."""

import contextlib
import multiprocessing
import os
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from a3c.parameters.links import SocketAddress
from a3c.runtime import private_folder, start_tensorflow
from benchmarks.commands import markdown_table
from envs.spawning import spawning
from launcher.cluster.cleanup import socket_folder

_SIZES = (10_000, 100_000, 1_000_000, 10_000_000)
_TENSORS, _CLIENTS, _SECONDS = 10, 4, 5


def run(directory: Path) -> str:
    """Measures the ps alone on the first core, with the clients on the others."""
    first, *others = sorted(cores := os.sched_getaffinity(0))
    os.sched_setaffinity(0, others)
    try:
        start_tensorflow(threads=1)
        with private_folder(socket_folder()) as folder:
            rows = [_measure(size, SocketAddress(str(folder / "ps")), first) for size in _SIZES]
    finally:
        os.sched_setaffinity(0, cores)
    header = [
        "Parameters",
        "Updates/s",
        "MB/s each way",
        "The ps's core in use",
        "Its ms an update",
    ]
    return markdown_table(header, rows)


def _serve(address: SocketAddress, core: int) -> None:
    os.sched_setaffinity(0, [core])
    start_tensorflow(threads=1)
    from a3c.parameters.server import ParameterServer

    ParameterServer([address], 0, threads=1).serve([address])


def _measure(size: int, address: SocketAddress, core: int) -> list[str]:
    from a3c.parameters.layout import Group, UpdateRules
    from a3c.parameters.store import ParameterStore, Placement

    server = multiprocessing.get_context("spawn").Process(target=_serve, args=(address, core))
    shapes = {f"w{index}": (size // _TENSORS,) for index in range(_TENSORS)}
    gradient = [np.random.default_rng(0).normal(size=size).astype(np.float32)]
    stop = threading.Event()

    def send(store: ParameterStore) -> None:
        while not stop.is_set():
            store.apply(gradient, rates=[1e-3], steps=1, seconds=0)

    with contextlib.ExitStack() as cleanup:
        with spawning():
            server.start()
        cleanup.callback(server.kill)
        process = psutil.Process(server.pid)
        placement = Placement([address])
        stores = [
            ParameterStore(shapes, UpdateRules([Group(list(shapes))], "adam", 1e-5), placement)
            for _ in range(_CLIENTS)
        ]
        for store in stores:
            store.restore_or_initialize(
                None, lambda: {name: np.zeros(shape) for name, shape in shapes.items()}
            )
            cleanup.callback(store.close)
        for store in stores:
            (client := threading.Thread(target=send, args=[store])).start()
            cleanup.callback(client.join)
        cleanup.callback(stop.set)

        def sample(after: float) -> np.ndarray:
            time.sleep(after)
            updates = stores[0].counters().updates
            return np.array([updates, sum(process.cpu_times()[:2]), time.monotonic()])

        before = sample(after=2)
        updates, busy, seconds = sample(after=_SECONDS) - before
    rate = updates / seconds
    figures = [f"{rate:,.0f}", f"{rate * size * 4e-6:,.0f}", f"{busy / seconds:.0%}"]
    return [f"{size:,}", *figures, f"{1000 * busy / updates:.2f}"]
