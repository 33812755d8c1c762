"""Makes bars of ticks, trades or shorter bars. A bar is stamped with the start of its period."""

import numpy as np
import pandas as pd

from envs.tables.table import Origin
from envs.trading.prices.bars import Prices
from envs.trading.prices.periods import Period
from envs.trading.prices.vocabulary import has_word, plain, volume_rank

_RULES = {"open": "first", "high": "max", "low": "min", "close": "last", "spread": "first"}
_AMOUNTS = "dividend dividends div divs gains volume turnover trades transactions count qty"
_NOT_AMOUNTS = "yield ratio rate pct avg average ma sma ema bid ask"
_HOUR, _DAY = np.timedelta64(1, "h"), np.timedelta64(1, "D")


def are_ticks(bars: pd.DataFrame) -> bool:
    """Returns whether each row has only one price."""
    return bars["high"].equals(bars["low"])


def resample_prices(prices: Prices, period: Period, name: str) -> Prices:
    """Returns a bar for each period of the local clock that has a row."""
    rows, zoned_times, adjusted = prices
    local = (rows.index if zoned_times is None else zoned_times).to_numpy("M8[ns]")
    offsets = local - rows.index.to_numpy()
    starts, ends = period.bounds(local)
    if not are_ticks(rows):
        _check_bars_fit(local, ends, Origin(name))
    # When clocks go back, an hour's bars come twice, while a longer bar lasts an hour more.
    if period.length > _HOUR:
        starts = keys = np.maximum.accumulate(starts)
    else:
        keys = starts - offsets
    is_first = np.append(True, keys[1:] != keys[:-1])
    groups = is_first.cumsum()

    bars = pd.DataFrame({key: _combine(key, column, groups) for key, column in rows.items()})
    bars.index = pd.DatetimeIndex((starts - offsets)[is_first], name="time")
    return Prices(
        bars,
        None if zoned_times is None else pd.DatetimeIndex(starts[is_first]),
        None if adjusted is None else adjusted[np.roll(is_first, -1)],
    )


def _combine(heading: str, column: pd.Series, groups: np.ndarray) -> pd.Series:
    grouped = column.groupby(groups)
    if heading in _RULES:
        return grouped.agg(_RULES[heading])
    if has_word(heading, "split splits") and not has_word(heading, "adj adjusted close"):
        ratios = column.replace(0, np.nan)  # some vendors write 0 for no split
        return ratios.groupby(groups).prod(min_count=1).fillna(grouped.last())
    is_amount = has_word(heading, _AMOUNTS) or plain(heading) in ("amount", "exdividend")
    is_amount |= volume_rank(heading) is not None and not has_word(heading, "vol")  # volatility?
    return (
        grouped.sum(min_count=1)
        if is_amount and not has_word(heading, _NOT_AMOUNTS)
        else grouped.last()
    )


def _check_bars_fit(times: np.ndarray, ends: np.ndarray, origin: Origin) -> None:
    """Refuses a bar that outlasts its period, since its close would then be seen too early."""
    gaps = np.diff(np.unique(times))
    if not len(gaps):
        return
    if gaps.min() >= _DAY - _HOUR:  # the time of day of such a bar is not its start
        times = times.astype("M8[D]")
        size = np.diff(times).min()
    else:
        size = np.timedelta64(np.gcd.reduce(gaps.view(np.int64)), "ns")
    for row in np.flatnonzero(times + size > ends)[:1]:
        raise origin.error(
            f"resample: the bar at {pd.Timestamp(times[row])} lasts {pd.Timedelta(size)}, so it "
            f"runs past the end of its new bar at {pd.Timestamp(ends[row])}. Choose a period that "
            "holds whole bars"
        )
