"""Stage 6: makes an instrument's bars of its rows, adjusted or resampled, with their events.

An account books a bar's events before its open. Prices from before an event within a bar are
therefore restated in the shares of its close, and less the dividends that were still to be paid.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from envs.tables.table import Origin, mostly
from envs.trading.prices.events import SPLIT_SIZE, Events, adjustment, are_stated, has_long_bars
from envs.trading.prices.instruments import Rows, are_ticks, is_running_product
from envs.trading.prices.notation.headings import (
    PRICE_ROLES,
    canonical,
    has_word,
    plain,
    role_of,
    volume_rank,
)
from envs.trading.prices.notation.periods import Period
from envs.trading.prices.options import Options

_RULES = {"open": "first", "high": "max", "low": "min", "close": "last", "spread": "first"}
_AMOUNTS = "dividend dividends div divs gains volume turnover trades transactions count qty"
_NOT_AMOUNTS = "yield ratio rate pct avg average ma sma ema bid ask"
_HOUR, _DAY = np.timedelta64(1, "h"), np.timedelta64(1, "D")
_RECENT_PERIODS = 9  # that show when a session usually ends


@dataclass(frozen=True, kw_only=True)
class Prices(Rows):
    """Holds one instrument's bars."""

    events: Events
    spread_unit: float | None
    is_last_whole: bool = True  # false if it was resampled from a period that had not ended


def to_bars(rows: Rows, events: Events, options: Options) -> Prices:
    rows = replace(rows, bars=_with_events_before_the_open(rows.bars, events))
    prices = Prices(**vars(rows), events=events, spread_unit=options.spread_unit)
    prices = _adjusted(prices, options) if options.adjust else prices
    return _resampled(prices, options.resample, options) if options.resample else prices


def _with_events_before_the_open(bars: pd.DataFrame, events: Events) -> pd.DataFrame:
    """Restates a source's bar that opens before its event, as a week with a split in it does."""
    if (events.growth == 1).all():
        return bars
    step = np.diff(np.log(events.growth), prepend=0)
    gap = np.log(bars["open"] / bars["close"].shift()).to_numpy()
    is_within = (np.abs(gap) < np.abs(gap + step)) & (
        has_long_bars(bars) | (np.abs(step) > SPLIT_SIZE)
    )
    is_within &= (bars["high"] > bars["low"]).to_numpy()
    ratio = np.exp(step * is_within)
    opens, closes = bars["open"] / ratio, bars["close"]
    high = np.maximum(bars["high"] / ratio.clip(min=1), np.maximum(opens, closes))
    low = np.minimum(bars["low"] / ratio.clip(max=1), np.minimum(opens, closes))
    return bars.assign(open=opens, high=high, low=low)


def _adjusted(prices: Prices, options: Options) -> Prices:
    """Scales the bars backwards from the last, or as the adjusted close does. No event is left."""
    bars, events, factor = prices.bars, prices.events, adjustment(prices)
    if not are_stated(prices, options):
        raise prices.origin.error('found no adjusted close; name it with columns={"adjusted": ...}')
    scale = events.growth * factor[-1] / events.growth[-1]
    scale = factor if np.allclose(scale, factor, rtol=0.01) else scale  # which keeps its rounding
    scaled = {role: bars[role] * scale for role in PRICE_ROLES}
    # An adjusted close that equals the close tells a second reading that no event is left.
    headings = [heading for heading in bars if role_of(heading) == "adjusted"]
    is_needed = options.event_columns(bars.columns) and not headings
    scaled |= dict.fromkeys(["adjusted"] if is_needed else headings, scaled["close"])
    bars = bars.assign(**scaled, volume=bars["volume"] / scale)
    return replace(prices, bars=bars, events=Events.none(len(bars)))


