"""No gain comes from a suspect price, a halt, or an open that precedes a close already seen."""

import functools

import numpy as np
import pandas as pd
import pytest

from envs.trading.backtest.playing import trade
from envs.trading.data.columns import CLOSE as CLOSES
from envs.trading.data.columns import IS_OPEN, IS_SUSPECT, IS_TRADED
from tests.envs.trading import markets
from tests.envs.trading.dirt import PRICES, daily_bars, halted, runs_of, scaled, walk
from tests.envs.trading.markets import BUY, CLOSE, HOLD, SELL, play, prepare
from tests.runs import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")
MARKETS = ROOT.parent / "shared/markets"
CALM = daily_bars(walk(0, 50, 0.002))
BAD = [40, 41]


@pytest.fixture(params=["fast", "backtrader"])
def make(request):
    return functools.partial(markets.make, engine=request.param)


def after(make, frame, actions, **rules):
    """The record, given the action after each of some bars."""
    env = make(frame, **rules)
    play(env, [actions.get(bar, HOLD) for bar in range(1, len(frame))])
    return env.record()


def filled_at(record):
    return (record.fills().index - CALM.index[0]).days.tolist()


@pytest.mark.parametrize(
    ("factor", "action", "bar"),
    [(0.8, BUY, 42), (1.25, SELL, 42), (0.8, SELL, 41), (1.25, BUY, 41)],
)
def test_an_order_waits_only_while_a_suspect_price_favours_it(make, factor, action, bar):
    record = after(make, scaled(CALM, BAD, factor), {40: action})
    assert filled_at(record) == [bar]
    assert record.equity[-1] == pytest.approx(1000 if bar == 42 else 775, abs=35)


@pytest.mark.parametrize("columns", [PRICES, ["open"], ["high"], ["close"]])
def test_no_profit_is_taken_at_a_suspect_price_and_no_target_reached(make, columns):
    frame = scaled(CALM, [40], 1.25, columns)
    record = after(make, frame, {30: BUY}, take_profit=0.1, target_call=0.1)
    assert (filled_at(record), len(record.equity)) == ([31], 49)
    assert record.equity.max() < 1030


def test_losses_stops_and_ruin_at_a_suspect_price_count(make):
    frame = scaled(CALM, BAD, 0.8)
    assert after(make, frame, {30: BUY}).summary()["max_drawdown"] == pytest.approx(0.2, abs=0.02)
    assert after(make, frame, {30: BUY}, stop_loss=0.1).equity[-1] == pytest.approx(800, abs=15)
    assert after(make, frame, {30: BUY}, leverage=6, order_size="600%").is_ruined


def test_a_stop_does_not_sell_at_a_suspect_high(make):
    frame = scaled(CALM, [40, 41, 42], [1.5, 1.3, 1.3])
    assert filled_at(after(make, frame, {39: BUY}, stop_loss=0.1)) == [40, 43]


@pytest.mark.parametrize(
    ("frame", "rules"),
    [
        (scaled(CALM, BAD, 1.25), {"period": (None, CALM.index[42])}),
        (scaled(CALM, [49], 100), {}),
    ],
)
def test_an_episode_that_ends_at_a_suspect_price_keeps_no_gain(make, frame, rules):
    summary = after(make, frame, {30: BUY}, **rules).summary()
    assert summary["total_return"] == pytest.approx(0, abs=0.03)
    assert summary["open_profit"] == pytest.approx(1000 * summary["total_return"])


def test_a_suspect_price_does_not_enlarge_the_orders_for_others(make):
    env = make({"a": scaled(CALM, BAD, 100), "b": CALM}, order_size="25%")
    steps = play(env, [[BUY, HOLD]] + [[HOLD, HOLD]] * 38 + [[HOLD, BUY]])
    assert (steps[-1][4]["position"] * steps[-1][4]["price"])[1] == pytest.approx(250, rel=0.02)


