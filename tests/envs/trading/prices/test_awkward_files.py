"""Checks the files that are easy to misread, and the options that cannot take effect."""

import gzip
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from envs.trading import read_bars
from tests.envs.trading.prices.test_read_bars import assert_same, make_bars, read_text
from tests.runs import ROOT

pytestmark = pytest.mark.filterwarnings("error")

SAMPLES = ROOT.parent / "shared/awkward"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text()) if SAMPLES.is_dir() else {}
BARS = make_bars(freq="D")


@pytest.mark.parametrize("name", EXPECTED)
def test_awkward_exports(name):
    with warnings.catch_warnings(record=True, action="always") as warned:
        bars = read_bars(SAMPLES / name)
    first, last = bars.iloc[0], bars.iloc[-1]
    assert ["widened" in str(warning.message) for warning in warned] == [True] * ("outside" in name)
    assert EXPECTED[name] == EXPECTED[name] | {
        "bars": len(bars),
        "first_time": first.name.isoformat(),
        "last_time": last.name.isoformat(),
        "first_open": first.open,
        "first_close": first.close,
        "last_close": last.close,
        "first_volume": first.volume,
    }


RECORDS = json.loads(BARS.reset_index().to_json(orient="records", date_format="iso"))
ROWS = [[time.value // 10**6, *values] for time, *values in BARS.itertuples()]
JSON_FORMS = {
    "records": json.dumps(RECORDS),
    "indented records": json.dumps(RECORDS, indent=2),
    "a record on each line": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]\n",
    "lines": "\n".join(map(json.dumps, RECORDS)),
    "rows": json.dumps(ROWS),
    "indented rows": json.dumps(ROWS, indent=1),
    "lines of rows": "\r\n".join(map(json.dumps, ROWS)),
    "rows of text": json.dumps([[time, *map(str, values)] for time, *values in ROWS]),
    "rows with a header": json.dumps([["time", *BARS], *ROWS]),
    "an answer": json.dumps({"status": "ok", "meta": {"symbol": "A"}, "results": RECORDS}),
    "lists": json.dumps(dict(zip("tohlcv", zip(*ROWS, strict=True), strict=True)) | {"s": "ok"}),
} | {
    orient: BARS.to_json(orient=orient, date_format="iso")
    for orient in ("columns", "index", "split", "table")
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json_reads_as_a_table_does(form):
    assert_same(read_text(JSON_FORMS[form]), BARS)


def test_json_may_be_packed_and_a_header_in_brackets_is_not_json():
    Path("a.json.gz").write_bytes(gzip.compress(JSON_FORMS["rows"].encode("utf-8-sig")))
    assert_same(read_bars("a.json.gz"), BARS)
    assert_same(read_text(BARS.rename(columns="[{}]".format).to_csv(index_label="[Date]")), BARS)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (JSON_FORMS["a record on each line"][:-30], "line 41: it is not valid JSON"),
        (JSON_FORMS["lines"][:-9], "line 40: it is not valid JSON"),
        (json.dumps({"A": ROWS, "B": ROWS}), "several tables"),
        ("[" * 10**5, "nested too deeply"),
        ("[]", "no rows"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_json_is_named(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        read_text(text)


@pytest.mark.parametrize(
    ("volume", "other"),
    [
        ("No.of Shares", "Deliverable Quantity"),
        ("volumn", "turnover"),
        ("TOTTRDQTY", "DELIV_QTY"),
        ("Total Volume", "Buy Volume"),
    ],
)
def test_the_volume_is_the_whole_volume(volume, other):
    table = BARS.drop(columns="volume").assign(**{other: 7, volume: BARS.volume})
    assert_same(read_text(table.to_csv())[list(BARS)], BARS)


def with_opens_outside(count, share):
    bars = make_bars(200)
    bars.iloc[:count, 0] = bars.high.iloc[:count] * (1 + share)
    return bars


def test_a_few_opens_just_outside_their_range_widen_it():
    bars = with_opens_outside(3, 0.014)
    with pytest.warns(UserWarning, match="widened 3 impossible bars"):
        assert_same(read_bars(bars), bars.assign(high=np.maximum(bars.high, bars.open)))
    with pytest.raises(ValueError, match="row 0: impossible bar"):
        read_bars(bars, impossible="raise")


@pytest.mark.parametrize(
    ("count", "share", "advice"),
    [(1, 0.05, '"drop" or "widen"'), (8, 0.001, '"drop" or "widen"'), (90, 0.001, "columns=")],
)
def test_opens_that_are_far_or_often_outside_are_refused(count, share, advice):
    with pytest.raises(ValueError, match=advice):
        read_bars(with_opens_outside(count, share))


@pytest.mark.parametrize("impossible", [None, "widen"])
def test_an_open_that_is_the_previous_close_gives_way_to_the_first_price(impossible):
    bars = BARS.mul(1.01 ** np.arange(len(BARS)), axis=0)
    table = bars.rename(columns={"open": "first"}).assign(open=bars.close.shift().bfill())
    text = table.rename(columns=lambda name: f"<{name.upper()}>")[::-1].to_csv()
    with pytest.warns(UserWarning, match="<FIRST> was read as the open"):
        read = read_text(text, impossible=impossible)
    assert_same(read[list(bars)], bars)
    assert_same(read_bars(read), read)


@pytest.mark.skipif(not EXPECTED, reason="the shared files are absent")
def test_tehran_is_not_widened():
    with pytest.warns(UserWarning, match="<FIRST> was read as the open"):
        bars = read_bars(SAMPLES / "tehran.csv")
    assert bars.iloc[-1, :5].tolist() == [5310, 5400, 5290, 5350, 100_000]


def test_a_flag_may_be_text():
    text = "date,close\n01/02/2024,5\n"
    assert [read_text(text, dayfirst=flag).index[0].month for flag in ("false", "true")] == [1, 2]
    assert read_text(text, dayfirst=True, adjust="no").close.item() == 5
    with pytest.raises(ValueError, match="dayfirst should be a valid boolean, not 'maybe'"):
        read_text(text, dayfirst="maybe")


CLOSES = pd.DataFrame({n: make_bars(seed=n).close * (1 + n / 5) for n in range(5)}).round(2)


@pytest.mark.parametrize(
    "table",
    [
        CLOSES.set_axis(["AAPL", "MSFT", "IBM", "KO", "GE"], axis=1),
        CLOSES[[1, 3, 0, 2]].set_axis(["Gold", "Oil", "Corn", "Tin"], axis=1),
        CLOSES[[0, 1]].set_axis(["AAPL", "C"], axis=1),
        CLOSES[[0, 1]].set_axis(["AAPL Close", "IBM Close"], axis=1),
        pd.concat({"A": BARS, "B": BARS * 2}, axis=1).swaplevel(axis=1),
        pd.concat([BARS.assign(symbol="A"), (BARS * 2).assign(symbol="B")]),
        pd.concat([BARS[:5].assign(firm="A"), (BARS[:5] * 2).assign(firm="B")]),
        pd.concat([BARS[::2].assign(ticker="A"), (BARS[1::2] * 2).assign(ticker="B")]),
    ],
)
def test_several_instruments_are_never_read_as_one(table):
    for read in (lambda: read_bars(table), lambda: read_text(table.to_csv())):
        with pytest.raises(ValueError, match=r"instruments|could be any of"):
            read()


def test_an_instrument_may_be_renamed():
    assert_same(read_bars(BARS.assign(ticker=["FB"] * 20 + ["META"] * 20)), BARS)


@pytest.mark.parametrize("style", ["{:.4f}".format, lambda close: str(round(close, 4))])
@pytest.mark.parametrize("last", ["9", "96", "96.", "96.9", "96.97"])
def test_a_file_that_is_cut_off_within_its_last_number_gets_a_warning(style, last):
    text = (BARS.close / 20.7).map(style).to_csv() + "2024-03-01,"
    with pytest.warns(UserWarning, match="looks cut off"):
        assert len(read_text(text + last)) == len(BARS)
    for sound in ("96.9776", f"{last}\n"):
        read_text(text + sound)


@pytest.mark.parametrize("cut", [6, 12])
def test_so_does_one_that_has_lost_its_volume_or_part_of_it(cut):
    with pytest.warns(UserWarning, match="looks cut off"):
        read_text(BARS.to_csv()[:-cut])


@pytest.mark.parametrize(
    ("source", "options", "warning"),
    [
        ("a.csv", {"sheet": 0}, "sheet has no effect, since it is delimited text"),
        ("a.csv", {"dayfirst": True}, "dayfirst has no effect, since its dates can be read in"),
        ("a.csv", {"dayfirst": False, "date_format": "%Y-%m-%d"}, "date_format gives the order"),
        ("a.json", {"decimal": ","}, "decimal has no effect, since its numbers are not text"),
        ("a.xlsx", {"decimal": ","}, "decimal has no effect, since its numbers are not text"),
        ("a.xlsx", {"encoding": "cp1251"}, "encoding has no effect, since it is a workbook"),
        (BARS, {"date_format": "%d%m%y"}, "date_format has no effect, since its times are not"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_an_option_with_no_effect_says_why(source, options, warning):
    BARS.to_csv("a.csv")
    Path("a.json").write_text(JSON_FORMS["rows"])
    if "xlsx" in str(source):
        BARS.to_excel(source)
    with pytest.warns(UserWarning, match=warning):
        assert_same(read_bars(source, **options), BARS)


def test_an_option_that_one_of_the_files_needs_gets_no_warning():
    BARS[:20].to_csv("a.csv")
    with pd.ExcelWriter("b.xlsx") as book:
        BARS[:3].to_excel(book, sheet_name="Old")
        BARS[20:].map(lambda x: f"{x:.3f}".replace(".", ",")).to_excel(book, sheet_name="New")
    assert_same(read_bars(["a.csv", "b.xlsx"], sheet="New"), BARS)
    assert_same(read_bars("b.xlsx", sheet="New", decimal=","), BARS[20:])


@pytest.mark.parametrize(
    "answer",
    [
        {
            "error": [],
            "result": {
                "last": 1,
                "XBT": [[1704153600, "2.5", "4", "2", "3"], [1704240000, "4", "6", "3", "5"]],
            },
        },
        {
            "chart": {
                "result": [
                    {
                        "meta": {"ranges": ["1d", "5d", "1y"]},
                        "timestamp": [1704153600, 1704240000],
                        "indicators": {"quote": [{"close": [3, 5]}]},
                    }
                ]
            }
        },
    ],
)
def test_prices_deep_within_a_services_answer(answer):
    Path("answer.json").write_text(json.dumps(answer))
    assert read_bars("answer.json").close.rename(index=str).to_dict() == {
        "2024-01-02 00:00:00": 3,
        "2024-01-03 00:00:00": 5,
    }
