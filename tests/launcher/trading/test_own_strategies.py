"""Backtests of a user's own weights, against pandas."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from envs.trading.backtest.benchmark import regress
from envs.trading.data.rebalancing import rebalances_now
from launcher import InputError, backtest, signal

pytestmark = pytest.mark.filterwarnings("ignore")

AT_CLOSES = {"fill": "close"}


def market(seed=0, bars=400, reversal=0.0):
    noise = np.random.default_rng(seed).normal(0, 0.01, (bars + 1, 5))
    days = pd.bdate_range("2020-01-01", periods=bars, name="date")
    return 100 * (1 + pd.DataFrame(noise[1:] - reversal * noise[:-1], days, [*"ABCDE"])).cumprod()


def fade(closes):
    moves = closes.pct_change().dropna()
    moves = moves.sub(moves.mean(axis=1), axis=0)
    return -moves.div(moves.abs().sum(axis=1), axis=0)


def fade_bars(bars):
    return fade(bars["close"])


def by_pandas(weights, closes, lag=1):
    return (weights.shift(lag) * closes.pct_change()).sum(axis=1)


@pytest.mark.parametrize(("arguments", "lag", "size"), [(AT_CLOSES, 1, 1), ({}, 2, 1), ({}, 2, 4)])
def test_a_frame_earns_what_pandas_says(arguments, lag, size):
    weights = size * fade(closes := market())
    result = backtest(weights, closes, env_kwargs=arguments)
    returns = result.equity["equity"].pct_change().dropna()
    np.testing.assert_allclose(returns, by_pandas(weights, closes, lag)[returns.index], atol=1e-9)
    assert returns.index[0] == weights.index[1]
    assert result.long_return + result.short_return == pytest.approx(result.total_return)
    assert result.report.is_relative_to(Path("runs").absolute()) and "agent" not in repr(result)


def test_a_function_a_file_and_a_long_table_give_the_same_result_and_one_trial():
    weights = fade(closes := market())
    weights.rename(columns=str.lower).to_csv("wide.csv", sep=";", date_format="%d.%m.%Y")
    weights.stack().rename_axis(["date", "ticker"]).rename("weight").to_csv("long.csv")
    first, *others = (backtest(one, closes) for one in (weights, fade_bars, "wide.csv", "long.csv"))
    assert [one.total_return for one in others] == pytest.approx([first.total_return] * 3)
    assert (others[0].looks, others[0].trials, others[2].looks) == (2, 1, 4)


def test_weights_are_held_between_their_rows():
    closes = market()
    weights = pd.DataFrame(
        {"A": [1.0, 0], "B": [0, 1.0]}, pd.to_datetime(["2020-02-29", "2020-04-30"])
    )
    result = backtest(weights, closes, env_kwargs=AT_CLOSES)
    in_a = closes.A["2020-04-30"] / closes.A["2020-02-28"]  # the 29th was a Saturday
    in_b = closes.B[result.end[:10]] / closes.B["2020-04-30"]
    assert 1 + result.total_return == pytest.approx(in_a * in_b) and len(result.trades) == 2


def test_a_month_means_its_last_bar_however_it_is_written():
    closes = market().drop(pd.Timestamp("2021-05-31"))  # a holiday
    daily = fade(closes)
    monthly = daily.resample("ME").last()
    forms = (
        daily.groupby(daily.index.to_period("M")).tail(1)[:-1],
        monthly,
        monthly.to_period("M"),
        lambda bars: fade_bars(bars).resample("ME").last(),
    )
    first, *others = (backtest(one, closes, env_kwargs={"rebalance": "ME"}) for one in forms)
    assert [one.total_return for one in others] == pytest.approx([first.total_return] * 3)


@pytest.mark.parametrize(
    ("times", "rule", "due"),
    [
        (pd.bdate_range("2024-01-01", "2024-04-01").drop("2024-03-29"), "ME", True),
        (pd.bdate_range("2024-01-01", "2024-04-01"), "ME", False),
        (pd.date_range("2017-01-01", "2018-05-31", freq="ME"), "QE", False),
        (pd.date_range("2017-01-01", "2018-06-30", freq="BME"), "QE", True),
    ],
)
def test_live_trading_rebalances_once_in_each_period(times, rule, due):
    assert rebalances_now(times.to_numpy(), rule) == due


def test_benchmarks_and_factors_as_users_have_them():
    closes = market(bars=600)
    only_a, returns = 0 * closes[["A"]] + 1, closes.pct_change().dropna()

    def against(**others):
        return backtest(only_a, closes, env_kwargs=AT_CLOSES, **others)

    assert against(benchmark=closes.A.resample("W-WED").last()).beta == pytest.approx(1, abs=0.01)
    assert against(benchmark=20 * returns.A).beta == pytest.approx(5)  # a calm index, in percent
    quoted = pd.DataFrame({"Close": closes.A, "Change": closes.A.diff()})
    assert against(benchmark=quoted).information_ratio is None
    with pytest.warns(UserWarning, match="covers only 0%"):
        assert against(benchmark=closes.A.shift(-5000, "D")).beta is None
    returns.iloc[100, 0] = np.nan
    assert against(factors=returns).factors["exposures"]["A"]["beta"] == pytest.approx(1)


@pytest.mark.parametrize(
    "peeking",
    [
        lambda bars: -fade_bars(bars).shift(-1),
        lambda bars: fade_bars(bars) / fade_bars(bars).std(),
        lambda bars: fade_bars(bars).shift(-3)[::20],
        -fade(market()).shift(-1),
    ],
)
def test_looking_ahead_is_refused(peeking):
    with pytest.raises(InputError, match="looks ahead"):
        backtest(peeking, market())


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (fade(market()).rename(columns={"A": "Z"}), "name Z, which the data lacks"),
        (fade(market()).shift(4000, "D"), "no weights within the bars"),
        (fade(market()) * np.inf, "infinite"),
        (fade(market()).resample("MS").last(), "month's first day"),
        (100 * fade(market()), "in percent"),
        (lambda bars: fade(market()), "from its argument"),
        (lambda bars: bars.pct_change(), r'bars\["close"\]'),
    ],
)
def test_weights_that_do_not_fit_are_refused(weights, cause):
    with pytest.raises(InputError, match=cause):
        backtest(weights, market())


def test_the_verdict_says_when_orders_filled_and_whether_it_beat_the_benchmark():
    closes = market(reversal=0.2, bars=1200)
    result = backtest(fade_bars, closes, env_kwargs=AT_CLOSES | {"commission": 1e-4})
    assert result.edge and result.beat_benchmark and "It beat the benchmark" in result.verdict
    assert (
        f"default fill, the Sharpe ratio is {result.default_fill['sharpe']:.2f}" in result.verdict
    )
    assert result.default_fill["sharpe"] < 1 and "commission 1 bp" in result.terms
    held = backtest(0 * closes + 0.1, closes, env_kwargs=AT_CLOSES)
    assert (held.beta, held.alpha) == pytest.approx((0.5, 0), abs=1e-9)
    assert "It did not beat the benchmark" in held.verdict


@pytest.mark.parametrize("form", ["name", "prices", "returns"])
def test_a_benchmark_gives_the_information_ratio(form):
    weights = fade(closes := market())
    given = {"name": "A", "prices": closes.A, "returns": closes.A.pct_change().dropna()}[form]
    result = backtest(weights, closes, benchmark=given, env_kwargs=AT_CLOSES)
    active = (by_pandas(weights, closes) - closes.A.pct_change())[2:]
    expected = active.mean() / active.std() * np.sqrt(result.bars_per_year)
    assert result.information_ratio == pytest.approx(expected, rel=0.01)


def test_monthly_factors_in_percent_explain_daily_weights():
    closes = market(bars=1500)
    monthly = closes.resample("ME").last().pct_change().dropna()
    table = 100 * pd.DataFrame({"Mkt-RF": monthly.A - 0.002, "SMB": monthly.B, "RF": 0.002})
    text = table.round(2).to_csv(date_format="%Y%m", index_label="")
    Path("factors.csv").write_text(
        f"Made for a test\n\n{text}\n Annual Factors\n,Mkt-RF,SMB,RF\n2021,1,2,3\n"
    )
    result = backtest(0 * closes[["A"]] + 1, closes, factors="factors.csv")
    betas = {name: own["beta"] for name, own in result.factors["exposures"].items()}
    assert betas == pytest.approx({"Mkt-RF": 1, "SMB": 0}, abs=0.01)
    assert result.factors["alpha"] == pytest.approx(0, abs=1e-3)


def test_alphas_interval_holds_the_truth_nine_times_in_ten():
    rng, misses = np.random.default_rng(0), 0
    for _ in range(400):
        factor, noise = rng.normal(size=(2, 501))
        fit = regress(0.1 + 2 * factor[1:] + noise[1:] + 0.3 * noise[:-1], factor[1:])
        misses += abs(fit.coefficients[0] - 0.1) > 1.645 * fit.errors[0]
    assert 0.06 < misses / 400 < 0.15


def test_limits_apply_to_a_frame_and_to_a_baseline():
    weights = fade(closes := market())
    limited = AT_CLOSES | {"max_weight": 0.1}
    result = backtest(weights, closes, env_kwargs=limited, baselines={"same": weights})
    expected = (1 + by_pandas(weights.clip(-0.1, 0.1), closes)).prod() - 1
    assert result.total_return == pytest.approx(expected)
    assert result.baselines["same"]["total_return"] == pytest.approx(expected)


def test_signal_takes_the_function():
    today = signal(fade_bars, closes := market(), positions={"A": 3}, cash=5000)
    wanted = fade(closes).iloc[-1]
    assert today.targets == pytest.approx(wanted.to_dict())
    assert today.orders["A"] == pytest.approx(wanted.A * today.equity / closes.A.iloc[-1] - 3)


@pytest.mark.slow
def test_the_command_needs_no_tensorflow():
    fade(closes := market()).to_csv("weights.csv")
    closes.to_csv("prices.csv")
    command = ["-X", "importtime", "-m", "launcher", "backtest", "weights.csv", "--json"]
    done = subprocess.run([sys.executable, *command, "--data", "prices.csv"], capture_output=True)
    assert json.loads(done.stdout)["bars"] == 398 and b" tensorflow" not in done.stderr