@pytest.mark.parametrize(
    ("reward", "most"),
    [("scaled_return", 0.1), ("risk_adjusted_return", 1), ("differential_sharpe", 4)],
)
def test_recovering_from_a_suspect_loss_earns_no_reward_and_no_sharpe_ratio(reward, most):
    env = markets.make(scaled(CALM, BAD, 0.5), reward=reward, order_size="30%")
    rewards = [step[1] for step in play(env, [BUY] + [HOLD] * 50)]
    assert np.abs(rewards[38:41]).max() < most
    assert np.abs(env.record().excess_returns).max() < 0.005


@pytest.mark.parametrize("rules", [{"take_profit": 0.1}, {"delay": 1, "skip_frame": 2}])
def test_observations_do_not_show_whether_a_price_will_come_back(make, rules):
    frame = scaled(daily_bars(walk(1, 90)), [40, 41, 42, 60, 61, 75], [0.8] * 3 + [1.3] * 3)
    actions = np.random.default_rng(0).integers(4, size=90)
    whole = {s[4]["time"]: s[0] for s in play(make(frame, order_size="40%", **rules), actions)}
    for last in (41, 43, 61, 75):
        *_, step = play(make(frame[: last + 1], order_size="40%", **rules), actions)
        np.testing.assert_equal(step[0], whole[step[4]["time"]])


@pytest.mark.parametrize("columns", [[*PRICES, "volume"], PRICES, ["close"]])
def test_nothing_fills_in_a_halt(make, columns):
    frame = halted(scaled(CALM, slice(35, None), 0.6), range(35, 45))[columns]
    record = after(make, frame, {36: SELL})
    assert filled_at(record) == [45]
    assert record.equity[-1] == pytest.approx(1000, abs=20)


def test_closes_without_volumes_trade_though_other_bars_have_them():
    frame = CALM[["close", "volume"]].copy()
    frame.iloc[:10, 1] = frame.iloc[20:30, 1] = 0
    assert filled_at(after(markets.make, frame, {3: BUY, 24: CLOSE})) == [4, 25]


def in_two_zones(seed, count):
    """Tokyo's day, and New York's 14 hours later, of one market that never closes."""
    path = walk(seed, count)
    tokyo, new_york = daily_bars(path), daily_bars(path, first_hour=14)
    return {"a": tokyo.tz_localize("Asia/Tokyo"), "b": new_york.tz_localize("Etc/GMT+5")}


@pytest.mark.parametrize(("delay", "bars"), [(0, {"a": 3, "b": 2}), (1, {"a": 3, "b": 3})])
def test_an_order_passes_over_an_open_that_came_before_a_close_it_has_seen(make, delay, bars):
    env = make(in_two_zones(0, 9), order_size=1, delay=delay)
    play(env, [[BUY, BUY], [HOLD, HOLD], [HOLD, HOLD]])
    assert dict(zip(env.record().fills().instrument, filled_at(env.record()), strict=True)) == bars


def test_an_order_at_an_open_is_not_sized_by_that_days_close_of_another():
    def bought(last_close):
        other = CALM.close[:4].copy()
        other.iloc[-1] = last_close
        env = markets.make({"a": CALM[:4], "b": other}, order_size="40%")
        return play(env, [[HOLD, BUY], [BUY, HOLD]])[-1][4]["position"][0]

    assert bought(100) == pytest.approx(bought(110), rel=1e-12)


# Rules that read only the past closes, which are the logs in a frame with a column each.


def fade_the_move(closes):
    return -np.sign(closes.diff()) * (closes.diff().abs() > 0.04)


def buy_the_dip(closes):
    return closes.rolling(41, 1).median() - closes > 0.06


def rebalance(closes):
    return 0 * closes + 0.5


def follow_the_other(closes):
    return 0 * closes + np.outer(np.sign(closes[1] - closes[0]), [1, 0])


