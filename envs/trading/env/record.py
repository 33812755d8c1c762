"""Records one episode, bar by bar: its fills, trades and figures."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from envs.trading.broker.books import FILL_COLUMNS, HISTORY_COLUMNS, Rules
from envs.trading.data.columns import CEILING, FLOOR, SPLIT, YEARS
from envs.trading.data.sources import LONE
from envs.trading.env import performance
from envs.trading.env.trades import match_trades

_TRADE_COLUMNS = ["opened", "closed", "side", "profit", "fees", "size", "entry_price", "exit_price"]
_SIZES = ("position", "order_size", "exit_size")


@dataclass(frozen=True)
class Record:
    """Holds the history of an episode of T bars and K instruments."""

    names: list[str]  # [K] of the instruments
    times: np.ndarray  # [T]
    bars: np.ndarray  # [T, K, NUM_COLUMNS]
    rows: np.ndarray  # [T, K, HISTORY_COLUMNS]
    all_rules: np.recarray  # [K]
    bars_per_year: float | None  # None if the data is too short to tell

    @property
    def is_portfolio(self) -> bool:
        return self.names != [LONE]

    @property
    def rules(self) -> Rules:
        """Returns the account's rules, with the costs of its first instrument."""
        return self.all_rules[0]

    @property
    def equity(self) -> np.ndarray:
        return self.rows[:, 0, 0]

    @cached_property
    def excess_returns(self) -> np.ndarray:
        """Returns each bar's return, less the interest that cash would have earned.

        A loss at a suspect close counts only once it is taken, or at the end. A fall of 20% and its
        recovery of 25% would otherwise raise the mean.
        """
        doubted = (self.column("position") * (self._sound_closes - self.marks)).sum(axis=1)
        doubted[-1] = 0
        return (
            performance.bar_returns(self.equity + doubted)
            - self.rules.cash_rate * self.bars[1:, 0, YEARS]
        )

    @cached_property
    def traded(self) -> np.ndarray:
        """Returns the value of each bar's fills."""
        each = (self.column(f"{k}_size") * self.column(f"{k}_price") for k in ("order", "exit"))
        return np.add(*(np.abs(values).sum(axis=1) for values in each))

    @property
    def mean_fee_rate(self) -> float:
        """Returns what was paid for each unit of value traded, fixed fees apart."""
        rules, (_, k, size, price, fee) = self.all_rules, self._fills
        varies = np.ptp(rules.fee_rate) or rules.impact.any() or rules.pays_quoted_spread.any()
        if not (varies and len(fee)):
            return float(rules.fee_rate[0])
        return float((fee - rules.fixed_fee[k]).clip(0).sum() / np.abs(size * price).sum())

    @property
    def is_ruined(self) -> bool:
        return performance.is_ruined(performance.bar_returns(self.equity))

    @property
    def closes(self) -> np.ndarray:
        return self.bars[..., 3]

    @cached_property
    def marks(self) -> np.ndarray:
        """Returns the closes, or a sound price where a suspect one would favour the position."""
        is_long, closes, sound = self.column("position") > 0, self.closes, self._sound_closes
        return np.where(is_long == (sound < closes), sound, closes)

    def column(self, name: str) -> np.ndarray:
        """Returns one column of the history, as [T, K]. Sizes are in units, not contracts."""
        return self.closes if name == "close" else self.rows[..., HISTORY_COLUMNS.index(name)]

    def table(self, *columns: str) -> pd.DataFrame:
        """Returns the equity and `columns` by time. A portfolio's have each instrument's name."""
        multipliers = self.all_rules.multiplier
        arrays = {c: self.column(c) / (multipliers if c in _SIZES else 1) for c in columns}
        values = {
            f"{column} {name}" if name else column: arrays[column][:, k]
            for k, name in enumerate(self.names)
            for column in columns
        }
        return pd.DataFrame({"equity": self.equity} | values, pd.Index(self.times, name="time"))

    @cached_property
    def history(self) -> pd.DataFrame:
        return self.table("position", *FILL_COLUMNS, "close")

    def fills(self) -> pd.DataFrame:
        bar, k, size, price, fee = self._fills
        columns = {"size": size / self.all_rules.multiplier[k], "price": price, "fee": fee}
        return self._named(pd.DataFrame(columns, pd.Index(self.times[bar], name="time")), k)

    def trades(self) -> pd.DataFrame:
        """Returns the trades, each from flat to flat or to a reversal.

        `profit` is after fees and before interest and dividends. Sizes and prices are in the shares
        of the trade's first bar, whatever splits follow.
        """
        return self._trades.copy()

    def main_figures(self) -> dict[str, Any]:
        """Returns those by which strategies are compared."""
        returns, per_year = self.excess_returns, self.bars_per_year
        return {
            "total_return": float(self.equity[-1] / self.equity[0] - 1),
            "annual_return": performance.annual_return(self.equity, per_year),
            "sharpe": performance.sharpe_ratio(returns, per_year),
            "volatility": performance.volatility(returns, per_year),
            "max_drawdown": float(performance.drawdowns(self.equity).max()),
            "turnover": float(self.traded.sum() / self.equity.clip(0).mean()),
        }

    def summary(self) -> dict[str, Any]:
        """Returns plain numbers, with None for what is undefined."""
        is_closed = self._trades["closed"].notna()
        profits = self._trades["profit"][is_closed].to_numpy()
        peak, end = performance.longest_drawdown(self.equity)
        holds = (self.column("position") != 0) | (self.column("exit_size") != 0)
        return self.main_figures() | {
            "ruined": self.is_ruined,
            "sortino": performance.sortino_ratio(self.excess_returns, self.bars_per_year),
            "drawdown_bars": end - peak,
            "drawdown_days": float((self.times[end] - self.times[peak]) / np.timedelta64(1, "D")),
            "exposure": float(holds.any(axis=1).sum() / max(1, len(self.times) - 1)),
            "fees": float(self._fills[-1].sum()),
            "win_rate": float((profits > 0).mean()) if len(profits) else None,
            "profit_factor": performance.profit_factor(profits),
            "closed_trades": len(profits),
            "open_trades": len(self._trades) - len(profits),
            "open_profit": float(self._trades["profit"][~is_closed].sum()),
        }

    @property
    def _sound_closes(self) -> np.ndarray:
        return self.closes.clip(self.bars[..., FLOOR], self.bars[..., CEILING])

    @cached_property
    def _fills(self) -> tuple[np.ndarray, ...]:
        """Returns each one's bar, instrument, size, price and fee.

        A bar's orders come before its exits.
        """
        sizes, prices, fees = (
            np.stack([self.column(f"order_{part}"), self.column(f"exit_{part}")], axis=1)
            for part in ("size", "price", "fee")
        )
        bar, _, k = where = np.nonzero(sizes)
        return bar, k, sizes[where], prices[where], fees[where]

    @cached_property
    def _trades(self) -> pd.DataFrame:
        bars, ks, sizes, prices, fees = self._fills
        shares = self.bars[..., SPLIT].cumprod(axis=0)  # trades are matched as if nothing had split
        fills = bars, ks, sizes / shares[bars, ks], prices * shares[bars, ks], fees
        trades = match_trades(len(self.names), *fills)
        k, closed, direction = trades["k"], trades["closed"], trades["direction"]
        unsold = np.where(closed < 0, trades["held"], 0) * self.marks[-1, k] * shares[-1, k]
        at_opening = shares[trades["opened"], k]
        entered, exited = trades["entered"], trades["entered"] - np.abs(trades["held"])
        columns = [
            self.times[trades["opened"]],
            np.where(closed < 0, np.datetime64("NaT", "ns"), self.times[closed]),
            np.where(direction > 0, "long", "short"),
            direction * (trades["exit_value"] - trades["entry_value"]) + unsold - trades["fees"],
            trades["fees"],
            entered * at_opening / self.all_rules.multiplier[k],
            trades["entry_value"] / entered / at_opening,
            trades["exit_value"] / np.where(closed < 0, np.nan, exited) / at_opening,
        ]
        return self._named(pd.DataFrame(dict(zip(_TRADE_COLUMNS, columns, strict=True))), k)

    def _named(self, table: pd.DataFrame, k: np.ndarray) -> pd.DataFrame:
        if self.is_portfolio:
            table.insert(0, "instrument", np.array(self.names)[k])
        return table
