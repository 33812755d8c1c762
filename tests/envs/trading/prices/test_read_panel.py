"""Checks that every layout of several instruments gives each one's own bars."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from envs.trading import read_bars, read_panel
from envs.trading.data.sources import LONE, read_sources
from envs.trading.generators import GENERATORS
from tests.envs.trading.prices.test_awkward_files import SAMPLES
from tests.envs.trading.prices.test_read_bars import assert_same, make_bars

pytestmark = pytest.mark.filterwarnings("error")


def make_panel(names=("AAA", "BBB", "CCC")):
    """Returns instruments that list later and end earlier, each than the one before."""
    panel = {}
    for k, name in enumerate(names):
        bars = make_bars(30, "D", seed=k)
        bars = (bars * [*[1 + k / 5] * 4, 1]).round(2).assign(signal=np.arange(30) / 8 - k)
        panel[name] = bars[k : 30 - k]
    return panel


def as_long(panel, heading="ticker"):
    return pd.concat(panel, names=[heading]).reset_index()


def as_levels(panel):
    return pd.concat(panel, axis=1, names=["Ticker", "Price"], sort=True).rename_axis("Date")


def as_flat(panel, pattern):
    table = as_levels(panel)
    return table.set_axis([pattern.format(*pair) for pair in table], axis=1)


def closes(panel):
    return pd.concat({name: bars.close for name, bars in panel.items()}, axis=1, sort=True)


def saved(table, **options):
    table.to_csv("panel.csv", index=not isinstance(table.index, pd.RangeIndex), **options)
    return "panel.csv"


def written(text):
    Path("panel.csv").write_text(text, encoding="utf-8")
    return "panel.csv"


def sources(data, **options):
    return {name: prices.bars for name, prices in read_sources(data, options, None).items()}


def assert_panel(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, bars in expected.items():
        assert_same(actual[name], bars)


PANEL = make_panel()
LAYOUTS = {
    "long": as_long,
    "long by date": lambda panel: as_long(panel, "Name").sort_values("time", ignore_index=True),
    "long, newest first": lambda panel: as_long(panel, "tic")[::-1].reset_index(drop=True),
    "long with empty rows": lambda panel: as_levels(panel).stack(0),
    "long with an index": lambda panel: as_long(panel, "symbol").set_index(["time", "symbol"]),
    "long with an untitled index": pd.concat,
    "long under a rare heading": lambda panel: as_long(panel, "Wertpapier"),
    "tickers above": as_levels,
    "tickers below": lambda panel: as_levels(panel).swaplevel(axis=1).sort_index(axis=1),
    "untitled levels": lambda panel: as_levels(panel).rename_axis([None, None], axis=1),
    "dots": lambda panel: as_flat(panel, "{}.{}"),
    "underscores": lambda panel: as_flat(panel, "{1}_{0}"),
    "pairs": lambda panel: as_flat(panel, "('{1}', '{0}')"),
}


@pytest.mark.parametrize("names", [("AAA", "BRK.B", "BRK"), ("NA", "TRUE", "0700", "OPEN", "LOW")])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_each_instrument_its_own_bars(layout, names):
    panel = make_panel(names)
    table = LAYOUTS[layout](panel)
    assert_panel(read_panel(table), panel)
    assert_panel(sources(saved(table)), panel)
    with pytest.raises(ValueError, match=f"{len(names)} instruments.*read_panel"):
        read_bars(table)


@pytest.mark.parametrize(
    "names",
    [
        ("SPY", "QQQ", "IWM", "TLT", "GLD"),
        ("NA", "TRUE", "OPEN", "LOW"),
        ("0700", "0005", "9988"),
        ("O", "H", "L", "C", "V", "T", "AAPL", "COIN", "MSFT", "KO", "GE", "IBM", "F"),
        ("AAPL", "CLS", "MSFT"),
        ("AAPL", "V"),
        ("Gold", "First Solar", "High Yield"),
    ],
)
def test_a_wide_table_is_of_closes(names):
    panel = make_panel(names)
    expected = {name: read_bars(bars.close) for name, bars in panel.items()}
    assert_panel(read_panel(closes(panel)), expected)
    assert_panel(sources(saved(closes(panel))), expected)
    assert_panel(sources(saved(closes(panel)[::-1], sep=";", decimal=",", na_rep="-")), expected)


def test_a_name_may_look_like_a_heading_or_be_the_only_one_with_prices():
    table = closes(make_panel(["Apple", "T. Rowe Price", "IBM"]))
    assert list(read_panel(table)) == list(table)
    with pytest.warns(UserWarning, match="IBM in panel.csv: it was left out"):
        assert list(read_panel(saved(table[["Apple"]].assign(IBM=np.nan)))) == ["Apple"]


def test_funds_that_keep_their_order_are_not_the_prices_of_a_bar():
    market = make_bars(freq="D").close
    funds = pd.DataFrame({"SPY": market, "QQQ": market * 1.2, "IWM": market * 0.7, "VOO": market})
    assert list(sources(funds)) == list(funds)


@pytest.mark.parametrize("names", [("OPEN", "LOW"), ("C", "AAPL")])
def test_two_levels_may_hold_only_closes(names):
    table = pd.concat({"Close": closes(make_panel(names))}, axis=1)
    for source in (table, saved(table), table.swaplevel(axis=1)):
        assert tuple(read_panel(source)) == names


def test_numbers_may_be_names():
    panel = make_panel([10001, 93436])
    expected = {str(name): bars for name, bars in panel.items()}
    table = as_long(panel, "PERMNO").assign(TICKER=["OLD"] * 9 + ["NEW"] * 49)
    assert_panel(read_panel(table), expected)
    assert_panel(read_panel(saved(table, date_format="%Y%m%d")), expected)
    assert_panel(sources(saved(as_long(panel, "key")), columns={"instrument": "key"}), expected)
    assert list(read_panel(closes(panel))) == list(expected)


def test_a_long_tables_dates_are_told_from_a_weekday_and_a_date_of_listing():
    table = as_long(PANEL).assign(day=lambda table: table.time.dt.day_of_week)
    table["listed"] = table.groupby("ticker").time.transform("min")
    assert read_panel(saved(table))["BBB"].index.equals(PANEL["BBB"].index)


def test_a_workbook_with_merged_headings_and_parquet():
    as_levels(PANEL).to_excel("panel.xlsx")
    as_levels(PANEL).swaplevel(axis=1).to_parquet("panel.parquet")
    for path in ("panel.xlsx", "panel.parquet"):
        assert_panel(read_panel(path), PANEL)


def test_a_folder_has_a_file_or_a_folder_for_each_instrument():
    panel = make_panel(["0700.HK", "NA", "BRK.B"])
    Path("prices/NA").mkdir(parents=True)
    panel["0700.HK"].to_csv("prices/0700.HK.csv.gz", date_format="%d/%m/%Y")
    panel["NA"][:5].to_csv("prices/NA/early.csv", date_format="%d/%m/%Y")
    panel["NA"][5:].to_csv("prices/NA/late.csv")
    panel["BRK.B"].to_parquet("prices/BRK.B.parquet")
    for name in ("README.md", ".DS_Store"):
        Path("prices", name).write_text("notes")
    assert_panel(read_panel("prices"), panel)
    assert_panel(sources(Path("prices")), panel)
    Path("prices/GONE.csv").write_text("Date,Close\n")
    with pytest.warns(UserWarning, match="GONE in prices/GONE.csv: it was left out"):
        assert_panel(read_panel("prices"), panel)


def test_the_files_may_be_of_periods():
    Path("days").mkdir()
    for day, rows in as_long(PANEL).groupby(as_long(PANEL).time.dt.day // 30):
        rows.to_csv(f"days/{day}.csv", index=False)
    assert_panel(read_panel("days"), PANEL)
    assert_panel(sources("days/*.csv"), PANEL)
    PANEL["AAA"][:9].to_csv("days/0.csv")
    PANEL["AAA"][9:].to_csv("days/1.csv")
    with pytest.warns(UserWarning, match="no two share any time"):
        read_panel("days")


def test_a_mapping_a_glob_and_one_instrument():
    for name, bars in PANEL.items():
        bars.to_csv(f"{name}.csv")
    assert_panel(read_panel({"AAA": "AAA.csv", "BBB": PANEL["BBB"], "CCC": ["CCC.csv"]}), PANEL)
    assert_panel(read_panel("*.csv"), PANEL)
    with pytest.raises(ValueError, match="for read_panel or for a folder"):
        sources("*.csv")
    one = {"BBB": PANEL["BBB"]}
    for source in ("BBB.csv", as_long(one), as_levels(one), saved(as_levels(one))):
        assert_panel(read_panel(source), one)
        assert_panel(sources(source), {LONE: PANEL["BBB"]})
    with pytest.raises(ValueError, match="has no name"):
        read_panel(PANEL["BBB"])


BARS = PANEL["AAA"]


@pytest.mark.parametrize(
    "table",
    [
        BARS.assign(ticker=["FB"] * 20 + ["META"] * 10),
        BARS.assign(SPY_close=5.0, VIX_close=6.0),
        BARS.add_prefix("GOOG.").assign(spy_price=5.0, vix_price=6.0),
        BARS.rename(columns=str.upper).assign(RSI=50.0, MACD=1.0),
        BARS.set_axis([*"OHLCV", "RSI"], axis=1),
        BARS.rename(columns="{} price".format),
        BARS[["close", "signal"]].set_axis(["spx_close", "ma_close"], axis=1),
        BARS[["close", "volume"]].set_axis(["SPY", "Volume"], axis=1),
        pd.concat({"C": BARS}, axis=1),
    ],
)
def test_one_instrument_stays_one(table):
    assert list(sources(table)[LONE].close) == list(BARS.close)


def test_a_title_is_not_a_level_of_headings():
    text = BARS.to_csv(header=["Eröffnung", "Hoch", "Tief", "Schluss", "Volumen", "signal"])
    assert_panel(sources(written("Gold,Kurs\n" + text)), {LONE: BARS})


def test_an_instrument_with_no_prices_is_left_out_and_an_empty_extra_column_is_kept():
    panel = PANEL | {"BBB": PANEL["BBB"].assign(signal=np.nan)}
    failed = panel | {"ZZZ": PANEL["AAA"] * np.nan}
    for source in (as_long(failed), as_levels(failed), as_flat(failed, "{}_{}")):
        with pytest.warns(UserWarning, match="ZZZ in panel.csv: it was left out") as warned:
            assert_panel(read_panel(saved(source)), panel)
        assert len(warned) == 1


def test_a_first_bar_that_lacks_a_price_and_text_in_an_extra_column_are_reported():
    table = as_long(PANEL).astype({"signal": object})
    table.loc[0, "open"], table.loc[31, "signal"] = np.nan, "high"
    with pytest.warns(UserWarning) as warned:
        read_panel(saved(table))
    assert [str(warning.message) for warning in warned] == [
        "AAA in panel.csv: dropped 1 row without a time or prices (line 2)",
        "BBB in panel.csv: signal is left empty where it is text (line 33)",
    ]


def test_many_warnings_of_one_kind_become_one():
    table = closes({f"S{k}": make_bars(30, "D", k) for k in range(40)})
    table.iloc[5], table.iloc[7, 3:9] = np.nan, np.nan
    table.iloc[:, 30:] = np.nan
    with warnings.catch_warnings(record=True, action="always") as warned:
        assert len(read_panel(saved(table))) == 30
    gaps, empty = (str(warning.message) for warning in warned)
    assert re.match(r"S0 in panel.csv: dropped 1 row .*line 7.* 29 more: S1, S2", gaps)
    assert re.match(r"S30 in panel.csv: it was left out: it has no prices.* 9 more: S31", empty)


LONG = "date,ticker,high,low,open,close\n2024-01-02,A,6,4,5,5\n2024-01-02,B,6,4,5,5\n{}\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (LONG.format("2024-01-03,B,6,4,5,x"), "B in panel.csv, line 4: cannot read the close 'x'"),
        (LONG.format("2024-01-03,B,4,6,5,5"), "B in panel.csv, line 4: impossible bar"),
        (
            LONG.format("2024-13-45,B,6,4,5,5\n2024-01-04,B,6,4,5,5"),
            "B in panel.csv, line 4: cannot read the time",
        ),
        (LONG.format("2024-01-03,,6,4,5,5"), "panel.csv, line 4: its ticker is empty"),
        ("date,A,B\n2024-01-02,1,2\n2024-01-03,1,x\n", "B in panel.csv, line 3: cannot read"),
        ("date,A,B\n2024-01-02,1,2\n2024-01-03,-1,2\n", "A in panel.csv, line 3: impossible"),
        ("date,A,B,A\n2024-01-02,1,2,3\n", "A in panel.csv: its close is in 2 columns"),
    ],
)
def test_bad_data_is_named_by_instrument_and_line(text, complaint):
    with pytest.raises(ValueError, match=re.escape(complaint)):
        read_panel(written(text))


def test_a_section_of_the_options_is_for_one_instrument():
    table = as_long(PANEL).assign(adj_close=lambda table: table.close / 2)
    read = sources(table, BBB={"adjust": True})
    assert [read[name].close.iloc[0] / PANEL[name].close.iloc[0] for name in PANEL] == [1, 0.5, 1]
    with pytest.raises(ValueError, match="'DDD' is neither an option nor an instrument"):
        sources(table, DDD={"adjust": True})
    with pytest.raises(ValueError, match="dayfirst holds for a whole table"):
        sources(table, BBB={"dayfirst": True})


def test_a_generator_may_give_a_portfolio(monkeypatch):
    monkeypatch.setitem(GENERATORS, "several", lambda count=3: make_panel("ABC"[:count]))
    assert_panel(sources("several", count=2), make_panel("AB"))
    assert len(sources("several", A={"resample": "1W"})["A"]) == 5
    with pytest.raises(ValueError, match="is a portfolio"):
        sources({"X": "several"})


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the shared files are absent")
def test_shared_samples():
    assert list(read_panel(SAMPLES / "long_table.csv")["BBB"].close) == [70.1, 68.4, 72.9]
    with pytest.warns(UserWarning, match="BBB in .* left out"):
        panel = read_panel(SAMPLES / "wide_table.csv")
    assert {name: bars.close.iloc[0] for name, bars in panel.items()} == {
        "AAA": 1.211,
        "CCC": 130.4,
    }
