"""Checks the bars that are made of ticks, trades and shorter bars."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envs.trading import read_bars, read_panel
from envs.trading.data.sources import LONE, read_sources
from tests.envs.trading.prices.test_awkward_files import SAMPLES
from tests.envs.trading.prices.test_read_bars import COLUMNS, assert_same, make_bars, read_text

pytestmark = pytest.mark.filterwarnings("error")


def make_ticks(seed=0, count=60, seconds=40):
    """Returns trades with their quotes. Some share a time, and some periods have none."""
    rng = np.random.default_rng(seed)
    gaps = rng.choice([0, 1, seconds, 9 * seconds], count).cumsum()
    index = pd.Timestamp("2024-03-01 23:50") + pd.to_timedelta(gaps, "s")
    bid = (100 + rng.normal(0, 0.1, count).cumsum()).round(2)
    ask = bid + rng.integers(1, 9, count) / 100
    price, size = np.where(rng.random(count) < 0.5, bid, ask), rng.integers(1, 50, count) / 2
    columns = {"price": price, "size": size, "bid": bid, "ask": ask}
    return pd.DataFrame(columns, index.as_unit("ns").rename("time"))


def slowly(ticks, start_of):
    bars = {}
    for start, group in itertools.groupby(ticks.itertuples(), lambda tick: start_of(tick.Index)):
        first, *_ = rows = list(group)
        prices = [row.price for row in rows]
        spread = (first.ask - first.bid) / ((first.ask + first.bid) / 2)
        volume = sum(row.size for row in rows)
        bars[start] = [prices[0], max(prices), min(prices), prices[-1], volume, spread]
    frame = pd.DataFrame.from_dict(bars, "index", float, [*COLUMNS, "spread"])
    return frame.set_axis(frame.index.as_unit("ns").rename("time"))


STARTS = {
    "1min": (40, lambda time: time.replace(second=0)),
    "4h": (3000, lambda time: time.replace(hour=time.hour // 4 * 4, minute=0, second=0)),
    "1d": (20_000, pd.Timestamp.normalize),
    "W": (90_000, lambda time: time.normalize() - pd.Timedelta(days=time.day_of_week)),
    "1M": (400_000, lambda time: time.normalize().replace(day=1)),
}


@settings(max_examples=25)
@given(
    seed=st.integers(0, 999), period=st.sampled_from(list(STARTS)), step=st.sampled_from([1, -1])
)
def test_bars_equal_those_of_a_loop_and_never_change_with_later_ticks(seed, period, step):
    seconds, start_of = STARTS[period]
    ticks = make_ticks(seed, seconds=seconds)
    bars = read_bars(ticks[::step], resample=period)
    assert_same(bars[[*COLUMNS, "spread"]], slowly(ticks, start_of))
    assert_same(read_bars(ticks[ticks.index < bars.index[-1]], resample=period), bars[:-1])


TICKS = make_ticks()
BARS = slowly(TICKS, STARTS["1min"][1])
MIDS = slowly(TICKS.assign(price=(TICKS.bid + TICKS.ask) / 2, size=0), STARTS["1min"][1])


@pytest.mark.parametrize(
    ("table", "header", "expected"),
    [
        (TICKS[["bid", "ask"]], True, MIDS),
        (TICKS[["ask", "bid", "size"]], ["Ask Price", "Bid Price", "BidVolume"], MIDS),
        (TICKS[["bid", "ask"]].assign(last=0, volume=0), True, MIDS),
        (TICKS[["bid", "ask"]].assign(volume=0), False, MIDS),
        (TICKS[["price", "size"]], False, BARS[COLUMNS]),
        (TICKS[["price", "bid", "ask", "size"]], False, BARS),
        (TICKS.assign(id=range(5000, 5060))[["id", "price", "size"]], False, BARS[COLUMNS]),
        (TICKS.assign(id=range(60), side=["buy", "sell"] * 30), True, BARS),
    ],
)
def test_layouts_of_ticks(table, header, expected):
    bars = read_text(table.to_csv(header=header), resample="1min")
    assert_same(bars[list(expected)], expected)


def test_the_number_of_a_trade_is_not_its_time():
    table = TICKS[["price", "size"]].assign(time=TICKS.index.as_unit("ms").astype(int))
    text = table.set_axis(range(3 * 10**9, 3 * 10**9 + 60)).to_csv(header=False)
    assert_same(read_text(text, resample="1min")[COLUMNS], BARS[COLUMNS])


def test_a_quote_holds_until_it_changes():
    text = "time,bid,ask,last\n{0}0:01,99,,\n{0}0:02,,101,\n{0}1:01,,,100\n{0}1:02,100,,100.5\n"
    bars = read_text(text.format("2024-01-02 10:0"), resample="1min")
    assert bars[["open", "close", "spread", "bid", "ask"]].to_numpy().tolist() == [
        [100, 100.5, 0.02, 100, 101]
    ]


def test_bad_quotes_are_reported():
    text = "time,bid,ask\n2024-01-02 10:00,{},2\n2024-01-02 10:01,1,2\n"
    with pytest.warns(UserWarning, match=r"the ask is below the bid .*\(line 2\)"):
        assert read_text(text.format(3), resample="1h").spread.item() == 0
    for bid in ("x", -1):
        with pytest.raises(ValueError, match=r"line 2: .*the bid"):
            read_text(text.format(bid), resample="1h")


def test_ticks_without_resample_get_advice():
    for table in (TICKS[["bid", "ask"]], TICKS[["bid", "ask"]].add_suffix(" price")):
        for header in (True, False):
            with pytest.raises(ValueError, match='resample="1min"'):
                read_text(table.to_csv(header=header))


def test_files_of_ticks_may_overlap_but_not_differ():
    with pytest.warns(UserWarning, match="ticks that two files have"):
        assert_same(read_bars([TICKS[:40], TICKS[20:]], resample="1min")[list(BARS)], BARS)
    with pytest.raises(ValueError, match="read_panel"):
        read_bars([TICKS, make_ticks(1)], resample="1min")


def test_ticks_of_several_instruments():
    other = make_ticks(1).shift(freq="1ms")
    table = pd.concat({"A": TICKS, "B": other}, names=["symbol"]).sort_values("time", kind="stable")
    assert_same(read_panel(table, resample="1min")["A"][list(BARS)], BARS)


def test_extra_columns_are_combined_by_their_meaning():
    extras = {
        "Dividends": [0.5, 0, 0.25, 0],
        "Stock Splits": [2, 3, 0, 0],
        "quote_volume": [1, 2, 3, 4],
        "spread": [0.1, 0.2, 0.3, 0.4],
        "dividend_yield": [1, 2, 3, np.nan],
    }
    bars = read_bars(make_bars(4, "30min").assign(**extras), resample="1h")
    assert bars.iloc[:, 5:].to_numpy().tolist() == [[0.5, 6, 3, 0.1, 2], [0.25, 0, 7, 0.3, 3]]


def test_shorter_bars_must_fit():
    bars = make_bars(48, "h")
    days = read_bars(bars, resample="1D")
    assert_same(read_bars(read_bars(bars, resample="4h"), resample="1D"), days)
    assert days.iloc[0].tolist() == [
        bars.open.iloc[0],
        bars.high[:24].max(),
        bars.low[:24].min(),
        bars.close.iloc[23],
        bars.volume[:24].sum(),
    ]
    for source, period in ((bars, "1min"), (bars, "90min"), (days, "1h")):
        with pytest.raises(ValueError, match="runs past the end"):
            read_bars(source, resample=period)


@pytest.mark.parametrize("day", ["2024-03-09", "2024-11-02"])
def test_days_are_local_when_the_clocks_change(day):
    times = pd.date_range(day, periods=60, freq="h", tz="America/New_York")
    trades = pd.DataFrame({"price": 5.0, "size": 1.0}, times)
    hours = trades.groupby(times.date).size().tolist()
    assert read_bars(trades, resample="1D").volume.tolist() == hours
    assert read_bars(trades, resample="1h").index.equals(times.tz_convert(None))
    in_utc = trades.tz_convert(None)
    prices = read_sources(in_utc, {"resample": "1D"}, "America/New_York")[LONE]
    assert prices.bars.volume.tolist() == hours and prices.zoned_times.is_normalized


@pytest.mark.parametrize("period", [5, "5", "0s", "-1h", "soon", True])
def test_a_period_needs_a_length_and_a_unit(period):
    with pytest.raises(ValueError, match="resample should be a length of time"):
        read_bars(TICKS, resample=period)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the shared files are absent")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ticks_bid_ask.csv", {"open": 104.2215, "high": 104.225, "spread": 0.013 / 104.2215}),
        ("ticks_no_colons.csv", {"open": 1.3042, "close": 1.304185, "spread": 0.0002 / 1.3042}),
        ("trades.csv", {"open": 212.5, "high": 212.8, "close": 212.4, "volume": 5.55}),
    ],
)
def test_shared_samples(name, expected):
    bars = read_bars(SAMPLES / name, resample="1min")
    assert list(bars.index) == [pd.Timestamp("2021-03-15 09:00")]
    assert dict(bars.iloc[0][list(expected)]) == pytest.approx(expected)
    with pytest.raises(ValueError, match="resample"):
        read_bars(SAMPLES / name)
