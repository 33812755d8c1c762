import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from a3c.actors import links, wire
from a3c.config.endpoints import Endpoint
from launcher import InputError, Launcher
from launcher.cli import main
from launcher.jobs.actor_config import config_from
from launcher.monitoring.status import read_status
from tests.brokers import LOGIN, Broker
from tests.commands import ENVIRONMENT, Command
from tests.runs import ROOT, local_config, metrics_rows, saved_variables, summary, train

slow = pytest.mark.slow
IMPALA = {"algorithm": "impala"}
RECURRENT_PPO = {
    "trainer": {"algorithm": "ppo", "rollout_length": 32, "epochs": 2},
    "policy": {"core": "lstm", "core_size": 32, "normalize_observations": True},
}


@slow
@pytest.mark.parametrize("sections", [{}, RECURRENT_PPO], ids=["impala", "recurrent-ppo"])
def test_cartpole_is_learned(transport, sections):
    overrides = {
        f"{name}.{key}": value for name, keys in sections.items() for key, value in keys.items()
    }
    overrides |= {f"actors.{key}": value for key, value in transport.items()}
    if sections and transport["transport"] == "zeromq":
        overrides |= {"actors.rollouts": "episodes", "actors.compress": True}
    launcher = Launcher(
        ROOT / "examples/actors.yaml",
        overrides=overrides | {"run.log_dir": "run", "run.max_env_steps": 1_000_000},
        callbacks=[lambda row: (row["episode_return"] or 0) >= 200],
    )
    assert launcher.run().status == "stopped"
    rows = [row for row in metrics_rows("run") if "loss" in row]  # the last may be an evaluation's
    assert max(row["live_actors"] for row in rows) == 2
    assert rows[-1]["received_steps_per_second"] > 0 < rows[-1]["consumed_steps_per_second"]
    assert rows[-1]["weights_age"] > 0 == rows[-1]["dropped/malformed"]
    for path in Path("run").rglob("*"):
        assert not path.is_file() or LOGIN["RABBITMQ_PASSWORD"].encode() not in path.read_bytes()


def wait_for_progress(command):
    updates = command.rows()[-1]["updates"]
    command.wait_for(lambda: command.rows()[-1]["updates"] > updates + 20)


@slow
def test_the_run_outlives_an_actor_and_each_synchronous_learner():
    with Command(trainer=IMPALA | {"sync": True}, actors={"count": 1}) as command:
        pids = command.wait_for_training()
        for task in [("actor", 0), ("worker", 1), ("worker", 0)]:
            os.kill(pids[task], signal.SIGKILL)
            before, pids = pids, command.wait_for_training(without=pids[task])
            assert [key for key in pids if pids[key] != before[key]] == [task]
            wait_for_progress(command)
        assert command.interrupt()[::2] == (143, "")
    assert saved_variables("run")["global_step"] == summary("run")["env_steps"]


@slow
def test_the_run_outlives_its_broker_and_a_learner(tmp_path):
    with Broker(tmp_path) as broker:
        actors = {"count": 1, "address": broker.address}
        with Command(trainer=IMPALA, actors=actors, variables=LOGIN) as command:
            pids = command.wait_for_training()
            broker.kill()
            command.wait_for(lambda: "no connection to RabbitMQ" in command.log())
            broker.start()
            wait_for_progress(command)
            assert command.wait_for_training() == pids
            for task in [("actor", 0), ("worker", 0)]:
                os.kill(pids[task], signal.SIGKILL)
            command.wait_for_training(without=pids["worker", 0])
            wait_for_progress(command)
            # Rollouts from before the kills are old. Without new weights, the age would only grow.
            command.wait_for(lambda: command.rows()[-1].get("weights_age", 20) < 20)


@slow
def test_a_learner_in_this_process_has_its_actor_restarted():
    def kill_it_once(row):
        actor = read_status("run").tasks[-1]
        if not actor["last_failure"]:
            os.kill(actor["pid"], signal.SIGKILL)
        return actor["restarts"] == 1 and actor["state"] == "acting"

    config = local_config(trainer=IMPALA, actors={"count": 1}, run={"max_env_steps": None})
    assert Launcher(config, callbacks=[kill_it_once]).run().status == "stopped"


