import numpy as np
import pandas as pd
import pytest

from envs.trading import planted_signal
from envs.trading.data import look_ahead
from tests.envs.trading.markets import make, random_frame, warnings_of

LEAKS = {
    "scaled": lambda close: 100 * close.pct_change().shift(-1),
    "sign": lambda close: np.sign(close.diff().shift(-1)),
    "rounded": lambda close: close.pct_change().shift(-1).round(2),
    "backwards": lambda close: close.pct_change(-1),
    "a week ahead": lambda close: close.pct_change(5).shift(-5).rank(),
    "a later price": lambda close: 3 * close.shift(-1) + 7,
    "the week's close": lambda close: close.groupby(close.index.to_period("W")).transform("last"),
    "a centred mean": lambda close: close.rolling(3, center=True).mean() / close,
}
HONEST = {
    "return": lambda close: close.pct_change(),
    "trend": lambda close: close / close.rolling(50).mean(),
    "last week's close": lambda close: close.where(close.index.day_of_week == 6).ffill(),
    "highest": lambda close: close.rolling(20).max(),
    "mean": lambda close: close.rolling(5).mean(),
    "level": lambda close: close,
    "volatility": lambda close: close.pct_change().rolling(20).std(),
    "weekday": lambda close: pd.Series(close.index.day_of_week, close.index),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_of_later_returns_is_refused_at_any_scale(leak):
    frame = random_frame(0, 400, 0.01)
    with pytest.raises(ValueError, match="feature alpha looks ahead"):
        make(frame.assign(alpha=LEAKS[leak](frame.close)), features=["alpha"])


def test_a_noisy_leak_is_warned_of():
    frame = random_frame(0, 1000, 0.01)
    noise = np.random.default_rng(1).normal(0, 0.03, len(frame))
    frame["alpha"] = frame.close.pct_change().shift(-1) + noise
    assert "feature alpha may look ahead" in warnings_of(frame, features=["alpha"])


def test_a_leak_in_the_tested_bars_alone_is_found():
    frame = random_frame(0, 1000, 0.01)
    frame["alpha"] = np.random.default_rng(1).normal(0, 0.01, len(frame))
    frame.loc[frame.index[850:], "alpha"] = LEAKS["scaled"](frame.close) / 100
    with pytest.raises(ValueError, match="alpha looks ahead"):
        make(frame, features=["alpha"], split="test")


def test_a_refused_column_passes_once_it_is_trusted_as_the_error_says():
    frame = random_frame(0, 400, 0.01)
    frame["alpha"] = LEAKS["scaled"](frame.close)
    features = {"doubled": lambda bars: 2 * bars.alpha}
    with pytest.raises(ValueError, match="add 'alpha' to trusted_features"):
        make(frame, features=features, trusted_features=["close"])
    for name in ("alpha", "doubled"):
        assert not warnings_of(frame, features=features, trusted_features=[name])
    assert "alpah, which is neither" in warnings_of(frame, trusted_features=["alpah"])


def test_a_function_that_reads_later_bars_cannot_be_trusted():
    features = {"next": lambda bars: bars.close.shift(-1)}
    with pytest.raises(ValueError, match="comes from later bars"):
        make(random_frame(0), features=features, trusted_features=["next"])


def test_a_leak_is_found_in_any_instrument_of_a_portfolio(monkeypatch):
    monkeypatch.setattr(look_ahead, "_MOST_CHECKED", 1)
    data = {name: random_frame(k, 300 - k, 0.01) for k, name in enumerate("ABC")}
    data = {name: frame.assign(x=frame.volume) for name, frame in data.items()}
    data["C"]["x"] = LEAKS["sign"](data["C"].close)
    with pytest.raises(ValueError, match="x of C looks ahead"):
        make(data, features=["x"])


def test_a_planted_signal_is_not_doubted():
    strong = {"bars": 1000, "correlation": 0.5}
    assert not warnings_of("planted_signal", data_options=strong, features=["signal"])
    assert not warnings_of(planted_signal(correlation=0.2), features=["signal"])


def test_another_instruments_next_return_is_refused():
    one, other = random_frame(1, 300, 0.01), random_frame(2, 300, 0.01)
    data = {"A": one.assign(x=other.close.pct_change().shift(-1)), "B": other.assign(x=one.volume)}
    with pytest.raises(ValueError, match=r"x of A looks ahead: .* B's next bar"):
        make(data, features=["x"])


@pytest.mark.parametrize("count", [60, 400])
def test_honest_columns_pass_in_silence(count):
    for seed in range(5):
        frame = random_frame(seed, count, 0.01)
        frame = frame.assign(**{name: own(frame.close) for name, own in HONEST.items()})
        assert not warnings_of(frame, features=list(HONEST))
