"""Run directories that earlier releases wrote. These fixtures are never made again."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from a3c import load_agent
from a3c.storage.yaml import read_yaml
from launcher import Launcher, backtest, evaluate, final_test
from tests.runs import ROOT, metrics_rows, saved_variables

pytestmark = pytest.mark.filterwarnings("ignore:.* is from an earlier release")

FIXTURES = ROOT / "tests/fixtures"
KINDS = "trading trading-class trading-factory planner planner-class game-class subclasses"
RUNS = [f"format-1-{kind}" for kind in KINDS.split()]


def move(name):
    """Copies the run to `moved`, and gives what its own release did with it."""
    shutil.copytree(FIXTURES / name, "moved")
    if Path("moved/objects.pkl").exists() and sys.version_info[:2] != (3, 11):
        pytest.skip("pickled code runs only on the version of Python that wrote it")
    return json.loads((FIXTURES / f"{name}.json").read_text())


def test_it_opens_and_acts_as_it_did():
    recorded = move("format-1")
    agent = load_agent("moved")
    actions = [agent.act(np.array(seen, np.float32)) for seen in recorded["observations"]]
    np.testing.assert_allclose(actions, recorded["actions"], atol=1e-5)
    assert evaluate("moved", episodes=1).env_steps == recorded["best_step"]


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_it_evaluates_to_the_same_figures(name):
    recorded = move(name)
    overrides = {}
    if "trading" in name:
        assert evaluate("moved", trust=True).played_on == "the validation split"
        overrides = {"env.kwargs.split": "train"}
    returns = evaluate("moved", episodes=3, overrides=overrides, trust=True).returns
    assert returns == pytest.approx(recorded["returns"])
    if "total_return" in recorded:
        assert backtest("moved").total_return == pytest.approx(recorded["total_return"])
    if "test_objective" in recorded:
        assert final_test("moved").mean_objective == pytest.approx(recorded["test_objective"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format-1", *RUNS])
def test_it_resumes_with_every_variable(name):
    recorded = move(name)
    before, rows = saved_variables("moved"), metrics_rows("moved")
    assert Launcher("moved/config.yaml", trust=True).run().env_steps == recorded["env_steps"]
    further = {"run.max_env_steps": 2 * recorded["env_steps"], "trainer.learning_rate": 0}
    result = Launcher("moved/config.yaml", overrides=further, trust=True).run()

    after = saved_variables("moved")
    assert result.updates == pytest.approx(2 * before["updates"], rel=0.1)  # games end unevenly
    assert result.games == 2 * recorded.get("games", 0)
    assert after.keys() >= before.keys()
    for key in (key for key in before if key.startswith("policy/") and "kernel" in key):
        np.testing.assert_array_equal(after[key], before[key])
    assert metrics_rows("moved")[: len(rows)] == rows
    earlier, resumed = read_yaml(Path("moved/launches.yaml"))
    as_stored = read_yaml(FIXTURES / name / "config.yaml")
    for section in ("policy", "trainer", "cluster", "evaluation"):
        assert earlier["config"][section] == as_stored[section]
    assert earlier["config"]["env"]["kwargs"].items() >= as_stored["env"]["kwargs"].items()
    assert {change.split()[0] for change in resumed["changes"]} == further.keys()
