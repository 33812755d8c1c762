"""Parses whole columns of times.

Each distinct date and time of day is parsed once, which is fast.
"""

import functools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from envs.tables.numbers import to_numbers
from envs.tables.table import Origin, TableError
from envs.trading.prices.notation.dates import (
    SECOND,
    date_length,
    needs_order,
    parse_clock,
    parse_date,
)

_DAY = 86_400 * SECOND
_NOT_A_TIME = np.iinfo(np.int64).min
_SPREADSHEET_DAYS = (7_000, 80_000)  # serial numbers of 1919 to 2119
_SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
_CALENDAR_FORMAT = "%Y%m%d%H%M%S"  # of which a number may have 6 to 14 digits


class AmbiguousDates(TableError):
    """Reports that every date could be day-first or month-first."""


class Times(NamedTuple):
    """Holds a column parsed as times."""

    values: np.ndarray  # datetime64[ns]; NaT where a row has no readable time
    offsets: np.ndarray | None = None  # timedelta64[ns] from UTC, where the values are in UTC
    dayfirst: bool | None = None  # where the dates themselves settled it
    has_order: bool = False  # whether the dates are of the form that `dayfirst` bears on

    @property
    def local(self) -> np.ndarray:
        """Returns the times on the clock in which they were written."""
        return self.values if self.offsets is None else self.values + self.offsets

    def take(self, rows: np.ndarray) -> "Times":
        offsets = None if self.offsets is None else self.offsets[rows]
        return self._replace(values=self.values[rows], offsets=offsets)


def could_be_numeric_time(number: float) -> bool:
    is_month = 1800 <= number // 100 < 2100 and number % 100 in range(1, 13)
    is_serial = _SPREADSHEET_DAYS[0] <= number <= _SPREADSHEET_DAYS[1]
    return is_month or is_serial or 1e7 <= abs(number) < 9e18


def has_format(cell: object, date_format: str | None) -> bool:
    if not (date_format and isinstance(cell, str)):
        return False
    return pd.notna(pd.to_datetime(cell, format=date_format, errors="coerce"))


def to_times(
    dates: pd.Series, clocks: pd.Series | None, origin: Origin, *, dayfirst: bool | None
) -> Times:
    """Parses a column of times. `dates` may hold the time of day too, or `clocks` may."""
    if pd.api.types.is_datetime64_any_dtype(dates):
        times = _from_index(pd.DatetimeIndex(dates))
    elif (index := _in_iso_format(dates)) is not None:
        times = _from_index(index)
    elif _holds_numbers(dates):
        times = _from_numbers(to_numbers(dates, ".").values, origin)
    else:
        times = _from_texts(dates, origin, dayfirst)
    return times if clocks is None else _add_clocks(times, _clock_texts(clocks), origin)


def with_format(dates: pd.Series, clocks: pd.Series | None, date_format: str) -> Times:
    texts = pd.Series(_texts(dates))
    if clocks is not None:
        texts += " " + pd.Series(_clock_texts(clocks))
    read = functools.partial(pd.to_datetime, pd.Index(texts.str.strip()), errors="coerce")
    if not re.search("%[zZ]", date_format):
        return _from_index(read(format=date_format))
    # pandas parses mixed offsets only into UTC, so the local times need a second reading.
    utc = _from_index(read(format=date_format, utc=True)).values
    local = read(format=re.sub(r"\s*%[zZ]", "", date_format), exact=False).to_numpy(
        "M8[ns]", copy=True
    )
    for row in np.flatnonzero(np.isnat(local) & ~np.isnat(utc)):  # the offset is not at the end
        local[row] = pd.to_datetime(texts[row].strip(), format=date_format).tz_localize(None)
    return Times(utc, local - utc)


def _from_index(index: pd.DatetimeIndex) -> Times:
    if not 1700 < index.min().year <= index.max().year < 2200:  # a typo, beyond nanoseconds' range
        index = index.where((index.year > 1700) & (index.year < 2200))
    index = index.as_unit("ns")
    if index.tz is None:
        return Times(index.to_numpy())
    utc = index.tz_convert(None).to_numpy()
    return Times(utc, index.tz_localize(None).to_numpy() - utc)


