"""Real ps and worker processes."""

import contextlib
import errno
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from launcher import InputError, Launcher, evaluate
from tests.commands import CLUSTER, ENVIRONMENT, Command, wait_until
from tests.runs import ROOT, local_config, metrics_rows, saved_variables, summary

pytestmark = pytest.mark.slow


@pytest.mark.own_fork_server
def test_two_workers_learn_cartpole_on_two_ps_and_resume_on_one():
    example, others = ROOT / "examples/cartpole.yaml", set(psutil.Process().children())
    first = Launcher(example, overrides={"cluster.num_ps": 2, "run.max_env_steps": 200_000}).run()

    run = first.run_dir
    assert first.status == "finished"
    assert saved_variables(run)["global_step"] == first.env_steps >= 200_000
    assert evaluate(run).mean_return > 100  # an untrained policy gets about 20
    assert any(row["weights_age"] > 0 for row in metrics_rows(run))  # so the workers overlapped
    for worker in ("worker_0", "worker_1"):
        events = EventAccumulator(str(run / worker)).Reload()
        assert "train/entropy" in events.PluginTagToContent("scalars")
    log = (run / "train.log").read_text()
    assert all(f"{name}: Started" in log for name in ("ps 0", "ps 1", "worker 0", "worker 1"))

    # With a rate of 0 the weights can only change by being initialised again.
    before = saved_variables(run)
    ps, *workers = (f"localhost:{port}" for port in range(2222, 2226))
    overrides = {"cluster.spec": {"ps": [ps], "worker": workers}, "trainer.learning_rate": 0}
    overrides |= {"run.max_env_steps": None, "trainer.entropy_weight": 0}
    all_joined = lambda _: (run / "worker_2").exists()  # noqa: E731
    second = Launcher(example, overrides=overrides, callbacks=[all_joined]).run()

    after = saved_variables(run)
    assert second.status == "stopped"
    assert after["updates"] == second.updates > first.updates
    statistics = "policy/observation0/sums"  # whose row 1 counts the observations
    assert (after.pop(statistics)[1] > before.pop(statistics)[1]).all()
    for name in (name for name in before if name.startswith("policy/")):
        np.testing.assert_equal(after[name], before[name])
    left = set(psutil.Process().children()) - others
    assert not [process for process in left if "spawn_main" in " ".join(process.cmdline())]


def enters_as_nobody(path):
    """Returns whether another user can connect to a Unix socket. It needs root."""
    knock = """
import os, socket, sys
os.setgroups([]), os.setgid(65534), os.setuid(65534)
sys.exit(socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1]))
"""
    code = subprocess.run([sys.executable, "-c", knock, path]).returncode
    assert code in (0, errno.EACCES)
    return code == 0


def test_a_run_on_one_machine_opens_no_port_and_nothing_to_other_users():
    (deep := Path("long" * 30).absolute()).mkdir()  # too long for the path of a socket
    with Command(
        prefix=["sh", "-c", 'umask 0 && exec "$@"', "-"],
        variables={"TMPDIR": str(deep)},
        cluster={"num_ps": 2, "num_workers": 2},
        trainer={"algorithm": "impala", "sync": True},
        actors={"count": 1},
        evaluation={},
    ) as command:
        command.wait_for_training()
        processes = [psutil.Process(command.process.pid), *command.descendants]
        assert not [port for process in processes for port in process.net_connections("inet")]
        paths = {c.laddr for process in processes for c in process.net_connections("unix")} - {""}
        assert sorted(Path(path).name for path in paths) == ["actors", "ps0", "ps1"]
        for path in map(Path, paths):
            assert path.parent.stat().st_mode & 0o077 == 0
            assert os.geteuid() or not enters_as_nobody(path)
        command.process.kill()
        command.finish()
    wait_until(lambda: not any(Path(path).parent.exists() for path in paths), timeout=30)


