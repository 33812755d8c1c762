"""Parses lengths of time, and finds the periods in which times lie."""

import contextlib
import datetime
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

_MONTHS = re.compile(r"(?P<count>[1-9]\d*)?\s*(?:(?P<unit>[MQY])[SE]?|mo|months?)")
_MONTHS_IN = {None: 1, "M": 1, "Q": 3, "Y": 12}
_MONDAY = np.datetime64("1970-01-05", "ns")
_WEEK = pd.Timedelta(weeks=1)


class Period(NamedTuple):
    """Holds the length of a bar, which is fixed or is a number of calendar months."""

    length: pd.Timedelta  # for months, the least that it may be
    months: int = 0

    def bounds(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns when each time's period begins and ends. Weeks begin on Monday."""
        if self.months:
            months = times.astype("M8[M]")
            first = months - (months.view(np.int64) % self.months).astype("m8[M]")
            return first.astype("M8[ns]"), (first + np.timedelta64(self.months, "M")).astype(
                "M8[ns]"
            )
        anchor = np.datetime64(0, "ns") if self.length % _WEEK else _MONDAY
        starts = times - (times - anchor) % self.length.to_numpy()
        return starts, starts + self.length.to_numpy()


def to_period(value: object) -> Period:
    if isinstance(value, Period):
        return value
    if isinstance(value, str) and (match := _MONTHS.fullmatch(value.strip())):
        months = int(match["count"] or 1) * _MONTHS_IN[match["unit"]]
        return Period(pd.Timedelta(days=28 * months), months)
    if length := _to_length(value):
        return Period(length)
    raise ValueError('should be a length of time, such as "30s", "5min", "4h", "1D", "1W" or "1M"')


def to_lag(value: object) -> pd.Timedelta:
    lag = _to_length("0D" if str(value) == "0" else value)
    if lag is None or re.search(r"\d\s*[mM]S?$", str(value)):  # minutes, or months?
        raise ValueError('should be zero or more days, hours or minutes, such as "45D" or "30min"')
    return lag


def _to_length(value: object) -> pd.Timedelta | None:
    """Returns None for what has no unit or is negative."""
    if isinstance(value, str) and re.search("[a-zA-Z:]", value):
        value = re.sub(r"^(?=[a-z]+$)", "1", value.strip().lower())
        value = re.sub(r"(?<![a-z])[dw](?![a-z])", lambda unit: unit[0].upper(), value)
    elif not isinstance(value, datetime.timedelta | np.timedelta64):
        return None
    with contextlib.suppress(ValueError, OverflowError):
        if (length := pd.Timedelta(value)) >= pd.Timedelta(0):
            return length.as_unit("ns")
    return None
