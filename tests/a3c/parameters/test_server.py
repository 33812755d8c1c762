"""Calls that reach real parameter servers."""

import contextlib
import dataclasses
import resource
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from msgspec import msgpack

from a3c.parameters.layout import Group, Layout, Target, UpdateRules
from a3c.parameters.links import Link, PortAddress, Request, ServerLost, Servers
from a3c.parameters.store import ParameterStore, Placement
from a3c.storage.checkpoints import Retention, latest_checkpoint
from tests.a3c.parameters.servers import serve, socket_addresses
from tests.ports import free_ports
from tests.runs import ROOT

SHAPES = {"policy/w": (200, 101), "policy/b": (20_001,), "target/b": (20_001,), "policy/total": ()}
GROUPS = [Group(["policy/w"], 0.5), Group(["policy/b"])]
RULES = UpdateRules(GROUPS, "adam", 1e-5, {"target/b": Target("policy/b", 2, 0.5)})
LAYOUT = Layout(SHAPES, RULES)
SERVE = """
import sys
from a3c.parameters.links import PortAddress
from a3c.parameters.server import ParameterServer
ParameterServer([PortAddress("127.0.0.1", int(sys.argv[1]), sys.argv[2].encode())]).serve()
"""
ADD_ONES = """
import sys, numpy as np
from a3c.parameters.shard import Shard, ShardSize
size = ShardSize(int(sys.argv[2]), 0, 2)
shard, ones = Shard(size, open(sys.argv[1], "r+b")), np.ones(size.state, "float32")
while True:
    shard.merge(ones, np.array([size.state]), np.ones(1), (1, 1, 0), np.empty_like(ones))
"""


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def sockets(cleanup):
    return lambda count: cleanup.enter_context(socket_addresses(count))


@pytest.fixture
def opened(cleanup):
    def open_store(servers=(), task=0, checkpoint=None, start=1.0, **options):
        store = ParameterStore(LAYOUT, Placement(servers, task, 2), **options)
        cleanup.callback(store.close)
        initial = {name: np.full(shape, start) for name, shape in SHAPES.items()}
        store.restore_or_initialize(checkpoint, initial.copy)
        return store

    return open_store


def ports(count):
    return [PortAddress("127.0.0.1", port, b"key %d" % port) for port in free_ports(count)]


def random_vector(seed, size=LAYOUT.size):
    return np.random.default_rng(seed).normal(size=size).astype("float32")


def apply(store, seed):
    decays = np.array(LAYOUT.decays(seed, 1))
    return contents(store, store.merge(random_vector(seed), decays, (2**33 + 1, 1, 0.5)))


def contents(store, counters):
    return LAYOUT.views(store.state.copy()) | vars(counters)


def contribute(store, seed, timeout):
    done = store.add_up(random_vector(seed, 99), 7, (1, 0, 0), is_first=True, timeout=timeout)
    return done._replace(total=done.total.copy())


def test_a_merge_decays_each_segment_as_its_updates_would_have(opened):
    store = opened()
    before, added = LAYOUT.views(store.state.copy() + 1), LAYOUT.views(random_vector(0))
    store.merge(np.ones(LAYOUT.size, "float32"), np.ones(len(LAYOUT.segments)), (0, 0, 0))
    store.merge(random_vector(0), np.array(LAYOUT.decays(3, 3)), (0, 3, 0))
    decays = {
        "target/b": 0.5**2,
        "adam/mean/policy/w": 0.9**3,
        "adam/mean_square/policy/b": 0.999**3,
    }
    for name, decay in (decays | {"policy/w": 1, "policy/total": 1}).items():
        expected = decay * before[name] + added[name]
        assert LAYOUT.views(store.state)[name] == pytest.approx(expected, abs=1e-6)


def test_updates_and_checkpoints_equal_those_in_one_process_on_any_servers(opened, sockets):
    local, checkpoint = opened(), None
    for step, servers in enumerate([sockets(1), ports(2), sockets(4)]):
        shared = opened(serve(servers), checkpoint=checkpoint)
        for seed in range(3 * step, 3 * step + 3):
            ours, expected = (apply(store, seed) for store in (shared, local))
            np.testing.assert_equal(ours, expected)
        np.testing.assert_equal(contents(shared, shared.read()), expected)
        assert shared.save(Path("saved"), Retention(1)) == local.counters()
        checkpoint = latest_checkpoint(Path("saved"))


