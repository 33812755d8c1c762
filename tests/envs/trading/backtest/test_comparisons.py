from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from envs.trading import planted_signal, sine
from envs.trading.backtest import breakdown, playing
from envs.trading.backtest.baselines import fitted_targets, own_targets, run_baselines
from envs.trading.backtest.benchmark import against_benchmark
from envs.trading.backtest.comparison import Comparisons
from envs.trading.backtest.ensemble import trade_mean_position
from envs.trading.backtest.result import conclude
from envs.trading.backtest.ridge import Ridge
from envs.trading.backtest.search import assess_search
from envs.trading.backtest.verdict import Trials
from tests.envs.trading.markets import (
    frame_of,
    hashed_pass,
    prepare,
    random_frame,
    random_portfolio,
)
from tests.runs import ROOT

pytestmark = pytest.mark.slow  # for the compiling


def steady(data, weights, **rules):
    settings, _, dataset = prepare(data, actions="continuous", **rules)
    steps = len(dataset.times) - 2
    return playing.trade(np.tile(np.array(weights, float), (steps, 1, 1)), settings, dataset)


def test_baselines_agree_with_pandas():
    data = planted_signal(300, instruments=3)
    closes = pd.DataFrame({name: frame.close for name, frame in data.items()})
    records = run_baselines(steady(data, [0, 0, 0]), {})
    held = (closes[1:] / closes.iloc[1]).mean(axis=1)
    np.testing.assert_allclose(records["buy and hold"].equity / 1000, held)
    ends = closes[1::20]
    expected = (1 + ends.pct_change().mean(axis=1)[1:]).cumprod()
    np.testing.assert_allclose(records["equal weight"].equity[20::20] / 1000, expected)
    sides = np.sign(closes - closes.shift(120)).to_numpy()[120:-1]
    np.testing.assert_array_equal(np.sign(records["momentum"].column("position")[120:]), sides)


def test_ridge_finds_a_planted_signal_and_the_report_says_who_won():
    data = planted_signal(3000, instruments=4, correlation=-0.15)
    settings, market, training = prepare(
        data, features=["signal"], split="train", window=8, actions="continuous"
    )
    settings = settings.model_copy(update={"split": "test"})
    tested = training.over(market.split(settings), settings)
    targets = {"ridge regression": Ridge.fit(training, settings).targets(tested, settings)}
    targets["mine"] = own_targets("mine", lambda bars: bars.signal / 3, market, settings)
    agent = playing.trade(np.zeros((len(market.times), 1, 4)), settings, tested)
    result = conclude(
        agent, Path("out"), title="", trials=Trials(), comparisons=Comparisons(targets)
    )
    sharpes = {name: own["sharpe"] for name, own in result.baselines.items()}
    assert sharpes["ridge regression"] > 3 > -3 > sharpes["mine"]
    assert ("ridge regression" in result.lost_to, "mine" in result.lost_to) == (True, False)
    assert "the agent loses to" in result.comparison
    with pytest.raises(ValueError, match="baseline peek looks ahead"):
        own_targets("peek", lambda bars: bars.close.diff(-1), market, settings)


def fitted_sharpes(data, **arguments):
    """Of each baseline on the test split, fitted with its costs and without."""
    settings, market, training = prepare(data, split="train", window=5, **arguments)
    settings = settings.model_copy(update={"split": "test"})
    tested = training.over(market.split(settings), settings)
    agent = playing.trade(np.zeros((0, 1, len(tested.names))), settings, tested)
    for own in (settings, settings.model_copy(update={"commission": 0})):
        records = run_baselines(agent, fitted_targets(training, tested, own))
        yield {name: record.summary()["sharpe"] for name, record in records.items()}


@pytest.mark.parametrize("actions", ["continuous", "target"])
def test_baselines_trade_more_slowly_if_that_pays(actions):
    data = planted_signal(4000, 4, correlation=0.125)
    paced, hasty = fitted_sharpes(data, features=["signal"], actions=actions, commission=0.003)
    assert paced["ridge regression"] > max(1, hasty["ridge regression"] + 1)
    assert paced["momentum"] > hasty["momentum"]


def test_a_market_neutral_ridge_is_not_misled_by_what_the_instruments_share():
    rng = np.random.default_rng(0)
    shared, own = rng.normal(0, 0.01, (2, 2001, 6))
    moves = 2 * (shared[1:] + 0.5 * shared[:-1])[:, :1] + own[1:] - 0.3 * own[:-1]
    closes = 100 * np.exp(moves.cumsum(axis=0))
    data = {
        f"S{k}": frame_of(*((a, max(a, b), min(a, b), b) for a, b in pairwise(closes[:, k])))
        for k in range(6)
    }
    rules = {"actions": "continuous", "weights": "market_neutral"}
    assert next(fitted_sharpes(data, **rules))["ridge regression"] > 5


