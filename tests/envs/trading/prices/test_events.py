"""Checks that holding earns the total return, in whatever form a source states it."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from envs.trading import read_bars
from envs.trading.data.sources import LONE, read_sources
from envs.trading.prices.tables import frame_as_csv
from tests.envs.trading.markets import BUY, HOLD, SELL, frame_of, make, play

pytestmark = pytest.mark.filterwarnings("error::envs.tables.table.TableWarning")

PRICES = ["open", "high", "low", "close"]


def history(seed, count=400):
    """Returns total-return bars, and the fraction paid out and the split at each."""
    rng = np.random.default_rng(seed)
    path = 80 * np.exp((rng.normal(size=(count, 2)) * [0.004, 0.012]).cumsum()).reshape(-1, 2)
    wicks = np.exp(rng.exponential(0.003, (2, count)))
    columns = [path[:, 0], path.max(axis=1) * wicks[0], path.min(axis=1) / wicks[1], path[:, 1]]
    days = pd.bdate_range("2021-01-04", periods=count)
    total = pd.DataFrame(np.transpose(columns), days, PRICES).assign(volume=1e6)
    paid, split = np.zeros(count), np.ones(count)
    paid[rng.integers(20, 40) : -20 : 41] = rng.uniform(0.008, 0.02)
    split[rng.choice(range(20, count - 20), 2, replace=False)] = rng.choice([4, 1.25, 0.1, 1.5], 2)
    return total, pd.Series(paid, days), pd.Series(split, days)


def scaled(bars, factor):
    return bars.assign(**{p: bars[p] * factor for p in PRICES}, volume=bars.volume / factor)


def forms(total, paid, split):
    """Writes one history as each kind of vendor does."""
    yahoo = scaled(total, (1 - paid).cumprod())
    raw = scaled(yahoo, 1 / split.cumprod())
    cash, yahoo_cash = ((b.close.shift() * paid).fillna(0) for b in (raw, yahoo))
    raw_events = {"divCash": cash / split, "splitFactor": split}
    yahoo_events = {"Dividends": yahoo_cash, "Stock Splits": split.replace(1, 0)}
    return {
        "adjusted": total,
        "raw, with events": raw.assign(**raw_events),
        "raw, with an adjusted close": raw.assign(adjClose=total.close),
        "raw, with both": raw.assign(adjClose=total.close, **raw_events),
        "raw, with a running factor": raw.assign(
            dividend=cash / split, split_factor=split.prod() / split.cumprod()
        ),
        "raw, with a close adjusted for splits": raw.assign(
            adj_close=yahoo.close, div=cash / split
        ),
        "split-adjusted, with dividends": yahoo.assign(dividend=yahoo_cash),
        "split-adjusted, with events": yahoo.assign(**yahoo_events),
        "split-adjusted, with both": yahoo.assign(**{"Adj Close": total.close}, **yahoo_events),
        "adjusted, with events": total.assign(**yahoo_events),
        "adjusted, with other headings": total.assign(dividend=yahoo_cash, split=split),
        "CRSP": pd.DataFrame({"PRC": raw.close, "RET": total.close.pct_change()}),
    }


def held(data, **options):
    """Returns what a holding is worth at each close, by the events that an account would book."""
    prices = read_sources(data, options, None)[LONE]
    values = prices.bars.close * prices.events.split.cumprod()
    return values.to_numpy() / values.iloc[0]


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_holding_earns_the_same_in_every_form(seed):
    total, paid, split = history(seed)
    rng = np.random.default_rng(seed)
    is_lost = (rng.random(len(total)) < 0.1) | ((paid > 0) & (rng.random(len(total)) < 0.5))
    is_lost.iloc[[0, -1]] = False
    weeks = total.close.resample("W").last()
    for name, table in forms(total, paid, split).items():
        zoned = table.tz_localize(rng.choice(["Asia/Tokyo", "America/New_York"]))
        Path("stored.csv").write_bytes(frame_as_csv(zoned[::-1]))
        expected = total.close / total.close.iloc[0]
        np.testing.assert_allclose(held("stored.csv"), expected, 2e-5, err_msg=name)
        np.testing.assert_allclose(
            held(zoned, resample="1W"), weeks / weeks.iloc[0], 2e-5, err_msg=name
        )
        if name != "adjusted":
            np.testing.assert_allclose(
                held(read_bars(table, adjust=True)), expected, 2e-5, err_msg=name
            )

        holed = table.copy()
        holed.loc[is_lost, holed.columns.intersection([*PRICES, "PRC"])] = np.nan
        with pytest.warns(UserWarning, match="dropped"):
            # A dividend is reinvested at the last close that is left, which may be a day older.
            np.testing.assert_allclose(held(holed), expected[~is_lost], 2e-3, err_msg=name)


@pytest.mark.parametrize("engine", ["fast", "backtrader"])
@pytest.mark.parametrize("resample", [None, "1W"])
@pytest.mark.parametrize("action", [BUY, SELL])
def test_an_account_earns_it_too(engine, resample, action):
    total, paid, split = history(5, 120)
    options = {"engine": engine, "order_size": "50%", "data_options": {"resample": resample}}
    curves = []
    for name, table in forms(total, paid, split).items():
        if name in ("adjusted", "raw, with events", "split-adjusted, with both"):
            steps = play(make(table, **options), [action] + [HOLD] * 120)
            curves.append([step[4]["equity"] for step in steps])
    np.testing.assert_allclose(curves[1:], [curves[0]] * 2, 1e-9)


@pytest.mark.parametrize("adjust", [False, True])
def test_a_named_dividend_is_paid_in_cash_and_only_once(adjust):
    total, paid, split = history(6)
    for name, table in forms(total, paid, split).items():
        for column in table.columns.intersection(["divCash", "Dividends", "dividend", "div"]):
            with warnings.catch_warnings(record=True, action="always") as warned:
                prices = read_sources(table, {"adjust": adjust}, None, dividend_column=column)[LONE]
            is_left_out = not (adjust or name.startswith("adjusted"))
            assert len(warned) == (not (adjust or is_left_out))
            np.testing.assert_array_equal(prices.events.dividend, table[column] * is_left_out, name)
            seen = prices.events.adjust(prices.bars).close
            np.testing.assert_allclose(seen / seen.iloc[0], total.close / total.close.iloc[0], 1e-9)


def test_rounded_prices_make_no_events_of_their_own():
    total, paid, split = history(7)
    table = forms(total, paid, 1 + 0 * split)["raw, with an adjusted close"].round(2)
    events = read_sources(table, {}, None)[LONE].events
    np.testing.assert_array_equal(events.split != 1, paid > 0)


@pytest.mark.parametrize("action", [BUY, SELL])
@pytest.mark.parametrize("named", [{}, {"dividend_column": "Dividends"}])
@pytest.mark.parametrize(("after", "event"), [(48, {"Dividends": 2}), (12.5, {"Split": 4})])
def test_an_event_within_a_bar_is_no_gain_and_no_loss(action, named, after, event):
    days = frame_of(*[50] * 17, *[after] * 11).assign(Dividends=0.0, Split=0.0)
    days.loc["2024-01-18", list(event)] = list(event.values())  # a Thursday
    rules = {"cash": 10_000, "order_size": 100, **named}
    weeks = read_bars(days, resample="1W")
    assert weeks.iloc[2, :4].tolist() == [50, 50, after, after]  # the file's own prices
    for env in (make(days, data_options={"resample": "1W"}, **rules), make(weeks, **rules)):
        steps = play(env, [action, HOLD])
        assert [step[4]["equity"] for step in steps] == pytest.approx([10_000] * 2)
        assert steps[0][4]["position"] == (100 if action == BUY else -100)


@pytest.mark.parametrize(
    "rows",
    [
        "04,,2\n2024-01-05,48,",
        "05,,2\n2024-01-05,48,0",
        "05,48,0\n2024-01-05,,2",
        "05,48,2\n2024-01-05,,2",
        "05,,1.5\n2024-01-05,,0.5\n2024-01-05,48,",
    ],
)
def test_a_dividend_on_a_row_of_its_own_is_paid(rows):
    start = "date,close,paid\n2024-01-01,50,\n2024-01-02,50,\n2024-01-03,50,\n2024-01-"
    Path("a.csv").write_text(f"{start}{rows}\n")
    env = make("a.csv", order_size=10, dividend_column="paid")
    info = play(env, [BUY, HOLD])[-1][4]
    assert (info["cash"], info["equity"]) == (520, 1000)


def test_events_may_have_files_of_their_own():
    total, paid, split = history(8)
    table = forms(total, paid, split)["raw, with events"]
    table.divCash[paid > 0].to_csv("dividends.csv")
    split[split != 1].map("{:g}:1".format).rename("Stock Splits").to_csv("splits.csv")
    bars = table[PRICES].tz_localize("Asia/Tokyo")
    expected = total.close / total.close.iloc[0]
    np.testing.assert_allclose(held([bars, "dividends.csv", "splits.csv"]), expected)


@pytest.mark.parametrize(
    ("declared", "amount", "ex_date", "more"),
    [
        ("Declaration Date", "Cash Amount", "Ex/EFF Date", {"Type": "Cash"}),
        ("declaration_date", "cash_amount", "ex_dividend_date", {"frequency": 4, "ticker": "A"}),
    ],
    ids=["Nasdaq", "Polygon"],
)
def test_a_list_of_dividends_is_dated_by_its_ex_dates(declared, amount, ex_date, more):
    table = forms(*history(8))["raw, with events"]
    paid = table.pop("divCash")
    dates = paid.index[paid > 0]
    listed = {declared: dates - pd.Timedelta("9D"), amount: paid[dates].to_numpy(), ex_date: dates}
    pd.DataFrame(listed | more).to_csv("dividends.csv", index=False)
    np.testing.assert_allclose(held([table, "dividends.csv"]), held(table.assign(divCash=paid)))


def test_adjusting_leaves_the_value_traded_and_so_the_impact():
    raw = forms(*history(9, 120))["raw, with an adjusted close"]

    def fees(**options):
        env = make(raw, window=70, impact=0.5, data_options=options)
        play(env, [BUY])
        return env.record().fills().fee.item()

    assert fees(adjust=True) == pytest.approx(fees(), rel=1e-6)
    adjusted = read_bars(raw, adjust=True)
    np.testing.assert_allclose(adjusted.close * adjusted.volume, raw.close * raw.volume)


CALM = frame_of(*100 + np.sin(np.arange(40)))
QUARTERED = scaled(CALM.assign(volume=0), np.where(np.arange(40) < 20, 1, 0.25))


def on_day(day, value):
    return np.where(np.arange(40) == day, value, 0.0)


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (QUARTERED.assign(split=on_day(20, 0.25)), "01-21, the price does not follow the split"),
        (QUARTERED.assign(split=on_day(20, 2)), "01-21, the price does not follow the split"),
        (QUARTERED.assign(split=on_day(21, 4)), "01-22, the split is listed on the wrong day"),
        (CALM.assign(adj_close=QUARTERED.close), "01-21, the adjusted close jumps"),
        (CALM.assign(dividend=on_day(9, 40)), "01-10, the price does not fall by the dividend"),
        (CALM.assign(dividend=on_day(9, 400)), "01-10, the dividend is no less than the price"),
        (CALM.assign(dividend=on_day(9, -1)), "01-10, the dividend is negative"),
    ],
)
def test_an_event_that_the_prices_contradict_is_refused_by_date(table, complaint):
    with pytest.raises(ValueError, match=f"b in the frame: at 2024-{complaint}"):
        make({"b": table})


def test_a_split_that_the_prices_include_is_not_booked():
    table = frame_of(50, 50, 51, 50).assign(ratio=[0, 0, 4, 0])
    assert (read_sources(table, {}, None, split_column="ratio")[LONE].events.split == 1).all()


@pytest.mark.parametrize(("stated", "growth"), [(None, 1), ("splits", 1.001), ("nothing", 1.001)])
def test_where_the_prices_cannot_tell_the_headings_decide_or_else_the_user(stated, growth):
    small = on_day(9, 0.1)
    yahoo = CALM.assign(**{"Dividends": small, "Stock Splits": 0.0})
    for table, expected in ((yahoo, growth), (CALM.assign(dividend=small), 1.001)):
        events = read_sources(table, {"adjusted_for": stated}, None)[LONE].events
        assert events.growth[-1] == pytest.approx(expected, abs=1e-4)


def test_whole_cents_only_since_the_last_dividend_show_that_prices_are_adjusted():
    quoted = CALM.round(2).assign(volume=0, dividend=on_day(20, 0.1))
    adjusted = scaled(quoted, np.where(np.arange(40) < 20, 0.99901, 1))
    assert read_sources(quoted, {}, None)[LONE].events.growth[-1] > 1
    assert read_sources(adjusted, {}, None)[LONE].events.growth[-1] == 1