def test_updates_go_on_when_the_disk_has_no_room_for_shared_memory(opened, sockets):
    local, limits = opened(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        ours = apply(shared := opened(serve(sockets(1))), 0)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not shared._mapped
    np.testing.assert_equal(ours, apply(local, 0))


def test_a_worker_on_the_servers_machine_exchanges_without_calling_it(opened, sockets, monkeypatch):
    store = opened(serve(sockets(2)))
    monkeypatch.delattr(Link, "send")
    np.testing.assert_equal(apply(store, 0), apply(opened(), 0))


@pytest.mark.slow
def test_workers_that_are_killed_or_frozen_leave_whole_updates_and_no_lock(opened, sockets):
    store = opened(serve(servers := sockets(1)), start=0.0)
    command = [sys.executable, "-c", ADD_ONES, servers[0].memory, str(LAYOUT.size)]
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(subprocess.Popen(command, cwd=ROOT)) for _ in range(4)]
        for worker in workers:
            stack.callback(worker.kill)
        for worker in workers:
            seen = store.read().updates
            while store.read().updates < seen + 300:
                time.sleep(0.01)
            worker.send_signal(signal.SIGSTOP)  # most likely with the lock, or waiting for it
            with store.participating(should_stop=worker.kill):  # as the launcher would in the end
                counters = store.read()
            worker.kill()
            assert (
                store.state == counters.updates
            ).all() and counters.global_step == counters.updates


def test_neither_a_late_worker_nor_a_new_chief_resets_the_model(opened, sockets, cleanup):
    servers = sockets(2)
    late = ParameterStore(LAYOUT, Placement(servers, 1, 2))
    cleanup.callback(late.close)
    with ThreadPoolExecutor() as pool:
        joining = pool.submit(late.join)  # before the servers have started
        trained = apply(opened(serve(servers)), 0)
        joining.result()
    assert (trained["policy/w"] != 1).all()
    for store in (late, opened(servers, start=5.0)):
        np.testing.assert_equal(contents(store, store.read()), trained)


def test_synchronous_workers_meet_and_one_goes_on_without_one_that_died_halfway(opened, sockets):
    for servers in (serve(sockets(1)), serve(ports(2))):
        first, second = (opened(servers, task, offer_size=99) for task in range(2))
        with ThreadPoolExecutor() as pool:
            for done in pool.map(contribute, [first, second], [1, 2], [60, 60]):
                np.testing.assert_equal(done.total, random_vector(1, 99) + random_vector(2, 99))
                assert (done.counters.global_step, done.counters.updates) == (2, 7)
        second._call([Request("offer", (1, 1e9)) for _ in servers])
        second.close()
        alone = contribute(first, 4, 0.2)
        assert alone.evicted and alone.is_member
        np.testing.assert_equal(alone.total, random_vector(4, 99))


def test_of_equal_copies_the_first_to_arrive_is_kept(opened, sockets):
    servers = serve(sockets(1) + ports(1))
    stores = [opened(servers, task) for task in range(2)]
    for value, store in enumerate(stores, 5):
        store.state[:] = value
        assert store.replace(updates=3).updates == 3 and (store.state == 5).all()


@pytest.mark.slow
def test_a_killed_server_is_lost_and_so_is_the_model_on_its_successor(opened):
    [address] = servers = ports(1)
    with subprocess.Popen(
        [sys.executable, "-c", SERVE, str(address.port), address.key], cwd=ROOT
    ) as process:
        try:
            apply(store := opened(servers), 0)
        finally:
            process.kill()
    for _ in range(2):  # on the old connection, and on trying a new one
        with pytest.raises(ServerLost):
            apply(store, 1)
    serve(servers)
    assert store._describe_servers() == [None]
    with pytest.raises(ServerLost):
        apply(store, 1)


def test_a_port_answers_only_the_holder_of_its_key(opened):
    [address] = serve(ports(1))
    store = opened([address])
    with socket.create_connection((address.host, address.port)) as silent:
        with pytest.raises(ServerLost, match="handshake"):
            Servers([dataclasses.replace(address, key=b"guess")]).call(
                {0: Request("synchronize", [0, 5, 0, 0, [5, 0, 0]])}
            )
        with contextlib.closing(Link(socket.create_connection(silent.getpeername()))) as link:
            link.recv_bytes()  # the challenge
            link.send(["synchronize", [0, 5, 0, 0, [5, 0, 0]], None])
            assert link.recv_bytes() == b"#FAILURE#"
        assert opened([address]).counters() == store.counters()  # the silent one holds up nobody
    assert store.counters().global_step == 0


def test_a_server_refuses_other_calls_and_goes_on(opened):
    store, short = opened(serve(ports(1))), np.zeros(1, "float32")
    too_short = Request("merge", (short, np.array([10**9]), np.ones(1), (0, 0, 0)), short)
    for request in (Request("close"), too_short):
        with pytest.raises(RuntimeError, match="a parameter server failed"):
            store._call([request])
    np.testing.assert_equal(apply(store, 0), apply(opened(), 0))


def test_arrays_arrive_whole_and_never_as_objects():
    sender, receiver = map(Link, socket.socketpair())
    arrays = [np.arange(12.0).reshape(3, 4).T, np.array(7), np.zeros((0, 2), "float32")]
    with contextlib.closing(sender), contextlib.closing(receiver):
        sender.send({"arrays": arrays, "scalar": np.float32(0.5)})
        message = receiver.receive()
        assert message["scalar"] == 0.5
        for received, sent in zip(message["arrays"], arrays, strict=True):
            np.testing.assert_array_equal(received, sent, strict=True)
        sender.send(msgpack.Ext(0, msgpack.encode(["O", [1], 8])))
        with pytest.raises(TypeError):
            receiver.receive()