def mean_gains(make_data, rules, count=400, **arguments):
    """Each rule's mean log return over a few walks."""
    gains = []
    for seed in range(4):
        settings, _, data = prepare(make_data(seed, count), actions="continuous", **arguments)
        closes = pd.DataFrame(np.log(data.bars[..., CLOSES]))
        targets = (
            rule(closes).fillna(0).to_numpy(float, copy=True)[1:-1, np.newaxis] for rule in rules
        )
        gains.append([trade(own, settings, data).record.equity[-1] / 1000 for own in targets])
    return np.log(np.clip(gains, 1e-4, None)).mean(axis=0)


@pytest.mark.parametrize(
    ("factors", "length", "every", "columns"),
    [
        ([0.8], 2, 25, PRICES),
        ([1.25], 1, 8, PRICES),
        ([0.88], 3, 20, PRICES),
        ([0.01], 5, 50, PRICES),
        ([0.8], 15, 60, PRICES),
        ([0.5, 0.7, 0.85, 1.2, 2], 2, 20, PRICES),
        ([0.9, 1.1], 1, 10, ["open"]),
        ([0.9, 1.1], 1, 10, ["close"]),
        ([0.9, 1.1], 1, 10, ["high", "low"]),
    ],
)
@pytest.mark.slow
def test_no_rule_gains_from_bad_ticks(factors, length, every, columns):
    def ticked(seed, count):
        rows = runs_of(seed, count, length, every)
        off = np.random.default_rng(seed).choice(factors, len(rows))
        return scaled(daily_bars(walk(seed, count)), rows, off, columns)

    rules = fade_the_move, buy_the_dip, rebalance
    assert mean_gains(ticked, rules, take_profit=0.05).max() < 0.15


@pytest.mark.parametrize("columns", [["high", "low", "close"], ["open", "close"]])
@pytest.mark.parametrize("stop", ["stop_loss", "take_profit"])
@pytest.mark.parametrize("held", [1, 5])
@pytest.mark.slow
def test_no_stop_gains_from_the_prices_that_a_file_lacks(columns, stop, held):
    def alternate(closes):
        return (0 * closes + 1).mul((-1) ** (closes.index // held), axis=0)

    def partial(seed, count):
        return daily_bars(walk(seed, count))[columns]

    assert abs(mean_gains(partial, [alternate], **{stop: 0.004})) < 0.2


def beside_the_true_price(fault):
    def make_data(seed, count):
        bars = daily_bars(walk(seed, count))
        return {"a": fault(bars, runs_of(seed, count, 3, 8)), "b": bars}

    return make_data


@pytest.mark.parametrize(
    "make_data",
    [
        in_two_zones,
        beside_the_true_price(halted),
        beside_the_true_price(lambda bars, rows: halted(bars, rows).close),
        beside_the_true_price(lambda bars, rows: bars.drop(bars.index[rows])),
        beside_the_true_price(lambda bars, _: bars.asfreq("B").asfreq("D").ffill()),
    ],
    ids=["zones", "halts", "stale closes", "missing bars", "filled weekends"],
)
def test_no_rule_gains_from_a_price_that_is_out_of_date(make_data):
    assert mean_gains(make_data, [follow_the_other]).max() < 0.15


@pytest.mark.skipif(not MARKETS.is_dir(), reason="needs the real markets beside the checkout")
@pytest.mark.slow
def test_real_prices_are_all_but_untouched_and_their_crashes_are_traded():
    settings, _, data = prepare(str(MARKETS / "large_stocks.csv"), actions="continuous")
    assert data.bars[..., IS_SUSPECT].mean() < 0.001
    assert (data.bars[..., IS_OPEN] - data.bars[..., IS_TRADED]).mean() < 0.002
    crash, k = data.times.searchsorted(np.datetime64("2000-09-29")), list(data.names).index("T59")
    targets = np.zeros((crash + 1, 1, len(data.names)))
    targets[crash - 3 : crash - 2, 0, k], targets[crash - 2 :, 0, k] = -0.5, 0.5
    record = trade(targets, settings, data).record
    assert record.equity[crash - 1] == pytest.approx(1260, abs=2)
    assert record.column("position")[crash - 1, k] > 0
