"""Fuzzes the readers of tables: a file gives sound prices or cities, or a short error."""

import gzip
import tempfile
import warnings
from pathlib import Path

import numpy as np

from envs.planning.jobshop_files import read_shop
from envs.planning.tsp_files import read_cities
from envs.tables.table import TableError
from envs.trading import read_bars
from envs.trading.data.sources import read_sources
from tests.fuzz.engine import fuzz

SAMPLES = [
    b"Date,Open,High,Low,Close,Adj Close,Volume\n2024-01-02,2,4,1,3,3,9\n2024-01-03,3,5,2,4,4,1K\n",
    b"Kurse\n\nDatum;Zeit;Schluss\n13.01.2024;09:30;1.234,5\n14.01.2024;09:30;1.236,5\nSumme;;9\n",
    b"20240102 093000\t2\t4\t1\t3\t0\n20240102 093100\t3\t5\t2\t4\t0",
    b'time,price\n"Jan 2, 2024 9:30 PM +01:00","$1,200.5"\n"Jan 3, 2024 9:30 PM +01:00",$9\n',
    b'[{"date":"2024-01-02","close":3,"volume":1},{"date":"2024-01-03","close":"4"}]',
    b"[[1704153600000,2,4,1,3,9],[1704240000000,3,5,2,4,9]]",
    b'{"columns":["close"],"index":[1704153600,1704240000],"data":[[3],[4]]}',
    b'{"t":1704153600,"c":3}\n{"t":1704240000,"c":4}\n',
    gzip.compress(b"date,close\n2024-01-02,3\n2024-01-03,4\n", mtime=0),
    b"date,close,Dividends,Stock Splits\n2024-01-02,8,0,0\n2024-01-03,,1,\n2024-01-04,3.5,0,2:1\n",
    b"PERMNO,date,PRC,RET,currency\n1,20240102,-8,C,USD\n1,20240103,4,0.01,USD\n2,20240103,4,0,USD\n",
    b"Returns\n\n,A,B\n202312,(1.5),2\n202401,1,3\n\n Annual\n,A,B\n2024,1,2\n",
    b"# towns\nname;Latitude (deg);lon\nA;48,1;11,5\nB;52,5;13,4\nTotal;100;24\n",
    b"DIMENSION: 2\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: UPPER_ROW\n"
    b"EDGE_WEIGHT_SECTION\n3\nDISPLAY_DATA_SECTION\n1 0 0\n2 3 0\nEOF\n",
    b"instance one\n2 2\n0 3 1 2\n1 4 0 1\n",
]


def check_prices(path):
    try:
        bars = read_bars(path)
    except TableError as error:
        assert len(str(error)) < 2000
        return
    assert len(bars) and bars.index.is_unique and bars.index.is_monotonic_increasing
    prices = bars[["open", "high", "low", "close"]].to_numpy()
    assert np.isfinite(prices).all() and (prices > 0).all()
    assert (prices.max(axis=1) == bars.high).all() and (prices.min(axis=1) == bars.low).all()


def check_events(path):
    try:
        read = read_sources(path, {"resample": "1W"}, None)
    except TableError:
        return
    for prices in read.values():
        assert np.isfinite(prices.events).all() and (prices.events.growth > 0).all()


def check_instances(path):
    for read in (read_cities, read_shop):
        try:
            instance = read(path)
        except ValueError as error:
            assert type(error) in (ValueError, TableError) and len(str(error)) < 2000
        else:
            assert np.isfinite(instance.state).all()


def check(content):
    with tempfile.NamedTemporaryFile() as file, warnings.catch_warnings(action="ignore"):
        Path(file.name).write_bytes(content)
        check_prices(Path(file.name))
        check_events(Path(file.name))
        check_instances(Path(file.name))


if __name__ == "__main__":
    # Numba could not compile the other modules of envs.planning, once they were instrumented.
    planning = ("lines", "point_tables", "tsp_files", "jobshop_files")
    readers = (
        "envs.tables",
        "envs.trading.prices",
        *(f"envs.planning.{name}" for name in planning),
    )
    fuzz(check, SAMPLES, package=readers)
