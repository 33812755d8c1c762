import numpy as np
import pytest
from gymnasium.spaces import flatdim
from hypothesis import given, settings
from hypothesis import strategies as st

from envs.trading import read_bars
from tests.envs.trading.markets import (
    dirty,
    make,
    partial_bars,
    play,
    random_frame,
    random_portfolio,
)
from tests.runs import ROOT

EURUSD = ROOT.parent / "shared/eurusd"

rule_sets = st.fixed_dictionaries(
    {
        name: st.sampled_from(choices)
        for name, choices in {
            "commission": [0, 0.002],
            "spread": [0, 0.001],
            "fixed_fee": [0, 1.5],
            "slippage": [0, 0.004],
            "leverage": [1, 3, 20],
            "borrow_rate": [0, 0.3],
            "funding_rate": [0, 0.2],
            "maintenance_margin": [None, 0.2],
            "stop_loss": [None, 0.04],
            "take_profit": [None, 0.05],
            "drawdown_call": [None, 0.5],
            "order_size": [3, 8, "30%", "100%", "900%"],
            "lot_size": [None, 1, 0.1],
            "impact": [0, 0.5],
            "max_volume_share": [None, 0.5],
            "multiplier": [1, 2.5],
            "cash_rate": [0, 0.1],
            "delay": [0, 2],
            "rebalance_band": [None, 0.05],
            "skip_frame": [1, 3],
            "actions": ["orders", "target", "continuous"],
        }.items()
    }
)


def assert_engines_agree(frame, seed, steps, **rules):
    results = []
    for engine in ("fast", "backtrader"):
        env = make(frame, engine=engine, **rules)
        env.action_space.seed(seed)
        infos = [step[4] for step in play(env, [env.action_space.sample() for _ in range(steps)])]
        results.append((env.record(), [info["rejected_orders"] for info in infos]))
    (fast, fast_rejections), (real, real_rejections) = results
    assert fast_rejections == real_rejections
    assert fast.fills().index.equals(real.fills().index)
    np.testing.assert_allclose(fast.history, real.history, rtol=1e-9, atol=1e-9)
    return fast


def changing_universe(seed):
    data = random_portfolio(seed)
    return data | {"weekdays": data["weekdays"][:25], "late": random_frame(seed)[15:]}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "market", [random_frame, random_portfolio, changing_universe, dirty, partial_bars]
)
@settings(max_examples=40)
@given(seed=st.integers(0, 10**6), rules=rule_sets)
def test_on_random_markets(market, seed, rules):
    record = assert_engines_agree(market(seed), seed, 60, **rules)
    if not (rules["borrow_rate"] or rules["funding_rate"] or rules["cash_rate"]):
        change = record.history.equity.iloc[-1] - 1000
        assert record.trades().profit.sum() == pytest.approx(change, abs=1e-6)


@pytest.mark.skipif(not EURUSD.is_dir(), reason="needs the EURUSD sample beside the checkout")
@pytest.mark.slow
def test_on_three_months_of_eurusd():
    bars = read_bars(EURUSD / "*.csv")
    rules = {"spread": 5e-5, "slippage": 1e-5, "stop_loss": 5e-4, "take_profit": 8e-4}
    record = assert_engines_agree(bars, 0, 2000, skip_frame=60, leverage=3, **rules)
    assert record.history.index[-1] == bars.index[-1]
    assert len(record.fills()) > 1000


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_compiled_environment_agrees_on_dirty_prices():
    env = make(dirty(0), actions="continuous", episode_bars=12, reward="scaled_return", window=4)
    reset, step, data, _ = env.a3c_compiled(1)
    rng, seen = np.random.default_rng(0), np.empty(flatdim(env.observation_space), np.float32)
    for seed in range(20):
        reset(data, 0, np.random.default_rng(seed), seen)
        actions = rng.uniform(-1, 1, (12, 2))
        for action, (observation, reward, *_) in zip(
            actions, play(env, actions, seed), strict=True
        ):
            assert step(data, 0, action, rng, seen)[0] == pytest.approx(reward)
            expected = np.append(observation["account"], observation["market"])
            np.testing.assert_allclose(seen, expected, atol=1e-6)
