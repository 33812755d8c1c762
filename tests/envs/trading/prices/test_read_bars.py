import bz2
import gzip
import json
import lzma
import re
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envs.trading import read_bars
from envs.trading.prices import sources
from tests.runs import ROOT

pytestmark = pytest.mark.filterwarnings("error")

SAMPLES = ROOT.parent / "shared/prices"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text()) if SAMPLES.is_dir() else {}
COLUMNS = ["open", "high", "low", "close", "volume"]


def make_bars(count=40, freq="13h", seed=0):
    rng = np.random.default_rng(seed)
    path = (2000 + rng.normal(0, 9, count + 1).cumsum()).round(2)
    opens, closes = path[:-1], path[1:]
    highs = (np.maximum(opens, closes) + rng.uniform(0, 5, count)).round(2)
    lows = (np.minimum(opens, closes) - rng.uniform(0, 5, count)).round(2)
    volumes = rng.integers(10_000, 10**7, count).astype(float)
    index = pd.date_range("2024-01-02", periods=count, freq=freq, unit="ns", name="time")
    return pd.DataFrame(np.column_stack([opens, highs, lows, closes, volumes]), index, COLUMNS)


def read_text(text, encoding="utf-8", **options):
    Path("prices.csv").write_bytes(text.encode(encoding))
    return read_bars("prices.csv", **options)


def assert_same(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, check_freq=False, rtol=1e-12)


@pytest.mark.parametrize("name", EXPECTED)
def test_real_exports(name):
    with warnings.catch_warnings(record=True, action="always") as warned:
        bars = read_bars(SAMPLES / name)
    expected = EXPECTED[name]
    assert len(warned) == ("null" in name)
    assert len(bars) == expected["bars"]
    assert [time.isoformat() for time in bars.index[[0, -1]]] == [
        expected["first_time"],
        expected["last_time"],
    ]
    assert [bars.open.iloc[0], *bars.close.iloc[[0, -1]]] == [
        expected[key] for key in ("first_open", "first_close", "last_close")
    ]


def written(*formats):
    return lambda time: [time.strftime(pattern) for pattern in formats]


