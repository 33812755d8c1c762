"""Run directories that earlier releases wrote. These fixtures are never made again."""

import json
import shutil

import numpy as np
import pytest

from a3c import load_agent
from launcher import Launcher, evaluate
from tests.runs import ROOT, metrics_rows, saved_variables

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture(params=["format-1"])
def recorded(request):
    """Copies the run to `moved`, and gives what its own release did with it."""
    shutil.copytree(FIXTURES / request.param, "moved")
    return json.loads((FIXTURES / f"{request.param}.json").read_text())


def test_it_opens_and_acts_as_it_did(recorded):
    agent = load_agent("moved")
    actions = [agent.act(np.array(seen, np.float32)) for seen in recorded["observations"]]
    np.testing.assert_allclose(actions, recorded["actions"], atol=1e-5)
    assert evaluate("moved", episodes=1).env_steps == recorded["best_step"]


@pytest.mark.slow
def test_it_resumes_with_every_variable(recorded):
    before, rows = saved_variables("moved"), metrics_rows("moved")
    further = {"run.max_env_steps": 2 * recorded["env_steps"], "trainer.learning_rate": 0}
    result = Launcher("moved/config.yaml", overrides=further).run()

    after = saved_variables("moved")
    assert result.updates == 2 * before["updates"]
    assert after.keys() >= before.keys()
    for name in (name for name in before if name.startswith("policy/") and "kernel" in name):
        np.testing.assert_array_equal(after[name], before[name])
    assert metrics_rows("moved")[: len(rows)] == rows
