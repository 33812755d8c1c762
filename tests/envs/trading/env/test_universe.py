"""Instruments that enter and leave, and the shaping of a portfolio's weights."""

import numpy as np
import pytest

from envs.trading import planted_signal
from tests.envs.trading.markets import frame_of, make, play, random_frame


@pytest.mark.parametrize("engine", ["fast", "backtrader"])
def test_an_instrument_trades_only_while_it_is_listed(engine):
    data = {"old": frame_of(*[10] * 9), "brief": frame_of(1, 1, 1, 20, 20, 30)[3:]}
    rules = {"actions": "continuous", "rebalance_band": None}
    env = make(data, engine=engine, commission={"old": 0, "brief": 0.25}, **rules)
    steps = play(env, [[0, 0.5]] * 7)
    assert [step[4]["position"][1] for step in steps] == pytest.approx([0, 0, 20, 20, 0, 0, 0])
    assert steps[-1][4]["cash"] == pytest.approx(1000 - 500 + 20 * 30)  # with no fee to leave
    assert steps[-1][4]["rejected_orders"] == 0
    assert env.record().trades().exit_price.item() == 30


def test_a_weekend_at_the_end_is_no_delisting():
    daily = random_frame(0, 14)
    env = make({"daily": daily, "weekdays": daily[daily.index.day_of_week < 5]}, order_size=1)
    assert play(env, [[0, 1]] + [[0, 0]] * 20)[-1][4]["position"].tolist() == [0, 1]


def test_nothing_of_an_instrument_shows_before_it_is_listed():
    seen = []
    for seed in (1, 2):
        late = (seed * random_frame(seed, 140)).assign(tone=np.arange(140.0) * seed)[100:]
        data = {"a": random_frame(0, 140).assign(tone=np.arange(140.0)), "late": late}
        env = make(data, window=4, features=["tone", "ranks_tone", "returns_1"], actions="target")
        steps = play(env, [[1, 1]] * 36)
        assert steps[-1][4]["time"] == late.index[0] - np.timedelta64(1, "D")
        seen.append([np.concatenate(list(step[0].values()), axis=None) for step in steps])
    np.testing.assert_array_equal(*seen)


def test_weights_can_be_long_only_or_market_neutral():
    data = {name: frame_of(*[10] * 4) for name in "abc"}
    for weights, expected in (("long_only", [60, 0, 30]), ("market_neutral", [40, -50, 10])):
        info = play(make(data, actions="continuous", weights=weights), [[0.6, -0.3, 0.3]])[0][4]
        assert info["position"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="needs targets that are shares of equity"):
        make(data, actions="target", order_size=1, weights="market_neutral")


@pytest.mark.parametrize("is_correlated", [False, True])
def test_a_volatility_target_is_met_whatever_the_correlation(is_correlated):
    calm = planted_signal(2000, volatility=0.005)
    wild = planted_signal(2000, volatility=0.03, seed=int(not is_correlated))
    rules = {"actions": "continuous", "leverage": 5, "rebalance_band": 0.05, "window": 61}
    env = make({"calm": calm, "wild": wild}, volatility_target=0.1, **rules)
    steps = play(env, [[1, 1]] * 2000)
    assert env.record().summary()["volatility"] == pytest.approx(0.1, rel=0.06)
    values = np.array([step[4]["position"] * step[4]["price"] for step in steps])
    assert np.median(values[:, 0] / values[:, 1]) == pytest.approx(6, rel=0.1)


@pytest.mark.parametrize("weights", [[0.2, 0.2], [0.8, 0], [0.5, -0.5]])
def test_a_risk_adjusted_return_has_size_one_whatever_the_weights(weights):
    env = make(
        planted_signal(1500, 2), actions="continuous", reward="risk_adjusted_return", window=61
    )
    assert np.std([step[1] for step in play(env, [weights] * 1500)]) == pytest.approx(1, abs=0.05)


def test_a_halt_passes_neither_for_calm_nor_for_a_usual_gap():
    data = planted_signal(400, 3)
    data["S3"] = data["S3"].drop(data["S3"].index[200:270])[:-40]
    env = make(data, actions="continuous", volatility_target=0.05, window=61)
    infos = [step[4] for step in play(env, [[1, 1, 1]] * 400)]
    values = np.array([info["position"] * info["price"] for info in infos])
    assert (values[:, 2] / values[:, 0]).max() < 2
    assert (values[-41, 2] > 0, values[-40, 2]) == (True, 0)


def test_one_instruments_late_feature_holds_back_no_other():
    data = planted_signal(100, 2)
    data["S2"].iloc[:80, -1] = np.nan
    assert make(data, features=["signal"]).reset()[1]["time"] == data["S1"].index[1]


def test_a_band_also_ignores_a_small_change_of_target():
    env = make(frame_of(*[10] * 6), actions="continuous", rebalance_band=0.2)
    steps = play(env, [[0.5], [0.55], [0.7], [0]])
    assert [step[4]["position"] for step in steps] == pytest.approx([50, 50, 70, 0])