def _in_iso_format(cells: pd.Series) -> pd.DatetimeIndex | None:
    """Parses the commonest form of all with pandas, which is several times as fast."""
    if not (isinstance(first := cells.iloc[0], str) and _ISO.fullmatch(first)):
        return None
    pattern = f"%Y-%m-%d{first[10:11]}%H:%M:%S"[: len(first) - 2]
    index = pd.to_datetime(cells.to_numpy(object), format=pattern, errors="coerce", cache=False)
    return index if index.isna().sum() == cells.isna().sum() else None


def _holds_numbers(cells: pd.Series) -> bool:
    head = cells.dropna().head(100)
    return pd.to_numeric(head, errors="coerce").notna().sum() * 2 > len(head)


def _texts(cells: pd.Series) -> np.ndarray:
    values = cells.to_numpy(object, na_value="")
    if pd.api.types.infer_dtype(values) == "string":
        return values
    return np.array([str(value).removesuffix(".0") for value in values], object)


def _clock_texts(cells: pd.Series) -> np.ndarray:
    if pd.api.types.is_timedelta64_dtype(cells):
        cells = (pd.Timestamp(0) + cells).dt.time
    if not _holds_numbers(cells):
        return _texts(cells)
    # As numbers, 000100 and 0930 have lost their zeros.
    numbers = to_numbers(cells, ".").values
    largest = np.nanmax(numbers)
    width = 2 if largest <= 24 else 4 if largest <= 2400 else 6
    codes, distinct = pd.factorize(numbers)
    return np.array([*(f"{number:0{width}.0f}" for number in distinct), ""], object)[codes]


def _from_numbers(numbers: np.ndarray, origin: Origin) -> Times:
    known = np.isfinite(numbers)
    given = numbers[known]
    values = np.full(len(numbers), _NOT_A_TIME).view("M8[ns]")
    if (calendar := _from_calendar_digits(given)) is not None:
        values[known] = calendar
        return Times(values)
    largest = np.abs(given).max()
    if _SPREADSHEET_DAYS[0] <= given.min() and largest <= _SPREADSHEET_DAYS[1]:
        values[known] = np.round((given - _SPREADSHEET_EPOCH) * 86_400).astype("M8[s]")
        return Times(values)
    if not could_be_numeric_time(largest) or largest < 1e8:
        raise origin.error(f"cannot tell what time {given[0]:.0f} is; pass date_format")

    # A file may change its unit part-way, which shows as a jump of a thousandfold or more.
    ordered = np.sort(given)
    changes_unit = ordered[0] > 1e8 and (ordered[1:] > 500 * ordered[:-1]).any()
    sizes = given if changes_unit else largest
    microseconds = given * np.select([sizes < 9e9, sizes < 9e12, sizes < 9e15], [1e6, 1e3, 1], 1e-3)
    values[known] = np.round(microseconds).astype(np.int64).view("M8[us]")
    return Times(values, offsets=np.zeros(len(values), "m8[ns]"))


def _from_calendar_digits(numbers: np.ndarray) -> np.ndarray | None:
    """Parses numbers as dates, or returns None.

    20190103 and 201901030930 look like epochs, but few epochs look like them.
    """
    digits = len(f"{np.median(numbers):.0f}")
    if digits not in range(6, 15, 2):
        return None
    years = numbers // 10 ** (digits - 4)
    if not 1800 <= np.median(years) < 2100:
        return None
    codes, distinct = pd.factorize(numbers.astype(np.int64))
    read = functools.partial(pd.to_datetime, distinct.astype(str), errors="coerce")
    parsed = read(format=_CALENDAR_FORMAT[: digits - 2])
    could_be_days = digits == 6 and (parsed.hasnans or len(parsed) <= 12)  # as 190103 could
    if parsed.isna().mean() > 0.5 or (could_be_days and not read(format="%y%m%d").hasnans):
        return None
    return _from_index(parsed).values[codes]


