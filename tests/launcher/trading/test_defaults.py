"""What a new trading run gets by default, and what a stored one keeps."""

import shutil
from pathlib import Path

import pytest
import yaml

from envs.trading import planted_signal
from launcher import InputError, Launcher, backtest
from tests.runs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def config_of(data, steps=400, **rules):
    arguments = {"data": data, "window": 4, "episode_bars": 20, "actions": "continuous"} | rules
    return {
        "env": {"id": "Trading-v0", "kwargs": arguments},
        "cluster": {"num_ps": 0},
        "run": {"log_dir": "run", "max_env_steps": steps, "picture_secs": None, "seed": 0},
    }


def stored(run="run"):
    return yaml.safe_load(Path(run, "config.yaml").read_text())


def test_the_example_learns_a_signal_and_trades_it_in_another_universe():
    planted = {"data": "planted_signal", "features": ["signal"]}
    options = {"bars": 1500, "instruments": 4, "correlation": -0.2}
    overrides = {f"env.kwargs.{k}": v for k, v in (planted | {"data_options": options}).items()}
    overrides |= {
        "cluster.num_ps": 0,
        "run.log_dir": "run",
        "run.seed": 0,
        "run.max_env_steps": 50_000,
    }
    Launcher(ROOT / "examples/portfolio.yaml", overrides=overrides).run()
    fresh = planted_signal(1000, instruments=11, correlation=-0.2, seed=1)
    result = backtest(
        "run",
        {name: bars.shift(3000, "D") for name, bars in fresh.items()},
        baselines={"rule": lambda bars: -bars.signal / 3},
    )
    assert result.sharpe > 0.8 * result.baselines["rule"]["sharpe"] > 5
    assert (result.edge, result.training["sharpe"] > 3, Path("run/best").is_dir()) == (True,) * 3


def test_without_validation_bars_the_last_weights_are_kept():
    Launcher(config_of(planted_signal(200), splits=[0.8, 0, 0.2])).run()
    assert (stored()["policy"]["network"], stored()["evaluation"]) == ("trading", None)
    assert (
        Launcher(config_of(planted_signal(200), 800, splits=[0.8, 0, 0.2])).run().env_steps >= 800
    )


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_stored_run_keeps_its_network_and_rules(is_mirrored):
    data = planted_signal(400, 2)
    data["S2"] = data["S2"][200:]
    released = {"policy": {"network": "actor_critic"}, "evaluation": None}
    Launcher(config_of(data, universe="common", rebalance_band=None) | released).run()
    for path in map(Path, ("run/config.yaml", "run/model.yaml")):  # as release 0.1.0 wrote them
        content = yaml.safe_load(path.read_text())
        del content["env"]["kwargs"]["universe"], content["env"]["kwargs"]["rebalance_band"]
        path.write_text(yaml.safe_dump(content))
    assert backtest("run").bars == 29

    mirror = {}
    if is_mirrored:
        mirror = {"run.mirror": Path(shutil.move("run", "mirror")).absolute().as_uri()}
    for steps in (800, 1200):
        assert Launcher(config_of(data, steps), overrides=mirror).run().env_steps >= steps
    assert (stored()["policy"]["network"], stored()["evaluation"]) == ("actor_critic", None)
    assert backtest("run").bars == 29
    with pytest.raises(InputError, match="Only the trading network fits another universe"):
        backtest("run", planted_signal(100, 3))

    warm = {"run.log_dir": "warm", "run.initial_ckpt_dir": "run"}
    Launcher(config_of(data), overrides=warm).run()
    assert (stored("warm")["policy"]["network"], backtest("warm").bars) == ("actor_critic", 59)
