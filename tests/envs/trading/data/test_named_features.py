import numpy as np
import pandas as pd
import pytest

from envs.trading import planted_signal
from envs.trading.data.features import compute_features
from envs.trading.data.named_features import NAMES
from tests.envs.trading.markets import make, prepare, random_frame


def values(frame, name):
    return compute_features(frame, [name], check=False).table.to_numpy()


@pytest.mark.parametrize("name", [*NAMES, "macd_9", "distance_3"])
def test_a_feature_is_causal_free_of_scale_and_forgets(name):
    frame = random_frame(0, 400)
    whole = values(frame, name)
    assert np.isfinite(whole[100:]).all()
    np.testing.assert_allclose(values(frame[:250], name), whole[:250], atol=1e-9)
    np.testing.assert_allclose(values(1e4 * frame, name), whole, atol=1e-7)
    np.testing.assert_allclose(values(frame[200:], name)[100:], whole[300:], atol=1e-7)


@pytest.mark.parametrize("name", ["returns", "distance", "macd", "volatility"])
def test_on_a_random_walk_a_feature_is_of_size_one(name):
    spreads = np.nanstd(values(planted_signal(20_000, correlation=0), name), axis=0)
    assert spreads == pytest.approx(1, abs=0.15)


def test_macd_and_distance_are_the_textbook_ones_in_other_units():
    frame = planted_signal(600)
    price = np.log(frame.close)
    volatility = np.sqrt((price.diff() ** 2).rolling(60).mean())
    macd = price.ewm(span=12).mean() - price.ewm(span=26).mean()
    distance = price - price.shift().rolling(20).mean()
    for name, expected in (("macd", macd), ("distance_20", distance)):
        ours = values(frame, name)[300:, 0]
        assert np.corrcoef(ours, (expected / volatility)[300:])[0, 1] > 0.9999


def test_ranks_are_among_the_listed_instruments():
    frame = random_frame(0, 20)
    data = {name: frame.assign(worth=k + frame.volume / 10) for k, name in enumerate("abc")}
    data["c"] = data["c"][10:]
    ranks = prepare(data, features=["ranks_worth"])[2].inputs[..., -1] / np.sqrt(12)
    assert ranks[:, 5] == pytest.approx([-1 / 4, 1 / 4, 0])
    assert ranks[:, 15] == pytest.approx([-1 / 3, 0, 1 / 3])


def test_a_column_keeps_its_name_and_mistakes_are_explained():
    frame = random_frame(0).assign(volatility=pd.Series(range(60), random_frame(0).index))
    assert values(frame, "volatility")[:, 0].tolist() == list(range(60))
    for name, message in (
        ("ranks_volume", "only one"),
        ("retruns", "are returns, "),
        ("macd", "no values in these 60 bars"),
    ):
        with pytest.raises(ValueError, match=message):
            make(frame, features=[name])


def test_the_planted_signal_has_its_correlation_and_persistence():
    frame = planted_signal(60_000, correlation=-0.1, persistence=0.8)
    assert frame.signal.corr(frame.close.pct_change().shift(-1)) == pytest.approx(-0.1, abs=0.012)
    assert (frame.signal.autocorr(), frame.signal.std()) == pytest.approx((0.8, 1), abs=0.02)
