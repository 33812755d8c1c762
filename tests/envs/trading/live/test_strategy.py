import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from envs.trading.backtest.playing import Leg, play
from envs.trading.backtest.training_data import TrainingDataProfile
from envs.trading.env.simulation import Simulation
from envs.trading.live.strategy import Trader
from tests.envs.trading.dirt import halted
from tests.envs.trading.markets import (
    BUY,
    Hasher,
    frame_of,
    partial_bars,
    prepare,
    random_frame,
    random_portfolio,
)


class WithSentiment(bt.feeds.PandasData):
    lines = ("news_tone",)
    params = (("news_tone", "News Tone"),)


class FlatFee(bt.CommInfoBase):
    params = (("stocklike", True), ("commtype", bt.CommInfoBase.COMM_FIXED))

    def _getcommission(self, size, price, pseudoexec):
        return 5


class Live(bt.feeds.PandasData):
    def islive(self):
        return True


def run_cerebro(
    data,
    strategy,
    *,
    feed=bt.feeds.PandasData,
    costs=None,
    cerebro=None,
    set_terms=None,
    **arguments,
):
    """Its fills, from bars that arrive one at a time."""
    fills, costs = [], costs or {}

    class Listener(bt.Analyzer):
        def notify_order(self, order):
            if order.status == order.Completed and (bits := order.executed.exbits):
                time = order.data.num2date(order.executed.dt)
                fills.append((pd.Timestamp(time), order.data._name, bits[0].size, bits[0].price))

    cerebro = bt.Cerebro(**cerebro or {"preload": False, "runonce": False})
    for name, frame in (data if isinstance(data, dict) else {"": data}).items():
        cerebro.adddata(feed(dataname=frame), name=name)
    cerebro.broker.setcash(costs.get("cash", 1000))
    cerebro.broker.setcommission(costs.get("commission", 0), leverage=costs.get("leverage", 1))
    cerebro.broker.set_slippage_perc(costs.get("slippage", 0), slip_out=True)
    if set_terms:
        set_terms(cerebro.broker)
    cerebro.addstrategy(strategy, **arguments)
    cerebro.addanalyzer(Listener)
    cerebro.run()
    return pd.DataFrame(fills, columns=["time", "instrument", "size", "price"])


def assert_same_fills(fills, record):
    expected = record.fills().reset_index()
    expected["instrument"] = expected.get("instrument", "")
    fills, expected = (
        table.sort_values(["time", "instrument"], kind="stable") for table in (fills, expected)
    )
    assert len(expected) > 10
    assert fills.time.tolist() == expected.time.tolist()
    np.testing.assert_allclose(fills[["size", "price"]], expected[["size", "price"]], rtol=1e-7)


def compare(data, rules, fed=None, **options):
    trained, market, dataset = prepare(data, split="train", splits=[0.5, 0, 0.5], **rules)
    training, settings = (
        TrainingDataProfile.of(market, dataset, trained),
        trained.model_copy(update={"split": None}),
    )
    whole = training.dataset(market.split(settings), settings)
    agent = Hasher(Simulation(settings, 1, whole).action_space)
    record = play([Leg(agent, whole, len(whole.times))], settings).record
    arguments = {"agent": agent, "settings": settings, "training": training}
    fed = data if fed is None else fed
    fills = run_cerebro(fed, Trader, costs=rules, start=None, history=999, **arguments, **options)
    assert_same_fills(fills, record)


@pytest.mark.parametrize("market", [random_frame, random_portfolio])
@pytest.mark.parametrize(
    "rules",
    [
        {"order_size": 3, "commission": 0.002},
        {"order_size": 2, "actions": "target", "skip_frame": 3, "slippage": 0.003},
        {"order_size": 2, "stop_loss": 0.02, "take_profit": 0.03, "window": 12},
        {"actions": "continuous", "commission": 0.001, "leverage": 2, "lot_size": 0.1},
        {"actions": "target", "delay": 2, "rebalance_band": 0.02, "volatility_target": 0.1},
        {"order_size": 2, "features": ["returns_2", "calendar"]},
    ],
    ids=["units", "targets", "stops", "shares", "sizing", "features"],
)
def test_it_makes_the_trades_of_a_backtest(market, rules):
    compare(market(1, 190 if "features" in rules else 100, 0.02), rules)


def test_it_waits_through_a_halt_and_for_a_later_zone_as_a_backtest_does():
    data = {"a": halted(random_frame(1, 100), range(60, 70)), "b": random_frame(2, 100)}
    zoned = {"a": data["a"].tz_localize("Asia/Tokyo"), "b": data["b"].tz_localize("UTC")}
    compare(zoned, {"actions": "continuous", "order_size": "30%"}, fed=data)


def test_its_stops_on_partial_bars_are_those_of_a_backtest():
    rules = {"order_size": 1, "stop_loss": 0.02, "take_profit": 0.03, "window": 20}
    compare(partial_bars(0, 100, 0.02), rules)


