"""Several launchers. A host is a network namespace, joined only to the test's other ones."""

import contextlib
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from a3c.config.schedules import Counters
from a3c.rollout import Episode
from launcher import InputError, evaluate
from launcher.cluster import slurm
from launcher.cluster.remote import shipping, wire
from launcher.cluster.remote.hub import Hub
from launcher.cluster.topology import plan_cluster
from launcher.loading.config import load_config
from launcher.protocol import secret
from launcher.protocol.hosts import Start, TaskEvent
from launcher.protocol.messages import Output, Report, Role
from tests.commands import Command, wait_until
from tests.ports import free_ports
from tests.runs import saved_variables, summary


class Host:
    def __init__(self, cleanup):
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; read _"], stdin=-1, stdout=-1
        )
        cleanup.enter_context(holder).stdout.readline()
        cleanup.callback(holder.kill)
        self.pid, self.prefix = holder.pid, ["nsenter", "--net", "--target", str(holder.pid)]
        self.ip("link set lo up")

    def ip(self, arguments):
        subprocess.run([*self.prefix, "ip", *arguments.split()], check=True)

    def wire_to(self, other, name, network):
        self.ip(f"link add {name} type veth peer name {name} netns {other.pid}")
        for number, host in enumerate((self, other), 1):
            host.ip(f"addr add {network}.{number}/30 dev {name}")
            host.ip(f"link set {name} up")

    def reaches(self, host, port):
        knock = f"import socket; socket.create_connection(({host!r}, {port}), 5)"
        return not subprocess.run([*self.prefix, sys.executable, "-c", knock], stderr=-3).returncode


@pytest.fixture
def hosts():
    """The first is 10.99.0.1 to the second on `inner`, and 10.98.0.1 to the third on `outer`."""
    tools = all(map(shutil.which, ["ip", "unshare", "nsenter"]))
    if not tools or subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
        pytest.skip("needs iproute2 and the privilege to make namespaces")
    with contextlib.ExitStack() as cleanup:
        first, second, stranger = (Host(cleanup) for _ in range(3))
        first.wire_to(second, "inner", "10.99.0")
        first.wire_to(stranger, "outer", "10.98.0")
        yield first, second, stranger


def listening_ports(host):
    table = subprocess.check_output([*host.prefix, "ss", "-Hltn"], text=True)
    return {int(line.split()[3].rpartition(":")[2]) for line in table.splitlines()}


@pytest.mark.slow
def test_two_hosts_learn_cartpole_and_one_rejoins_after_30_seconds(hosts):
    first, second, stranger = hosts
    spec = {"ps": ["10.99.0.1:2222"], "worker": ["10.99.0.1:2223", "10.99.0.2:2223"]}
    sections = {
        "env": "CartPole-v1",
        "cluster": {
            "spec": spec,
            "trusted_interface": "inner",
            "num_envs": 16,
            "silence_secs": 15,
            "max_restarts": 0,
        },
        "trainer": {"rollout_length": 20, "learning_rate": 2e-3},
        "evaluation": {"every_secs": 5, "episodes": 4},
    }
    with (
        Command(prefix=second.prefix, folder="second", **sections) as follower,
        Command(prefix=first.prefix, folder="first", **sections) as leader,
    ):
        remote = leader.wait_for_training()["worker", 1]
        assert listening_ports(first) == {2222, 2224}
        assert not listening_ports(second)
        assert [second.reaches("10.99.0.1", port) for port in (2222, 2224)] == [True] * 2
        assert not any(stranger.reaches("10.98.0.1", port) for port in (2222, 2224))

        second.ip("link set inner down")
        time.sleep(15)
        halfway = leader.rows()[-1]["env_steps"]
        time.sleep(15)
        assert leader.rows()[-1]["env_steps"] > halfway
        second.ip("link set inner up")
        leader.wait_for_training(without=remote)
        leader.wait_for(lambda: any(row.get("evaluation_return", 0) > 300 for row in leader.rows()))
        assert (leader.interrupt()[0], follower.finish()[0]) == (143, 143)

    assert evaluate("first/run").mean_return > 200
    assert [path.name for path in Path("second").iterdir()] == ["config.yaml"]
    assert "worker 1: Started as process" in leader.log()
    events = EventAccumulator("first/run/worker_1").Reload()
    assert "train/entropy" in events.PluginTagToContent("scalars")


