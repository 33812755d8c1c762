"""The direct gradient: its account against the engine's, and what it learns."""

import numpy as np
import pytest
import tensorflow as tf

from a3c.algorithms import account
from envs.trading import planted_signal
from envs.trading.backtest.playing import trade
from envs.trading.data.columns import OPEN
from envs.trading.env.actions import Actions
from envs.trading.env.stretches import Stretches
from launcher import InputError, Launcher, backtest, signal
from tests.envs.trading.markets import prepare
from tests.runs import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")

MANDATE = {"max_weight": 0.2, "groups": {"a": ["S1", "S2"]}, "max_group_weight": 0.25}


def changing_universe():
    prices = planted_signal(200, instruments=5)
    return prices | {"S4": prices["S4"][40:], "S5": prices["S5"][:120]}


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"delay": 2, "spread": 0.002, "slippage": 0.0005},
        {"weights": "long_only", "cash_rate": 0.2},
        {"weights": "market_neutral", "borrow_rate": 0.3},
        {"fill": "close", "rebalance": "W-FRI"},
        MANDATE | {"net_exposure": [0.2, 0.4]},
        MANDATE | {"net_exposure": [-0.05, 0.05], "skip_frame": 3},
    ],
    ids=str,
)
def test_the_differentiable_account_follows_the_engine(arguments):
    settings, _, data = prepare(
        changing_universe(), actions="continuous", commission=0.001, **arguments
    )
    market, length, skip = Stretches(settings, data), 55, settings.skip_frame
    first = 0 if skip > 1 else 30 if settings.delay else 90
    batch, terms = market.starting_at(np.array([first]), length), account.Terms(**market.terms)
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (length, 1, 5)).astype(np.float32)
    shaped = account.shaped(tf.constant(actions), batch["is_listed"], terms)
    returns = account.excess_returns(account.limited(shaped, batch, terms), batch, terms)[:, 0]

    data = data.from_bar(data.first_bars[0] + first)
    steps = data.first_bars[0] + skip * np.arange(length)
    decisions = Actions.of(settings, data).decode_at(actions[:, 0], data.bars, steps)
    idle = np.full((settings.delay + 1, 1, 5), np.nan)
    record = trade(np.concatenate([decisions, idle]), settings, data).record
    assert np.array_equal(record.bars[1:, 0, OPEN], record.closes[:-1, 0])  # so closes value fills
    equity = record.equity[settings.delay :: skip][: length + 1]
    expected = equity[1:] / equity[:-1] - 1 - settings.cash_rate * batch["years"][:, 0]
    assert np.abs(returns - expected).mean() < 0.03 * np.abs(expected).mean()
    assert np.sum(returns) == pytest.approx(expected.sum(), abs=2e-3)


def learn(data, **arguments):
    overrides = {f"env.kwargs.{key}": value for key, value in ({"data": data} | arguments).items()}
    overrides |= {"cluster.num_ps": 0, "run.log_dir": "run", "run.seed": 0}
    return Launcher(ROOT / "examples/portfolio.yaml", overrides=overrides).run()


@pytest.mark.slow
def test_it_hedges_the_market_unasked_and_says_which_feature_matters():
    prices = planted_signal(3000, instruments=10, correlation=0.1)
    common = np.exp(np.random.default_rng(1).normal(0, 0.02, 3000).cumsum())
    for name, own in prices.items():
        prices[name] = (own[["close"]].mul(common, axis=0)).assign(signal=own.signal)
    learn(prices, features=["signal", "returns_5"])
    result = backtest("run")
    assert result.sharpe > 2.5 and result.edge and abs(result.beta) < 0.1
    lost, effects = result.features["sharpe_lost"], result.features["effect"]
    assert lost["signal"] > 2 > 0.5 > abs(lost["returns_5"]) and effects["signal"] > 0.03
    assert sum(map(abs, signal("run").targets.values())) == pytest.approx(1, abs=0.5)


@pytest.mark.slow
def test_without_a_signal_it_holds_a_little_of_everything():
    learn(planted_signal(3000, instruments=10, correlation=0))
    result = backtest("run")
    assert not result.edge and result.largest_position < 0.2 and result.holding_bars > 50


@pytest.mark.parametrize("arguments", [{"stop_loss": 0.1}, {"reward": "scaled_return"}], ids=str)
def test_what_it_cannot_model_is_refused(arguments):
    with pytest.raises(InputError, match=f"cannot model env.kwargs.{min(arguments)}.*ppo"):
        learn(planted_signal(300, instruments=2), **arguments)