@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)]
)
def test_a_signal_saves_and_leaves_no_process(number, send):
    env = {"id": "tests.tiny_envs:Counter", "vectorization": "subprocess"}
    with Command(env=env) as command:
        assert set(command.wait_for_training()) == {("ps", 0), ("worker", 0), ("worker", 1)}
        assert len(command.descendants) >= 3 + 2 * 4
        send(command.process.pid, number)
        status, stdout, stderr = command.finish()
    assert (status, stderr) == (128 + number, "")
    assert "Interrupted" in stdout
    assert summary("run")["status"] == "interrupted"
    assert saved_variables("run")["global_step"] == summary("run")["env_steps"] > 0
    assert not Path("run/processes.json").exists()


def test_ctrl_c_during_start_up_is_clean():
    with Command() as command:
        listing = Path("run/processes.json")
        command.wait_for(lambda: listing.exists() and json.loads(listing.read_text()))
        os.killpg(command.process.pid, signal.SIGINT)
        status, _, stderr = command.finish()
    assert (status, stderr) == (130, "")
    assert "Traceback" not in Path("run/train.log").read_text()


def test_a_terminal_gets_a_live_display_and_a_groups_sigterm_still_saves():
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    screen = bytearray()

    def has_redrawn():
        with contextlib.suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return screen.count(b" left") >= 3

    with Command(stdout=theirs, run={"max_env_steps": 10**9}, kwargs={"says": "hi"}) as command:
        command.wait_for(has_redrawn)
        os.killpg(command.process.pid, signal.SIGTERM)
        status, _, stderr = command.finish()
    assert (status, stderr) == (143, "")
    assert saved_variables("run")["global_step"] > 0
    assert b"\x1b[2Khi\r\n" in screen  # printed above the display, not into it
    assert b"left\r\n" not in screen  # redrawn in place


def test_an_error_that_repeats_ends_the_run_and_reaches_the_user_once():
    with Command(kwargs={"fails_at": 500}) as command:
        status, stdout, stderr = command.finish()
    assert status == 1
    assert (stdout + stderr).count("the simulator caught fire") == 1
    assert "Traceback" not in stdout + stderr
    assert "That has happened 3 times" in stderr
    assert summary("run")["status"] == "failed"
    assert saved_variables("run")["global_step"] > 0


def test_an_environment_that_never_closes_does_not_hide_its_error():
    with Command(
        env="tests.tiny_envs:NeverCloses", kwargs={"fails_at": 500}, cluster={"max_restarts": 0}
    ) as command:
        status, _, stderr = command.finish()
    assert status == 1
    assert "the simulator caught fire" in stderr
    assert saved_variables("run")["global_step"] > 0


def test_a_damaged_checkpoint_is_bad_input_on_a_cluster_too():
    Launcher(local_config()).run()
    (data,) = Path("run/checkpoints").glob("*.data-*")
    data.write_bytes(bytes(len(data.read_bytes())))
    next(Path("run/checkpoints").glob("*.sha256")).unlink()  # so that only the chief can tell
    with pytest.raises(InputError, match="cannot read checkpoint"):
        Launcher(local_config(cluster=CLUSTER, run={"max_env_steps": 400})).run()
    assert summary("run")["status"] == "finished"


def test_a_script_with_its_own_classes_and_no_main_guard_runs_without_tensorflow():
    Path("script.py").write_text("""
import sys
from launcher import Launcher
from tests.tiny_envs import Counter

class Mine(Counter):
    pass

print("the script ran")
result = Launcher({"env": {"id": Mine}, "run": {"log_dir": "run", "max_env_steps": 2000}}).run()
print(result.status, result.episode_return, "tensorflow" in sys.modules)
""")
    done = subprocess.run(
        [sys.executable, "script.py"], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.stderr == ""
    assert done.stdout.count("the script ran") == 1
    assert done.stdout.endswith("finished 3.0 False\n")
    assert evaluate("run", episodes=1, trust=True).mean_return == 3


@pytest.mark.parametrize("name", ["own_environment.py", "compiled_environment.py"])
def test_the_examples_of_environments_run(name):
    script = ROOT / "examples" / name
    done = subprocess.run([sys.executable, script], env=ENVIRONMENT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Mean return" in done.stdout