TIME_STYLES = {
    "iso": written("%Y-%m-%d %H:%M:%S"),
    "iso with T and Z": written("%Y-%m-%dT%H:%M:%S.000Z"),
    "compact": written("%Y%m%d %H%M%S"),
    "digits only": written("%Y%m%d%H%M"),
    "day first": written("%d.%m.%Y %H:%M"),
    "month name": written("%b %d, %Y %I:%M %p"),
    "two columns": written("%Y.%m.%d", "%H:%M"),
    "two numbers": written("%Y%m%d", "%H%M%S"),
    "unpadded": lambda t: [f"{t.month}/{t.day}/{t.year} {t.hour}:00"],
    "no clock at midnight": lambda t: [str(t).removesuffix(" 00:00:00")],
    "offset": lambda t: [f"{t + pd.Timedelta('330min')}+05:30"],
    "seconds": lambda t: [str(t.value // 10**9)],
    "milliseconds": lambda t: [str(t.value // 10**6)],
    "nanoseconds": lambda t: [str(t.value)],
    "spreadsheet": lambda t: [f"{t.value / 86_400e9 + 25_569:.8f}"],
}
NUMBER_STYLES = {
    "plain": "{:.2f}".format,
    "grouped": "{:,.2f}".format,
    "dollars": "${:,.2f}".format,
    "comma": lambda x: f"{x:.2f}".replace(".", ","),
    "continental": lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")),
    "spaced": lambda x: f"{x:,.2f}".translate(str.maketrans(",.", "\xa0,")),
}
HEADERS = [
    None,
    "Date Time Open High Low Close Volume",
    "<DATE> <TIME> <O> <H> <L> <C> <VOL>",
    "Datum Uhrzeit Eröffnung Hoch Tief Schlusskurs Volumen",
    "Дата Время Откр. Макс. Мин. Цена Объём",
    "date time AAPL.Open AAPL.High AAPL.Low AAPL.Close AAPL.Volume",
]


@settings(max_examples=100)
@given(
    time_style=st.sampled_from(list(TIME_STYLES)),
    number_style=st.sampled_from(list(NUMBER_STYLES)),
    header=st.sampled_from(HEADERS),
    separator=st.sampled_from(",;\t|"),
    title=st.sampled_from(["", "Prices, daily\n\n", "Exported: 2024-05-06\n"]),
    newest_first=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_any_mix_of_styles_reads_the_same(
    time_style, number_style, header, separator, title, newest_first, encoding, newline
):
    bars = make_bars()
    rows = [
        TIME_STYLES[time_style](time) + [NUMBER_STYLES[number_style](x) for x in values]
        for time, *values in bars.itertuples()
    ][:: -1 if newest_first else 1]
    if header:
        names = header.split()
        rows.insert(0, names if len(rows[0]) == 7 else [names[0], *names[2:]])
    lines = (separator.join(f'"{c}"' if separator in c else c for c in row) for row in rows)
    assert_same(read_text((title + "\n".join(lines)).replace("\n", newline), encoding), bars)


@pytest.mark.parametrize("header", HEADERS[1:4])
@pytest.mark.parametrize("date", ["%Y%m%d", "%Y-%m-%d"])
def test_minute_bars_with_the_time_as_a_number(header, date):
    bars = make_bars(freq="37min")
    table = bars.set_axis([bars.index.strftime(date), bars.index.strftime("%H%M%S")])
    assert_same(
        read_text(
            table.rename_axis(["a", "b"]).reset_index().to_csv(header=header.split(), index=False)
        ),
        bars,
    )


@pytest.mark.parametrize("name", ["day", "day_of_week", "period"])
def test_a_small_number_beside_daily_dates_is_not_a_time(name):
    bars = make_bars(freq="D").assign(**{name: lambda bars: bars.index.day_of_week.astype(float)})
    assert_same(read_text(bars.to_csv(float_format="%.10g")), bars)


@pytest.mark.parametrize("pattern", ["%b %Y", "%Y%m%d %H:%M:%S US/Eastern"])
def test_date_format_reads_what_is_not_recognised(pattern):
    bars = make_bars(freq="MS")
    with pytest.raises(ValueError, match="date_format"):
        read_text(bars.to_csv(date_format=pattern))
    assert_same(read_bars("prices.csv", date_format=pattern), bars)


def test_a_volume_is_read_with_its_scale_or_reported():
    assert read_text("date,close,volume\n2024-01-02,5,3.4万").volume.item() == 34_000
    with pytest.warns(UserWarning, match="cannot read the volume '2 lakh'"):
        read_text("date,close,volume\n2024-01-02,5,2 lakh")


@pytest.mark.parametrize(
    "order", [["low", "high", "open", "close"], ["open", "close", "high", "low"], COLUMNS[3::-1]]
)
def test_with_no_header_the_order_of_the_prices_comes_from_their_values(order):
    bars = make_bars()
    assert_same(read_text(bars[[*order, "volume"]].to_csv(header=False)), bars)


def test_unknown_headings_are_read_by_their_values_but_not_in_silence():
    bars = make_bars()
    with pytest.warns(UserWarning, match="'close': 'Päätös'"):
        assert_same(read_text(bars.to_csv(header=["Avaus", "Ylin", "Alin", "Päätös", "Kpl"])), bars)


def test_a_legacy_encoding_blanks_as_separators_and_a_short_header():
    bars = make_bars()
    russian = bars.to_csv(header=["Откр", "Макс", "Мин", "Закр", "Объем"])
    assert_same(read_text(russian, "cp1251"), bars)
    assert_same(read_text(bars.to_csv().replace(",", "   ")), bars)
    assert_same(read_text(bars.to_csv().removeprefix("time,")), bars)


def test_containers():
    bars = make_bars()
    text = bars.to_csv().encode()
    for module in (gzip, bz2, lzma):
        Path("packed").write_bytes(module.compress(text))
        assert_same(read_bars("packed"), bars)
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("prices.csv", text)
        archive.writestr("report.txt", "no gaps")
    bars.to_parquet("a.parquet")
    bars.to_excel("a.xlsx", startrow=2)
    for name in ("a.zip", "a.parquet", "a.xlsx"):
        assert_same(read_bars(Path(name)), bars)


def test_frames():
    bars = make_bars()
    by_ticker = pd.concat({"AAPL": bars.rename(columns=str.title)}, axis=1)
    in_new_york = bars.tz_localize("UTC").tz_convert("America/New_York")
    for frame in (bars, bars[::-1], bars.reset_index(), by_ticker, in_new_york, bars.astype(str)):
        assert_same(read_bars(frame), bars)


def test_a_close_only_series_is_its_own_open_high_and_low():
    close = make_bars().close
    expected = pd.DataFrame(dict.fromkeys(COLUMNS[:4], close)).assign(volume=0.0)
    assert_same(read_bars(close.rename(None)), expected)
    assert_same(read_text(close.rename("SP500").to_csv()), expected)


def test_files_join_in_time_order_and_settle_each_others_dates():
    bars = make_bars(freq="D")
    bars[:5].to_csv("b.csv", date_format="%d/%m/%Y")
    bars[5:].to_csv("a.csv", date_format="%d/%m/%Y")
    assert_same(read_bars("*.csv"), bars)
    assert_same(read_bars(["a.csv", bars[:5]]), bars)
    with pytest.raises(ValueError, match="day-first or month-first; pass dayfirst="):
        read_bars("b.csv")
    assert_same(read_bars("b.csv", dayfirst=True), bars[:5])


def test_offsets_become_utc_across_daylight_saving():
    bars = read_text("time,close\n2023-03-10 09:30-05:00,1\n2023-03-13 09:30-04:00,2")
    assert list(bars.index.strftime("%d %H:%M")) == ["10 14:30", "13 13:30"]


@pytest.mark.parametrize(
    ("rows", "closes", "warning"),
    [
        (["01,null", "02,100", "03,null", "04,110"], [100, 110], r"2 rows .*\(line 2, line 4\)"),
        (["01,100", "02,0", "03,100"], [100, 100], r"1 row .*\(line 3\)"),
        (["01,100", "02,101", "02,102", "03,103"], [100, 102, 103], "1 row with a duplicate time"),
    ],
)
def test_dropped_rows_are_counted(rows, closes, warning):
    with pytest.warns(UserWarning, match=warning):
        bars = read_text("date,close\n" + "\n".join(f"2024-01-{row}" for row in rows))
    assert list(bars.close) == closes


def test_blank_lines_pass_and_totals_are_dropped():
    bars = make_bars()
    assert_same(read_text(bars.to_csv().replace("\n", "\n\n,,,,,\n", 3) + "  \n"), bars)
    with pytest.warns(UserWarning, match="line 42"):
        assert_same(read_text(bars.to_csv() + "Total,9,9,9,9,9\n"), bars)


OHLC = "date,open,high,low,close\n2024-01-01,5,6,4,5\n{}\n2024-01-03,5,6,4,5\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "it is empty"),
        ("date,close\n", "no rows with a date and a price"),
        (OHLC.format("2024-01-02,5,4,6,5"), "line 3: impossible bar: open 5, high 4, low 6"),
        (OHLC.format("2024-01-02,5,6,-4,5"), "line 3: impossible bar"),
        (OHLC.format("2024-01-02,5,inf,4,5"), "line 3: impossible bar"),
        (OHLC.format("2024-01-02,about 5,6,4,5"), "line 3: cannot read the open 'about 5'"),
        (OHLC.format("2024-13-45,5,6,4,5"), "line 3: cannot read the time '2024-13-45'"),
        (OHLC.format("2024-01-02 00:00+01:00,5,6,4,5"), "line 2: this time has no offset"),
        ("date;close\n2024-01-01;1,234\n2024-01-02;1,235", "pass decimal="),
        ("date,bid,ask\n2024-01-01,1,2", "which of ['date', 'bid', 'ask'] is the close"),
        ("date,A close,B close\n2024-01-01,1,2", "the close could be any of"),
        ("date,symbol,close\n2024-01-01,A,1\n2024-01-01,B,2", "it holds 2 instruments"),
    ],
)
def test_bad_data_is_named(text, complaint):
    with pytest.raises(ValueError, match=re.escape(complaint)):
        read_text(text)


def test_overrides():
    text = "when;bid;ask\n190103;1,234;1,240\n190104;1,235;1,241"
    bars = read_text(text, columns={"time": 0, "close": "ask"}, decimal=",", date_format="%y%m%d")
    assert (str(bars.index[0].date()), bars.close.iloc[0], bars.bid.iloc[0]) == (
        "2019-01-03",
        1.24,
        1.234,
    )
    with pytest.warns(UserWarning, match="widened 1"):
        assert read_text(OHLC.format("2024-01-02,5,6,4,7"), impossible="widen").high.iloc[1] == 7
    with pytest.warns(UserWarning, match="dropped 1"):
        assert len(read_text(OHLC.format("2024-01-02,5,6,4,7"), impossible="drop")) == 2


def test_a_split_is_pointed_out_and_can_be_adjusted_away():
    text = "Date,Close,Adj Close\n2024-01-01,100,50\n2024-01-02,51,51"
    with pytest.warns(UserWarning, match="jumps at 2024-01-02 .* adjust=True"):
        assert list(read_text(text).close) == [100, 51]
    assert list(read_text(text, adjust=True).high) == [50, 51]


def test_the_size_limit_holds_before_reading_and_while_unpacking(monkeypatch):
    with Path("huge.csv").open("wb") as file:
        file.truncate(sources.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 2 GiB"):
        read_bars("huge.csv")
    monkeypatch.setattr(sources, "MAX_BYTES", 10_000)
    Path("bomb.gz").write_bytes(gzip.compress(bytes(100_000)))
    with pytest.raises(ValueError, match="larger than the limit"):
        read_bars("bomb.gz")


def test_an_encoding_can_be_named():
    make_bars().to_csv("a.csv", encoding="cp500")
    assert_same(read_bars("a.csv", encoding="cp500"), make_bars())
