"""Saved agents on other prices, and runs that began before a correction."""

import json
from pathlib import Path

import gymnasium
import pytest

from a3c import load_agent
from envs.trading.prices import roles
from launcher import Launcher, backtest
from tests.trading_runs import prices, trading_config

pytestmark = pytest.mark.slow


def test_an_agent_decides_as_in_a_backtest_on_the_latest_bars_alone():
    frame = prices().assign(tone=lambda bars: bars.tone + bars.close)
    config = trading_config(frame)
    run = Launcher(config).run().run_dir
    expected = backtest(run, frame[-60:]).equity.position

    arguments = config["env"]["kwargs"] | {"data": frame[-60:], "episode_bars": None}
    env, agent = gymnasium.make("envs:Trading-v0", **arguments), load_agent(run)
    observation, info = env.reset(seed=0)
    positions = [info["position"]]
    for _ in expected[1:]:
        observation, *_, info = env.step(agent.act(observation))
        positions.append(info["position"])
    assert positions == expected.tolist()
    assert expected.nunique() > 1


def resume(config, capfd):
    capfd.readouterr()
    assert Launcher(config, overrides={"run.max_env_steps": 80}).run().env_steps == 80
    return " ".join("".join(capfd.readouterr()).split())


def test_a_run_resumes_though_its_volume_is_now_found(capfd, monkeypatch):
    prices().rename(columns={"volume": "No.of Shares"}).to_csv("prices.csv")
    config = trading_config("prices.csv", kwargs={"stop_loss": 0.1})
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(roles, "volume_rank", lambda _: None)
        Launcher(config).run()
    profile = json.loads(Path("run/training.json").read_text())
    Path("run/training.json").write_text(json.dumps(profile | {"rules_revision": 0}))

    said = resume(config, capfd)
    assert "now have other values or times: volume" in said
    assert "an exact touch now triggers stop_loss" in said


def test_a_run_keeps_the_names_that_its_instruments_were_misread_as(capfd):
    prices(1).to_csv("a.csv")
    prices(2).to_csv("b.csv")
    Launcher(trading_config({True: "a.csv", 700: "b.csv"})).run()
    said = resume(trading_config({"ON": "a.csv", "0700": "b.csv"}), capfd)
    assert "ON, 0700 were misread as True, 700" in said
    assert backtest("run").bars > 0
