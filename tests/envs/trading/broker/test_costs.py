"""Costs, corporate actions and delays, worked out by hand, on both engines."""

import functools

import numpy as np
import pytest

from tests.envs.trading import markets
from tests.envs.trading.markets import BUY, CLOSE, HOLD, SELL, frame_of, play

FLAT, LONG, SHORT = range(3)


@pytest.fixture(params=["fast", "backtrader"])
def make(request):
    return functools.partial(markets.make, engine=request.param)


def column(steps, name):
    return [step[4][name] for step in steps]


def test_each_instrument_has_its_own_costs(make):
    data = {name: frame_of(*[10] * 4) for name in "abc"}
    costs = {"commission": {"a": 0.01, "default": 0.02}, "fixed_fee": {"c": 3, "default": 0}}
    env = make(data, order_size=5, **costs)
    play(env, [[BUY, BUY, SELL]])
    fees = env.record().fills().set_index("instrument").fee
    assert fees.to_dict() == pytest.approx({"a": 0.5, "b": 1, "c": 4})
    with pytest.raises(ValueError, match="commission has no value for b"):
        make(data, commission={"a": 0.01})
    with pytest.warns(UserWarning, match="commission names z, which the data lacks"):
        make(data, commission={"z": 0.01, "default": 0})


@pytest.mark.parametrize("spread", ["quoted", ["bid", "ask"]])
def test_half_the_quoted_spread_is_paid_at_each_fill(make, spread):
    quoted = np.array([0.1, 0.1, 0.02, 0.04])
    frame = frame_of(*[100] * 4).assign(quoted=quoted, bid=100 - 50 * quoted, ask=100 + 50 * quoted)
    steps = play(make(frame, order_size=1, spread=spread), [BUY, CLOSE])
    assert column(steps, "equity") == pytest.approx([999, 997])


def test_a_spread_in_points_is_refused():
    with pytest.raises(ValueError, match="it is usually 12 by points"):
        markets.make(frame_of(1, 1, 1).assign(points=12.0), spread="points")


def test_impact_grows_with_the_root_of_the_size(make):
    frame = frame_of(100, 102, 100, 100).assign(volume=400.0)
    for size in (1, 4):
        env = make(frame, order_size=size, impact=0.5)
        play(env, [BUY])
        rate = 0.5 * 0.02 * np.sqrt(size / 400)
        assert env.record().fills().fee.item() == pytest.approx(rate * size * 100)
    with pytest.raises(ValueError, match="impact needs volumes"):
        make(frame.assign(volume=0.0), impact=0.5)


def test_a_target_beyond_the_volume_is_reached_over_several_bars(make):
    frame = frame_of(*[10] * 9).assign(volume=[9, 9, 400, 0, 400, 400, 700, 700, 700.0])
    env = make(frame, actions="target", max_volume_share=0.1)
    steps = play(env, [LONG] * 4 + [FLAT] * 2)
    assert column(steps, "position") == pytest.approx([40, 40, 80, 100, 30, 0])
    assert steps[-1][4]["rejected_orders"] == 0


@pytest.mark.parametrize(("action", "side"), [(BUY, 1), (SELL, -1)])
def test_dividends_and_splits_move_cash_and_shares_but_not_equity(make, action, side):
    frame = frame_of(100, 100, 100, 98, 49, 49).assign(
        paid=[0, 0, 0, 2, 0, 0], ratio=[0, 0, 0, 0, 2, 0]
    )
    env = make(frame, order_size=3, stop_loss=0.1, dividend_column="paid", split_column="ratio")
    steps = play(env, [action, HOLD, HOLD, CLOSE])
    assert column(steps, "equity") == pytest.approx([1000] * 4)
    assert column(steps, "position") == [3 * side, 3 * side, 6 * side, 0]
    trade = env.record().trades().iloc[0]
    assert (trade["size"], trade.exit_price, trade.profit) == pytest.approx((3, 98, -6 * side))


def test_the_agent_sees_no_jump_at_a_split():
    whole = markets.random_frame(0)
    split = whole.assign(ratio=0.0)
    split.iloc[30:] *= [0.25] * 4 + [4, 0]
    split.iloc[30, -1] = 4
    rules = {"window": 5, "features": [lambda bars: bars.close], "actions": "target"}
    before = play(markets.make(whole, **rules), [LONG] * 50)
    after = play(markets.make(split, split_column="ratio", **rules), [LONG] * 50)
    for one, other in zip(before, after, strict=True):
        for part in ("market", "account"):
            np.testing.assert_allclose(one[0][part], other[0][part], atol=1e-5)


def test_only_uninvested_equity_earns_interest_and_it_is_no_edge(make):
    daily = 0.36525 / 365.25
    steps = play(make(frame_of(*[100] * 5), order_size=4, cash_rate=0.36525), [BUY, HOLD])
    assert column(steps, "equity") == pytest.approx([1001, 1001 + 601 * daily])
    idle = make(frame_of(*[100] * 50), cash_rate=0.05)
    play(idle, [HOLD] * 50)
    assert (idle.record().summary()["total_return"] > 0, idle.record().summary()["sharpe"]) == (
        True,
        None,
    )


def test_a_contract_is_worth_its_multiplier(make):
    env = make(frame_of(4, 4, 4, 5), actions="target", multiplier=50, lot_size=1, order_size="90%")
    steps = play(env, [LONG, LONG])
    assert (steps[-1][4]["position"], steps[-1][4]["equity"]) == (4, 1200)
    assert env.record().fills()["size"].tolist() == env.record().trades()["size"].tolist() == [4]


@pytest.mark.parametrize("skip_frame", [1, 2])
def test_a_delayed_order_fills_that_many_bars_later(make, skip_frame):
    env = make(frame_of(*range(10, 24)), order_size=1, delay=3, skip_frame=skip_frame)
    play(env, [BUY, CLOSE] + [HOLD] * 4)
    assert env.record().fills().price.tolist() == [15, 15 + skip_frame]


def test_a_band_keeps_a_short_from_drifting(make):
    frame = frame_of(*100 * 1.01 ** np.arange(68))

    def exposures(**band):
        steps = play(make(frame, actions="target", **band), [SHORT] * 70)
        return np.array([-s[4]["position"] * s[4]["price"] / s[4]["equity"] for s in steps])

    assert exposures(rebalance_band=None).max() > 10
    assert 1.2 < exposures(rebalance_band=0.25).max() < 1.26


@pytest.mark.parametrize(("actions", "short"), [("target", SHORT), ("continuous", [-1.0])])
def test_by_default_a_short_stays_the_size_that_was_asked_for(make, actions, short):
    frame = frame_of(100, 100, *np.geomspace(100, 195, 100))
    info = play(make(frame, actions=actions), [short] * 100)[-1][4]
    assert info["position"] * info["price"] / info["equity"] == pytest.approx(-1, abs=0.12)
    assert info["equity"] == pytest.approx(500, rel=0.03)
