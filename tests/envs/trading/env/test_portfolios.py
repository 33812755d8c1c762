import functools

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

from tests.envs.trading import markets
from tests.envs.trading.markets import (
    BUY,
    CLOSE,
    HOLD,
    SELL,
    frame_of,
    play,
    random_frame,
    random_portfolio,
)


@pytest.fixture(params=["fast", "backtrader"])
def make(request):
    return functools.partial(markets.make, engine=request.param)


def flat(*prices, count=6):
    return {name: frame_of(*[price] * count) for name, price in zip("ab", prices, strict=True)}


def test_an_order_for_a_closed_market_waits_for_its_next_open(make):
    data = {"a": frame_of(*[10] * 7), "b": frame_of(50, 50, 0, 0, (60, 66, 60, 66), 66, 66)}
    data["b"] = data["b"][data["b"].close > 0]
    env = make(data, order_size=2)
    steps = play(env, [[BUY, BUY], [HOLD, HOLD], [HOLD, HOLD]])
    assert [step[4]["position"].tolist() for step in steps] == [[2, 0], [2, 0], [2, 2]]
    assert [step[0]["account"][-1] for step in steps] == [0, 0, 1]  # whether b is open
    assert steps[-1][4]["equity"] == 1000 + 2 * (66 - 60)
    assert env.record().fills().instrument.tolist() == ["a", "b"]
    assert play(env, [[HOLD, BUY], [HOLD, SELL], [HOLD, HOLD]])[-1][4]["position"][1] == -2


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_sale_pays_for_a_purchase_in_the_same_bar(make, order):
    weights = np.eye(2)[order]
    info = play(make(flat(10, 20), actions="continuous"), weights)[-1][4]
    assert info["position"] * info["price"] == pytest.approx(1000 * weights[1])
    assert info["rejected_orders"] == 0


def test_weights_beyond_the_leverage_shrink_alike(make):
    info = play(make(flat(10, 20), actions="continuous"), [[1.0, -0.25]])[-1][4]
    assert info["position"] * info["price"] == pytest.approx([800, -200])


def test_instruments_share_the_equity_by_default_and_one_cap(make):
    info = play(make(flat(10, 20)), [[BUY, SELL]])[-1][4]
    assert info["position"] == pytest.approx([50, -25])
    info = play(make(flat(10, 20), order_size=40), [[SELL, HOLD], [HOLD, SELL]])[-1][4]
    assert (info["position"].tolist(), info["rejected_orders"]) == ([-40, 0], 1)


def test_losses_that_ruin_only_together(make):
    bars = frame_of(100, 100, (100, 101, 85, 101), 101)
    env = make({"a": bars, "b": bars}, order_size=50, leverage=10)
    assert not play(env, [[BUY, HOLD]])[-1][2]
    *_, terminated, _, info = play(env, [[BUY, BUY]])[-1]
    assert (terminated, info["equity"]) == (True, 0)


def test_a_portfolio_of_one_trades_as_the_instrument_alone(make):
    rules = {"commission": 0.002, "stop_loss": 0.03, "order_size": "40%"}
    actions = np.random.default_rng(0).choice([HOLD, BUY, SELL, CLOSE], 50)
    alone = play(make(random_frame(0), **rules), actions)
    named = play(make({"a": random_frame(0)}, **rules), actions[:, np.newaxis])
    assert [step[1] for step in named] == [step[1] for step in alone]


def test_the_future_of_any_instrument_stays_unseen():
    data, cut = random_portfolio(0), pd.Timestamp("2024-02-03")
    changed = {n: pd.concat([f[f.index <= cut], 10 * f[f.index > cut]]) for n, f in data.items()}
    options = {"window": 5, "features": [lambda bars: bars.close.diff()], "order_size": 1}
    runs = [play(markets.make(one, **options), [[BUY, SELL, BUY]] * 40) for one in (data, changed)]
    seen = [[step[:2] for step in steps if step[4]["time"] <= cut] for steps in runs]
    assert len(seen[0]) > 20
    np.testing.assert_equal(*seen)
    assert runs[0][-1][1] != runs[1][-1][1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("actions", ["orders", "target", "continuous"])
def test_gymnasiums_checks_pass_and_a_batch_matches(actions):
    options = {"data": random_portfolio(0), "window": 4, "actions": actions, "reward": "shaped"}
    check_env(single := markets.make(**options, cash=10_000))
    batch = gymnasium.make_vec("envs:Trading-v0", 2, **options)
    batch.reset(seed=0)
    batch.action_space.seed(0)
    chosen = batch.action_space.sample()
    observations, rewards, *_ = batch.step(chosen)
    observation, reward, *_ = play(single, [chosen[1]])[0]
    np.testing.assert_equal({key: part[1] for key, part in observations.items()}, observation)
    assert (rewards[1], observation["market"].shape) == (reward, (4, 15))


def test_daily_bars_meet_by_their_own_dates():
    zones = ("Asia/Tokyo", "America/New_York")
    env = markets.make({zone: random_frame(0, 9).tz_localize(zone) for zone in zones})
    info = play(env, [[HOLD, HOLD]] * 99)[-1][4]
    assert (len(env.record().times), info["time"]) == (8, pd.Timestamp("2024-01-09"))


def test_each_instrument_can_have_options_of_its_own():
    options = {"bars": 50, "slow": {"period": 40}}
    env = markets.make({"slow": "sine", "walk": "random_walk"}, data_options=options)
    assert len(play(env, [[HOLD, HOLD]] * 99)) == 48


@pytest.mark.parametrize(
    ("first", "step", "complaint"),
    [("00:30", "h", "would leak the future"), ("00:00", "2h", "a has 1 hour, b has 2 hours")],
)
def test_bars_that_do_not_line_up_are_refused(first, step, complaint):
    a = pd.Series(1.0, pd.date_range("2024-01-01", periods=50, freq="h"))
    b = pd.Series(1.0, pd.date_range(f"2024-01-01 {first}", periods=50, freq=step))
    with pytest.raises(ValueError, match=complaint):
        markets.make({"a": a, "b": b})


def test_times_whose_meaning_is_unclear_are_refused():
    hours = pd.Series(1.0, pd.date_range("2024-01-01", periods=50, freq="h"))
    mixed = {"a": hours, "b": hours.tz_localize("UTC")}
    with pytest.raises(ValueError, match="the times of b have a zone and the others do not"):
        markets.make(mixed)
    assert markets.make(mixed, timezone="UTC").reset()[1]["time"] == hours.index[1]
    with pytest.raises(ValueError, match="b's daily bars are stamped at 22:00"):
        markets.make({"a": random_frame(0), "b": random_frame(1).shift(22, "h")})


def test_in_a_common_universe_an_early_end_is_pointed_out():
    with pytest.warns(UserWarning, match="b ends 20 bars early"):
        markets.make({"a": random_frame(0), "b": random_frame(1, 40)}, universe="common")


def test_a_purchase_is_completed_once_a_closed_market_has_paid_for_it(make):
    data = flat(10, 20, count=7)
    data["a"] = data["a"].drop(data["a"].index[3])
    steps = play(make(data, actions="continuous"), [[0.8, 0], [0, 1], [0, 1]])
    values = [step[4]["position"] * step[4]["price"] for step in steps]
    np.testing.assert_allclose(values, [[800, 0], [800, 200], [0, 1000]])
