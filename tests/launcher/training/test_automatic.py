"""`train`, which is given nothing but an environment."""

import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

import a3c
import launcher
from a3c.storage.yaml import read_yaml
from benchmarks.tasks import rescaled
from launcher.config.schema import EvaluationSettings
from launcher.jobs.stopping import StoppingRule
from launcher.loading.config import load_config
from launcher.training.automatic import config_for
from tests.runs import local_config

SMALL = {"cluster.num_ps": 0, "run.max_env_steps": 600, "trainer.compile": "graph"}


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [("CartPole-v1", "ppo"), ("MountainCar-v0", "dqn"), ("MountainCarContinuous-v0", "sac")],
)
def test_the_choice_depends_on_neither_the_name_nor_the_units(name, algorithm, capsys):
    named = config_for(name, None, {})
    assert f"Chose {algorithm}, since" in capsys.readouterr().out
    for scale in (1000, 0.001):
        hidden = config_for(rescaled, None, {"env.kwargs": {"name": name, "scale": scale}})
        assert (hidden["trainer"], hidden["policy"]) == (named["trainer"], named["policy"])


@pytest.mark.parametrize("algorithm", ["a3c", "ppo", "impala", "sac", "td3"])
def test_an_algorithm_that_is_asked_for_gets_valid_settings(algorithm):
    assert load_config(config_for("Pendulum-v1", algorithm, {})).trainer.algorithm == algorithm


def test_an_override_withdraws_a_choice_that_it_may_contradict():
    overrides = {"run.max_secs": 9e4, "trainer.replay_steps": 2000, "policy.encoder": "mlp"}
    config = config_for("CartPole-v1", "dqn", overrides)
    assert not {"run", "policy"} & config.keys() and "min_replay_steps" not in config["trainer"]


def test_rivals_are_not_scored_against_a_random_player():
    config = config_for("envs.skirmish:Skirmish", None, {})
    assert "evaluation" not in config and config["run"]["max_env_steps"]


def test_goals_choose_replay_and_success_is_reported():
    config = config_for("examples.bit_flipping:BitFlipping", None, {})
    assert (config["trainer"]["algorithm"], config["env"]["info_metrics"]) == (
        "dqn",
        ["is_success"],
    )


@pytest.mark.slow
def test_an_environment_object_is_copied_and_trusted_only_here():
    env = gymnasium.make("CartPole-v1", max_episode_steps=3)
    overrides = SMALL | {"cluster.num_ps": 1, "run.log_dir": "run"}
    result = launcher.train(env, overrides=overrides)
    assert result.best_return == launcher.evaluate("run").mean_return == 3
    assert launcher.train(env, overrides=overrides).env_steps == result.env_steps
    command = [sys.executable, "-m", "launcher", "evaluate", "run"]
    assert "--trust" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.slow
def test_a_package_needs_no_prefix_and_text_is_left_out(capsys):
    run = launcher.train("MiniGrid-Empty-5x5-v0", overrides=SMALL).run_dir
    assert "'mission' is left out" in capsys.readouterr().out
    observation, _ = gymnasium.make("MiniGrid-Empty-5x5-v0").reset(seed=0)
    assert a3c.load_agent(run).act(observation) in range(7)


@pytest.mark.slow
def test_a_config_keeps_its_best_weights_unless_it_says_not_to():
    config = local_config("CartPole-v1")
    assert launcher.Launcher(config).run().best_return is None
    del config["evaluation"]
    result = launcher.Launcher(config, overrides={"run.log_dir": "other"}).run()
    assert result.best_return > 0
    assert read_yaml(Path("other/config.yaml"))["evaluation"]["every_secs"] == "auto"


def stops_after(scores, untrained=0.0):
    rule = StoppingRule(EvaluationSettings(patience="auto"), untrained)
    return next((n for n, score in enumerate(scores, 1) if rule.reason(score, 100 * n)), None)


@pytest.mark.parametrize("scale", [1, 1000, 0.001])
def test_a_run_stops_once_it_has_stopped_improving(scale):
    assert stops_after([scale] * 50) == 12
    assert stops_after([scale * (12 if n == 3 else n) for n in range(1, 99)]) is None
    assert stops_after([scale * min(n, 20) for n in range(1, 99)]) == 44
    assert stops_after([scale * (1 + n / 10_000) for n in range(50)]) == 12
    assert stops_after([scale * n for n in range(200)]) is None
    assert stops_after([scale * (50 * n - 2000) for n in range(35)], -200_000 * scale) is None
    assert stops_after([0.0] * 200) is stops_after([-scale] * 200) is None  # it has learned nothing
