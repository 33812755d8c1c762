"""One episode, bar by bar: its fills, trades and figures."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from envs.trading.account import Rules
from envs.trading.market import YEAR

# What an engine writes for each bar. A bar can have an order at its open, and then a stop-out.
HISTORY_COLUMNS = ("equity", "position", "order_size", "order_price", "exit_size", "exit_price")


@dataclass(frozen=True)
class Record:
    history: pd.DataFrame  # by time: HISTORY_COLUMNS and the close
    rules: Rules
    bars_per_year: float

    def fills(self) -> pd.DataFrame:
        pairs = self.history[list(HISTORY_COLUMNS[2:])].to_numpy().reshape(-1, 2)
        fills = pd.DataFrame(pairs, self.history.index.repeat(2), ["size", "price"])
        fills = fills[fills["size"] != 0]
        fee = fills["size"].abs() * fills["price"] * self.rules.fee_rate + self.rules.fixed_fee
        return fills.assign(fee=fee)

    def trades(self) -> pd.DataFrame:
        """From flat to flat, or to a reversal. `profit` is after fees and before interest."""
        trades: list[dict[str, Any]] = []
        held = 0.0
        for time, size, price, fee in self.fills().itertuples():
            closing = -held if held * (held + size) < 0 else size if held * size < 0 else 0.0
            for part in filter(None, (closing, size - closing)):
                if not held:
                    trades.append({"opened": time, "closed": pd.NaT, "profit": 0.0, "fees": 0.0})
                    trades[-1]["side"] = "long" if part > 0 else "short"
                trades[-1]["fees"] += fee * part / size
                trades[-1]["profit"] -= part * price + fee * part / size
                held += part
                if abs(held) < 1e-9 * abs(part):
                    held, trades[-1]["closed"] = 0.0, time
        if held:
            trades[-1]["profit"] += held * self.history["close"].iloc[-1]
        return pd.DataFrame(trades, columns=["opened", "closed", "side", "profit", "fees"])

    def summary(self) -> dict[str, Any]:
        """Plain numbers, with None for what is undefined."""
        equity, trades = self.history["equity"].to_numpy(), self.trades()
        return {
            "total_return": float(equity[-1] / equity[0] - 1),
            "max_drawdown": max_drawdown(equity),
            "sharpe": sharpe_ratio(equity[1:] / equity[:-1] - 1, self.bars_per_year),
            "fees": float(trades["fees"].sum()),
            "closed_trades": int(trades["closed"].notna().sum()),
            "open_trades": int(trades["closed"].isna().sum()),
        }


def max_drawdown(equity: np.ndarray) -> float:
    return float((1 - equity / np.maximum.accumulate(equity)).max())


def sharpe_ratio(returns: np.ndarray, bars_per_year: float) -> float | None:
    if len(returns) < 2 or np.ptp(returns) < 1e-15:
        return None
    return float(returns.mean() / returns.std(ddof=1) * math.sqrt(bars_per_year))


def count_bars_per_year(times: np.ndarray) -> float:
    return float((len(times) - 1) / ((times[-1] - times[0]) / YEAR))
