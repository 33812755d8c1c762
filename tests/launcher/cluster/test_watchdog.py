"""Local mode with an environment that hangs."""

import ctypes
import os
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

from a3c.storage.checkpoints import saved_steps
from launcher.cluster import watchdog
from launcher.monitoring.status import read_status
from tests.commands import Command, wait_until
from tests.runs import summary, train
from tests.tiny_envs import Counter

pytestmark = pytest.mark.slow

# Runs the command that follows it with a shorter grace.
IMPATIENT = """
import sys, launcher.cli, launcher.cluster.watchdog
launcher.cluster.watchdog._GRACE_SECS = 0.5
launcher.cli.main(sys.argv[4:])
"""


class Hangs(Counter):
    """Hangs in its third rollout, which is at step 40 of the run."""

    def __init__(self, in_native_code=False):
        super().__init__()
        self.in_native_code = in_native_code

    def step(self, action):
        if self.steps == 12:
            Path("hung").touch()
            if self.in_native_code:
                mutex = ctypes.create_string_buffer(64)
                for _ in range(2):
                    ctypes.CDLL(None).pthread_mutex_lock(mutex)
            time.sleep(600)
        return super().step(action)


def train_while(operator, **cluster):
    """Trains until SIGTERM's exit, while `operator` acts in another thread once it has hung."""
    thread = threading.Thread(target=lambda: (wait_until(Path("hung").exists), operator()))
    thread.start()
    with pytest.raises(SystemExit, match="143"):
        train(Hangs, cluster=cluster)
    thread.join()
    assert saved_steps(Path("run/checkpoints")) == [40]
    assert (summary("run")["status"], summary("run")["env_steps"]) == ("interrupted", 40)


def test_a_hang_is_reported_and_saved_and_sigterm_ends_it(monkeypatch, capsys):
    monkeypatch.setattr(watchdog, "_GRACE_SECS", 0.5)
    seen = []

    def operator():
        try:
            wait_until(lambda: read_status("run").last_save, timeout=60)
            seen.append(read_status("run"))
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    train_while(operator, stall_secs=1)
    assert (seen[0].state, seen[0].tasks[0]["state"]) == ("running", "stalled")
    assert "no progress for 1 s (cluster.stall_secs)" in capsys.readouterr().out


def test_ctrl_c_after_sigterm_gives_up_the_step_and_saves(monkeypatch):
    monkeypatch.setattr(watchdog, "_SAVE_SECS", 600)

    def operator():
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(1.5)
        os.kill(os.getpid(), signal.SIGINT)

    train_while(operator)


def test_sigterm_saves_and_ends_a_deadlock_in_native_code():
    with Command(
        prefix=[sys.executable, "-c", IMPATIENT],
        env=f"{__name__}:Hangs",
        kwargs={"in_native_code": True},
        cluster={"num_ps": 0, "num_workers": 1},
    ) as command:
        command.wait_for(Path("hung").exists)
        status, stdout, _ = command.interrupt()
    assert (status, "cannot be interrupted" in stdout) == (143, True)
    assert saved_steps(Path("run/checkpoints")) == [40]
    assert read_status("run").state == "interrupted"
