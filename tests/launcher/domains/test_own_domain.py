"""A domain defined outside the package, chosen by an environment on every route."""

import contextlib
import dataclasses
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import TransformReward

from a3c.storage.yaml import format_yaml
from launcher import Domain, InputError, Launcher, PreparedData, evaluate
from launcher.config.schema import EnvSettings
from launcher.domains.lookup import find_domain
from tests.runs import local_config, metrics_rows


class Payouts(Domain):
    def resolve(self, config, locate):
        arguments = config["env"]["kwargs"]
        arguments["file"] = str(locate("env.kwargs.file", arguments["file"]))

    @contextlib.contextmanager
    def prepare(self, config):
        text = Path(config.env.kwargs["file"]).read_text()
        yield PreparedData({"payout": float(text)}, files={"payout.txt": b"kept"}, digest=text)

    def wrap(self, env, config, policy, seed, version):
        def check(rewards):
            Path("versions.txt").write_text(str(version()))
            return rewards

        return TransformReward(env, check)

    def scorer(self, config, env, policy, cleanup):
        return lambda should_stop: 42.0

    def finish(self, config, result):
        return dataclasses.replace(result, test_objective=result.best_return + 1)


class Payout(gymnasium.Env):
    a3c_domain = Payouts
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, file=None, payout=-1.0):
        self.payout = payout

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.payout, True, False, {}


def wrapped(**arguments):
    return gymnasium.wrappers.TimeLimit(Payout(**arguments), 5)


class Wrapping(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(wrapped())


def declaring():
    raise AssertionError("it need not be built")


declaring.a3c_domain = f"{__name__}:Payouts"
gymnasium.register("Payout-v0", entry_point=wrapped)


@pytest.mark.parametrize("env_id", [Payout, wrapped, Wrapping, declaring, "Payout-v0"])
def test_it_is_found_on_every_route(env_id):
    assert type(find_domain(EnvSettings(id=env_id))) is Payouts


def test_a_choice_that_is_no_domain_is_refused():
    with pytest.raises(InputError, match=r"a3c_domain: .* subclass of Domain"):
        find_domain(EnvSettings(id=type("Odd", (Payout,), {"a3c_domain": dict})))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "num_ps"), [("Payout", 0), ("wrapped", 1)])
def test_a_run_goes_through_each_of_its_methods(name, num_ps):
    Path("project").mkdir()
    Path("project/payout.txt").write_text("3")
    sections = {"kwargs": {"file": "payout.txt"}, "evaluation": {}, "cluster": {"num_ps": num_ps}}
    config = local_config(f"{__name__}:{name}", **sections)
    Path("project/config.yaml").write_text(format_yaml(config))

    result = Launcher("project/config.yaml").run()
    assert metrics_rows("run")[-1]["episode_return"] == 3
    assert (result.best_return, result.test_objective) == (42, 43)
    assert int(Path("versions.txt").read_text()) > 0
    assert Path("run/payout.txt").read_text() == "kept"
    assert evaluate("run").mean_return == -1  # what was prepared is not stored

    Path("project/payout.txt").write_text("4")
    with pytest.raises(InputError, match="cannot resume"):
        Launcher("project/config.yaml").run()
