"""Costs and sizes are what was asked for, however the instruments are ordered."""

import functools

import numpy as np
import pandas as pd
import pytest

from envs.trading import planted_signal
from tests.envs.trading import markets
from tests.envs.trading.markets import BUY, CLOSE, frame_of, play, random_frame, random_portfolio


@pytest.fixture(params=["fast", "backtrader"])
def make(request):
    return functools.partial(markets.make, engine=request.param)


def weights_of(steps):
    return np.array([s[4]["position"] * s[4]["price"] / s[4]["equity"] for s in steps])


def test_slippage_is_charged_in_full_on_closes_alone(make):
    steps = play(make(frame_of(*[100] * 272).close, slippage=0.001), [BUY, CLOSE] * 135)
    assert 1 - steps[-1][4]["equity"] / 1000 == pytest.approx(0.237, abs=5e-4)


@pytest.mark.parametrize(("bar", "price"), [((100, 120, 100, 100), 110), ((100, 100, 50, 100), 90)])
def test_a_stop_and_a_take_profit_slip_too(make, bar, price):
    env = make(frame_of(99, 99, 100 / 1.01, bar), slippage=0.01, stop_loss=0.1, take_profit=0.1)
    play(env, [BUY, 0])
    assert env.record().fills().price.tolist() == pytest.approx([100, 0.99 * price])


def test_a_delisting_does_not_slip(make):
    env = make({"a": frame_of(*[10] * 9), "b": frame_of(*[10] * 4)}, slippage=0.01)
    play(env, [[0, BUY]] + [[0, 0]] * 5)
    assert env.record().fills().price.tolist() == pytest.approx([10.1, 10])


def test_impact_counts_a_volume_of_under_one_unit(make):
    env = make(frame_of(100, 102, 100, 100).assign(volume=0.04), order_size=1, impact=0.5)
    play(env, [BUY])
    assert env.record().fills().fee.item() == pytest.approx(100 * 0.5 * 0.02 * (1 / 0.04) ** 0.5)


def test_equal_weights_share_the_fees_alike(make):
    data = {
        name: frame_of(*[price] * 4) for name, price in zip("dacb", [7, 10, 20, 3], strict=True)
    }
    info = play(make(data, actions="continuous", commission=0.005, cash=1e4), [[0.25] * 4])[0][4]
    assert info["position"] * info["price"] == pytest.approx([2487.56] * 4, abs=0.005)


@pytest.mark.parametrize(
    "rules",
    [
        {"weights": "market_neutral"},
        {"volatility_target": 0.1},
        {"volatility_target": 0.1, "weights": "market_neutral", "leverage": 3},
    ],
)
@pytest.mark.parametrize("actions", ["continuous", "target"])
def test_order_size_is_never_exceeded(actions, rules):
    rules = rules | {"actions": actions, "order_size": "10%", "rebalance_band": 0}
    env = markets.make(planted_signal(100, 6, volatility=1e-3), window=20, **rules)
    env.action_space.seed(0)
    largest = np.abs(weights_of(play(env, [env.action_space.sample() for _ in range(99)]))).max()
    assert largest == pytest.approx(0.1, rel=0.01)  # which allows for the move after the open


def sessions(days, overnight):
    """Minute bars of 10% a year, of whose variance a share comes overnight."""
    opens = pd.bdate_range("2024-01-03", periods=days) + pd.Timedelta("9.5h")
    times = (opens.to_numpy()[:, np.newaxis] + np.arange(390) * np.timedelta64(1, "m")).ravel()
    moves = np.random.default_rng(0).normal(size=(days, 390)) * ((1 - overnight) / 390) ** 0.5
    moves[:, 0] += overnight**0.5 * (-1) ** np.arange(days)
    return pd.Series(100 * np.exp(0.1 / 252**0.5 * moves.cumsum()), times)


@pytest.mark.parametrize(("days", "overnight"), [(3, 0), (12, 0), (12, 0.3)])
def test_a_volatility_target_holds_through_the_day(days, overnight):
    rules = {"actions": "continuous", "volatility_target": 0.05, "leverage": 3, "skip_frame": 13}
    env = markets.make(sessions(days, overnight), window=400, **rules)
    weights = weights_of(play(env, [[1.0]] * 999))
    assert np.quantile(weights, [0.05, 0.95]) == pytest.approx([0.5, 0.5], abs=0.05)


def random_rules(seed):
    choices = {
        "actions": ["orders", "target", "continuous"],
        "order_size": [3, "30%", "100%"],
        "commission": [0, 0.005],
        "fixed_fee": [0, 1.5],
        "slippage": [0, 0.004],
        "leverage": [1, 2],
        "lot_size": [None, 0.5],
        "max_volume_share": [None, 0.5],
        "stop_loss": [None, 0.04],
    }
    rng = np.random.default_rng(seed)
    return {name: own[rng.integers(len(own))] for name, own in choices.items()}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(12))
def test_costs_are_exact_and_limits_hold_in_any_order_of_names(seed):
    data, rules = random_portfolio(seed), random_rules(seed)
    data["twin"] = data["daily"]  # so that orders tie
    env, backwards = markets.make(data, **rules), dict(reversed(data.items()))
    env.action_space.seed(seed)
    actions = np.array([env.action_space.sample() for _ in range(60)])
    other = markets.make(backwards, **rules)
    play(env, actions), play(other, actions[:, ::-1])
    record, history = env.record(), other.record().history
    pd.testing.assert_frame_equal(record.history, history[record.history.columns], atol=1e-7)

    sizes, prices, fees = (record.column(f"order_{part}") for part in ("size", "price", "fee"))
    opens, volumes, is_fill = record.bars[..., 0], record.bars[..., 4], sizes != 0
    assert prices == pytest.approx(is_fill * opens * (1 + rules["slippage"] * np.sign(sizes)))
    assert fees == pytest.approx(
        np.abs(sizes) * prices * rules["commission"] + is_fill * rules["fixed_fee"]
    )
    assert (np.abs(sizes) <= (rules["max_volume_share"] or 1e9) * volumes + 1e-9).all()
    before = record.column("position")[:-1]
    held, marks = before + sizes[1:], np.where(is_fill, prices, opens)[1:]
    equity = record.equity[:-1] + (before * (marks - record.closes[:-1]) - fees[1:]).sum(axis=1)
    has_added = ((sizes[1:] * held) > 0).any(axis=1)
    assert has_added.any()
    exposure = (np.abs(held) * marks).sum(axis=1)
    assert (exposure <= rules["leverage"] * equity + 1e-6)[has_added].all()


def test_small_shares_of_a_full_account_are_trimmed_and_not_refused():
    data = {f"S{k}": random_frame(k, 30) for k in range(30)}
    data["S0"] = data["S0"].drop(data["S0"].index[3:6])  # and holds all the room while it is closed
    env = markets.make(data, actions="continuous", commission=0.005)
    actions = np.random.default_rng(0).uniform(-1, 1, (28, 30)) ** 9
    actions[0] = np.eye(30)[0]
    assert play(env, actions)[-1][4]["rejected_orders"] == 0
