import csv
import json
import resource
import shutil
import warnings
from pathlib import Path

import backtrader as bt
import gymnasium
import numpy as np
import pandas as pd
import pytest

import a3c
from envs.trading.broker import backtrader_engine
from launcher import AgentStrategy, InputError, Launcher, backtest
from launcher.cli import main
from tests.envs.trading.live.test_strategy import run_cerebro
from tests.runs import ROOT, train
from tests.trading_runs import prices, trading_config

pytestmark = pytest.mark.slow  # most share one trained run


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    prices().to_csv(folder / "prices.csv")
    config = trading_config(str(folder / "prices.csv"), run={"log_dir": folder / "run"})
    return Launcher(config).run().run_dir


@pytest.fixture
def run(trained):
    return Path(shutil.copytree(trained, "mine"))


def later_prices(seed=1):
    return prices(seed, 120).shift(1000, "D")


def test_it_plays_the_test_split_as_the_environment_would(run):
    result, agent = backtest(run), a3c.load_agent(run)
    arguments = trading_config(prices())["env"]["kwargs"] | {"split": "test", "episode_bars": None}
    env = gymnasium.make("envs:Trading-v0", **arguments).unwrapped
    observation, ended = env.reset()[0], False
    while not ended:
        observation, _, _, ended, _ = env.step(agent.act(observation))

    assert result.equity.index.equals(prices().index[340:])
    np.testing.assert_allclose(result.equity.equity, env.record().equity, rtol=1e-9)
    assert (result.closed_trades > 3, result.audit_difference < 1e-12) == (True, True)
    assert (result.warnings, result.report) == ([], run.absolute() / "backtests/test/report.html")
    written = pd.read_csv(result.directory / "equity.csv", index_col="time", parse_dates=True)
    np.testing.assert_allclose(written, result.equity)
    assert len(pd.read_csv(result.directory / "trades.csv")) == len(result.trades)
    assert result.costs.total_return.is_monotonic_decreasing
    assert result.costs.total_return[0.001] == result.total_return
    assert result.verdict.split(".")[0] in result._repr_html_().replace("&#39;", "'")


def test_the_audit_notices_a_broker_that_differs(run, monkeypatch):
    build = backtrader_engine._build

    def with_other_terms(*arguments):
        cerebro = build(*arguments)
        cerebro.broker.setcommission(0.002, name="0", mult=1.1, stocklike=True)
        return cerebro

    monkeypatch.setattr(backtrader_engine, "_build", with_other_terms)
    with pytest.warns(UserWarning, match="backtrader's equity differs"):
        result = backtest(run)
    assert result.audit_difference > 1e-4 and result.verdict.startswith("No verdict: the audit")


def test_the_command_prints_one_object_and_takes_other_data_and_costs(run, capfd):
    later_prices().to_csv("later.csv")
    assert main(["backtest", "mine", "--data", "later.csv", "--set", "commission=0", "--json"]) == 0
    printed = json.loads(capfd.readouterr().out)
    assert (printed["bars"], printed["fees"], printed["audit_difference"]) == (
        116,
        0,
        pytest.approx(0),
    )
    assert json.loads(Path(printed["report"]).with_name("summary.json").read_text()) == printed
    assert main(["backtest", "mine"]) == 0
    assert "Sharpe ratio" in capfd.readouterr().out


def test_other_data_gets_the_scaling_of_training_even_when_its_file_is_gone(run):
    on_split = backtest(run)
    model = run / "model.yaml"
    model.write_text(model.read_text().replace("prices.csv", "gone.csv"))
    on_frame = backtest(run, prices()[337:])
    np.testing.assert_allclose(on_frame.equity, on_split.equity, rtol=1e-9)


def test_a_run_without_its_training_file_still_backtests(run):
    expected = backtest(run).total_return
    (run / "training.json").unlink()
    assert backtest(run).total_return == expected


def test_overlap_with_training_is_warned_of_and_gets_no_verdict(run):
    with pytest.warns(UserWarning, match="69% of these bars overlap the training period"):
        result = backtest(run, prices())
    assert result.verdict.startswith("No verdict")
    assert "overlap the training period" in result.report.read_text()
    with pytest.warns(UserWarning, match="100% of these bars overlap"):
        assert backtest(run, 0.97 * prices()[100:200]).verdict.startswith("No verdict")
    with pytest.warns(UserWarning, match="The prices are others"):
        assert "random policies" in backtest(run, prices(seed=5)).verdict
    related = (prices() * prices(seed=5)).assign(tone=prices().tone)
    with pytest.warns(UserWarning, match="The prices are others, but move with those"):
        assert backtest(run, related).verdict.startswith("No verdict")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda frame: frame.drop(columns="tone"), "lacks the column tone"),
        (lambda frame: frame.drop(columns="volume"), "lacks the column volume"),
        (lambda frame: frame[["close", "volume", "tone"]], "lacks the columns open, high, low"),
        (lambda frame: frame[::7], "bar size of 7 days, but the agent was trained on 1 day"),
        (lambda frame: frame[:3], "3 usable bars, too few for a window of 4"),
        (lambda frame: frame[:1], "too few for a window of 4"),
        (lambda frame: {"a": frame}, "trades one instrument, but the data is a portfolio of a"),
    ],
)
def test_data_that_does_not_fit_is_refused(run, change, complaint):
    with pytest.raises(InputError, match=complaint):
        backtest(run, change(later_prices()))
    assert not (run / "looks.jsonl").exists()


