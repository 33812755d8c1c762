import json

import numpy as np
import pandas as pd
import pytest

from envs.trading import planted_signal, random_walk
from launcher import InputError, Launcher, backtest, signal
from launcher.cli import main
from tests.runs import local_config

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def train(name, data, policy=None, seed=0, **rules):
    arguments = {"data": data, "window": 4, "episode_bars": 20, "commission": 0.001}
    arguments |= {"features": ["signal", "returns_5"]} | rules
    config = local_config("Trading-v0", kwargs=arguments, run={"log_dir": name, "seed": seed})
    return Launcher(config | {"policy": policy or {}, "evaluation": None}).run().run_dir


@pytest.mark.parametrize(
    ("policy", "rules"),
    [
        (None, {"actions": "continuous", "volatility_target": 0.05, "weights": "market_neutral"}),
        ({"core": "gru"}, {"actions": "continuous", "features": ["ranks_signal"]}),
        ({"kwargs": {"holding": []}}, {"order_size": 3, "lot_size": 1, "multiplier": 2}),
    ],
)
def test_it_gives_the_orders_that_a_backtest_fills(policy, rules):
    run = train("run", planted_signal(300, 3), policy, **rules)
    data = planted_signal(150, 3, seed=1)  # whose bars open at the last close
    result = backtest(run, data)
    positions = result.equity.filter(like="position").rename(columns=lambda name: name[9:])
    assert positions.diff()[-30:].abs().to_numpy().sum() > 0
    for time in positions.index[-30:-1:7]:
        held, closes = positions.loc[time], result.equity.filter(like="close").loc[time].to_numpy()
        cash = result.equity.equity[time] - rules.get("multiplier", 1) * held @ closes
        recent = {name: bars[:time] for name, bars in data.items()}
        today = signal(run, recent, positions=held.to_dict(), cash=cash)
        assert today.as_of == time
        np.testing.assert_allclose(
            today.table().order, positions.diff().shift(-1).loc[time], atol=1e-6
        )
        assert signal(run, recent).targets == pytest.approx(today.targets)


def test_the_command_its_refusals_and_an_ensemble(capfd):
    frame = planted_signal(300)
    runs = [train(f"seed-{seed}", frame, seed=seed, actions="continuous") for seed in (0, 1)]
    frame.set_axis(pd.bdate_range(end="today", periods=300)).to_csv("SPY.csv")
    capfd.readouterr()
    assert main(["signal", "seed-0", "--data", "SPY.csv", "--positions", "-2", "--json"]) == 0
    printed = json.loads(capfd.readouterr().out)
    assert (list(printed["targets"]), printed["positions"]) == (["SPY"], {"SPY": -2})
    assert "stale" not in str(printed["warnings"])
    assert "stale" in signal(runs[0], frame).warnings[0]
    with pytest.raises(InputError, match=r"too few for a window|has no values"):
        signal(runs[0], frame[-62:])
    with pytest.raises(InputError, match="cannot trade"):
        signal(runs[0], frame, positions=1, cash=-1e6)
    with pytest.raises(InputError, match="Give your cash too"):
        signal(runs[0], frame, positions=1e4)
    assert signal(runs[0], frame, positions=1e4, cash=0).equity == 1e4 * frame.close.iloc[-1]

    each = [signal(run, frame).targets["instrument"] for run in runs]
    assert each[0] != each[1]
    assert list(signal(runs[0]).targets) == ["instrument"]  # and not the run's copy of its frame
    assert signal(runs, frame).targets["instrument"] == pytest.approx(np.mean(each))
    together = backtest(runs)
    alone = {run.name: backtest(run).sharpe for run in runs}
    assert {name: own["sharpe"] for name, own in together.members.items()} == alone
    assert "mean position of 2 runs" in together.report.read_text()


def test_the_order_of_the_data_and_costs_for_other_instruments():
    run, data = (
        train("run", planted_signal(300, 3), actions="continuous"),
        planted_signal(150, 3, seed=1),
    )
    mine = {"mine": lambda bars: bars.signal / 5}
    results = [backtest(run, one, baselines=mine) for one in (data, dict(reversed(data.items())))]
    assert results[0].baselines == results[1].baselines
    other = backtest(run, {"X": data["S1"]}, env_kwargs={"commission": {"X": 0.001}})
    assert (other.training, "left out" in str(other.warnings)) == (None, True)
    data["S2"] = data["S2"][:-1]
    with pytest.raises(InputError, match="bars of S2 end before"):
        signal(run, data, positions={"S2": 1})


def test_it_decides_on_the_last_whole_bar():
    minutes = random_walk(60 * 200).set_axis(pd.date_range("2024", periods=60 * 200, freq="min"))
    rules = {"data_options": {"resample": "1h"}, "features": [], "actions": "continuous"}
    minutes[:-60].to_csv("whole.csv")
    minutes[:-58].to_csv("early.csv")
    run = train("run", "whole.csv", **rules)
    whole, early = signal(run), signal(run, "early.csv")
    assert whole.as_of == early.as_of == minutes.index[-120]
    assert whole.table().to_numpy().tolist() == early.table().to_numpy().tolist()
