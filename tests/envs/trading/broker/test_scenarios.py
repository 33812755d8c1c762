"""Faults that users of other trading environments reported, and the account's rules."""

import functools
import json

import numpy as np
import pytest

from envs.trading.data.bar_sizes import count_bars_per_year
from envs.trading.env.performance import sharpe_ratio
from tests.envs.trading import markets
from tests.envs.trading.markets import BUY, CLOSE, HOLD, SELL, frame_of, play, random_frame


@pytest.fixture(params=["fast", "backtrader"])
def make(request):
    return functools.partial(markets.make, engine=request.param)


@pytest.fixture
def trade(make):
    def trade(bars, actions, /, **arguments):
        """`bars[0]` is the last that the first action has seen."""
        env = make(frame_of(bars[0], *bars), **arguments)
        *_, (_, reward, terminated, truncated, info) = play(env, actions)
        return info | {
            "reward": reward,
            "terminated": terminated,
            "truncated": truncated,
        }, env.record()

    return trade


def test_an_order_fills_at_the_next_open(trade):
    info, record = trade([110, 120], [BUY], order_size=1)
    assert (list(record.fills().price), info["equity"]) == ([120], 1000)


@pytest.mark.parametrize("reward", ["log_return", "scaled_return", "differential_sharpe", "shaped"])
def test_the_future_does_not_leak(make, reward):
    frame, actions = random_frame(0), [BUY, HOLD, SELL, SELL, CLOSE] * 4
    changed = frame.copy()
    changed.iloc[27:] *= 10  # the feature's warm-up, the window and the steps end at bar 26
    options = {"window": 5, "reward": reward, "features": [lambda f: f.close.rolling(3).mean()]}
    same, other = (play(make(data, **options), [*actions, HOLD]) for data in (frame, changed))
    np.testing.assert_equal(same[:-1], other[:-1])
    assert (same[-1][0]["market"] != other[-1][0]["market"]).any()


def test_the_observation_has_the_latest_close_and_no_scale(make):
    def first_seen(*closes):
        return make(frame_of(*closes, 100), window=3).reset()[0]["market"]

    assert (first_seen(100, 101, 102) != first_seen(100, 101, 103)).any()
    assert first_seen(100, 101, 102) == pytest.approx(first_seen(1, 1.01, 1.02), abs=1e-5)


def test_nothing_survives_a_reset(make):
    env = make(random_frame(1), episode_bars=10, reward="differential_sharpe", actions="target")
    first = env.reset(seed=3), play(env, [1, 2] * 5, seed=3)
    np.testing.assert_equal((env.reset(seed=3), play(env, [1, 2] * 5, seed=3)), first)


def test_both_sides_pay_a_fee(trade):
    _, record = trade([0.2, 0.2166, 0.2183], [BUY, CLOSE], order_size=1500, commission=0.004)
    assert record.summary()["fees"] == pytest.approx(2.6094)
    assert list(record.trades().profit) == pytest.approx([-0.0594])


def test_all_in_allows_for_the_fee_and_for_a_gap(trade):
    info, _ = trade([100, 100], [BUY], order_size="100%", lot_size=1, commission=0.001)
    assert (info["position"], info["cash"]) == (9, pytest.approx(99.10))
    assert trade([100, 103], [BUY], order_size="100%", lot_size=1)[0]["position"] == 9


def test_profit_rewards_sum_to_the_change_in_equity(make):
    env = make(random_frame(2), reward="pnl", commission=0.002, fixed_fee=1, borrow_rate=0.5)
    steps = play(env, np.random.default_rng(0).integers(4, size=99))
    assert sum(step[1] for step in steps) == pytest.approx(steps[-1][4]["equity"] - 1000)


def test_refused_orders_are_counted_and_explained(trade):
    with pytest.warns(UserWarning, match="Every order .* refused: the cash does not cover"):
        info, _ = trade([100, 100, 100], [BUY, BUY], cash=10, order_size=1)
    assert info["rejected_orders"] == 2
    info, _ = trade([100] * 4, [SELL, SELL], order_size=6)
    assert (info["position"], info["rejected_orders"]) == (-6, 1)
    assert "exceed leverage" in info["last_rejection"]


def test_flat_prices_and_no_trades(make):
    env = make(frame_of(*[100] * 50), window=30, reward="scaled_return")
    for observation, reward, *_ in play(env, [HOLD] * 50):
        assert observation in env.observation_space
        assert reward == 0
    summary = json.loads(json.dumps(env.record().summary(), allow_nan=False))
    assert (summary["total_return"], summary["max_drawdown"], summary["sharpe"]) == (0, 0, None)


def test_ruin(trade):
    info, _ = trade([100, 100, 250, 100], [SELL, HOLD, HOLD], order_size=10)
    assert (info["terminated"], info["equity"]) == (True, -500)
    assert np.isfinite(info["reward"])


def test_ruin_inside_a_bar(trade):
    info, _ = trade([100, (100, 101, 85, 101), 101], [BUY, HOLD], order_size=100, leverage=10)
    assert (info["terminated"], info["equity"], info["position"]) == (True, 0, 0)