def test_an_argument_that_a_backtest_ignores_is_warned_of_and_changes_nothing(run):
    ignored = {"episode_bars": 5, "drawdown_call": 1e-4, "engine": "backtrader", "reward": "pnl"}
    with pytest.warns(UserWarning, match="has no effect on a backtest"):
        result = backtest(run, env_kwargs=ignored | {"commission": 0.001})
    assert {warning.split()[0] for warning in result.warnings} == set(ignored)
    assert result.total_return == backtest(run).total_return


def test_any_warning_about_the_prices_reaches_the_report(run):
    class OddPrices(UserWarning):
        pass

    def tone(bars):
        warnings.warn("The tone is odd.", OddPrices, stacklevel=1)
        warnings.warn("The tone overflowed.", RuntimeWarning, stacklevel=1)
        return bars.tone

    with pytest.warns(UserWarning, match="The tone"):
        result = backtest(run, env_kwargs={"features": [tone]})
    assert result.warnings == ["The tone is odd.", "The tone overflowed."]
    assert "The tone is odd." in result.report.read_text()


def test_a_warning_that_comes_before_an_error_is_still_shown(run):
    repeated = pd.concat([later_prices()[:1], later_prices(2)[:3]])
    with pytest.warns(UserWarning, match="duplicate time"), pytest.raises(InputError):
        backtest(run, repeated)


def test_a_write_that_fails_leaves_the_earlier_files_whole(run):
    earlier = backtest(run, out_dir="out").report.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) // 2, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot write the results"):
            backtest(run, out_dir="out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("out/report.html").read_bytes() == earlier


@pytest.mark.parametrize("trials", ["1e20", "1000000001", "0"])
def test_trials_have_a_limit(trials, capsys):
    assert main(["backtest", "run", "--trials", trials]) == 2
    assert "trials must be at least 1 and at most 1,000,000,000" in capsys.readouterr().err


def test_a_period_is_tested_whole(run):
    result = backtest(run, env_kwargs={"period": ["2024-12-01", None]})
    assert (result.start, result.bars) == ("2024-12-01T00:00:00", 64)


def test_what_a_warm_start_saw_and_an_edited_feature_are_warned_of(run):
    def mood(bars):
        return bars.tone

    config = trading_config(
        later_prices(), kwargs={"features": [mood]}, run={"initial_ckpt_dir": run}
    )
    Launcher(config).run()

    def mood(bars):
        return -bars.tone

    with pytest.warns(UserWarning) as caught:
        backtest("run", prices()[:200], env_kwargs={"features": [mood]}, trust=True)
    edited, overlap = (str(warning.message) for warning in caught)
    assert "mood has been edited" in edited
    assert "overlap the warm start's period" in overlap


def test_only_a_trading_run_can_be_backtested(capsys):
    train()
    assert main(["backtest", "run"]) == 2
    assert "not on Trading-v0" in capsys.readouterr().err


def test_looks_are_counted_across_neighbouring_runs(run):
    def count(*arguments, **options):
        result = backtest(*arguments, **options)
        return result.looks, result.trials

    assert [count(run), count(run)] == [(1, 1), (2, 1)]
    assert count(run, later_prices()) == (1, 1)
    other = Launcher(trading_config(prices(), kwargs={"window": 6}, run={"seed": 1})).run().run_dir
    assert count(other, trials=10) == (3, 11)
    assert count(other) == (4, 11)
    assert "looked at 5 times, with 2 sets of decisions" in backtest(run).verdict


def test_the_strategy_makes_the_same_trades(run):
    class Feed(bt.feeds.PandasData):
        lines, params = ("tone",), (("tone", -1),)

    result = backtest(run)
    costs = {"cash": 10_000, "commission": 0.001}
    options = {"run_dir": run, "start": result.start}
    fills = run_cerebro(prices()[300:], AgentStrategy, feed=Feed, costs=costs, **options)
    changes = result.equity.position.diff().fillna(0)
    assert len(fills) > 5
    assert fills.set_index("time")["size"].to_dict() == changes[changes != 0].to_dict()


def test_a_portfolio_trains_moves_and_keeps_its_names_as_text():
    names = ["=cmd|' /C calc'!A0", "<script>alert(1)</script>"]
    data = {names[0]: prices(1), names[1]: prices(2)[lambda frame: frame.index.day_of_week < 5]}
    Launcher(trading_config(data, evaluation={"episodes": 2})).run()
    result = backtest(shutil.move("run", "moved"))
    assert (set(result.trades.instrument), result.audit_difference < 1e-12) == (set(names), True)
    assert result.report.read_text().count("<script") == 1  # its own
    for table in ("equity.csv", "trades.csv"):
        with (result.directory / table).open() as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")]
    with pytest.warns(UserWarning, match="overlap the validation period"):
        backtest("moved", env_kwargs={"split": "validation"})


def test_an_agent_trained_on_a_sine_wave_has_an_edge():
    overrides = {"run.max_env_steps": 200_000, "cluster.num_ps": 0}
    result = backtest(Launcher(ROOT / "examples/trading.yaml", overrides=overrides).run().run_dir)
    assert result.edge
    assert result.verdict.startswith("Edge")
