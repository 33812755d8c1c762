import warnings

import gymnasium
import numpy as np
import pandas as pd
import pytest

from tests.envs.trading.dirt import halted, scaled
from tests.envs.trading.markets import make, random_frame, warnings_of


def calm(seed=0, count=200):
    return random_frame(seed, count, volatility=0.01)


def gapped(first, bars, gap):
    return halted(scaled(calm(), slice(first + bars, None), gap), range(first, first + bars))


@pytest.mark.parametrize(
    ("frame", "finding"),
    [
        (scaled(calm(), [100], 0.01), r"comes back.*: 2024-04-10 \(times 0.0"),
        (scaled(calm(), [100], 10)["close"], r"comes back.*: 2024-04-10 \(times"),
        (scaled(calm(), [0], 100), r"comes back.*: 2024-01-01 \(times"),
        (scaled(calm(), slice(100, 105), 100), "comes back.*: 2024-04-10 to 2024-04-14"),
        (scaled(calm(), slice(100, None), 0.5), "jumps and stays.*: 2024-04-10"),
        (scaled(calm(), [199], 0.1)["close"], "jumps and stays.*: 2024-07-18"),
        (scaled(calm(), [100], 0.01, ["low"]), "high or low lies far.*: 2024-04-10"),
        (scaled(calm(), [100], 0.01, ["open", "low"]), "high or low lies far.*: 2024-04-10"),
        (gapped(100, 10, 0.6), r"stands still.*: 2024-04-10 to 2024-04-19 \(10 bars\)"),
        (gapped(100, 2, 0.7), r"stands still.*: 2024-04-10 to 2024-04-11"),
        (gapped(100, 10, 1)["close"], "stands still.*: 2024-04-10 to 2024-04-19"),
    ],
)
def test_prices_that_cannot_be_real_are_named_by_date(frame, finding):
    with pytest.warns(UserWarning, match=finding):
        make(frame)


def test_a_batch_warns_too_and_a_portfolio_names_the_instrument():
    data = {"SOUND": calm(1), "PENCE": scaled(calm(), [100], 0.01)}
    with pytest.warns(UserWarning, match="^PENCE: .* 2024-04-10") as caught:
        gymnasium.make_vec("envs:Trading-v0", 2, data=data)
    assert len(caught) == 1


def turbulent(seed, count=1500):
    """Closes with fat tails and clustered volatility, rounded to cents."""
    rng = np.random.default_rng(seed)
    level = pd.Series(rng.normal(0, 4, count)).ewm(alpha=0.02, adjust=False).mean().to_numpy()
    returns = 0.007 * np.exp(level - level[0] * 0.98 ** np.arange(count)) * rng.standard_t(5, count)
    return pd.Series(50 * np.exp(returns.cumsum()), pd.bdate_range("2015", periods=count)).round(2)


def test_it_is_quiet_on_turbulent_thin_and_generated_prices():
    thin = calm(count=1000).close.round(-1) + 100
    with warnings.catch_warnings(action="error"):
        for data in (*map(turbulent, range(10)), thin, "sine", "random_walk", "mean_reverting"):
            make(data)


@pytest.mark.parametrize(
    "arguments",
    [
        {"shaping_discount": 0.9},
        {"embargo": 3},
        {"borrow_rate": 0.1, "actions": "target", "targets": [0, 1]},
    ],
)
def test_an_argument_without_effect_is_warned_of(arguments):
    assert warnings_of(calm(), **arguments).startswith(f"{next(iter(arguments))} has no effect")


@pytest.mark.parametrize("bars", [1e12, 0, 2.5, "many"])
def test_generated_bars_have_a_limit(bars):
    with pytest.raises(ValueError, match="bars should be a whole number, and the limit is"):
        make("random_walk", data_options={"bars": bars})


@pytest.mark.parametrize("name", ["stop_loss", "drawdown_call", "cash_rate", "borrow_rate"])
def test_a_bare_percentage_is_refused_and_either_advice_works(name):
    with pytest.raises(ValueError, match=f'{name}: is a fraction. Write "5%", or "500%"'):
        make(calm(), **{name: 5})
    for given, meant in (("5%", 0.05), ("500%", 5)):
        assert getattr(make(calm(), **{name: given}).settings, name) == meant


@pytest.mark.parametrize("key", ["btc-usd", "BTCUSD", "BTC"])
def test_a_cost_for_a_misspelt_instrument_is_refused(key):
    data = {"BTC-USD": calm(), "SPY": calm(1)}
    with pytest.raises(ValueError, match=f"commission names {key}, but the data has BTC-USD"):
        make(data, commission={key: 0.01, "default": 0})
    assert not warnings_of(data, commission={"BTC-USD": 0.01, "default": 0})
