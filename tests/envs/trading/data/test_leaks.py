import numpy as np
import pandas as pd
import pytest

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
