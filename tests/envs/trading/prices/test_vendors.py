"""Checks the forms in which vendors write one history, and that nothing is lost in silence."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from envs.trading import read_bars, read_panel
from envs.trading.data.sources import LONE, Given, read_sources
from envs.trading.prices.tables import frame_as_csv
from tests.envs.trading.markets import BUY, CLOSE, HOLD, make, play
from tests.envs.trading.prices.test_read_bars import COLUMNS, assert_same, make_bars, read_text
from tests.envs.trading.prices.test_read_panel import (
    LAYOUTS,
    PANEL,
    as_long,
    assert_panel,
    closes,
    make_panel,
    saved,
    sources,
)
from tests.runs import ROOT

pytestmark = pytest.mark.filterwarnings("error::envs.tables.table.TableWarning")

SHARED = ROOT.parent / "shared"
SAMPLES = [
    path
    for folder in ("prices", "vendors", "markets")
    for path in sorted(SHARED.glob(f"{folder}/*.[ct][sx][vt]"))
]
BARS = make_bars(30, "B")

# Each vendor's header, and a row in which o, h, l, c and v are the bar's, and t is its time.
VENDORS = {
    "CRSP": (
        "PERMNO,date,TICKER,BIDLO,ASKHI,PRC,VOL,OPENPRC,SHROUT",
        "9,{t:%Y%m%d},A,{l},{h},-{c},{v},{o},7",
    ),
    "CRSP since 2022": (
        "PERMNO,DlyCalDt,DlyPrc,DlyCap,DlyVol,DlyLow,DlyHigh,DlyOpen",
        "90001,{t:%Y-%m-%d},{c},{v}7,{v},{l},{h},{o}",
    ),
    "Compustat": (
        "gvkey,iid,datadate,tic,curcdd,ajexdi,cshtrd,prccd,prchd,prcld,prcod,trfd",
        "012141,01,{t:%Y%m%d},A,USD,1,{v},{c},{h},{l},{o},1.2",
    ),
    "Bloomberg": (
        "Dates,PX_LAST,PX_BID,PX_OPEN,PX_HIGH,PX_LOW,PX_VOLUME",
        "{t:%m/%d/%Y},{c},{l},{o},{h},{l},{v}",
    ),
    "Refinitiv": (
        "Date,TRDPRC_1,HIGH_1,LOW_1,ACVOL_UNS,OPEN_PRC,BID,ASK",
        "{t:%Y-%m-%d},{c},{h},{l},{v},{o},{l},{h}",
    ),
    "Polygon": (
        "ticker,volume,open,close,high,low,window_start,transactions",
        "A,{v},{o},{c},{h},{l},{t.value},9",
    ),
    "Alpaca": (
        "symbol,timestamp,open,high,low,close,volume,trade_count,vwap",
        "A,{t}+00:00,{o},{h},{l},{c},{v},9,{c}",
    ),
    "Tiingo": (
        "date,close,high,low,open,volume,adjClose,adjHigh,adjLow,adjOpen,adjVolume,divCash,splitFactor",
        "{t:%Y-%m-%d},{c},{h},{l},{o},{v},{c},{h},{l},{o},{v}0,0.0,1.0",
    ),
    "Sharadar": (
        "ticker,date,open,high,low,close,volume,closeadj,closeunadj,lastupdated",
        "A,{t:%Y-%m-%d},{o},{h},{l},{c},{v},{c},1{c},2025-01-02",
    ),
    "Norgate": (
        "Date,Open,High,Low,Close,Volume,Turnover,Unadjusted Close,Dividend",
        "{t:%Y%m%d},{o},{h},{l},{c},{v},{v}00,1{c},0",
    ),
    "Interactive Brokers": (
        ",date,open,high,low,close,volume,average,barCount",
        "{n},{t:%Y-%m-%d},{o},{h},{l},{c},{v},{c},9",
    ),
    "Kraken": ("", "{s},{o},{h},{l},{c},{v},9"),
    "NinjaTrader": ("", "{t:%Y%m%d};{o};{h};{l};{c};{v}"),
    "TradeStation": (
        "Date,Time,Open,High,Low,Close,Up,Down",
        "{t:%m/%d/%Y},00:00,{o},{h},{l},{c},{rest},7",
    ),
    "Databento": (
        "ts_event,rtype,instrument_id,open,high,low,close,volume,symbol",
        "{t.value},35,51{t.day_of_week},{o},{h},{l},{c},{v},A",
    ),
    "Databento, with no symbol": (
        "ts_event,instrument_id,open,high,low,close,volume",
        "{t.value},51{t.day_of_week},{o},{h},{l},{c},{v}",
    ),
    "quantmod": (
        "Index,A.Open,A.High,A.Low,A.Close,A.Volume,A.Adjusted",
        "{t:%Y-%m-%d},{o},{h},{l},{c},{v},{c}",
    ),
}


@pytest.mark.parametrize("vendor", VENDORS)
def test_each_vendors_file_is_one_instrument_with_the_same_bars(vendor):
    header, row = VENDORS[vendor]
    lines = [
        row.format(
            n=n, t=t, s=t.value // 10**9, **dict(zip("ohlcv", bar, strict=True)), rest=bar[4] - 7
        )
        for n, (t, *bar) in enumerate(BARS.itertuples())
    ]
    assert_same(read_text("\n".join([header, *lines, ""]))[COLUMNS], BARS)
    assert len(read_panel("prices.csv")) == 1
    assert (read_sources("prices.csv", {}, None)[LONE].events.growth == 1).all()


@pytest.mark.slow
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_every_shared_file_is_read_with_no_options_and_trades(path):
    if "factors" in path.name:
        assert (
            read_bars(make_bars(5, "D"), join={"source": path, "lag": "31D"}).SMB.iloc[0] == -1.44
        )
        return
    with warnings.catch_warnings(action="ignore"):
        env = make(path, actions="continuous")
    assert play(env, [np.full(env.action_space.shape, 0.01)] * 3)[-1][4]["cash"] < 1000
    if "vendors" in str(path):
        expected = json.loads(path.with_name("expected.json").read_text())[path.name]
        bars = [*read_panel(path).values()][-1]
        assert [len(bars), *(time.isoformat() for time in bars.index[[0, -1]])] == [
            *expected.values()
        ][:3]
        found = [bars.open.iloc[0], *bars.close.iloc[[0, -1]], bars.volume.iloc[0]]
        assert found == pytest.approx([*expected.values()][3:7])


def test_compustats_factors_are_events():
    split, paid = np.where(np.arange(30) < 9, 2, 1), np.where(np.arange(30) < 20, 1, 1.02)
    table = pd.DataFrame({"prccd": BARS.close * split / paid, "ajexdi": split, "trfd": paid})
    events = read_sources(table, {}, None)[LONE].events
    assert events.split[events.split != 1] == pytest.approx([2, 1.02])


def test_crsps_codes_are_no_returns():
    text = "PERMNO,date,PRC,RET\n1,20240102,10,C\n1,20240103,-11,0.1\n1,20240104,12,-99\n"
    with pytest.warns(UserWarning, match="dropped 2 rows"):
        assert read_text(text, returns="fraction").close.tolist() == pytest.approx([110])
    assert read_text(text).close.tolist() == [10, 11, 12]
    assert (read_sources("prices.csv", {}, None)[LONE].events.growth == 1).all()


@pytest.mark.parametrize("pattern", ["{0}{1}", "{1} {0}", "{0}_{1[0]}"])
@pytest.mark.parametrize("resample", [None, "1W"])
def test_bars_of_bid_and_ask_are_mid_prices_whose_spread_is_charged(pattern, resample):
    sides = {"Bid": 0.999, "Ask": 1.001}
    table = pd.DataFrame(
        {pattern.format(s, p.title()): BARS[p] * sides[s] for s in sides for p in COLUMNS[:4]}
    )
    bars = read_bars(saved(table), resample=resample)
    assert_same(bars[COLUMNS[:4]], read_bars(BARS, resample=resample)[COLUMNS[:4]])
    assert cost_of_a_purchase(bars) == pytest.approx(0.001)
    assert cost_of_a_purchase("panel.csv", data_options={"resample": resample}) == pytest.approx(
        0.001
    )
    assert cost_of_a_purchase("panel.csv", spread=0) == 0


def cost_of_a_purchase(data, **arguments):
    env = make(data, cash=1e5, order_size=1, **arguments)
    play(env, [BUY, HOLD, CLOSE])
    fill = env.record().fills().iloc[0]
    return fill.fee / fill.price


def test_a_spread_in_points_is_converted_or_refused():
    points = np.where(np.arange(30) % 5 == 2, 12, 0)
    for table in (BARS.assign(**{"<SPREAD>": points}), BARS.assign(spread=points, real_volume=0)):
        assert cost_of_a_purchase(table) == pytest.approx(0.06 / BARS.open.iloc[2])
    with pytest.raises(ValueError, match="it is usually 12 by spread, which is no fraction"):
        make(BARS.assign(spread=points), spread="spread")
    assert cost_of_a_purchase(BARS.assign(spread=0.01)) == 0  # it may be any difference


def test_a_spread_in_cents_is_an_amount():
    quoted = BARS.round(2).assign(s=np.resize([0.01, 0.02, 0.04], 30))
    assert cost_of_a_purchase(quoted, spread="s") == pytest.approx(0.02 / quoted.open.iloc[2])
    assert cost_of_a_purchase(quoted.assign(s=0.0004), spread="s") == pytest.approx(0.0002)


def test_a_bid_and_an_ask_beside_the_close_are_charged():
    quoted = BARS.assign(Bid=BARS.close * 0.999, Ask=BARS.close * 1.001)
    assert cost_of_a_purchase(quoted) == pytest.approx(0.001)
    assert cost_of_a_purchase(quoted, spread=0) == 0
    assert cost_of_a_purchase(BARS.assign(Bid=3000, Ask=5000)) == 0  # sizes


def test_indices_may_be_named_as_fields_are():
    names = ["Market", "Size", "Value", "Currency"]
    table = pd.DataFrame({name: make_bars(200, seed=k).close for k, name in enumerate(names)})
    assert list(read_panel(table)) == names
    for scale in (1, 0.01):
        index = scale * table.Value.rename("Total Return")
        assert read_bars(index).close.tolist() == index.tolist()


@pytest.mark.parametrize("pattern", ["%m/%d/%Y", "%d.%m.%Y"])
@pytest.mark.parametrize("period", ["MS", "QS"])
def test_the_first_days_of_months_need_no_order(pattern, period):
    bars = BARS.set_axis(pd.date_range("2019-01-01", periods=30, freq=period, name="time"))
    assert read_text(bars.to_csv(date_format=pattern)).index.tolist() == bars.index.tolist()


@pytest.mark.parametrize("other", ["JPY", "GBp"])
def test_prices_in_two_currencies_are_never_added(other):
    table = as_long(PANEL).assign(Currency=lambda t: np.where(t.ticker == "BBB", other, "GBP"))
    by_name = {name: rows.drop(columns="ticker") for name, rows in table.groupby("ticker")}
    for data in (saved(table), by_name, read_panel(table)):
        with pytest.raises(ValueError, match=f"in GBP .* and {other} \\(BBB\\)"):
            make(data)
    make(table.drop(columns="ticker").assign(Currency=table.ticker))


FRENCH = "Made up\nMissing data are -99.99\n\n  Value Weighted\n{}\n\n{}\n{}\n\nCopyright 2025\n"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_first_of_kenneth_frenchs_blocks_is_read(end):
    months = ",Agric,Soda\n202311,   1.00, -99.99\n202312,  -2.00,   3.00\n202401,   4.00,  -1.00"
    Path("a.csv").write_text(
        FRENCH.format(months, " Annual", ",Agric,Soda\n  2023,  9, 9"), newline=end
    )
    Path("b.csv").write_text(FRENCH.format(months, " Equal Weighted", months), newline=end)
    joined = read_bars(BARS, join={"source": "a.csv", "lag": "31D"})
    assert joined.iloc[[0, -1], 5:].to_numpy().tolist() == [[-2, 3], [4, -1]]
    with pytest.warns(UserWarning, match="several tables, and the first was read"):
        panel = read_panel("b.csv", returns="percent")
    assert panel["Soda"].close.rename(index=str).to_dict() == pytest.approx(
        {"2023-12-01 00:00:00": 103, "2024-01-01 00:00:00": 101.97}
    )


GAINS = pd.DataFrame(
    np.random.default_rng(0).normal(1, 0.02, (60, 3)), make_bars(60, "D").index, [*PANEL]
)


@pytest.mark.parametrize("kind", ["percent", "fraction", "relative"])
@pytest.mark.parametrize("layout", ["wide", "long", "one"])
def test_returns_are_refused_as_prices_and_compounded_when_named(kind, layout):
    table = {"percent": 100 * (GAINS - 1), "fraction": GAINS - 1, "relative": GAINS}[kind]
    long = table.rename_axis(columns="ticker").stack().rename("ret").reset_index().assign(cap=5.5)
    path = saved({"wide": table, "long": long, "one": table.AAA}[layout][::-1].copy())
    if layout == "long":
        long.to_csv(path, index=False)
    with pytest.raises(ValueError, match=f'look like returns.*pass returns="{kind}"'):
        sources(path)
    first = next(iter(sources(path, returns=kind).values()))
    np.testing.assert_allclose(first[COLUMNS[:4]].T, [100 * GAINS.AAA.cumprod()] * 4)


@pytest.mark.parametrize("count", [8, 20, 60, 500])
def test_prices_about_parity_are_not_returns(count):
    for seed in range(8):
        walk = np.random.default_rng(seed).normal(0, 0.005, count).cumsum()
        read_bars(pd.Series(1 + walk - np.median(walk), make_bars(count, "D").index))


def test_a_wide_table_is_joined_by_name():
    alphas = closes(PANEL)[["CCC", "AAA"]] / 1000
    alphas.to_csv("alpha.csv")
    forms = {"alpha": "alpha.csv", "value": alphas, "score": pd.concat({"score": alphas}, axis=1)}
    for heading, source in forms.items():
        with pytest.warns(UserWarning, match="BBB in .*no rows for this instrument"):
            panel = read_panel(PANEL, join={"source": source, "lag": "0D"})
        for name in alphas:
            assert list(panel[name])[6:] == [heading]
            np.testing.assert_allclose(panel[name][heading], PANEL[name].close / 1000)
    with pytest.warns(UserWarning, match="left out CCC, which"):
        named = read_panel({"AAA": BARS}, join={"source": alphas, "lag": 0, "name": "x"})
    assert list(named["AAA"])[5:] == ["x"]
    common = alphas.set_axis(["VIX", "AAA"], axis=1).assign(TNX=1.5)
    assert list(read_panel(PANEL, join={"source": common, "lag": 0})["BBB"])[6:] == list(common)


@pytest.mark.parametrize("pattern", ["({})", "{}-", "(${})", "({}%)", "\N{MINUS SIGN}{}"])
def test_negative_numbers_as_accounts_write_them(pattern):
    table = BARS.assign(change=[pattern.format(0.04)] * 25 + ["0.5"] * 5)
    assert read_text(table.to_csv()).change.tolist() == [-0.04] * 25 + [0.5] * 5


def test_a_column_of_amounts_that_cannot_be_read_is_named_and_a_sparse_one_is_kept():
    with pytest.warns(UserWarning, match="left out carry, since '0 bp' is not a number"):
        read_text(BARS.assign(carry=[f"{n} bp" for n in range(30)]).to_csv())
    table = make_bars(900).assign(eps=[None] * 451 + ["$2"] + [None] * 448)
    assert read_text(table.to_csv()).eps.sum() == 2


def test_instruments_are_neither_merged_nor_split():
    one, other = BARS[:15], BARS[15:]
    assert list(sources(as_long({"OLD": one, "NEW": other * 3}))) == ["OLD", "NEW"]
    assert list(sources(as_long({1: one, 2: other}, "permno"))) == ["1", "2"]
    listings = [one.assign(ticker="A", exchange="X"), (2 * one).assign(ticker="A", exchange="Y")]
    assert list(sources(pd.concat([*listings, one.assign(ticker="B", exchange="X")]))) == [
        "A.X",
        "A.Y",
        "B",
    ]
    for names in (["AAPL", "PRC", "KO"], ["UP", "DIV", "RET"]):
        assert list(sources(closes(make_panel(names)))) == names
    with pytest.raises(ValueError, match="cannot tell which"):
        sources(pd.DataFrame({"XPR": BARS.close, "VOL": BARS.volume, "OI": BARS.volume // 2}))


def test_a_name_in_two_spellings_is_one_instrument_unless_they_share_a_time():
    table = as_long(PANEL)
    table.loc[[3, 4], "ticker"] = ["aaa", "AAA."]
    with pytest.warns(UserWarning, match="read 'AAA' and 'aaa' and 'AAA.' as 'AAA'"):
        assert_panel(sources(table), PANEL)
    assert list(sources(as_long({"BCpC": BARS, "BCPC": BARS}))) == ["BCpC", "BCPC"]


def test_odd_but_clear_tables():
    assert_same(read_text(BARS.assign(**{"": BARS.index}).to_csv(index=False)), BARS)
    grouped = BARS.volume.map("{:,.0f}".format).str.replace(",", ".")
    assert_same(read_text(BARS.assign(volume=grouped).to_csv(sep=";")), BARS)
    with pytest.raises(ValueError, match="line 2: cannot read the time"):
        read_text("symbol,date,price\nA,*Jan 1 2015*,20.5\nA,Feb 1 2015,21\nA,Mar 1 2015,22\n")


def test_names_stay_as_they_were_typed():
    panel = make_panel(["NA", "RY", "A/B"])
    table = as_long(panel)
    table.to_excel("a.xlsx", index=False)
    table.assign(year=2024).to_parquet("hive", partition_cols=["year", "ticker"])
    table.assign(date=table.pop("time").dt.date).to_parquet("days", partition_cols=["date"])
    for source in ("a.xlsx", "hive", "hive/*/*/*.parquet", "days"):
        assert_panel(sources(source), panel)
    Path("pairs/EURUSD=X").mkdir(parents=True)
    BARS.to_csv("pairs/EURUSD=X/2024.csv")
    assert list(read_panel("pairs")) == ["EURUSD=X"]


@pytest.mark.parametrize("name", ["Nestlé", "Hermès", "Peñoles", "Ørsted", "Münchener Rück"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_an_accent_late_in_a_file(name, encoding):
    as_long({"A": make_bars(4000), name: BARS}).to_csv("a.csv", index=False, encoding=encoding)
    assert list(read_panel("a.csv")) == ["A", name]


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("cp1252", "Abertura Máxima Mínima Último Vol."),
        ("cp1250", "Otwarcie Najwyższy Najniższy Zamknięcie Wolumen"),
        ("cp1254", "Açılış Yüksek Düşük Kapanış Hacim"),  # noqa: RUF001
        ("gb18030", "开盘价 最高价 最低价 收盘价 成交量"),
        ("cp950", "開盤價 最高價 最低價 收盤價 成交量"),
        ("cp932", "始値 高値 安値 終値 出来高"),
        ("cp949", "시가 고가 저가 종가 거래량"),
    ],
)
def test_national_exports(encoding, header):
    assert_same(read_text(BARS.to_csv(header=header.split()), encoding), BARS)


@pytest.mark.parametrize("sign", "£€")
def test_a_currency_sign_in_a_code_page(sign):
    assert_same(read_text(BARS.map(f"{sign}{{}}".format).to_csv(), "cp1252"), BARS)


@pytest.mark.parametrize("pattern", ["%d~%m~%Y %H:%M %z", "%b %d %H:%M %z %Y"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/Madrid"])
def test_a_date_format_with_an_offset_keeps_the_local_date(zone, pattern):
    bars = make_bars(99, "D")
    path = saved(bars.tz_localize(zone), date_format=pattern)
    assert read_sources(path, {"date_format": pattern}, None)[LONE].zoned_times.equals(bars.index)


FRAMES = {name: layout(PANEL) for name, layout in LAYOUTS.items()} | {
    "no headings": pd.DataFrame(BARS.to_numpy(), BARS.index.rename(None)),
    "numbers as names": closes(make_panel([7203, 9984])).rename_axis(None),
    "every other row": BARS.reset_index()[::2],
    "a series": BARS.close.rename(None),
}


@pytest.mark.parametrize("layout", FRAMES)
def test_a_stored_frame_is_read_as_the_frame_is_and_has_its_digest(layout):
    table = FRAMES[layout]
    Path("a.csv").write_bytes(frame_as_csv(table))
    assert_panel(sources("a.csv"), sources(table))
    assert Given("a.csv", {}).digest == Given(table, {}).digest


def test_a_join_with_a_short_lag_is_remembered_through_frames_and_their_files():
    cpi = pd.Series([1, 2, 3], pd.date_range("2023-11", periods=3, freq="MS"), name="cpi")
    with pytest.warns(UserWarning, match="a lag of 9 days ends within them"):
        frame = read_bars(BARS, join={"source": cpi, "lag": "9D"})
    Path("a.csv").write_bytes(frame_as_csv(frame))
    for data, options in (
        (BARS, {"join": {"source": cpi, "lag": "9D"}}),
        (frame, {}),
        ("a.csv", {}),
    ):
        assert list(read_sources(data, options, None)[LONE].notes["early_columns"]) == ["cpi"]


def test_the_digest_is_of_the_cells_and_the_options():
    table = BARS.assign(note="a")
    table.to_csv("a.csv")
    table.to_csv("b.csv.gz", sep=";", lineterminator="\r\n", encoding="utf-8-sig")
    table.assign(note="b").to_csv("c.csv")  # which the reader leaves out
    joins = [{"join": {"source": name, "lag": "1D"}} for name in ("a.csv", "b.csv.gz", "c.csv")]
    same = [("a.csv", {}), ("b.csv.gz", {"sheet": None})], [("sine", joins[0]), ("sine", joins[1])]
    assert all(Given(*one).digest == Given(*other).digest for one, other in same)
    others = [("c.csv", {}), ("a.csv", {"adjust": True}), ("sine", joins[2]), ("sine", {"bars": 9})]
    assert len({Given(*given).digest for given in [*others, same[0][0], same[1][0]]}) == 6


SESSIONS = (
    make_bars(16 * 48, "30min")
    .between_time("09:30", "15:30")
    .loc[lambda b: b.index.day_of_week < 5]
)


@pytest.mark.parametrize(
    ("period", "last", "is_whole"),
    [
        ("1h", "01-16 10:00", False),
        ("1h", "01-16 10:30", True),
        ("1h", "01-02 10:00", False),
        ("1D", "01-16 15:00", False),
        ("1D", "01-16 15:30", True),
        ("1D", "01-03 15:30", True),
        ("1W", "01-11 15:30", False),
        ("1W", "01-12 15:30", True),
        ("1M", "01-12 15:30", False),
    ],
)
def test_a_last_bar_is_whole_once_its_period_or_its_session_has_ended(period, last, is_whole):
    prices = read_sources(SESSIONS[: f"2024-{last}"], {"resample": period}, None)[LONE]
    assert prices.is_last_whole == is_whole


@pytest.mark.parametrize(("last", "is_whole"), [("08-30", True), ("08-29", False), ("06-28", True)])
def test_a_month_is_whole_after_its_last_weekday(last, is_whole):
    prices = read_sources(make_bars(200, "B")[: f"2024-{last}"], {"resample": "1M"}, None)[LONE]
    assert prices.is_last_whole == is_whole
