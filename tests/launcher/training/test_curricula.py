from pathlib import Path

import gymnasium
import pytest
from gymnasium import spaces

from a3c.storage.yaml import read_yaml
from launcher import InputError, Launcher, evaluate, read_episodes
from tests.runs import local_config, train

pytestmark = pytest.mark.slow
PLACES = {
    "local": {},
    "subprocess": {"env": {"vectorization": "subprocess"}, "cluster": {"num_envs": 1}},
    "cluster": {"cluster": {"num_ps": 1}},
    "actors": {"actors": {"count": 1}, "trainer": {"algorithm": "impala"}},
}


class Levels(gymnasium.Env):
    """Pays its level and its wind, in one step."""

    observation_space = action_space = spaces.Discrete(1)
    level, wind = -1, 0.0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.level + self.wind, True, False, {}


def returns():
    return read_episodes("run")["episode_return"].tolist()


def test_a_schedule_rounds_only_for_an_integer_and_spares_evaluation():
    env = {"id": Levels, "attributes": {"level": {"start": 0, "end": 4, "steps": 100}}}
    assert train(env, evaluation={"episodes": 1}).best_return == evaluate("run").mean_return == -1
    assert returns() == sorted(returns()) and set(returns()) == {0, 1, 2, 3, 4}
    env["attributes"] = {"level": 0, "wind": {"start": -1, "end": 1}}
    train(env, run={"max_env_steps": 400})
    assert returns()[200::20] == pytest.approx([index / 10 for index in range(10)])
    assert Launcher("run/config.yaml").run().env_steps == 400
    assert read_yaml(Path("run/config.yaml"))["env"]["attributes"]["wind"]["end"] == 1


@pytest.mark.parametrize("place", PLACES)
def test_a_callback_reaches_every_environment_and_outlives_a_resumption(place):
    sections = PLACES[place] | {"run": {"max_env_steps": None, "max_secs": 60}}
    env = {"id": Levels, "attributes": {"level": 1}} | sections.pop("env", {})

    def raise_level(row):
        return row["episode_return"] == 7 or {"env.attributes.level": 7}

    first = Launcher(local_config(env, **sections), callbacks=[raise_level]).run()
    assert (first.status, set(returns())) == ("stopped", {1, 7})
    before = len(returns())
    Launcher(local_config(env, **sections), callbacks=[lambda row: True]).run()
    assert set(returns()[before:]) == {7}


def test_a_callback_takes_over_from_a_compiled_environment():
    def shorten(row):
        return row["episode_length"] == 1 or {"env.attributes.x_threshold": 0}

    config = local_config("CartPole-v1", trainer={"compile": "auto"}, run={"max_secs": 30})
    del config["run"]["max_env_steps"]
    assert Launcher(config, callbacks=[shorten]).run().status == "stopped"


@pytest.mark.parametrize(
    ("attributes", "answer", "words"),
    [
        ({"levl": 1}, None, "has no attribute levl"),
        ({"level": object()}, None, "should hold numbers"),
        ({}, {"env.attributes.levl": 1}, "has no attribute levl"),
        ({}, {"trainer.learning_rate": 1}, "cannot set trainer.learning_rate"),
    ],
)
def test_what_cannot_be_set_is_refused(attributes, answer, words):
    with pytest.raises(InputError, match=words):
        config = local_config({"id": Levels, "attributes": attributes})
        Launcher(config, callbacks=[lambda row: answer]).run()
