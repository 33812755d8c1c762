"""Checks that every piece of advice in an error about a file works when it is followed."""

import ast
import gzip
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from envs.trading import read_bars, read_panel
from envs.trading.data.sources import read_sources
from tests.envs.trading.markets import make
from tests.envs.trading.prices.test_events import CALM, QUARTERED, on_day
from tests.envs.trading.prices.test_read_bars import make_bars
from tests.envs.trading.prices.test_resampling import TICKS, make_ticks
from tests.runs import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")

BARS = make_bars(40, "D")
HOURS = make_bars(40, "h")
SESSIONS = make_bars(200, "h").between_time("09:00", "16:00")
OTHER = make_bars(40, "D", seed=1)
TEXT = BARS.to_csv()
LONG = pd.concat({"A": BARS, "B": OTHER}, names=["ticker"]).reset_index()
MIXED = LONG.assign(currency=LONG.ticker.map({"A": "USD", "B": "JPY"}))
RETURNS = BARS.close.pct_change().dropna()
SERIES = pd.Series([1.5, 2.5], BARS.index[:2], name="x")


def file(content, name="a.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def bars(source, **options):
    is_content = isinstance(source, str | bytes)
    return lambda: read_bars(file(source) if is_content else source, **options)


def joined(source, to=BARS, **keys):
    given = {"lag": "0D"} | keys
    return lambda: read_bars(
        to, join={"source": file(source) if isinstance(source, str) else source} | given
    )


def traded(data, **arguments):
    return lambda: make(data, **arguments)


def folder():
    file(TEXT, "two/A.csv"), file(OTHER.to_csv(), "two/B.csv")
    return "two"


def workbook():
    with pd.ExcelWriter("a.xlsx") as book:
        BARS.to_excel(book, sheet_name="A"), OTHER.to_excel(book, sheet_name="B")
    return "a.xlsx"


def nested_archive():
    for name, member in (("inner.zip", file(TEXT)), ("outer.zip", "inner.zip")):
        with zipfile.ZipFile(name, "w") as archive:
            archive.write(member)
    return "outer.zip"


def without_attrs(panel):
    for frame in panel.values():
        frame.attrs.clear()
    return panel


def with_option(make_call, source, advice, *remedies, **options):
    """Returns a row in which each remedy is a mapping of options to add."""
    return (
        advice,
        make_call(source, **options),
        *(make_call(source, **options | r) for r in remedies),
    )


def with_data_option(table, advice, *remedies):
    return advice, traded(table), *(traded(table, data_options=remedy) for remedy in remedies)


PADDED = TEXT.encode() + b"\n" * 5_000_000
CLOCKED = HOURS.assign(hour=HOURS.index.hour).set_axis(HOURS.index.date).to_csv()
OUTSIDE = BARS.assign(open=BARS.open * np.where(np.arange(40) == 3, 1.5, 1))
ROWS = [[time.value // 10**6, *values] for time, *values in BARS.itertuples()]
ADVICE = [
    # The words of the advice, what gets it, and then each way of following it.
    (
        "name one instrument's files",
        lambda: read_bars(folder()),
        lambda: read_bars("two/A*.csv"),
        lambda: read_panel("two"),
    ),
    ("unpack it first", bars(gzip.compress(PADDED)), bars(PADDED)),
    (
        "inside an archive; unpack it first",
        lambda: read_bars(nested_archive()),
        lambda: read_bars("inner.zip"),
    ),
    (
        "choose one with sheet=",
        lambda: read_bars(workbook()),
        lambda: read_bars("a.xlsx", sheet="B"),
    ),
    with_option(
        bars,
        TEXT.replace("open", "Eröffnung").encode("cp1252"),
        "pass its encoding",
        {"encoding": "cp1252"},
        encoding="utf-8",
    ),
    (
        "remove the empty ones",
        bars(TEXT + "\n" * 300_000 + "2025-01-01,1,1,1,1,1\n"),
        bars(TEXT + "2025-01-01,1,1,1,1,1\n"),
    ),
    ("pass each as a frame", bars(json.dumps({"A": ROWS, "B": ROWS})), bars(pd.DataFrame(ROWS))),
    with_option(
        bars,
        "date;close\n2024-01-01;1,234\n",
        'pass decimal="." or ","',
        {"decimal": "."},
        {"decimal": ","},
    ),
    with_option(
        bars,
        BARS.close.to_csv(date_format="%Y~%j"),
        "pass their date_format",
        {"date_format": "%Y~%j"},
    ),
    with_option(
        bars,
        BARS.set_axis(BARS.index.strftime("%Y~%j")),
        'pass date_format, or columns={"time": ...}',
        {"date_format": "%Y~%j"},
        {"columns": {"time": "time"}, "date_format": "%Y~%j"},
    ),
    with_option(
        bars, BARS.to_csv(date_format="%y%m%d"), "is; pass date_format", {"date_format": "%y%m%d"}
    ),
    with_option(
        bars,
        BARS.to_csv(date_format="%y/%m/%d")[:500].rpartition("\n")[0],
        "pass date_format, or dayfirst",
        {"date_format": "%y/%m/%d"},
        {"dayfirst": True},
    ),
    with_option(
        bars,
        "date,close\n01/02/2024,5\n",
        "pass dayfirst=True or dayfirst=False",
        {"dayfirst": True},
        {"dayfirst": False},
    ),
    with_option(
        bars,
        BARS.set_axis(BARS.index.strftime("%Y~%j")),
        "'; pass date_format",
        {"date_format": "%Y~%j"},
        columns={"time": "time"},
    ),
    ("correct it, or pass date_format", bars(TEXT.replace("01-09", "01-99")), bars(TEXT)),
    with_option(
        bars,
        "date,bid,ask\n2024-01-01,1,2\n",
        'pass columns={"close": ...}. If they are ticks, pass resample="1min"',
        {"columns": {"close": "bid"}},
        {"resample": "1min"},
    ),
    with_option(
        bars,
        BARS.assign(CLOSE=BARS.open).rename(columns={"close": "Close"}),
        "choose with columns=",
        {"columns": {"close": "Close"}},
    ),
    with_option(
        bars,
        BARS.rename(columns={"low": "open ", "open": "low"}),
        "name them with columns=",
        {"columns": {"open": "low", "low": "open"}},
        {"impossible": "widen"},
    ),
    with_option(
        bars,
        OUTSIDE,
        'pass impossible="drop" or "widen"',
        {"impossible": "drop"},
        {"impossible": "widen"},
    ),
    with_option(
        bars,
        TICKS.set_axis(["price", "size", "ask", "bid"], axis=1),
        'name them with columns={"bid": ..., "ask": ...}',
        {"columns": {"bid": "ask", "ask": "bid"}},
        resample="1min",
    ),
    with_option(
        bars,
        CLOCKED,
        'columns={"date": ..., "time": ...}',
        {"columns": {"date": 0, "time": "hour"}},
    ),
    with_option(
        bars,
        TICKS.set_axis(TICKS.index.floor("h")),
        'Are they ticks, for resample="1min"?',
        {"resample": "1min"},
    ),
    (
        "for read_panel or for a folder",
        lambda: read_bars(f"{folder()}/*"),
        lambda: read_panel("two/*"),
        traded("two"),
    ),
    (
        "for read_panel or for a folder",
        lambda: read_bars(
            [file(TICKS.to_csv()), file(make_ticks(1).to_csv(), "b.csv")], resample="1min"
        ),
        lambda: read_panel("?.csv", resample="1min"),
    ),
    (
        "read it with read_panel, or give it as the whole of `data`",
        bars(LONG),
        lambda: read_panel(LONG),
        traded(LONG),
    ),
    (
        "pass a mapping from names to frames, or name the column of tickers",
        lambda: read_panel(BARS.assign(key="A")),
        lambda: read_panel({"A": BARS}),
        lambda: read_panel(BARS.assign(key="A"), columns={"instrument": "key"}),
    ),
    with_option(bars, RETURNS, 'pass returns="fraction"', {"returns": "fraction"}),
    with_option(
        bars,
        1 + RETURNS,
        "For prices, pass returns=False",
        {"returns": False},
        {"returns": "relative"},
    ),
    with_option(
        bars, 900 * RETURNS, 'pass returns="percent"', {"returns": "percent"}, returns="fraction"
    ),
    with_option(
        bars,
        BARS.assign(TR=BARS.close / 2),
        'name it with columns={"adjusted": ...}',
        {"columns": {"adjusted": "TR"}},
        adjust=True,
    ),
    with_option(
        bars, HOURS, "Choose a period that holds whole bars", {"resample": "2h"}, resample="90min"
    ),
    (
        "give all of them an offset, or none",
        bars([HOURS[:9].tz_localize("CET"), HOURS[9:]]),
        bars([HOURS[:9], HOURS[9:]]),
    ),
    with_option(joined, SERIES, "it needs a lag", {"lag": "45D"}, lag=None),
    with_option(
        joined,
        "period,filed,x\n2023-12-31,2024-01-05,1\n",
        'columns={"date": ...}',
        {"columns": {"date": "filed"}},
    ),
    with_option(
        joined,
        "year,x\n2022,21000\n2023,22000\n",
        'with columns={"date": ...}, and their date_format',
        {"columns": {"date": "year"}, "date_format": "%Y"},
    ),
    (
        'name their tickers with columns={"instrument": ...}',
        joined(
            key := pd.concat([BARS.close.rename("x").to_frame().assign(key=n) + n for n in (1, 2)])
        ),
        lambda: read_panel(
            {"2": BARS}, join={"source": key, "lag": 0, "columns": {"instrument": "key"}}
        ),
    ),
    ("rename one of the two", joined(SERIES.rename("close")), joined(SERIES)),
    (
        "give both a zone",
        joined(HOURS.close.rename("x").tz_localize("CET"), HOURS),
        joined(HOURS.close.rename("x").tz_localize("CET"), HOURS.tz_localize("UTC")),
    ),
    (
        "give them as a mapping from their name",
        joined(eps := LONG[["ticker", "time"]].assign(x=1.5)),
        lambda: read_panel({"A": BARS}, join={"source": eps, "lag": 0}),
    ),
    (
        "remove the column of names",
        lambda: read_panel({"Z": BARS}, join={"source": eps[:40], "lag": 0}),
        lambda: read_panel({"Z": BARS}, join={"source": eps[:40].drop(columns="ticker"), "lag": 0}),
    ),
    with_data_option(
        QUARTERED.assign(split=on_day(20, 0.25)),
        'pass adjusted_for="all" to book no events',
        {"adjusted_for": "all"},
    ),
    (
        'name them as dividend_column, and if not, pass adjusted_for="all"',
        traded(rate := CALM.assign(dividend=0.1)),
        traded(rate, dividend_column="dividend"),
        traded(rate, data_options={"adjusted_for": "all"}),
    ),
    (
        "A file of events goes in data",
        traded(BARS, dividend_column="x", data_options={"join": {"source": SERIES, "lag": 0}}),
        traded([BARS, SERIES], dividend_column="x"),
    ),
    (
        "Give the price of 1 in that column as spread_unit",
        traded(wide := BARS.assign(s=3), spread="s"),
        traded(wide, spread="s", data_options={"spread_unit": 0.01}),
    ),
    (
        "If a file lists dividends, rename their column Dividends",
        traded([BARS, paid := pd.Series(0.1, BARS.index[5::10], name="amount")]),
        traded([BARS, paid.rename("Dividends")]),
    ),
    (
        "name the bid first",
        traded(BARS, spread=["high", "low"]),
        traded(BARS, spread=["low", "high"]),
    ),
    (
        "remove the column of currencies, or keep only the rows of one",
        traded(MIXED),
        traded(LONG),
        traded(MIXED[:40]),
    ),
    (
        "in its attrs, so clear those",
        lambda: make(read_panel(MIXED)),
        lambda: make(without_attrs(read_panel(MIXED))),
    ),
    (
        "Give each a zone, or if those are in UTC, set timezone",
        traded(zones := {"a": HOURS, "b": HOURS.tz_localize("CET")}),
        traded(zones | {"a": HOURS.tz_localize("UTC")}),
        traded(zones, timezone="UTC"),
    ),
    (
        "Resample them to longer bars",
        traded(late := {"a": SESSIONS, "b": SESSIONS.shift(freq="30min")}),
        traded(late, data_options={"resample": "1D"}),
    ),
    (
        "Resample them to the longest",
        traded(sizes := {"a": make_bars(240, "h"), "b": BARS}),
        traded(sizes, data_options={"resample": "1D"}),
    ),
    (
        "Stamp each with the date on which it closes",
        traded({"a": BARS, "b": BARS.shift(freq="-3h")}),
        traded({"a": BARS, "b": BARS}),
    ),
    (
        "holds for a whole table, so set it for all",
        lambda: read_sources(LONG, {"B": {"dayfirst": True}}, None),
        lambda: read_sources(LONG, {"dayfirst": True}, None),
    ),
]


@pytest.mark.parametrize("row", ADVICE, ids=lambda row: row[0][:40])
def test_advice_works(row):
    advice, mistake, *remedies = row
    with pytest.raises(ValueError, match=re.escape(advice)):
        mistake()
    for remedy in remedies:
        remedy()


@pytest.mark.slow
def test_no_advice_lacks_a_row():
    """Each order in the text of an error must be in the words of some row's error."""
    verbs = "pass|name|give|choose|remove|rename|set|unpack|correct|convert|resample|stamp|read"
    errors = ""
    for _, mistake, *_ in ADVICE:
        with pytest.raises(ValueError) as error:
            mistake()
        errors += str(error.value)
    paths = [*ROOT.glob("envs/tables/*.py"), *ROOT.glob("envs/trading/prices/**/*.py")]
    paths += [
        ROOT / f"envs/trading/data/{name}.py" for name in ("sources", "instruments", "spreads")
    ]
    raised = (
        n for p in paths for n in ast.walk(ast.parse(p.read_text())) if isinstance(n, ast.Raise)
    )
    texts = [n.value for one in raised for n in ast.walk(one) if isinstance(n, ast.Constant)]
    orders = re.findall(rf"[;.] ((?:{verbs}) [^\n]+)", "\n".join(map(str, texts)), re.IGNORECASE)
    assert len(orders) > 20
    assert [order for order in orders if order not in errors] == []
