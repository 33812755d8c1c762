"""Lays a user's own portfolio weights on the bars, and checks them for looking ahead."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from envs.trading.data.bar_sizes import bar_size, has_daily_bars
from envs.trading.data.columns import PRICES
from envs.trading.data.doubts import Doubt
from envs.trading.data.features import checked_values
from envs.trading.data.look_ahead import find_doubts
from envs.trading.data.market import Market
from envs.trading.data.sources import LONE
from envs.trading.prices.joins import read_numbers
from envs.trading.settings import Settings

_MOST_NAMED = 10
_MOST_ROWS_AHEAD = 3  # such as that of an unfinished month
_DAY = np.timedelta64(1, "D")


class OwnWeights(NamedTuple):
    """Holds a strategy's decisions."""

    values: np.ndarray  # [N, K] shares of equity, or a row of NaN where it gives no order
    doubts: list[Doubt]

    @property
    def bars(self) -> np.ndarray:
        """The bars after which it decides."""
        return np.flatnonzero(~np.isnan(self.values[:, 0]))


def own_weights(name: str, source: Any, market: Market, settings: Settings) -> OwnWeights:
    """Returns the weights of a frame, a file or a function of `all_bars`.

    Raises:
        ValueError: they do not fit the bars, or must have come from later ones.
    """
    names = list(market.instruments)
    try:
        if callable(source):
            checked_values(name, _on_its_bars(source, names), bars := all_bars(market))
            _check_follows_its_argument(source, bars, names)
            table, clock = _table_of(source, bars, names), bars.index.to_numpy()
        else:
            table = _by_period_ends(source)
            table = pd.DataFrame(table) if _is_by_time(table) else read_numbers(source)
            _check_month_labels(table.index, clock := _clock(table, market))
        values = _aligned(table, names, clock, moves_back=True)
        _warn_of_empty_rows(table)
        if np.isnan(values).all():
            span = " to ".join(f"{pd.Timestamp(market.times[end]):%F}" for end in (0, -1))
            raise ValueError(f"there are no weights within the bars, from {span}")
        standing = pd.DataFrame(values).ffill().to_numpy()
        tables = {}
        for k, (key, own) in enumerate(market.instruments.items()):
            table = pd.DataFrame({name: standing[own.is_open, k]}, own.rows[own.is_open])
            tables[key] = table.reindex(range(len(own.frame)))
        return OwnWeights(values, find_doubts(tables, market, settings))
    except ValueError as error:
        raise ValueError(str(error).replace(f"feature {name}", f"the strategy {name}")) from error


def all_bars(market: Market) -> pd.DataFrame:
    """Returns the adjusted bars. A portfolio's columns have two levels: field and instrument."""
    if LONE in market.instruments:
        return market.instruments[LONE].adjusted.set_axis(market.times)
    frames = {}
    for name, own in market.instruments.items():
        listed = slice(own.listed.start, own.listed.stop)
        frames[name] = own.adjusted.iloc[own.rows[listed]].set_axis(market.times[listed])
    panel = pd.concat(frames, axis=1, sort=True).swaplevel(axis=1).reindex(market.times)
    return panel[list(dict.fromkeys(panel.columns.get_level_values(0)))].copy()


def _is_by_time(source: Any) -> bool:
    is_pandas = isinstance(source, pd.DataFrame | pd.Series)
    if not (is_pandas and isinstance(source.index, pd.DatetimeIndex)):
        return False
    return all(map(pd.api.types.is_numeric_dtype, pd.DataFrame(source).dtypes))


def _by_period_ends(source: Any) -> Any:
    if isinstance(source, pd.DataFrame | pd.Series) and isinstance(source.index, pd.PeriodIndex):
        return source.set_axis(source.index.to_timestamp(how="end").normalize())
    return source


