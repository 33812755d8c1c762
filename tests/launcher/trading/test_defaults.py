"""What a new trading run gets by default."""

from pathlib import Path

import pytest
import yaml

from envs.trading import planted_signal
from launcher import Launcher, backtest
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
    overrides |= {"cluster.num_ps": 0, "run.log_dir": "run", "run.seed": 0}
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
