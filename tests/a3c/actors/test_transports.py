import contextlib
import dataclasses
import shutil
import socket
import threading
import time
from pathlib import Path

import psutil
import pytest
import zmq

from a3c.actors import keys, links, rabbitmq
from a3c.actors.background import Background
from a3c.config.actors import ActorSettings
from a3c.config.endpoints import Endpoint
from a3c.errors import InputError
from launcher.cluster.topology import find_endpoint
from tests.commands import wait_until


def never():
    return False


def hosting(**settings):
    endpoint = find_endpoint(ActorSettings(**settings), has_other_hosts=False)
    return links.hosting(endpoint, max_message_bytes=10**7)


@pytest.fixture
def endpoint(transport):
    with hosting(**transport) as endpoint:
        yield endpoint


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda endpoint: stack.enter_context(contextlib.closing(links.connect(endpoint)))


def eventually(attempt):
    results = []
    wait_until(lambda: results.append(attempt()) or results[-1], timeout=60)
    return results[-1]


@contextlib.contextmanager
def sending(endpoint, messages):
    """Gives the list of those that have been accepted."""
    sent, stop = [], threading.Event()

    def send_next(link):
        if len(sent) == len(messages):
            stop.wait(0.1)
            return
        link.send(messages[len(sent)], stop.is_set)
        sent.append(messages[len(sent)])

    with contextlib.closing(Background(endpoint, send_next)):
        yield sent
        stop.set()


def test_rollouts_arrive_whole_and_in_order(endpoint, connect):
    messages = [bytes([n]) * 10**n for n in range(7)]
    learner = connect(endpoint)
    with sending(endpoint, messages):
        assert [eventually(learner.receive) for _ in messages] == messages
    assert learner.receive() is None


def test_learners_share_the_rollouts(endpoint, connect):
    messages, learners = [b"%d" % n for n in range(10)], [connect(endpoint), connect(endpoint)]
    shares = [[], []]

    def take_turns():
        for share, learner in zip(shares, learners, strict=True):
            share += filter(None, [learner.receive()])
        return sum(map(len, shares)) == len(messages)

    with sending(endpoint, messages):
        eventually(take_turns)
    assert all(shares)
    assert sorted(shares[0] + shares[1]) == messages


def test_an_actor_waits_while_nobody_takes_its_rollouts(endpoint, connect):
    messages, learner = [b"%d" % n for n in range(8)], connect(endpoint)
    with sending(endpoint, messages) as sent:
        assert eventually(learner.receive) == b"0"
        time.sleep(1)
        assert len(sent) <= 4
        assert [eventually(learner.receive) for _ in range(7)] == messages[1:]


def test_a_late_actor_gets_the_newest_weights_once(endpoint, connect):
    chief, early = connect(endpoint), connect(endpoint)
    assert early.newest_weights() is None
    chief.publish(b"old")
    chief.publish(b"new")
    late = connect(endpoint)
    assert early.newest_weights() == b"new"
    assert eventually(lambda: chief.keep_alive() or late.newest_weights()) == b"new"
    assert late.newest_weights() is None


def test_actors_hear_of_the_end(transport, connect):
    with hosting(**transport) as endpoint:
        actor = connect(endpoint)
        assert actor.newest_weights() is None
        assert not actor.run_has_ended
    time.sleep(0.5)  # as in a long rollout
    assert eventually(lambda: actor.newest_weights() or actor.run_has_ended) is True


def test_actors_that_wait_for_room_hear_of_the_end_too(transport, connect):
    def send_many(link):
        for _ in range(9):
            link.send(b"rollout", never)

    with hosting(**transport) as endpoint:
        actor = connect(endpoint)
        actor.newest_weights()
        sender = threading.Thread(target=send_many, args=[actor], daemon=True)
        sender.start()
        sender.join(0.5)
        assert sender.is_alive()
    sender.join(60)
    assert actor.run_has_ended


def test_zeromq_opens_no_port_and_a_socket_that_only_we_can_reach():
    before = set(psutil.Process().net_connections())
    with hosting() as endpoint:
        assert set(psutil.Process().net_connections()) <= before
        path = Path(Endpoint.parse(endpoint.for_joining()).host)
        assert path.is_socket() and path.parent.stat().st_mode & 0o077 == 0
    assert not path.parent.exists()


def test_an_address_never_replaces_a_file():
    Path("notes").write_text("mine")
    with (
        pytest.raises(InputError, match="cannot make a new folder"),
        hosting(address=f"ipc://{Path('notes').absolute()}"),
    ):
        pass
    assert Path("notes").read_text() == "mine"


def test_with_keys_only_their_holders_get_in(connect):
    keys.generate(Path("ours"))
    keys.generate(Path("theirs"))
    shutil.copy("ours/learner.key", "theirs")  # which is public
    with hosting(keys="ours") as endpoint:
        connect(endpoint).publish(b"weights")
        assert connect(endpoint).newest_weights() == b"weights"
        for held in (Path("theirs"), None):
            stranger = connect(dataclasses.replace(endpoint, keys=held))
            assert [stranger.newest_weights() for _ in range(3)] == [None] * 3
    assert Path("ours/actor.key_secret").stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="already exists"):
        keys.generate(Path("ours"))


@pytest.mark.timeout(30)
def test_a_link_does_not_hang_after_a_failed_handshake(connect):
    greeting = b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"CURVE".ljust(52, b"\0")  # of ZMTP 3.1
    with socket.create_server(("127.0.0.1", 0)) as server:
        link = connect(Endpoint.parse(f"tcp://127.0.0.1:{server.getsockname()[1]}"))
        with server.accept()[0] as connection:
            connection.sendall(greeting)
            while connection.recv(64):  # until the link, which has no keys, hangs up
                pass
    wait_until(lambda: not link._socket.poll(0, zmq.POLLOUT))  # ZeroMQ has given up
    assert link.newest_weights() is None


@pytest.mark.parametrize(
    "address",
    [
        "tcp://host",
        "udp://localhost:1",
        "tcp://localhost:99999",
        "amqp://h?queue=a/b",
        "amqp://h?x=1",
    ],
)
def test_bad_addresses_are_refused(address):
    with pytest.raises(ValueError, match="should be tcp://"):
        Endpoint.parse(address)


@pytest.mark.slow
def test_a_tended_link_keeps_its_heartbeat(broker, connect, monkeypatch):
    monkeypatch.setattr(rabbitmq, "HEARTBEAT_SECS", 1)
    with hosting(address=broker.address) as endpoint:
        tended, neglected = connect(endpoint), connect(endpoint)
        assert tended.newest_weights() is neglected.newest_weights() is None
        for _ in range(50):
            tended.keep_alive()
            time.sleep(0.1)
        connect(endpoint).publish(b"weights")  # into queues that last as long as a connection
        assert (tended.newest_weights(), neglected.newest_weights()) == (b"weights", None)


@pytest.mark.slow
def test_a_message_too_large_for_the_broker_names_its_setting(broker, connect):
    with (
        hosting(address=broker.address) as endpoint,
        pytest.raises(InputError, match="max_message_size"),
    ):
        connect(endpoint).publish(bytes(2**27 + 1))  # over the default of RabbitMQ 3, and of 4


@pytest.mark.slow
def test_a_wrong_password_is_refused_and_not_quoted(broker, monkeypatch):
    monkeypatch.setenv("RABBITMQ_PASSWORD", "swordfish")
    with (
        pytest.raises(InputError, match="refused the login") as caught,
        hosting(address=broker.address),
    ):
        pass
    assert "swordfish" not in str(caught.value)
