"""Measures how fast trading trains, and what a large universe takes."""

import time
from pathlib import Path

import pandas as pd

from benchmarks.commands import EXAMPLES, markdown_table, median_and_range, train
from envs.trading import planted_signal
from launcher import backtest

_FOR_A_WHILE = {"run.max_env_steps": 10**9, "run.max_secs": 12}


def training_speed(directory: Path) -> str:
    """Trains `examples/trading.yaml` three times."""
    runs = [train(EXAMPLES / "trading.yaml", directory / f"{n}", _FOR_A_WHILE) for n in range(3)]
    speeds = [run.summary()["steps_per_second"] for run in runs]
    return markdown_table(["Steps/s"], [[median_and_range(speeds)]])


def large_universe(directory: Path) -> str:
    """Trains the portfolio example on 500 instruments by 5,000 days, from one long table."""
    table = pd.concat(planted_signal(5000, 500, correlation=0.02), names=["ticker"])
    table.to_csv(prices := directory / "prices.csv")
    signals = table["signal"].unstack("ticker")
    del table
    settings = {"env.kwargs.data": prices, "env.kwargs.features": "[signal, returns]"}
    baselines, rows = {"the rule": signals.div(signals.abs().sum(axis=1), axis=0)}, []
    for seed in range(3):
        folder = directory / f"run-{seed}"
        run = train(EXAMPLES / "portfolio.yaml", folder, settings | {"run.seed": seed})
        started = time.perf_counter()
        result = backtest(folder, baselines=baselines)
        costs = run.seconds, run.peak_megabytes, time.perf_counter() - started
        others = (result.baselines[name]["sharpe"] for name in ("the rule", "ridge regression"))
        sharpes = (f"{sharpe:.2f}" for sharpe in (result.sharpe, *others))
        rows.append([*sharpes, *(f"{cost:,.0f}" for cost in costs)])
    prices.unlink()
    header = ["Agent", "The rule that knows", "Ridge", "Training, s", "Memory, MB", "Backtest, s"]
    return markdown_table(header, rows)