@pytest.mark.slow
def test_under_slurm_the_chief_saves_on_its_own_disk_when_the_servers_host_is_told_to_stop(hosts):
    def on(rank, prefix):
        variables = {
            "SLURM_JOB_NODELIST": "10.99.0.[1-2]",
            "SLURM_NTASKS": "2",
            "SLURM_PROCID": str(rank),
        }
        cluster = {"trusted_interface": "inner", "num_workers": 1}
        return Command(prefix=prefix, folder=str(rank), variables=variables, cluster=cluster)

    Path("1").mkdir()
    hiding = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o ro none ../1 && exec "$@"', "-"]
    with on(0, [*hosts[0].prefix, *hiding]) as server, on(1, hosts[1].prefix) as chief:
        chief.wait_for_training()
        assert (server.interrupt()[0], chief.finish()[0]) == (143, 143)
    assert saved_variables("1/run")["global_step"] == summary("1/run")["env_steps"] > 0


@pytest.mark.slow
def test_a_host_with_another_config_or_secret_is_refused_and_all_exit_at_the_end():
    ps, worker, hub = free_ports(3)
    spec = {"ps": [f"localhost:{ps}"], "worker": [f"localhost:{worker}"]}
    sections = {"cluster": {"spec": spec, "hub_port": hub}, "run": {"max_env_steps": 400}}
    with Command("--job", "worker", "--task", "0", **sections) as chief:
        theirs = {secret.VARIABLE: "the secret of another user"}
        with (
            Command("--job", "ps", folder="other", trainer={"discount": 0.5}, **sections) as odd,
            Command("--job", "ps", folder="stranger", variables=theirs, **sections) as stranger,
        ):
            status, _, stderr = odd.finish()
            refusal = stranger.finish()
        assert refusal[0] == 2 and secret.ADVICE in refusal[2]
        assert status == 2
        assert "trainer.discount is 0.99 on the chief's host, and 0.5 on this one" in stderr
        with Command("--job", "ps", folder="same", **sections) as server:
            assert (server.finish()[0], chief.finish()[0]) == (0, 0)
    assert summary("run")["status"] == "finished"
    with (
        Command("--job", "ps", **sections) as server,
        Command("--job", "worker", **sections) as chief,
    ):
        assert (server.finish()[0], "already finished" in chief.finish()[1]) == (0, True)


def topology_of(*choice, **cluster):
    return plan_cluster(load_config({"env": {"id": "CartPole-v1"}, "cluster": cluster}), *choice)


def test_a_task_must_be_in_the_spec_and_an_interface_must_exist():
    with pytest.raises(InputError, match=r"a cluster\.spec to choose from"):
        topology_of("ps", 0)
    with pytest.raises(InputError, match="no task worker 1"):
        topology_of("worker", 1, spec={"ps": ["localhost:1"], "worker": ["localhost:2"]})
    with pytest.raises(InputError, match="this machine has no nonesuch"):
        topology_of(
            spec={"ps": ["10.99.0.1:1"], "worker": ["10.99.0.2:1"]}, trusted_interface="nonesuch"
        )


def test_slurms_tasks_are_dealt_out(monkeypatch):
    assert slurm.expand("a[08-10,2]x,b,r[1-2]n[1,3]") == [
        *("a08x", "a09x", "a10x", "a2x", "b"),
        *("r1n1", "r1n3", "r2n1", "r2n3"),
    ]
    variables = {"JOB_NODELIST": "n[1-2]", "NTASKS": 3, "TASKS_PER_NODE": "2,1", "PROCID": 1}
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    cluster = {"num_workers": 4, "trusted_interface": "eth0"}
    spec, own = slurm.spec_and_tasks(
        load_config({"env": {"id": "CartPole-v1"}, "cluster": cluster}).cluster
    )
    assert spec == {"ps": ["n1:20000"], "worker": ["n1:20001", "n2:20002", "n1:20003", "n1:20004"]}
    assert own == ["worker 0", "worker 3"]
    with pytest.warns(UserWarning, match="a run of its own"):
        assert topology_of().hub is None