def test_a_margin_call_sells_out_and_the_episode_goes_on(trade):
    bars = [100, (100, 100, 70, 99), 99]
    info, _ = trade(bars, [BUY], order_size=20, leverage=2, maintenance_margin=0.375)
    assert (info["terminated"], info["position"], info["equity"]) == (False, 0, 600)  # sold at 80


def test_drawdown_counts_the_first_loss_and_calls_end_the_episode(trade):
    bars, actions = [100, (100, 100, 90, 90), 75, 150, 150], [BUY, HOLD, HOLD, HOLD]
    assert trade(bars, actions, order_size=10)[1].summary()["max_drawdown"] == 0.25
    for call, equity in (({"drawdown_call": 0.2}, 750), ({"target_call": 0.4}, 1500)):
        info, _ = trade(bars, actions, order_size=10, **call)
        assert (info["terminated"], info["equity"]) == (True, equity)


def test_the_end_of_the_data_truncates_with_the_trade_open(trade):
    info, record = trade([100, 100, 120], [BUY, HOLD], order_size=5)
    assert (info["equity"], info["terminated"], info["truncated"]) == (1100, False, True)
    assert (record.summary()["open_trades"], record.summary()["closed_trades"]) == (1, 0)


@pytest.mark.parametrize(
    ("side", "bar", "price"),
    [
        (BUY, (100, 101, 90, 100), 95),
        (BUY, (100, 120, 99, 100), 110),
        (BUY, (100, 120, 90, 100), 95),  # both are touched
        (BUY, (80, 100, 70, 100), 80),
        (BUY, (130, 130, 90, 100), 130),
        (SELL, (100, 120, 80, 100), 105),
        (SELL, (100, 101, 80, 100), 90),
    ],
)
def test_stops_and_targets(trade, side, bar, price):
    info, record = trade(
        [100, 100, bar], [side, HOLD], order_size=1, stop_loss=0.05, take_profit=0.1
    )
    assert (info["position"], record.fills().price.iloc[-1]) == (0, pytest.approx(price))


@pytest.mark.parametrize(
    ("costs", "actions", "lost"),
    [
        ({"spread": 0.002}, [BUY, CLOSE], 1),
        ({"fixed_fee": 3, "actions": "target"}, [1, 2], 6),  # a reversal is one fill
        ({"slippage": 0.001}, [BUY, CLOSE], 1),
        ({"slippage": 0.5}, [BUY, CLOSE], 500),  # far beyond the bar's range
        ({"borrow_rate": 0.36525}, [SELL, HOLD], 0.5),  # one night
        ({"borrow_rate": 0.36525}, [SELL, CLOSE], 0.5),
        ({"funding_rate": 0.36525, "leverage": 2, "order_size": 15}, [BUY, CLOSE], 0.5),
        ({"funding_rate": 0.36525, "leverage": 2}, [BUY, HOLD], 0),  # nothing is borrowed
    ],
)
def test_costs(trade, costs, actions, lost):
    info, _ = trade([(100, 101, 99, 100)] * 3, actions, **{"order_size": 5} | costs)
    assert 1000 - info["equity"] == pytest.approx(lost)


def test_target_positions_and_frame_skipping(trade):
    held = {"actions": "target", "order_size": "50%", "rebalance_band": None}
    info, record = trade([100, 100, 110, 120], [2, 2, 2], **held)
    assert (info["position"], len(record.fills())) == (-5, 1)
    info, _ = trade([100] * 3, [[0.5], [-0.25]], actions="continuous", order_size=8)
    assert info["position"] == -2
    info, _ = trade([100, 101, 102, 103, 104], [BUY], order_size=1, skip_frame=3)
    assert (info["position"], info["price"]) == (1, 103)


def test_annualisation():
    returns = np.array([0.02, -0.01, 0.02, -0.01])
    assert [sharpe_ratio(returns, n) for n in (252, 365)] == pytest.approx([4.5826, 5.5151], 1e-4)
    weekdays = np.arange("2020", "2024", dtype="M8[D]")
    assert count_bars_per_year(weekdays) == pytest.approx(365.25)
    assert count_bars_per_year(weekdays[np.is_busday(weekdays)]) == pytest.approx(261, abs=1)


def test_a_refused_target_is_tried_again(trade):
    options = {"actions": "target", "targets": [0, 1, 2], "order_size": 6}
    info, _ = trade([100, 100, 100, 50], [1, 2, 2], **options)
    assert (info["position"], info["rejected_orders"]) == (12, 1)


def test_all_in_is_not_lost_to_rounding(trade):
    assert trade([1.1] * 2, [BUY], cash=110, lot_size=1)[0]["position"] == 99


@pytest.mark.parametrize("entry", [41, 57, 83.5, 19])
@pytest.mark.parametrize("percent", [1, 3, 7])
def test_an_exact_touch_fires_a_stop(trade, entry, percent):
    low = round(entry * (1 - percent / 100), 6)
    bars = [entry, entry, (entry, entry, low, entry)]
    info, _ = trade(bars, [BUY, HOLD], order_size=1, stop_loss=percent / 100)
    assert (info["position"], info["cash"]) == (0, pytest.approx(1000 - entry + low))
