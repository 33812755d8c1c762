"""Calls that reach real parameter servers."""

import contextlib
import dataclasses
import resource
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from msgspec import msgpack

from a3c.parameters.layout import Group, Target, UpdateRules
from a3c.parameters.links import Link, PortAddress, ServerLost, Servers
from a3c.parameters.store import ParameterStore, Placement
from a3c.storage.checkpoints import Retention, latest_checkpoint
from tests.a3c.parameters.servers import serve, socket_addresses
from tests.ports import free_ports
from tests.runs import ROOT

# Large enough for shared memory, but for the last.
SHAPES = {"policy/w": (200, 101), "policy/b": (20_001,), "target/b": (20_001,), "policy/total": ()}
GROUPS = [Group(["policy/w"], 0.5), Group(["policy/b"])]
RULES = UpdateRules(GROUPS, "adam", 1e-5, {"target/b": Target("policy/b", 2, 0.5)})
SERVE = """
import sys
from a3c.parameters.links import SocketAddress
from a3c.parameters.server import ParameterServer
own = [SocketAddress(sys.argv[1])]
ParameterServer(own, 0, 1).serve(own)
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
        store = ParameterStore(SHAPES, RULES, Placement(servers, task, 2), **options)
        cleanup.callback(store.close)
        initial = {name: np.full(shape, start) for name, shape in SHAPES.items()}
        store.restore_or_initialize(checkpoint, initial.copy)
        return store

    return open_store


def ports(count):
    return [PortAddress("127.0.0.1", port, b"key %d" % port) for port in free_ports(count)]


def gradient(store, seed):
    rng = np.random.default_rng(seed)
    values = {name: rng.normal(size=shape).astype("float32") for name, shape in SHAPES.items()}
    return [store.layout.pack(names, values).numpy() for names in store.layout.sent]


def apply(store, seed):
    return store.apply(gradient(store, seed), rates=[0.1, 0.2], steps=2**33 + 1, seconds=0.5)


def contents(store, snapshot):
    named = map(store.layout.unpack, store.layout.shards, snapshot.vectors)
    return {n: v.numpy() for shard in named for n, v in shard.items()} | vars(snapshot.counters)


def contribute(store, seed, timeout):
    options = {"weight": 1, "is_first": True, "rates": [0.1, 0.2], "steps": 1, "seconds": 0}
    metrics = np.array([seed])
    return store.apply_synchronously(gradient(store, seed), metrics, timeout=timeout, **options)


def test_updates_and_checkpoints_equal_those_in_one_process_on_any_servers(opened, sockets):
    local, checkpoint = opened(), None
    for step, servers in enumerate([sockets(1), ports(2), sockets(4)]):  # one has nothing to hold
        shared = opened(serve(servers), checkpoint=checkpoint)
        for seed in range(3 * step, 3 * step + 3):
            ours, expected = (contents(store, apply(store, seed)) for store in (shared, local))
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
    np.testing.assert_equal(contents(shared, ours), contents(local, apply(local, 0)))


def test_what_a_call_returned_outlasts_later_calls(opened, sockets):
    store = opened(serve(sockets(1)))
    before = store.read()
    apply(store, 0)
    assert (before.vectors[0] == 1).all()


def test_neither_a_late_worker_nor_a_new_chief_resets_the_model(opened, sockets, cleanup):
    servers = sockets(2)
    late = ParameterStore(SHAPES, RULES, Placement(servers, 1, 2))
    cleanup.callback(late.close)
    with ThreadPoolExecutor() as pool:
        joining = pool.submit(late.join)  # before the servers have started
        trained = contents(late, apply(opened(serve(servers)), 0))
        joining.result()
    assert (trained["policy/w"] != 1).all()
    for store in (late, opened(servers, start=5.0)):
        np.testing.assert_equal(contents(store, store.read()), trained)


def test_synchronous_workers_meet_and_one_goes_on_without_one_that_died_halfway(opened, sockets):
    outcomes = []
    for servers in (serve(sockets(1)), serve(ports(2))):
        first, second = (opened(servers, task, synchronous=True) for task in range(2))
        with ThreadPoolExecutor() as pool:
            rounds = list(pool.map(contribute, [first, second], [1, 2], [60, 60]))
        np.testing.assert_equal(rounds[0].snapshot.vectors, rounds[1].snapshot.vectors)
        assert rounds[0].stats[2:] == [1.5]
        second._call([["offer", 1, 1e9 * part] for part in gradient(second, 3)[1:]], first=1)
        second.close()
        alone = contribute(first, 4, 0.2)
        assert alone.evicted and alone.snapshot.counters.updates == 2
        outcomes.append(contents(first, alone.snapshot))
    np.testing.assert_equal(*outcomes)


@pytest.mark.slow
def test_a_killed_server_is_lost_and_so_is_the_model_on_its_successor(opened, sockets):
    servers = sockets(1)
    with subprocess.Popen([sys.executable, "-c", SERVE, servers[0].path], cwd=ROOT) as process:
        try:
            apply(store := opened(servers), 0)
        finally:
            process.kill()
    for _ in range(2):  # on the old connection, and on trying a new one
        with pytest.raises(ServerLost):
            apply(store, 1)
    serve(servers)
    assert not store._servers_have_model()
    with pytest.raises(ServerLost):
        apply(store, 1)


def test_a_port_answers_only_the_holder_of_its_key(opened):
    [address] = serve(ports(1))
    store = opened([address])
    with socket.create_connection((address.host, address.port)) as silent:
        with pytest.raises(ServerLost, match="handshake"):
            Servers([dataclasses.replace(address, key=b"guess")]).call([["count", 5, 0]])
        with contextlib.closing(Link(socket.create_connection(silent.getpeername()))) as link:
            link.recv_bytes()  # the challenge
            link.send(["count", 5, 0])
            assert link.recv_bytes() == b"#FAILURE#"
        assert opened([address]).counters() == store.counters()  # the silent one holds up nobody
    assert store.counters().global_step == 0


def test_a_server_refuses_other_calls_and_goes_on(opened, sockets):
    store = opened(serve(sockets(1)))
    for request in (["save", "/"], ["apply", np.zeros(1), [0, 0, 1, 1]]):
        with pytest.raises(RuntimeError, match="a parameter server failed"):
            store._call([request])
    assert np.isfinite(apply(store, 0).vectors[0]).all()


def test_arrays_arrive_whole_and_aligned_and_never_as_objects():
    sender, receiver = map(Link, socket.socketpair())
    arrays = [np.arange(12.0).reshape(3, 4).T, np.array(7), np.zeros((0, 2), "float32")]
    with contextlib.closing(sender), contextlib.closing(receiver):
        sender.send({"arrays": arrays, "scalar": np.float32(0.5)})
        message = receiver.receive()
        assert message["scalar"] == 0.5 and message["arrays"][0].ctypes.data % 64 == 0
        for received, sent in zip(message["arrays"], arrays, strict=True):
            np.testing.assert_array_equal(received, sent, strict=True)
        sender.send(msgpack.Ext(0, msgpack.encode(["O", [1], 8])))
        with pytest.raises(TypeError):
            receiver.receive()