@contextlib.contextmanager
def started(*arguments):
    with subprocess.Popen(
        [sys.executable, *arguments], env=ENVIRONMENT, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@slow
def test_strangers_join_and_leave_and_what_is_bad_is_dropped():
    sections = {
        "trainer": IMPALA,
        "cluster": {"num_workers": 1},
        "policy": {"hidden_sizes": [8, 8]},
    }
    with Command(
        env="CartPole-v1", actors={"count": 0, "max_message_mb": 0.1}, **sections
    ) as command:
        command.wait_for(command.tasks)
        address = read_status("run").actors_address
        nan = wire.Experience("x", 0, {"rewards": np.full((1, 1), np.nan, np.float32)})
        with contextlib.closing(links.connect(Endpoint.parse(address))) as link:
            for content in (b"\x80\x04pickle", bytes(200_000), wire.encode_experience(nan)):
                link.send(content, lambda: False)

        with started(ROOT / "examples/bare_actor.py", address) as bare:
            command.wait_for(lambda: len(command.rows()) > 1)
            row = command.rows()[-1]
            assert row["rho"] > 0.95  # so its network is ours
            assert [row[f"dropped/{why}"] for why in ("malformed", "oversized", "non_finite")] == [
                1
            ] * 3
            with started("-m", "launcher", "actor", "--connect", address) as whole:
                command.wait_for(lambda: command.rows()[-1]["live_actors"] == 2)
                bare.kill()
                command.wait_for(lambda: command.rows()[-1]["live_actors"] == 1)
                command.interrupt()
                assert whole.wait(60) == 0
                assert whole.stderr.read().endswith("The run has ended\n")


def test_the_bare_actor_is_short_and_stands_alone():
    text = (ROOT / "examples/bare_actor.py").read_text()
    imported = {
        line.split()[1] for line in text.splitlines() if line.startswith(("import", "from"))
    }
    assert text.count("\n") < 100
    assert imported - sys.stdlib_module_names == {"gymnasium", "msgpack", "numpy", "zmq"}


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"trainer": {"algorithm": "a3c"}, "actors": {}}, "impala or ppo"),
        ({"actors": {"address": "tcp://0.0.0.0:5555"}}, "needs keys"),
        ({"actors": {"address": "amqp://me:secret@localhost"}}, "no credentials"),
        (
            {"actors": {"address": "localhost:5555", "transport": "rabbitmq"}},
            "not one of rabbitmq's",
        ),
        ({"actors": "amqp://me:secret@h"}, "should be a section"),
        ({"actors": {"capacity": 1, "batch_size": 2}}, "cannot hold a batch"),
        (
            {"actors": {"updates_per_rollout": "many"}},
            "^actors.updates_per_rollout: should be a number above 0",
        ),
        ({"actors": {"keys": "nowhere"}}, "no key in"),
    ],
)
def test_bad_settings_are_refused(sections, words):
    with pytest.raises(InputError, match=words) as caught:
        train(**{"trainer": IMPALA} | sections)
    assert "secret@" not in str(caught.value)


def test_an_actor_needs_keys_for_another_host(capsys):
    assert main(["actor", "--connect", "tcp://learner.invalid:5555"]) == 2
    assert "needs keys" in capsys.readouterr().err


@pytest.mark.parametrize(
    "env",
    [
        {"id": "os:system", "kwargs": {"command": "touch hacked"}},
        {"id": {"python_object": "os:system"}},
        {"id": "CartPole-v1", "kwargs": {"features": ["os:system"]}},
    ],
)
def test_a_run_cannot_make_an_actor_call_what_it_likes(env):
    setup = {"env": env, "trainer": IMPALA}
    with pytest.raises(InputError, match="--trust"):
        config_from(setup, {}, trust=False)
    own = {"env": {"id": "tests.tiny_envs:Counter"}}
    assert config_from(setup, own, trust=False).env == config_from(setup | own, {}, trust=False).env
