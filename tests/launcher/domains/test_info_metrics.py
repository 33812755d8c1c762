"""`env.info_metrics`, from an episode's last info to the logs."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper

from a3c.acting.faults import EnvironmentFault
from a3c.acting.infos import EpisodeReader
from a3c.actors import wire
from a3c.rollout import Episode
from launcher import InputError, evaluate
from launcher.cli import main
from launcher.config.schema import EnvSettings
from launcher.domains import environments
from tests.goals import Goal
from tests.runs import metrics_rows, train
from tests.tiny_envs import resetting_late


def episodes_of(env_id, count, **settings):
    env = EnvSettings(id=env_id, info_metrics=["is_success"], **settings)
    reader, episodes = EpisodeReader(1), []
    with contextlib.closing(environments.build(env, 1)) as batch:
        batch.reset(seed=0)
        while len(episodes) < count:
            episodes += reader.finished(batch.step(np.zeros(1, int))[4], np.ones(1, bool))
    return [episode.metrics.get("info/is_success") for episode in episodes]


@pytest.mark.parametrize(
    ("env_id", "vectorization"),
    [
        (Goal, "auto"),
        (resetting_late(Goal), "auto"),
        pytest.param(Goal, "subprocess", marks=pytest.mark.slow),
    ],
)
def test_the_value_is_that_of_the_last_step(env_id, vectorization):
    assert episodes_of(env_id, 3, vectorization=vectorization) == [1, 0, 1]


def test_an_episode_without_a_value_is_left_out_with_one_warning():
    outcomes = [None, np.float32(0.5), None, np.inf, np.array([2]), np.True_]
    with pytest.warns(UserWarning, match="has no 'is_success'.* It has time$") as caught:
        values = episodes_of(Goal, 6, kwargs={"outcomes": outcomes})
    assert (values, len(caught)) == ([None, 0.5, None, None, 2, 1], 1)


@pytest.mark.parametrize("value", ["yes", np.ones(2), {"left": 1}])
def test_a_value_that_is_no_number_is_refused(value):
    with pytest.raises(EnvironmentFault, match="needs a number"):
        episodes_of(Goal, 1, kwargs={"outcomes": [value]})


@pytest.mark.slow
def test_a_planning_problem_refuses_them():
    with pytest.raises(InputError, match=r"env\.info_metrics would be ignored"):
        train({"id": "TSP-v0", "info_metrics": ["is_success"]})


def test_they_reach_a_learner_from_an_actor():
    sent = Episode(1.0, 2, 0, {}, {"info/is_success": 0.5, "win_rate": 1.0})
    content = wire.encode_experience(wire.Experience("a", 0, {}, [sent]))
    assert wire.decode_experience(content, 10**6).episodes == [sent]


class CountsRounds(BaseParallelWrapper):
    def step(self, actions):
        *results, infos = self.env.step(actions)
        return *results, {player: {"rounds": 2} for player in infos}


@pytest.mark.slow
def test_a_game_has_them_beside_its_win_rate():
    env = {"id": "envs.skirmish:Skirmish", "wrappers": [CountsRounds], "info_metrics": ["rounds"]}
    train(env, run={"max_env_steps": 20})
    result = evaluate("run", episodes=2)
    assert result.info_metrics == {"rounds": 2}
    assert result.win_rate is not None


@pytest.mark.slow
def test_they_are_logged_and_evaluated(capfd):
    env = {"id": Goal, "info_metrics": ["is_success", "time"]}
    train(env, kwargs={"outcomes": [0.25]}, evaluation={"episodes": 2})
    row = metrics_rows("run")[-1]
    assert (row["info/is_success"], row["info/time"]) == (0.25, 3)
    assert row["time"] > 10**9 and row["evaluation_info/is_success"] == 0.25
    assert "; info/is_success 0.25" in "".join(p.read_text() for p in Path("run").glob("*.log"))
    assert "Mean is_success 0.25" in str(evaluate("run"))

    capfd.readouterr()
    changes = ["env.kwargs.outcomes=[true]", "env.info_metrics=[is_success]"]
    assert main(["evaluate", "run", "--json", "--set", *changes]) == 0
    assert json.loads(capfd.readouterr().out)["info_metrics"] == {"is_success": 1}