REPORT = Report(1.5, Counters(7, 2, 0.5), {"loss": float("inf")}, [Episode(1.0, 2, 0, {"a": 3.0})])


@pytest.mark.parametrize(
    "packet", [TaskEvent("worker 1", 3, REPORT), Start("ps 0", Role.FRESH, 0, 0, 0)]
)
@given(data=st.data())
def test_packets_arrive_as_they_left_and_a_spoilt_one_raises_nothing(packet, data):
    content = wire.encode(packet)
    assert wire.decode(content) == packet
    at = data.draw(st.integers(0, len(content)))
    spoilt = content[:at] + data.draw(st.binary(max_size=3)) + content[at + 1 :]
    assert isinstance(wire.decode(spoilt), type(packet) | None)


def test_numpys_scalars_and_any_text_arrive():
    report = Report(1.0, Counters(np.int64(7)), {"loss": np.float32(0.5), "kl": np.float64(2)})
    for message in (report, Output("caf\udce9")):
        event = TaskEvent("worker 1", 0, message)
        assert wire.decode(wire.encode(event)) == event


@contextlib.contextmanager
def hub_and_socket(setup):
    """Yields a hub that waits for `ps 0`, a follower's socket, and the hub's address."""
    ps, worker, port = free_ports(3)
    spec = {"ps": [f"localhost:{ps}"], "worker": [f"localhost:{worker}"]}
    topology = topology_of("worker", 0, spec=spec, hub_port=port)
    with (
        pytest.raises(KeyboardInterrupt),  # after which a hub waits for nobody
        Hub(topology, setup, Path(), silence_secs=30) as hub,
        wire.new_socket(zmq.Context.instance(), zmq.DEALER) as socket,
    ):
        yield hub.with_local(SimpleNamespace(receive=lambda _: [])), socket, f"tcp://{topology.hub}"
        raise KeyboardInterrupt


def test_a_launcher_of_another_protocol_is_refused_in_words_that_it_can_read():
    ours, theirs = ({"data_digest": None, "versions": {"protocol": n}} for n in (wire.PROTOCOL, 1))
    hello = ["Hello", {"host": "beta", "tasks": ["ps 0"], "setup": theirs}]
    assert json.loads(wire.encode(wire.Hello(**hello[1]))) == hello
    with hub_and_socket(ours) as (hub, socket, address):
        socket.connect(address)
        socket.send_json(hello)
        wait_until(lambda: hub.receive(0) or socket.poll(10))
        name, fields = socket.recv_json()
    assert name == "Refusal"
    assert f"protocol is {wire.PROTOCOL} on the chief's host, and 1 on this one" in fields["reason"]


def test_the_hub_admits_no_other_key_even_from_one_who_knows_its_own():
    with (
        hub_and_socket({}) as (_, socket, address),
        socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH) as refusals,
    ):
        socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
        socket.connect(address)
        assert refusals.poll(30_000)


def test_a_host_is_pinged_while_the_launcher_is_in_a_slow_callback():
    with hub_and_socket(setup := {"data_digest": None}) as (hub, socket, address):
        socket.connect(address)
        socket.send(wire.encode(wire.Hello("beta", ["ps 0"], setup)))
        wait_until(lambda: hub.receive(0) or socket.poll(10))
        for _ in ("the answer", "a ping, for which the launcher does nothing"):
            assert socket.poll(30_000) and wire.decode(socket.recv()) == wire.Ping()
        socket.send(wire.encode(wire.Leaving()))


@pytest.mark.parametrize("path", ["../train.log", "config.yaml", "worker_1/../meta.json"])
def test_a_host_can_write_only_its_log_and_events(path):
    Path("run/worker_1").mkdir(parents=True)
    shipping.deliver(wire.Chunk(path, 0, b"hi"), Path("run"))
    assert not [file for file in Path().rglob("*") if file.is_file()]
