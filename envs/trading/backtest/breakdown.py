"""Breaks a backtest's result down by instrument and by side and by time."""

import math
from typing import Any

import numpy as np
import pandas as pd

from envs.trading.data.columns import (
    CEILING,
    DIVIDEND,
    FLOOR,
    GROWTH,
    IS_LISTED,
    IS_SUSPECT,
    SPLIT,
)
from envs.trading.env.record import Record

_FEWEST_ROLLING_BARS = 10


def buy_and_hold(record: Record) -> np.ndarray:
    """Returns the equity from equal sums in the instruments listed at first, without costs."""
    closes = sound_closes(record)[:, record.bars[0, :, IS_LISTED] > 0]
    return (
        record.equity[0] * (closes / closes[0]).mean(axis=1)
        if closes.size
        else record.equity[0] + 0 * record.equity
    )


def sound_closes(record: Record) -> np.ndarray:
    """Returns closes without bad ticks, whose changes are a holder's returns."""
    bars = record.bars
    return record.closes.clip(bars[..., FLOOR], bars[..., CEILING]) * bars[..., GROWTH]


def weights(record: Record) -> pd.DataFrame:
    """Returns each position's share of equity at each close."""
    values, equity = record.column("position") * record.marks, record.equity[:, np.newaxis]
    shares = np.divide(values, equity, np.zeros_like(values), where=equity > 0)
    names = record.names if record.is_portfolio else ["weight"]
    return pd.DataFrame(shares, pd.Index(record.times, name="time"), names)


def profits_before_fees(record: Record, prices: np.ndarray) -> np.ndarray:
    """Returns what each instrument made in each of the [T - 1, K] bars, with its dividends.

    Positions are valued at the [T, K] `prices`.
    """
    column = record.column
    paid = sum(column(f"{kind}_size") * column(f"{kind}_price") for kind in ("order", "exit"))
    values = column("position") * prices
    return np.diff(values, axis=0) - np.asarray(paid)[1:] + _dividends(record)


def _dividends(record: Record) -> np.ndarray:
    bars = record.bars[1:]
    return record.column("position")[:-1] * bars[..., SPLIT] * bars[..., DIVIDEND]


def contributions(record: Record) -> pd.DataFrame:
    """Returns each instrument's profit after fees, with its dividends. Interest is left out."""
    fees = (record.column("order_fee") + record.column("exit_fee")).sum(axis=0)
    profit = profits_before_fees(record, record.marks).sum(axis=0) - fees
    dividends = _dividends(record).sum(axis=0)
    table: dict[str, Any] = {"profit": profit, "return": profit / record.equity[0]}
    table |= {
        "fees": fees,
        "dividends": dividends,
        "mean_weight": weights(record).mean().to_numpy(),
    }
    by_name = pd.DataFrame(table, pd.Index(record.names, name="instrument"))
    return by_name.sort_values("profit", ascending=False, kind="stable")


def positions_in_figures(record: Record) -> dict[str, Any]:
    """Returns the largest position, how long one is held, each side's profit, and turnover."""
    shares, equity = weights(record).abs().to_numpy(), record.equity
    bar, k = np.unravel_index(shares.argmax(), shares.shape)
    invested, traded = (shares.sum(axis=1) * equity).sum(), record.traded.sum()
    long, short = (_profit_of_side(record, side) / equity[0] for side in (1, -1))
    years = pd.DataFrame({"traded": record.traded, "equity": equity.clip(0)})[1:].groupby(
        pd.DatetimeIndex(record.times[1:]).year
    )
    turnover = (years["traded"].sum() / years["equity"].mean()).replace(np.inf, 0).fillna(0)
    return {
        "largest_position": float(shares[bar, k]),
        "largest_position_in": record.names[k],
        "holding_bars": float(2 * invested / traded) if traded else None,  # in, and out again
        "long_return": float(long),
        "short_return": float(short),
        "turnover_by_year": {str(year): own for year, own in turnover.items()},
    }


def _profit_of_side(record: Record, side: int) -> float:
    """Returns what long or short positions made, with their dividends and their share of fees."""
    after, bars = record.column("position"), record.bars

    def own(position: np.ndarray) -> np.ndarray:
        return side * (side * position).clip(0)

    profit = (own(after[-1]) * record.marks[-1]).sum()
    profit += (own(after[:-1]) * bars[1:, :, SPLIT] * bars[1:, :, DIVIDEND]).sum()
    for kind in ("exit", "order"):
        if (size := record.column(f"{kind}_size")).any():
            bought, after = own(after) - own(after - size), after - size
            share = np.divide(bought, size, np.zeros_like(size), where=size != 0)
            profit -= (bought * record.column(f"{kind}_price")).sum()
            profit -= (share * record.column(f"{kind}_fee")).sum()
    return float(profit)


def monthly_returns(equity: pd.Series) -> pd.DataFrame:
    """Returns a row for each year: its twelve months, and then the whole of it."""

    def returns_by(*keys: Any) -> pd.Series:
        ends = traded.groupby(list(keys)).last()
        return ends / ends.shift(fill_value=equity.iloc[0]) - 1

    traded = equity.iloc[1:]
    months = returns_by(traded.index.year, traded.index.month).unstack()
    return months.reindex(columns=range(1, 13)).assign(year=returns_by(traded.index.year))


def rolling_bars(record: Record) -> int:
    """Returns the length of the rolling Sharpe ratio: half a year, or a quarter of the bars."""
    half_a_year = (record.bars_per_year or math.inf) / 2
    return max(_FEWEST_ROLLING_BARS, round(min(half_a_year, len(record.times) / 4)))


def rolling_sharpe(record: Record) -> np.ndarray:
    """Returns a value for each bar, which is NaN at first and while the equity stands still."""
    recent = pd.Series(record.excess_returns).rolling(rolling_bars(record))
    ratios = recent.mean() / recent.std().where(recent.max() - recent.min() > 1e-15)
    return np.append(np.nan, ratios * math.sqrt(record.bars_per_year or 1))


def suspect_moves(record: Record) -> np.ndarray:
    """Says of each of the [T - 1, K] moves between bars whether either end is suspect."""
    is_suspect = record.bars[..., IS_SUSPECT] > 0
    return is_suspect[1:] | is_suspect[:-1]


def sound_returns(record: Record) -> np.ndarray:
    """Returns the excess returns without what was made or lost on suspect moves. Fees stay."""
    prices = record.closes.clip(record.bars[..., FLOOR], record.bars[..., CEILING])
    prices[-1] = record.marks[-1]  # as in the excess returns
    equity = record.equity + (record.column("position") * (prices - record.marks)).sum(axis=1)
    doubted = profits_before_fees(record, prices).sum(axis=1, where=suspect_moves(record))
    return record.excess_returns - doubted / equity[:-1]