def _from_texts(cells: pd.Series, origin: Origin, dayfirst: bool | None) -> Times:
    rows, distinct = cells.factorize(use_na_sentinel=False)  # a long table repeats each time
    codes, dates, clock_texts = _split(_texts(pd.Series(distinct)))
    days, dayfirst = _from_dates(dates, origin, dayfirst)
    times = Times(
        days[codes[rows]],
        dayfirst=dayfirst,
        has_order=any(map(needs_order, dates[:: 1 + len(dates) // 100])),
    )
    return _add_clocks(times, clock_texts[rows], origin)


def _split(texts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each text's index among the distinct dates, those dates, and the rest of each."""
    usual = date_length(texts[len(texts) // 2])
    lengths = np.full(len(texts), usual)
    codes, heads = pd.factorize(np.array([text[:usual] for text in texts], object))
    # Most dates are as long as the middle one. Only the others need a look of their own.
    examples = texts[np.unique(codes, return_index=True)[1]]
    fits = np.array([usual and date_length(text) == usual for text in examples], bool)
    fits &= np.array([not head[-1:].isdigit() for head in heads], bool)
    odd = np.flatnonzero(~fits[codes])
    if not len(odd):
        return codes, heads, np.array([text[usual:] for text in texts], object)
    lengths[odd] = [date_length(text) for text in texts[odd]]
    pairs = list(zip(texts, lengths.tolist(), strict=True))
    codes, heads = pd.factorize(np.array([text[:length] for text, length in pairs], object))
    return codes, heads, np.array([text[length:] for text, length in pairs], object)


def _from_dates(
    dates: np.ndarray, origin: Origin, dayfirst: bool | None
) -> tuple[np.ndarray, bool | None]:
    day_first, month_first, year_first = np.array([*map(_midnights, dates)]).T.astype("M8[ns]")
    if dayfirst is not None:
        return (day_first if dayfirst else month_first), None
    failures = [np.isnat(days).sum() for days in (day_first, month_first, year_first)]
    best = day_first if failures[0] <= failures[1] else month_first
    # 24/01/31 is also a day-first date, but read so, the years would jump about.
    if failures[2] <= min(failures) and _span(year_first) < _span(best):
        raise origin.error(
            f"{dates[0].strip()} may start with its year; pass date_format, or dayfirst"
        )
    if failures[0] != failures[1]:
        return best, bool(failures[0] < failures[1])
    differing = np.flatnonzero(day_first.view(np.int64) != month_first.view(np.int64))
    if len(differing):
        if _begin_months(day_first) or _begin_months(month_first):
            return (day_first, True) if _begin_months(day_first) else (month_first, False)
        raise AmbiguousDates(
            f"{origin}: the dates, such as {dates[differing[0]].strip()}, could be day-first "
            "or month-first; pass dayfirst=True or dayfirst=False"
        )
    return best, None


def _begin_months(days: np.ndarray) -> bool:
    """Recognises monthly dates, which in the other order are a few days of each January."""
    known = pd.DatetimeIndex(days).dropna()
    return bool(known.is_month_start.all()) and known.year.nunique() > 1


def _span(days: np.ndarray) -> int:
    known = days[~np.isnat(days)].view(np.int64) // _DAY
    return int(np.ptp(known)) if len(known) else 0


def _add_clocks(days: Times, texts: np.ndarray, origin: Origin) -> Times:
    codes, distinct = pd.factorize(texts)
    clocks = [parse_clock(text) for text in distinct]
    of_day = np.array([clock.nanoseconds if clock else _NOT_A_TIME for clock in clocks])
    values = days.values + of_day.view("m8[ns]")[codes]
    given = [clock.offset if clock else None for clock in clocks]
    if all(offset is None for offset in given):
        return days._replace(values=values)
    offsets = np.array([_NOT_A_TIME if o is None else o for o in given]).view("m8[ns]")[codes]
    for row in np.flatnonzero(np.isnat(offsets) & ~np.isnat(values))[:1]:
        raise origin.error("this time has no offset from UTC, and others have", row)
    return days._replace(values=values - offsets, offsets=offsets)


@functools.lru_cache(2**16)  # the files of a folder have the same dates
def _midnights(date: str) -> tuple[int, ...]:
    days = (parse_date(date, order) for order in ("dmy", "mdy", "ymd"))
    return tuple(_NOT_A_TIME if day is None else day * _DAY for day in days)
