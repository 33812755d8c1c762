"""Measures what the trading example learns where there is an edge, and where there is none."""

import math
from pathlib import Path

import numpy as np
import yaml

from benchmarks.commands import EXAMPLES, markdown_table, train
from launcher import backtest

_UNITS = 90  # a fixed size makes profits add up, which the best policy's recurrence needs


def run(directory: Path) -> str:
    rows = []
    for data in ("sine", "random_walk"):
        settings = {"env.kwargs.data": data, "env.kwargs.order_size": _UNITS}
        trained = train(EXAMPLES / "trading.yaml", directory / data, settings)
        arguments = yaml.safe_load((trained.directory / "config.yaml").read_text())["env"]["kwargs"]
        history = backtest(trained.directory).equity
        changes = history["equity"].diff().dropna()
        best = _UNITS * best_profit(history["close"].to_numpy(), arguments["commission"])
        noise = changes.std() * math.sqrt(len(changes))
        figures = [f"{changes.sum():,.0f}", f"{noise:,.0f}", f"{changes.sum() / best:.1%}"]
        rows.append([data, *figures, f"{trained.seconds:.0f} s"])
    header = ["Data", "Test profit", "Its standard error", "Of the best possible", "Training time"]
    return markdown_table(header, rows)


def best_profit(closes: np.ndarray, commission: float) -> float:
    """Returns the best profit of one unit, long, flat or short, if bars open at the last close."""
    positions = np.array([-1, 0, 1])
    turnover = np.abs(positions[:, np.newaxis] - positions)
    best = np.where(positions == 0, 0.0, -np.inf)  # so far, by the position now held
    for price, change in zip(closes, np.diff(closes), strict=False):
        best = (best - turnover * commission * price).max(axis=1) + positions * change
    return float(best.max())
