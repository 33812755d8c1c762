"""Updates that reach a real parameter server through shared memory."""

import contextlib
import resource
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from a3c.parameters.exchange import SharedMemoryCall
from a3c.parameters.rules import Group, UpdateRules
from a3c.parameters.sessions import LOST_CONNECTION, session_config
from a3c.parameters.store import ParameterStore, Placement
from launcher.protocol.ports import free_ports
from tests.a3c.parameters.test_synchronous import SERVE
from tests.runs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

SHAPES = {"policy/w": (32, 24), "policy/b": (24,), "policy/total": ()}
GRADIENTS = np.random.default_rng(0).normal(size=(4, 32 * 24 + 24 + 1)).astype("float32")


@pytest.fixture
def server():
    address = f"127.0.0.1:{free_ports(1)[0]}"
    with subprocess.Popen([sys.executable, "-c", SERVE, "0", address], cwd=ROOT) as process:
        process.target = f"grpc://{address}"
        yield process
        process.kill()


@contextlib.contextmanager
def opened(target="", task=0, synchronous=False):
    placement = Placement(target, int(bool(target)), task, 2, target or None)
    rules = UpdateRules([Group(["policy/w", "policy/b"])], "muon", 1e-5)
    store = ParameterStore(SHAPES, rules, placement, synchronous=synchronous)
    store.restore_or_initialize(None, lambda: {n: np.ones(shape) for n, shape in SHAPES.items()})
    with contextlib.closing(store):
        yield store


def apply_all(store):
    return [store.apply([g], rates=[0.1], steps=2**33 + 1, seconds=0.5) for g in GRADIENTS]


def buffers_of(pid):
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return sum(" rw-s " in line and line.endswith("(deleted)") for line in maps)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_updates_equal_those_in_one_process_and_the_server_holds_them(server):
    with opened(server.target) as shared, opened() as local:
        snapshots = apply_all(shared)
        assert buffers_of(server.pid) == 1
        for ours, expected in zip(snapshots, apply_all(local), strict=True):
            np.testing.assert_allclose(ours.vectors, expected.vectors, rtol=1e-6)
            assert ours.counters == expected.counters
        np.testing.assert_array_equal(shared.read().vectors, snapshots[-1].vectors)
    wait_until(lambda: not buffers_of(server.pid))


def test_a_worker_that_cannot_make_the_buffer_uses_grpc(server):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with opened(server.target) as store:
        resource.setrlimit(resource.RLIMIT_FSIZE, (GRADIENTS[0].nbytes - 1, limits[1]))
        try:
            snapshots = apply_all(store)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert snapshots[-1].counters.updates == len(GRADIENTS) and not buffers_of(server.pid)


def test_a_killed_server_is_a_lost_connection(server):
    with opened(server.target), tf.Graph().as_default():
        vector = tf.compat.v1.placeholder(tf.float32, [2])
        call = SharedMemoryCall(server.target, session_config(1), [vector], [-vector])
    assert call([[1, 2]])[0].tolist() == [-1, -2]
    server.kill()
    server.wait()
    with contextlib.closing(call), pytest.raises(LOST_CONNECTION):
        call([[1, 2]])


def test_synchronous_workers_meet_and_one_goes_on_without_a_late_one(server):
    def contribute(store, gradient, timeout):
        options = {"weight": 1, "is_first": True, "rates": [0.1], "steps": 1, "seconds": 0}
        return store.apply_synchronously([gradient], gradient[:2], timeout=timeout, **options)

    with (
        opened(server.target, 0, synchronous=True) as first,
        opened(server.target, 1, synchronous=True) as second,
        ThreadPoolExecutor() as pool,
    ):
        rounds = list(pool.map(contribute, [first, second], GRADIENTS, [60, 60]))
        assert buffers_of(server.pid) == 2
        np.testing.assert_array_equal(rounds[0].snapshot.vectors, rounds[1].snapshot.vectors)
        np.testing.assert_allclose(rounds[0].stats[2:], GRADIENTS[:2, :2].mean(axis=0), rtol=1e-5)
        alone = contribute(first, GRADIENTS[2], 0.3)
        assert alone.evicted and alone.snapshot.counters.updates == 2


def test_a_dead_workers_wait_is_cancelled(server):
    with opened(server.target), tf.Graph().as_default():
        vector = tf.compat.v1.placeholder(tf.float32, [1])
        queue = tf.queue.FIFOQueue(-1, [tf.float32], [()], shared_name="tokens")
        arrivals = tf.queue.FIFOQueue(-1, [tf.float32], [()], shared_name="arrivals")
        with tf.control_dependencies([arrivals.enqueue(0.0)]):
            waiting = vector + queue.dequeue()
        call = SharedMemoryCall(server.target, session_config(1), [vector], [waiting])
        with tf.compat.v1.Session(server.target) as session, ThreadPoolExecutor() as pool:
            pool.submit(call, [[1.0]])
            session.run(arrivals.dequeue())
            hang_up(call)
            wait_until(lambda: not buffers_of(server.pid))
            session.run(queue.enqueue(1.0))
            assert session.run(queue.size()) == 1
        call.close()


def hang_up(call):
    with socket.fromfd(call._connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as link:
        link.shutdown(socket.SHUT_RDWR)
