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
    run = train(EXAMPLES / "portfolio.yaml", directory / "run", settings)
    rule = signals.div(signals.abs().sum(axis=1), axis=0)
    started = time.perf_counter()
    result = backtest(run.directory, baselines={"the rule that knows": rule})
    seconds = time.perf_counter() - started
    prices.unlink()
    first_update = next(row["time"] for row in run.metrics() if row["updates"]) - run.started
    row = [first_update, run.seconds, run.peak_megabytes, seconds]
    header = ["First update, s", "Command, s", "Memory of all processes, MB", "Backtest, s"]
    return markdown_table(header, [[f"{value:,.0f}" for value in row]]) + f"\n```\n{result}\n```\n"
