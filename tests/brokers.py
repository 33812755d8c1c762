"""A real RabbitMQ on loopback, with all its state in one folder."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.commands import wait_until
from tests.ports import free_ports

LOGIN = {"RABBITMQ_USERNAME": "learner", "RABBITMQ_PASSWORD": "hunter2-of-the-tests"}
# Debian's wrapper on the path would switch to another user.
SERVER = shutil.which("rabbitmq-server", path=f"/usr/lib/rabbitmq/bin:{os.environ['PATH']}")


class Broker:
    def __init__(self, folder):
        if not SERVER:
            pytest.skip("rabbitmq-server is not installed")
        self._folder = Path(folder)
        port, self._node_port, self._mapper_port = free_ports(3)
        self.address = f"amqp://127.0.0.1:{port}"
        (self._folder / "plugins").write_text("[].")
        (self._folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
            f"default_user = {LOGIN['RABBITMQ_USERNAME']}\n"
            f"default_pass = {LOGIN['RABBITMQ_PASSWORD']}\n"
        )

    def __enter__(self):
        mapper = ["epmd", "-address", "127.0.0.1", "-port", str(self._mapper_port)]
        self._mapper = subprocess.Popen(mapper)
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._mapper.kill()
        self._mapper.wait()

    def start(self):
        folder = self._folder
        settings = {
            "NODENAME": "tests@localhost",
            "DIST_PORT": self._node_port,
            "CONFIG_FILE": folder / "rabbitmq.conf",
            "CONF_ENV_FILE": folder / "none",
            "ENABLED_PLUGINS_FILE": folder / "plugins",
            "MNESIA_BASE": folder / "data",
            "LOG_BASE": folder / "log",
            "SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
        }
        variables = {f"RABBITMQ_{name}": str(value) for name, value in settings.items()}
        variables |= {"HOME": str(folder), "ERL_EPMD_PORT": str(self._mapper_port)}
        with (folder / "out").open("w") as out:
            self._process = subprocess.Popen(
                [SERVER], env=os.environ | variables, stdout=out, stderr=out, start_new_session=True
            )
        wait_until(lambda: "completed" in self._output() or self._process.poll() is not None)
        assert self._process.poll() is None, self._output()

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _output(self):
        return (self._folder / "out").read_text()