def _table_of(function: Callable[..., Any], bars: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    table = _by_period_ends(function(bars))
    if isinstance(table, np.ndarray):
        table = pd.DataFrame(table, bars.index, names)
    if not _is_by_time(table):
        raise ValueError("it should return a frame of numbers, by time and instrument")
    return pd.DataFrame(table)


def _check_follows_its_argument(
    function: Callable[..., Any], bars: pd.DataFrame, names: list[str]
) -> None:
    """Refuses a function of other data, which would pass every check for look-ahead."""
    half = bars.iloc[: len(bars) // 2 + 1]
    try:
        times = _table_of(function, half, names).index.tz_localize(None)
    except Exception:
        return  # it needs more history than this
    if (times > half.index[-1] + _DAY).sum() > _MOST_ROWS_AHEAD:
        raise ValueError(
            "it returns rows long after the bars that it was given. Compute them from its argument"
        )


def _on_its_bars(function: Callable[..., Any], names: list[str]) -> Callable[..., np.ndarray]:
    # No row moves back, since bars that are cut short cannot show that a holiday follows.
    return lambda bars: _aligned(
        _table_of(function, bars, names), names, bars.index.to_numpy(), moves_back=False
    )


def _check_month_labels(index: pd.DatetimeIndex, clock: np.ndarray) -> None:
    """Refuses dates such as 2019-01, which may stand for all that was known by the month's end."""
    are_firsts = len(index) > 2 and _are_dates(index) and (index.day == 1).all()
    if are_firsts and not (pd.DatetimeIndex(clock).day == 1).all():
        raise ValueError(
            "every row of the weights is dated on a month's first day, and may hold what was known "
            "only at its end. Date each row by the last day that it used"
        )


def _warn_of_empty_rows(table: pd.DataFrame) -> None:
    """Warns of a few empty rows, which 0/0 leaves. Many are the usual way to hold."""
    is_empty = table.isna().all(axis=1).sort_index()
    is_empty = is_empty[~is_empty.cummin() & ~is_empty[::-1].cummin()[::-1]]
    if 0 < is_empty.mean() < 0.5:
        warnings.warn(
            f"The positions are held through {is_empty.sum():,} empty rows of the weights. To hold "
            "nothing there, fill them with 0",
            stacklevel=1,
        )


def _clock(table: pd.DataFrame | pd.Series, market: Market) -> np.ndarray:
    """Returns the bars' times as the table would write them."""
    times = market.times
    is_zoned = any(own.zoned_times is not None for own in market.instruments.values())
    if has_daily_bars(times) or _are_dates(table.index):
        return np.maximum.accumulate(market.local_times.to_numpy())
    if is_zoned != (table.index.tz is not None):
        raise ValueError(
            "give the times of the weights and of the bars both with a zone, or neither"
        )
    return times


def _are_dates(index: pd.DatetimeIndex) -> bool:
    return bool(index.tz_localize(None).is_normalized)


def _aligned(
    table: pd.DataFrame, names: Sequence[str], clock: np.ndarray, *, moves_back: bool
) -> np.ndarray:
    """Puts each row at the bar after which it can first be traded. A missing weight is 0."""
    table = _in_order(table, names).dropna(how="all").sort_index(kind="stable").astype(float)
    if (repeated := table.index[table.index.duplicated()]).size:
        raise ValueError(f"the weights have several rows for {repeated[0]}")
    if np.isinf(table.to_numpy()).any():
        raise ValueError(f"a weight is infinite, at {table.index[np.isinf(table).any(axis=1)][0]}")
    is_daily, are_dates = has_daily_bars(clock), _are_dates(table.index)
    is_utc = table.index.tz is not None and not (is_daily or are_dates)
    times = (table.index.tz_convert(None) if is_utc else table.index.tz_localize(None)).to_numpy()
    if are_dates:  # which may have used all of that day's bars
        days = clock.astype("M8[D]")
        dates, before = times.astype("M8[D]"), days.searchsorted(times + _DAY) - 1
        rows = np.maximum(days.searchsorted(times), before)
        if moves_back:  # from a weekend or a holiday, as the next bar opens only after it
            is_weekend = np.busday_count(days[before] + _DAY, dates + _DAY) == 0
            is_holiday = (bar_size(clock) < 2 * _DAY) & (dates < days[-1])
            is_weekend &= np.is_busday(days).all()
            rows = np.where((before >= 0) & (is_weekend | is_holiday), before, rows)
    else:
        rows = clock.searchsorted(times)
    is_kept = (rows < len(clock)) & np.append(np.diff(rows) > 0, True)[: len(rows)]
    is_kept &= times > clock[0] - max([_DAY, *np.diff(clock[:10])])
    values = np.full((len(clock), len(names)), np.nan)
    values[rows[is_kept]] = table.fillna(0).to_numpy()[is_kept]
    return values


def _in_order(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Returns a column for each instrument."""
    if LONE in names:
        if table.shape[1] != 1:
            raise ValueError(f"the data has one instrument, and the weights {table.shape[1]}")
        return table
    if table.columns.nlevels > 1 and set(PRICES) <= set(table.columns.get_level_values(0)):
        raise ValueError('it has a column for each field. Compute it from one, as bars["close"]')
    known = {name.casefold(): name for name in names} | {name: name for name in names}
    given = [str(column).strip() for column in table]
    found = [known.get(name, known.get(name.casefold())) for name in given]
    if unknown := [name for name, match in zip(given, found, strict=True) if match is None]:
        raise ValueError(
            f"the weights name {', '.join(unknown[:_MOST_NAMED])}, which the data lacks"
        )
    if len(set(found)) < len(found):
        raise ValueError("the weights name an instrument twice")
    return table.set_axis(found, axis=1).reindex(columns=names)
