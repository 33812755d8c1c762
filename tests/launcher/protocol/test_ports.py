import errno
import socket
from pathlib import Path

import pytest
import zmq

from launcher.cluster.remote.hub import Hub
from launcher.cluster.topology import plan_cluster
from launcher.loading.config import load_config
from launcher.protocol import ports


@pytest.fixture
def old_kernel(monkeypatch):
    """Imitates Linux before 5.7, which lets only root bind a socket to a device."""
    set_option, bind = socket.socket.setsockopt, zmq.Socket.bind

    def refusing_option(self, level, option, value):
        if (level, option) == (socket.SOL_SOCKET, socket.SO_BINDTODEVICE):
            raise OSError(errno.EPERM, "Operation not permitted")
        set_option(self, level, option, value)

    def refusing_bind(self, address):  # libzmq applies the option only now
        if self.getsockopt(zmq.BINDTODEVICE).strip(b"\0"):
            raise zmq.ZMQError(errno.EPERM)
        return bind(self, address)

    monkeypatch.setattr(socket.socket, "setsockopt", refusing_option)
    monkeypatch.setattr(zmq.Socket, "bind", refusing_bind)


def test_on_an_old_kernel_a_server_gives_the_real_cause(old_kernel):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises(OSError, match=r"needs Linux 5\.7 or later, or else root"),
    ):
        ports.bind_to_interface(server.getsockname()[1], ports.LOOPBACK)


def test_on_an_old_kernel_the_hub_still_listens(old_kernel):
    ps, worker, port = ports.free_ports(3)
    cluster = {"spec": {"ps": [f"localhost:{ps}"], "worker": [f"localhost:{worker}"]}}
    config = load_config({"env": {"id": "CartPole-v1"}, "cluster": cluster | {"hub_port": port}})
    with (
        pytest.raises(KeyboardInterrupt),  # after which a hub waits for nobody
        Hub(plan_cluster(config, "worker"), {}, Path(), silence_secs=30),
        socket.create_connection(("127.0.0.1", port), 5),
    ):
        raise KeyboardInterrupt