def test_ridge_stays_out_if_no_speed_pays():
    paced, hasty = fitted_sharpes(sine(1000, 4, 1e-4), commission=0.01, actions="target")
    assert paced["ridge regression"] is None and hasty["ridge regression"] < 0


def test_ridge_keeps_some_of_the_reversal_of_real_stocks_after_costs():
    if not (path := ROOT.parent / "shared/markets/nyse_1962.csv").exists():
        pytest.skip("needs the shared markets")
    rules = {"actions": "continuous", "weights": "market_neutral", "commission": 5e-4}
    paced, hasty = fitted_sharpes(str(path), **rules)
    assert paced["ridge regression"] > 2.5 > hasty["ridge regression"]


def test_the_baselines_of_an_ensemble_keep_its_members_limits():
    alone = hashed_pass(planted_signal(300), actions="target", targets=[0, 1], order_size="50%")
    one, both = (run_baselines(own, {}) for own in (alone, trade_mean_position([alone, alone])))
    np.testing.assert_allclose(one["momentum"].equity, both["momentum"].equity)


def test_half_the_market_has_a_beta_of_a_half_and_no_alpha():
    record = steady(planted_signal(400, instruments=2), [0.25, 0.25], rebalance_band=0).record
    figures = against_benchmark(record, None, Trials())
    assert (figures["alpha"], figures["beta"]) == pytest.approx((0, 0.5), abs=1e-9)


def test_contributions_add_up_to_the_profit():
    data = random_portfolio(3, 80)
    data["daily"] = data["daily"].assign(paid=0.5 * (np.arange(80) % 9 == 0))[:60]
    record = hashed_pass(data, commission=0.002, stop_loss=0.03, dividend_column="paid").record
    table = breakdown.contributions(record)
    assert table.dividends["daily"] != 0
    assert table.profit.sum() == pytest.approx(record.equity[-1] - 1000)


def test_an_ensemble_trades_the_mean_position():
    frame = planted_signal(50)
    members = [steady(frame, [weight]) for weight in (1, 0.5, -0.6)]
    np.testing.assert_allclose(
        trade_mean_position(members).record.equity, steady(frame, [0.3]).record.equity
    )
    in_units = hashed_pass(frame, order_size=2, skip_frame=3, cash=1e5, fixed_fee=1e-3)
    twice = trade_mean_position([in_units, in_units]).record
    held = [record.column("position")[1::3] for record in (twice, in_units.record)]
    np.testing.assert_allclose(*held, atol=1e-4)
    assert len(twice.fills()) <= len(in_units.record.fills())


def test_an_ensemble_matches_instruments_by_name():
    data = planted_signal(50, 2)
    members = [steady(data, [0.6, 0]), steady(dict(reversed(data.items())), [0.2, 0.2])]
    expected = steady(data, [0.4, 0.1]).record.equity
    np.testing.assert_allclose(trade_mean_position(members).record.equity, expected)


def test_the_audit_of_a_large_portfolio_says_where_it_stops(monkeypatch):
    monkeypatch.setattr(playing, "_MOST_AUDITED_FILLS", 30)
    played = hashed_pass(
        {name: random_frame(k) for k, name in enumerate("abc")}, actions="continuous"
    )
    fills = np.count_nonzero(played.record.column("order_size"), axis=1).cumsum()
    assert fills[played.audited_bars] <= 30 < fills[played.audited_bars + 1]
    assert played.audit() < 1e-12


def noise(seed, count, shared=0.0):
    rng = np.random.default_rng(seed)
    return shared**0.5 * rng.normal(size=(500, 1)) + (1 - shared) ** 0.5 * rng.normal(
        size=(500, count)
    )


def test_a_search_counts_for_as_many_trials_as_are_independent():
    counts = [assess_search(noise(0, 20, shared)).independent_trials for shared in (0, 0.6, 0.999)]
    assert counts[0] > 15 > 7 > counts[1] > 3 > 1.2 > counts[2]


def test_a_search_among_noise_is_seldom_significant_and_overfits_half_the_time():
    tests = np.array([assess_search(noise(seed, 10, 0.5)) for seed in range(200)])
    assert 0.01 < (tests[:, 0] <= 0.05).mean() < 0.1
    assert tests[:, 1].mean() == pytest.approx(0.5, abs=0.06)
    skilled = assess_search(noise(0, 10) + 0.3 * (np.arange(10) == 4))
    assert (skilled.p_value < 0.001, skilled.overfitting_probability < 0.02) == (True, True)


def test_the_p_value_agrees_with_archs():
    from arch.bootstrap import SPA

    for seed in range(5):
        returns = noise(seed, 8, 0.3) + np.linspace(-0.2, 0.05, 8)
        theirs = SPA(np.zeros(500), -returns, 8, 4000, "circular", seed=0)
        theirs.compute()
        assert assess_search(returns).p_value == pytest.approx(
            theirs.pvalues["consistent"], abs=0.06
        )
