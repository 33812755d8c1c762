"""Real ps and worker processes."""

import contextlib
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from a3c.parameters.store import ParameterStore, Placement
from launcher import InputError, Launcher, evaluate
from launcher.ports import free_ports
from launcher.yaml_text import format_yaml
from tests.runs import ROOT, local_config, metrics_rows, saved_variables, summary

pytestmark = pytest.mark.slow

CLUSTER = {"num_ps": 1, "num_workers": 2}
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Command:
    """An endless run from the command line, in a process group of its own."""

    def __init__(self, *, stdout=subprocess.PIPE, **sections):
        sections = {"cluster": CLUSTER, "run": {"max_env_steps": None}} | sections
        Path("config.yaml").write_text(format_yaml(local_config(**sections)))
        self.descendants = []
        self.process = subprocess.Popen(
            [sys.executable, "-m", "launcher", "--config", "config.yaml"],
            env=ENVIRONMENT | {"TERM": "xterm", "COLUMNS": "100"},
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def wait_for(self, condition):
        """Returns the pids in processes.json."""
        wait_until(lambda: self.process.poll() is not None or condition())
        assert self.process.poll() is None, self.process.communicate()
        self.descendants = psutil.Process(self.process.pid).children(recursive=True)
        listed = json.loads(Path("run/processes.json").read_text())
        return {(entry["job"], entry["task"]): entry["pid"] for entry in listed}

    def wait_for_training(self):
        return self.wait_for(
            lambda: Path("run/metrics.jsonl").exists() and Path("run/worker_1").exists()
        )

    def finish(self):
        stdout, stderr = self.process.communicate(timeout=180)
        wait_until(lambda: not any(map(is_running, self.descendants)), timeout=30)
        return self.process.returncode, stdout, stderr


def test_two_workers_learn_cartpole_on_two_ps_and_resume_on_one():
    example = ROOT / "examples/cartpole.yaml"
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
    assert all(f"{name}: Serving" in log for name in ("ps 0", "ps 1", "worker 0", "worker 1"))

    # With a rate of 0 the weights can only change by being initialised again.
    before = saved_variables(run)
    ps, *workers = (f"localhost:{port}" for port in free_ports(4))
    overrides = {"cluster.spec": {"ps": [ps], "worker": workers}, "trainer.learning_rate": 0}
    overrides |= {"run.max_env_steps": None, "trainer.entropy_weight": 0}
    all_joined = lambda _: (run / "worker_2").exists()  # noqa: E731
    second = Launcher(example, overrides=overrides, callbacks=[all_joined]).run()

    after = saved_variables(run)
    assert second.status == "stopped"
    assert after["updates"] == second.updates > first.updates
    for name in (name for name in before if name.startswith("policy/")):
        np.testing.assert_equal(after[name], before[name])
    assert not [p for p in psutil.Process().children() if "spawn_main" in " ".join(p.cmdline())]


def test_neither_a_late_worker_nor_a_new_chief_resets_the_model():
    def connect(target):
        placement = Placement(target, num_ps=1)
        store = ParameterStore({"w": (1,)}, ["w"], optimizer="adam", epsilon=1, placement=placement)
        cleanup.callback(store.close)  # first: closing a session on a dead server never returns
        return store

    address = f"127.0.0.1:{free_ports(1)[0]}"
    serve = f"""
from launcher.servers import start_server
from launcher.tasks import Task
start_server(Task("ps", 0, "{address}", threads=1), {{"ps": ["{address}"]}}).join()
"""
    with contextlib.ExitStack() as cleanup:
        command = [sys.executable, "-c", serve]
        server = cleanup.enter_context(subprocess.Popen(command, env=ENVIRONMENT))
        cleanup.callback(server.kill)
        wait_until(lambda: psutil.Process(server.pid).net_connections())
        chief, late, new_chief = (connect(f"grpc://{address}") for _ in range(3))
        chief.lead(None, lambda: {"w": [5.0]})
        trained = chief.apply([np.ones(1)], learning_rate=1, steps=7, seconds=0)
        late.join()
        new_chief.lead(None, lambda: {"w": [5.0]})
        assert trained.vectors[0] < 5
        assert late.read() == new_chief.read() == trained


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


def test_every_workers_error_reaches_the_user_once():
    with Command(kwargs={"fails_at": 500}) as command:
        status, stdout, stderr = command.finish()
    assert status == 1
    assert (stdout + stderr).count("the simulator caught fire") == 1
    assert "Traceback" not in stdout + stderr
    assert summary("run")["status"] == "failed"
    assert saved_variables("run")["global_step"] > 0


def test_an_environment_that_never_closes_does_not_hide_its_error():
    with Command(env="tests.tiny_envs:NeverCloses", kwargs={"fails_at": 500}) as command:
        status, _, stderr = command.finish()
    assert status == 1
    assert "the simulator caught fire" in stderr
    assert saved_variables("run")["global_step"] > 0


@pytest.mark.parametrize(("job", "task"), [("worker", 1), ("ps", 0)])
def test_a_killed_process_ends_the_run_and_is_named(job, task):
    with Command() as command:
        os.kill(command.wait_for_training()[job, task], signal.SIGKILL)
        status, _, stderr = command.finish()
    assert status == 1
    assert stderr.startswith(f"error: {job} {task} failed: it was ended by signal 9")
    assert Path("run/checkpoints").exists() == (job == "worker")


def test_the_children_do_not_outlive_a_killed_launcher():
    with Command() as command:
        command.wait_for_training()
        command.process.kill()
        command.finish()
        assert len(command.descendants) >= 3


def test_a_damaged_checkpoint_is_bad_input_on_a_cluster_too():
    Launcher(local_config()).run()
    (data,) = Path("run/checkpoints").glob("*.data-*")
    data.write_bytes(bytes(len(data.read_bytes())))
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


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_script_runs(script):
    done = subprocess.run([sys.executable, script], env=ENVIRONMENT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Mean return" in done.stdout


# Runs in a network namespace of its own, whose only other host is a second namespace.
TWO_HOSTS = """
import json, socket, subprocess, sys
from launcher import Launcher

def shell(command):
    subprocess.run(command, shell=True, check=True)

visitor = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; read _"], stdin=-1, stdout=-1)
visitor.stdout.readline()
there = f"nsenter --net --target {visitor.pid}"
shell(f"ip link set lo up && ip link add near type veth peer name far netns {visitor.pid}")
shell("ip addr add 10.99.0.1/30 dev near && ip link set near up")
shell(f"{there} ip addr add 10.99.0.2/30 dev far && {there} ip link set far up")

def is_reachable(port):
    knock = f"import socket; socket.create_connection(('10.99.0.1', {port}), 5)"
    command = [*there.split(), sys.executable, "-c", knock]
    return subprocess.run(command, stderr=subprocess.DEVNULL).returncode == 0

def knock_on_every_port(_):
    if open("run/train.log").read().count("Serving") == 3:
        ports = [entry["address"].split(":")[1] for entry in json.load(open("run/processes.json"))]
        with socket.create_server(("", 0)) as control:
            answers = [is_reachable(port) for port in [control.getsockname()[1], *ports]]
        json.dump(answers, open("answers.json", "w"))
        return True

config = {"env": {"id": "CartPole-v1"}, "run": {"log_dir": "run", "max_env_steps": None}}
Launcher(config, callbacks=[knock_on_every_port]).run()
"""


def test_another_host_cannot_reach_the_servers():
    tools = all(map(shutil.which, ["ip", "unshare", "nsenter"]))
    if not tools or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("needs iproute2 and the privilege to make network namespaces")
    command = ["unshare", "--net", sys.executable, "-c", TWO_HOSTS]
    subprocess.run(command, env=ENVIRONMENT, check=True, timeout=300)
    control, *servers = json.loads(Path("answers.json").read_text())
    assert control
    assert servers == [False, False, False]


def test_a_synchronous_run_is_saved_when_a_worker_is_killed():
    with Command(trainer={"algorithm": "ppo", "sync_timeout": 10_000}) as command:
        os.kill(command.wait_for_training()["worker", 1], signal.SIGKILL)
        status, _, stderr = command.finish()
    assert (status, "worker 1 failed" in stderr) == (1, True)
    assert saved_variables("run")["updates"] > 0
