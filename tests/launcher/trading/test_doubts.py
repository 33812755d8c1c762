import ast
import json
import re
import shlex
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

from a3c.storage.yaml import format_yaml
from launcher import Launcher, backtest, compare, sweep, walk_forward
from launcher.cli import main
from tests.envs.trading.markets import make
from tests.trading_runs import prices, trading_config

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:feature")]


def leaking(count=1000):
    frame = prices(count=count)
    noise = np.random.default_rng(1).normal(0, 0.03, count)
    return frame.assign(**{"the tone": frame.close.pct_change().shift(-1).fillna(0) + noise})


def config(name="run", **sections):
    leaking().to_csv("prices.csv")
    own = {"kwargs": {"features": ["the tone"]}, "run": {"log_dir": name}}
    return trading_config("prices.csv", **own, **sections)


def advice_in(text):
    """The option for the command line, and the argument for Python."""
    option, name, value = re.search(r"(--set '.*?'),.*?(\w+)=(\{.*?\})", text, re.S).groups()
    return shlex.split(option), {name: ast.literal_eval(value)}


def is_judged(result):
    return not result["verdict"].startswith("No verdict") and not result["warnings"]


def test_a_trained_run_gets_its_verdict_once_the_advice_is_followed(capfd):
    Launcher(config(evaluation={})).run()
    result = backtest("run")
    assert result.verdict.startswith("No verdict: the feature the tone may look ahead")
    assert not result.edge and "No verdict" in result.report.read_text()
    option, argument = advice_in(repr(result))
    assert is_judged(backtest("run", **argument).summary())
    capfd.readouterr()
    assert main(["backtest", "run", *option, "--json"]) == 0
    printed = json.loads(capfd.readouterr().out)
    assert is_judged(printed) and printed["trials"] == 1

    too_few_to_show_it = leaking(60).shift(2000, "D")
    assert "may look ahead" in backtest("run", too_few_to_show_it).verdict
    Launcher(trading_config("prices.csv", run={"log_dir": "honest"})).run()
    assert "may look ahead" in backtest(["honest", "run"]).verdict
    assert is_judged(backtest(["honest", "run"], **argument).summary())
    assert (
        "the tone, which may look ahead: run."
        in compare("run", metric="evaluation_return").notes[0]
    )


def test_a_column_joined_before_its_month_has_ended_bars_the_verdict():
    months = pd.date_range("2023-12-01", periods=16, freq="MS", name="date")
    pd.DataFrame({"cpi": np.arange(16) % 5 + 0.5}, months).to_csv("cpi.csv")
    join = {"join": {"source": "cpi.csv", "lag": "1D"}}
    arguments = {"features": {"change": lambda bars: bars.cpi.diff()}, "data_options": join}
    Launcher(trading_config(prices(), kwargs=arguments)).run()
    verdict = backtest("run", trust=True).verdict
    assert "No verdict: the feature change may look ahead: the column cpi is joined" in verdict
    assert is_judged(backtest("run", trust=True, **advice_in(verdict)[1]).summary())
    with warnings.catch_warnings(action="error"):
        make(prices(), features=["tone"], data_options=join)  # which does not read it


def own_environment(split):
    arguments = config()["env"]["kwargs"]
    return gymnasium.make("envs:Trading-v0", split=split, **arguments)


def test_a_users_own_function_need_not_take_the_argument():
    env = {"id": f"{__name__}:own_environment", "kwargs": {"split": "train"}}
    Launcher(config() | {"env": env}).run()
    _, argument = advice_in(backtest("run", trust=True).verdict)
    assert is_judged(backtest("run", trust=True, **argument).summary())


def test_a_finished_series_gets_its_verdict_without_training_again(capfd):
    both = config(walk_forward={"folds": 2})
    both["sweep"] = {"parameters": {"env.kwargs.window": [4, 5]}}
    Path("both.yaml").write_text(format_yaml(both))
    tested, swept = walk_forward("both.yaml"), sweep("both.yaml")
    assert tested.verdict.startswith("No verdict") and swept.p_value is None
    assert backtest(swept.run_dir).verdict.startswith("No verdict")
    saved = {path: path.stat().st_mtime for path in Path("run").rglob("checkpoints/*")}

    assert sweep("both.yaml", **advice_in(repr(swept))[1]).p_value > 0
    capfd.readouterr()
    option, _ = advice_in(repr(tested))
    assert main(["walk-forward", "--config", "both.yaml", *option, "--json"]) == 0
    assert not json.loads(capfd.readouterr().out)["verdict"].startswith("No verdict")
    assert saved == {path: path.stat().st_mtime for path in Path("run").rglob("checkpoints/*")}
