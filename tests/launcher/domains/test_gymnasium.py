from pathlib import Path

import pytest

from a3c.storage.yaml import read_yaml
from launcher import Launcher
from launcher.domains.gymnasium import GymnasiumDomain
from tests.runs import local_config

pytestmark = pytest.mark.slow


def train(callbacks=(), **sections):
    """Trains with no `policy` keys but those given."""
    config = local_config(**sections) | {"policy": sections.get("policy", {})}
    return Launcher(config, callbacks=callbacks).run()


def stored_trainer():
    return read_yaml(Path("run/config.yaml"))["trainer"]


def test_a3c_anneals_unless_the_config_says_otherwise():
    train(trainer={"entropy_weight": 0.5})
    trainer = stored_trainer()
    assert (trainer["learning_rate"]["end"], trainer["normalize_returns"]) == (0, True)
    assert trainer["entropy_weight"] == 0.5
    assert read_yaml(Path("run/config.yaml"))["policy"]["normalize_observations"]


def test_a_run_resumes_with_the_defaults_that_it_began_with(monkeypatch):
    with monkeypatch.context() as other_defaults:
        other_defaults.setattr(GymnasiumDomain, "choose_defaults", lambda _, config, space: config)
        train()
    first = stored_trainer()
    assert (first["learning_rate"], first["normalize_returns"]) == (7e-4, False)
    train(run={"log_dir": "warm", "initial_ckpt_dir": "run"})
    assert not read_yaml(Path("warm/config.yaml"))["policy"]["normalize_observations"]
    train(run={"max_env_steps": 300}, trainer={"learning_rate": 0.1})
    assert train(run={"max_env_steps": 400}).env_steps == 400
    assert stored_trainer() == first


def test_a_users_encoder_gets_the_observations_as_they_are():
    encoder = {"encoder": "tests.launcher.training.test_plugins:Normalized"}
    train(policy=encoder | {"encoder_kwargs": {"width": 3}})
    assert not read_yaml(Path("run/config.yaml"))["policy"]["normalize_observations"]


def test_a_run_with_no_budget_has_no_schedule():
    train([lambda _: True], run={"max_env_steps": None})
    assert isinstance(stored_trainer()["learning_rate"], float)
