import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from a3c.storage.yaml import format_yaml
from launcher.cli import main
from tests.runs import ROOT, local_config


def write_config(**sections):
    Path("config.yaml").write_text(format_yaml(local_config(**sections)))
    return ["--config", "config.yaml"]


def test_train_with_a_profile_then_evaluate_as_json(capfd):
    arguments = write_config(kwargs={"says": "hello"})
    assert main([*arguments, "--set", "env.kwargs.length=5", "--profile"]) == 0
    assert "environment" in capfd.readouterr().out.partition("Where the workers' time went")[2]

    assert main(["evaluate", "run", "--episodes", "4", "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert (result["mean_return"], result["std_return"], result["episodes"]) == (5, 0, 4)


@pytest.mark.slow
def test_test_mode_plays_pong_in_a_directory_of_its_own(capsys):
    assert main([*write_config(cluster={"num_envs": 1}), "--test-mode"]) == 0
    assert "Training ALE/Pong-v5" in capsys.readouterr().out
    assert not Path("run").exists()
    assert list(Path("run-test-mode").glob("*/checkpoints/*.index"))


@pytest.mark.slow
def test_test_mode_keeps_the_environment_of_an_algorithm_that_cannot_play_pong(capsys):
    line = "train --env Pendulum-v1 --algorithm sac --test-mode --set cluster.num_ps=0"
    assert main([*line.split(), "run.max_env_steps=50"]) == 0
    assert "Training Pendulum-v1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["--config", "absent.yaml"], 2, "cannot read absent.yaml"),
        (["--config", "config.yaml", "--set", "seed"], 2, "should be KEY=VALUE"),
        (["--config", "config.yaml", "--set", "env.id=Nope-v0"], 2, "unknown environment Nope-v0"),
        (["--config", "config.yaml", "--set", "env.kwargs.fails_at=1"], 1, "caught fire"),
        (["evaluate", "."], 2, "not a run directory"),
        (["evaluate", ".", "--episodes", "0"], 2, "at least 1"),
    ],
)
def test_errors_are_short_and_set_the_status(arguments, status, complaint, capsys):
    write_config()
    assert main(arguments) == status
    output = capsys.readouterr()
    assert (output.out + output.err).count(complaint) == output.err.count(complaint) == 1
    assert len(output.err.splitlines()) <= 2


@pytest.mark.parametrize(
    "line",
    [
        "status absent",
        "evaluate absent --sample",
        "export absent out",
        "backtest absent --data a.csv --out out --set commission=0",
        "solve absent cities.tsp",
        "test absent",
        "sweep --config absent",
        "walk-forward --config absent --trials 2",
    ],
)
def test_each_command_passes_on_options_that_its_function_takes(line, capsys):
    assert main(line.split()) == 2
    assert "absent" in capsys.readouterr().err


def test_an_option_before_its_command_is_refused_rather_than_dropped(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--set=commission=0.01", "backtest", "run"])
    assert "should come after the command" in capsys.readouterr().err


def test_a_folder_that_hides_our_package_is_named():
    Path("a3c.py").touch()
    done = subprocess.run(
        [sys.executable, "-m", "launcher", *write_config()],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert done.stderr.startswith(f"error: {Path.cwd() / 'a3c.py'} hides a3c-lab's own `a3c`")