def test_it_sizes_bars_within_a_day_to_the_volatility_of_a_backtest():
    hours = pd.date_range("2024-01-01", periods=24 * 50, freq="h")
    hours = hours[(hours.day_of_week < 5) & (hours.hour < 6)]
    frame = random_frame(0, len(hours), 0.003).set_axis(hours)
    compare(
        frame, {"actions": "continuous", "volatility_target": 0.05, "window": 100, "embargo": 0}
    )


@pytest.mark.parametrize("preload", [False, True])
def test_it_earns_the_dividends_and_survives_the_splits_of_a_frame(preload):
    frame = frame_of(100, 100, 100, 25, 24, 24, 24).assign(ratio=[0, 0, 0, 4, 0, 0, 0.0])
    frame["paid"], brokers = [0, 0, 0, 0, 1, 0, 0.0], []
    rules = {"order_size": "100%", "split_column": "ratio", "dividend_column": "paid"}
    with pytest.warns(UserWarning, match="prices are adjusted"):
        buy_with(frame, rules=rules, cerebro={"preload": preload}, set_terms=brokers.append)
    assert (brokers[0].getcash(), brokers[0].getvalue()) == pytest.approx((0, 1000), abs=1e-6)


@pytest.mark.parametrize("cerebro", [{"runonce": True}, {"exactbars": 1, "stdstats": False}])
def test_in_cerebros_other_modes(cerebro):
    compare(random_frame(2, 80, 0.02), {"order_size": 2, "window": 10}, cerebro=cerebro)


@pytest.mark.parametrize("market", [random_frame, random_portfolio])
def test_on_a_live_feed_units_make_the_same_trades(market):
    compare(market(3, 100, 0.01), {"order_size": 1, "actions": "target"}, feed=Live)


@pytest.mark.slow
def test_features_are_computed_and_scaled_as_in_training():
    data = {
        name: frame.assign(**{"News Tone": np.sin(np.arange(len(frame)))})
        for name, frame in random_portfolio(4, 70, 0.02).items()
    }
    features = [
        "News Tone",
        lambda bars: bars.close.ewm(3).mean(),
        {"indicator": "RSI", "period": 4, "safediv": True},
    ]
    compare(data, {"order_size": 1, "features": features, "window": 4}, feed=WithSentiment)


class Buyer:
    def reset(self):
        pass

    def act(self, _):
        return BUY


def buy_with(frame, trained_on=None, **options):
    settings, market, dataset = prepare(
        frame if trained_on is None else trained_on, **options.pop("rules")
    )
    arguments = {
        "agent": Buyer(),
        "settings": settings,
        "training": TrainingDataProfile.of(market, dataset, settings),
    }
    return run_cerebro(frame, Trader, history=99, **{"start": None} | arguments | options)


@pytest.mark.parametrize(("feed", "size"), [(Live, 500 / 100), (bt.feeds.PandasData, 500 / 125)])
def test_a_live_feed_sizes_a_share_at_the_last_close(feed, size):
    fills = buy_with(frame_of(100, 100, 125), rules={"order_size": "50%"}, feed=feed)
    assert fills[["size", "price"]].to_numpy().tolist() == [[size, 125]]


@pytest.mark.parametrize(
    ("set_terms", "size"),
    [
        (lambda broker: broker.set_slippage_fixed(1), 1000 / 101),
        (lambda broker: broker.addcommissioninfo(FlatFee()), 995 / 100),
        (lambda broker: broker.setcommission(commission=0, margin=50, mult=10), 1),
    ],
    ids=["slippage", "fee", "futures"],
)
def test_all_the_equity_is_sized_by_the_brokers_real_terms(set_terms, size):
    bars = frame_of(*[(100, 110, 90, 100)] * 3)
    fills = buy_with(bars, rules={}, set_terms=set_terms)
    assert fills["size"].tolist() == [pytest.approx(size)]


def test_a_refusal_is_reported():
    with pytest.warns(UserWarning, match="An order was refused"):
        assert buy_with(frame_of(100, 100, 100), rules={"order_size": 50}).empty


def test_bars_before_the_start_only_warm_it_up():
    fills = buy_with(random_frame(0, 9), rules={"order_size": 1}, start="2024-01-07")
    assert fills.time.tolist() == list(pd.to_datetime(["2024-01-08", "2024-01-09"]))


def test_a_feed_that_does_not_fit_is_refused():
    frame = random_frame(0)
    with pytest.raises(ValueError, match="bar size of 2 days, but the agent was trained on 1 day"):
        buy_with(frame[::2], frame, rules={"window": 10})
    with pytest.raises(ValueError, match="lacks the column tone"):
        buy_with(frame, frame.assign(tone=frame.volume), rules={"features": ["tone"]})
    with pytest.raises(ValueError, match="no decision: the feed is shorter than a window of 10"):
        buy_with(frame[:9], frame, rules={"window": 10})
    with pytest.raises(ValueError, match="no decision: feature <lambda> failed: KeyError: 'tone'"):
        buy_with(frame, frame.assign(tone=frame.volume), rules={"features": lambda b: b["tone"]})