def _resampled(prices: Prices, period: Period, options: Options) -> Prices:
    """Returns a bar for each period of the local clock that has a row, stamped with its start."""
    rows, local = prices.bars, prices.local_times.to_numpy("M8[ns]")
    offsets = local - rows.index.to_numpy()
    starts, ends = period.bounds(local)
    begun, size = _spans(local)
    for row in np.flatnonzero((begun + size > ends) & (not are_ticks(rows)))[:1]:
        raise Origin(prices.origin.part).error(  # its close would be seen too early
            f"resample: the bar at {pd.Timestamp(begun[row])} lasts {pd.Timedelta(size)}, so it "
            f"runs past the end of its new bar at {pd.Timestamp(ends[row])}. Choose a period that "
            "holds whole bars"
        )
    is_whole = begun[-1] + size >= ends[-1] or _has_session_ended(
        np.sort(begun), starts[-1], ends[-1]
    )
    # When clocks go back, an hour's bars come twice, while a longer bar lasts an hour more.
    if period.length > _HOUR:
        starts = keys = np.maximum.accumulate(starts)
    else:
        keys = starts - offsets
    is_first = np.append(True, keys[1:] != keys[:-1])
    groups, lasts = is_first.cumsum() - 1, np.flatnonzero(np.roll(is_first, -1))

    rows, events = _in_closing_shares(rows, prices.events, groups, lasts)
    roles = {heading: role for role, heading in options.event_columns(rows.columns).items()}
    bars = pd.DataFrame(
        {key: _combine(key, roles.get(key), own, groups) for key, own in rows.items()}
    )
    bars.index = pd.DatetimeIndex((starts - offsets)[is_first], name="time")
    zoned_times = None if prices.zoned_times is None else pd.DatetimeIndex(starts[is_first])
    return replace(
        prices, bars=bars, zoned_times=zoned_times, events=events, is_last_whole=bool(is_whole)
    )


def _in_closing_shares(
    rows: pd.DataFrame, events: Events, groups: np.ndarray, lasts: np.ndarray
) -> tuple[pd.DataFrame, Events]:
    """Returns the rows restated for the later events of their groups, and each group's events."""
    shares = events.split.cumprod()  # of a holding that was one share at the first row
    cash = np.cumsum(events.dividend * shares)
    closing_shares, closing_cash = shares[lasts], cash[lasts]
    ratio = shares / closing_shares[groups]
    due = (closing_cash[groups] - cash) / closing_shares[groups]
    restated = {role: rows[role] * ratio - due for role in PRICE_ROLES}
    dividend = np.diff(closing_cash, prepend=0) / closing_shares
    split = np.multiply.reduceat(events.split, np.append(0, lasts[:-1] + 1))
    return rows.assign(**restated, volume=rows["volume"] / ratio), Events(
        dividend, split, events.growth[lasts]
    )


def _combine(heading: str, role: str | None, column: pd.Series, groups: np.ndarray) -> pd.Series:
    grouped = column.groupby(groups)
    if rule := _RULES.get(canonical(heading).removeprefix("bid").removeprefix("ask")):
        return grouped.agg(rule)
    if role == "split" or (
        has_word(heading, "split splits") and not has_word(heading, "adj adjusted close")
    ):
        if is_running_product(column):
            return grouped.last()
        ratios = column.replace(0, np.nan)  # some vendors write 0 for no split
        return ratios.groupby(groups).prod(min_count=1).fillna(grouped.last())
    is_amount = has_word(heading, _AMOUNTS) or plain(heading) in ("amount", "up", "down")
    is_amount |= volume_rank(heading) is not None and not has_word(heading, "vol")  # volatility?
    is_amount &= not has_word(heading, _NOT_AMOUNTS)
    return grouped.sum(min_count=1) if is_amount or role else grouped.last()


def _spans(times: np.ndarray) -> tuple[np.ndarray, np.timedelta64]:
    """Returns when each row's bar begins, and how long it lasts."""
    gaps = np.diff(np.unique(times))
    if not len(gaps):
        return times, np.timedelta64(0, "ns")
    if gaps.min() >= _DAY - _HOUR:  # the time of day of such a bar is not its start
        days = times.astype("M8[D]")
        return days.astype("M8[ns]"), np.diff(np.unique(days)).min(initial=np.ptp(days) + _DAY)
    return times, np.timedelta64(np.gcd.reduce(gaps.view(np.int64)), "ns")


def _has_session_ended(times: np.ndarray, start: np.datetime64, end: np.datetime64) -> bool:
    """Returns whether the rest of the last period was empty in earlier weeks, or else days."""
    for step in (7 * _DAY, _DAY):
        back = step * np.arange(1, _RECENT_PERIODS + 1)
        first, stop = np.searchsorted(times, start - back), np.searchsorted(times, end - back)
        now = np.searchsorted(times, times[-1] - back, side="right")
        is_alike = (now > first) & (end - back <= times[-1])  # it traded up to the same moment
        if is_alike.any():
            return mostly((stop == now)[is_alike])
    return False
