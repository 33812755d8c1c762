"""Parses one date, or one time of day."""

import datetime
import functools
import re
import unicodedata
from typing import NamedTuple

_MONTH_PREFIXES = [
    "jan ene gen sty янв oca",
    "feb fev lut фев sub",
    "mar mrz maa mrt мар",
    "apr abr avr kwi апр nis",
    "may mai mag mei maj мая маи",
    "jun juin giu cze июн haz",
    "jul juil lug lip июл tem",
    "aug ago aou sie авг agu",
    "sep set wrz сен eyl",
    "oct okt out ott paz окт eki",
    "nov lis ноя kas",
    "dec dez dic gru дек ara",
]
_MONTHS = {p: month for month, names in enumerate(_MONTH_PREFIXES, 1) for p in names.split()}
# Abbreviations with one meaning. CST and IST have several.
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE_HOURS |= {"JST": 9}

_NAME = r"[^\W\d_]{3,}\.?"
_DATE = re.compile(
    rf"""\s*(?:{_NAME},?\s+(?=\d+\W+\w+\W+\d|{_NAME}\s))?  # a weekday
    (?: (?P<year>\d{{4}})[-/.年년]\s?(?P<month>\d\d?|{_NAME})
        (?:[-/.月월]\s?(?P<day>\d\d?)[日일]?|(?=\s*$))
      | (?P<period>\d{{4}}[-:\s]?(?:Q[1-4]|M\d\d?)|Q[1-4][-/\s]\d{{4}})
      | (?P<compact>(?:1[89]|2[01])\d{{6}})
      | (?P<first>\d\d?)(?P<mark>[-/.])\s?(?P<second>\d\d?)(?P=mark)\s?(?P<last>\d{{4}}|\d\d)
      | (?P<day2>\d\d?)\.?[-/\s]?(?P<month2>{_NAME})[-/\s,]*(?P<year2>\d{{4}}|\d\d)
      | (?P<month3>{_NAME})[-/\s](?P<day3>\d\d?)(?:st|nd|rd|th)?[-/\s,]+(?P<year3>\d{{4}}|\d\d)
    )(?:[\s,T_-]+|\s*$|(?<=\d{{8}})(?=\d\d)|(?=[+Z]))""",
    re.VERBOSE,
)
_CLOCK = re.compile(
    r"""\s*+(?:(?P<hour>\d\d?)
        (?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)
            (?:(?:[.,:\s]|(?<=\d{6})(?=\d{3}\b))(?P<fraction>\d+))?)?)?
        [-\s]?(?:(?P<half>[AaPp])\.?[Mm]\.?)?)??
    \s*+(?P<zone>[A-Z]{1,4})?\s*+(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?\s*""",
    re.VERBOSE,
)
_EPOCH = datetime.date(1970, 1, 1).toordinal()
SECOND = 10**9


class Clock(NamedTuple):
    """Holds a time of day."""

    nanoseconds: int  # since midnight, as written
    offset: int | None  # from UTC, in nanoseconds


@functools.lru_cache(2**16)  # the files of a folder have the same dates
def date_length(text: str) -> int:
    """Returns how much of `text` is a date and the separator after it. 0 if it starts with none."""
    match = _DATE.match(text)
    return match.end() if match else 0


@functools.lru_cache(2**14)
def is_timestamp(text: str) -> bool:
    if "\t" in text:  # two cells of a line that was split at the wrong mark
        return False
    length = date_length(text)
    readings = (parse_date(text[:length], order) for order in ("dmy", "mdy", "ymd"))
    return any(day is not None for day in readings) and _CLOCK.fullmatch(text, length) is not None


def is_clock(text: str) -> bool:
    """Recognises a time of day, but not a bare number, which may be a price."""
    return re.search(r":|[AaPp][Mm]", text) is not None and parse_clock(text) is not None


def needs_order(date: str) -> bool:
    """Recognises a date such as 01/02/2024, whose form does not tell its day from its month."""
    match = _DATE.fullmatch(date)
    return match is not None and match["mark"] is not None


def parse_date(text: str, order: str) -> int | None:
    """Returns days since 1970. `order` ("dmy", "mdy" or "ymd") settles dates such as 01/02/03."""
    match = _DATE.fullmatch(text)
    if match is None:
        return None
    if digits := match["compact"]:
        year, month, day = digits[:4], digits[4:6], digits[6:]
    elif period := match["period"]:
        number, year = sorted(re.findall(r"\d+", period), key=len)
        month, day = str(3 * int(number) - 2) if "Q" in period else number, "1"
    elif match["mark"]:
        fields = dict(zip(order, match.group("first", "second", "last"), strict=True))
        year, month, day = fields["y"], fields["m"], fields["d"]
    else:
        year, month, day = (
            match[field] or match[f"{field}2"] or match[f"{field}3"] or "1"
            for field in ("year", "month", "day")
        )
    try:
        date = datetime.date(_full_year(year), _month_number(month), int(day))
    except ValueError:
        return None
    return date.toordinal() - _EPOCH if 1700 < date.year < 2200 else None


@functools.lru_cache(2**10)
def parse_clock(text: str) -> Clock | None:
    """Parses a time of day, or returns None. Empty text is midnight."""
    match = _CLOCK.fullmatch(unicodedata.normalize("NFKC", text))
    if match is None or (match["zone"] and match["zone"] not in _ZONE_HOURS):
        return None
    hour, minute, second = (int(match[field] or 0) for field in ("hour", "minute", "second"))
    if minute > 59 or second > 59 or hour > (12 if match["half"] else 24):
        return None
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] in "Pp" else 0)
    offset = _ZONE_HOURS.get(match["zone"], 0) * 60
    if match["sign"]:
        offset += int(match["sign"] + "1") * (int(match["hours"]) * 60 + int(match["minutes"] or 0))
    seconds = (hour * 60 + minute) * 60 + second
    fraction = int((match["fraction"] or "").ljust(9, "0")[:9])
    has_offset = match["zone"] or match["sign"]
    return Clock(seconds * SECOND + fraction, offset * 60 * SECOND if has_offset else None)


def _full_year(year: str) -> int:
    """Reads two digits as POSIX does: 69 is 1969, and 68 is 2068."""
    if len(year) != 2:
        return int(year)
    return int(year) + (1900 if int(year) >= 69 else 2000)


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month)
    letters = unicodedata.normalize("NFKD", month.casefold())
    name = "".join(letter for letter in letters if letter.isalpha())
    return _MONTHS.get(name[:4]) or _MONTHS.get(name[:3], 0)
