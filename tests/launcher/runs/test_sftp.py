"""Mirrors on a real SFTP server, on loopback: its key, and the password in the URL."""

import contextlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import paramiko
import pytest

from a3c.storage import secrets
from launcher import InputError, Launcher, evaluate
from launcher.runs.remote import Mirror, complete_steps
from tests.ports import free_ports
from tests.runs import local_config, train
from tests.tiny_envs import Counter

pytestmark = pytest.mark.slow

SERVER = """
import asyncio, pathlib, sys, asyncssh

class Server(asyncssh.SSHServer):
    def begin_auth(self, user):
        pathlib.Path("logins").touch()
        return True
    def password_auth_supported(self): return True
    def validate_password(self, user, password): return password == "hunter2"

async def serve():
    await asyncssh.listen(
        "127.0.0.1", int(sys.argv[1]), server_factory=Server, server_host_keys=sys.argv[2:],
        sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=b"served"),
    )
    print(flush=True)
    await asyncio.Future()

asyncio.run(serve())
"""


class Host:
    """Has two keys, `ed25519` and `ecdsa`. `other` is another host's."""

    def __init__(self):
        import asyncssh

        [self.port] = free_ports(1)
        self.name, self.keys = f"[127.0.0.1]:{self.port}", {}
        self.url = f"sftp://me:hunter2@127.0.0.1:{self.port}/mine"
        kinds = {"ed25519": "ssh-ed25519", "ecdsa": "ecdsa-sha2-nistp256", "other": "ssh-ed25519"}
        for name, kind in kinds.items():
            (key := asyncssh.generate_private_key(kind)).write_private_key(name)
            self.keys[name] = key.export_public_key().decode().strip()
        for folder in ("served", ".ssh"):
            Path(folder).mkdir()

    def known_as(self, lines):
        hashed = paramiko.HostKeys.hash_host(self.name)
        Path(".ssh/known_hosts").write_text(
            lines.format(name=self.name, hashed=hashed, **self.keys)
        )

    @contextlib.contextmanager
    def serving(self):
        command = [sys.executable, "-c", SERVER, str(self.port), "ed25519", "ecdsa"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                yield
            finally:
                server.kill()


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))  # so that none of the user's keys is offered
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return Host()


REFUSED = {
    "": "is not in known_hosts",
    "{name} {other}": "differs from the one in known_hosts",
    "{hashed} {other}\n127.0.0.1 {ed25519}": "differs from",
    "elsewhere {ed25519}\n# {name} {ed25519}": "is not in",
    "*,!{name},!127.* {ed25519}": "is not in",
    "{name} {ed25519}\n@revoked * {ed25519}": "is revoked",
}
ACCEPTED = [
    "{name} {ed25519}",
    "{hashed} {ed25519} a comment",
    "elsewhere,[127.0.0.?]:* {ecdsa}",
    "@cert-authority *.example.com {other}\ngarbled\n|1|x|y {other}\n127.0.0.1 {ed25519}",
    "{name} {other}\n{name} {ed25519}",
]


def test_nothing_is_sent_to_a_host_whose_key_is_not_known(host):
    uses = [
        lambda: train(run={"mirror": host.url}),
        lambda: train(run={"initial_ckpt_dir": host.url}),
        lambda: evaluate(host.url.replace("sftp", "ssh")),
        lambda: evaluate(f"simplecache::{host.url}"),
        lambda: Launcher(f"{host.url}/config.yaml"),
    ]
    with host.serving():
        host.known_as("{name} {other}")
        for use in uses:
            with pytest.raises(InputError, match=r"me:\*\*\*@.*nothing was sent.*ssh-keygen -R"):
                use()
        for lines, complaint in REFUSED.items():
            host.known_as(lines)
            with pytest.raises(PermissionError, match=complaint):
                Mirror(host.url).names()
        assert not Path("logins").exists()

        for lines in ACCEPTED:
            host.known_as(lines)
            assert Mirror(host.url).names() == set()
        with pytest.raises(InputError, match="accepts neither"):
            train(run={"mirror": host.url.replace("hunter2", "wrong")})


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs OpenSSH's client")
def test_the_advice_for_a_changed_key_works(host):
    host.known_as("{name} {other}\n")
    file = Path(".ssh/known_hosts").absolute()  # OpenSSH takes no notice of HOME
    with host.serving():
        with pytest.raises(PermissionError) as refusal:
            Mirror(host.url).names()
        forget, connect = re.findall("`(.*?)`", str(refusal.value))
        answers = "-o StrictHostKeyChecking=accept-new -o PreferredAuthentications=none"
        script = f"{forget} -f {file}; {connect} -F none -o UserKnownHostsFile={file} {answers}"
        subprocess.run(script, shell=True, capture_output=True, stdin=subprocess.DEVNULL)
        assert Mirror(host.url).names() == set()


class Subscribed(Counter):
    def __init__(self, api_key, feed):
        super().__init__()
        if (api_key, feed) != ("hunter2", "https://feed/prices?token=hunter2"):
            raise ValueError(f"{api_key} is refused by {feed}")


def test_no_secret_is_stored_and_the_run_still_resumes(host, monkeypatch):
    kwargs = {"api_key": "hunter2", "feed": "https://feed/prices?token=hunter2"}
    run = {"mirror": host.url, "save_steps": 100, "keep_last": 1}
    config = local_config(f"{__name__}:Subscribed", kwargs=kwargs, run=run)
    with pytest.raises(InputError, match=r"Error: \*\*\* is refused by \S+token=\*\*\*"):
        Launcher(config, overrides={"env.kwargs.api_key": "hunter3"}).run()
    host.known_as("{name} {ed25519}")
    mirror = Mirror(host.url)  # its host is down
    with host.serving():
        Launcher(config).run()
        assert complete_steps(mirror.names(), "checkpoints") == [200]
        assert evaluate("run", episodes=1).env_steps == 200
    with pytest.raises((OSError, EOFError, paramiko.SSHException)):
        mirror.names()

    with host.serving():
        assert "config.yaml" in mirror.names()
        Launcher(config, overrides={"run.max_env_steps": 220}).run()
        monkeypatch.setattr(secrets, "_known", {})  # as in another process
        with pytest.raises(InputError, match="does not store secrets") as refusal:
            Launcher("run/config.yaml")
        for name, value in re.findall(r"(\w+)='(.*?)'", str(refusal.value)):
            monkeypatch.setenv(name, value.replace("***", "hunter2"))
        assert Launcher("run/config.yaml", overrides={"run.max_env_steps": 240}).run().updates == 12
        assert evaluate(host.url, episodes=1).env_steps == 240
        monkeypatch.delenv("A3C_LAB_RUN_MIRROR")  # which the config's own URL gives
        further = Launcher(f"{host.url}/config.yaml", overrides={"run.max_env_steps": 260})
        assert further.run().updates == 13

    for path in Path().rglob("*"):
        assert b"hunter2" not in bytes(path) + (path.read_bytes() if path.is_file() else b"")
