"""Measures how fast trading trains against release 0.1.0, and what a large universe takes."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from benchmarks.commands import EXAMPLES, markdown_table, median_and_range, train
from envs.trading import planted_signal

_RELEASE = "92217e2"
_FOR_A_WHILE = {"run.max_env_steps": 10**9, "run.max_secs": 12}


def against_release(directory: Path) -> str:
    """Trains each version's own `examples/trading.yaml`, in turn. It needs the git history."""
    directory = directory.absolute()
    (released := directory / "release").mkdir()
    archive = subprocess.check_output(["git", "archive", _RELEASE], cwd=EXAMPLES.parent)
    subprocess.run(["tar", "-x"], input=archive, cwd=released, check=True)
    speeds: list[list[float]] = [[], []]
    for repeat in range(3):
        for index, root in enumerate((EXAMPLES.parent, released)):
            with contextlib.chdir(root):  # where `python -m` finds the packages first
                run = train(
                    root / "examples/trading.yaml", directory / f"{index}-{repeat}", _FOR_A_WHILE
                )
            speeds[index].append(run.summary()["steps_per_second"])
    ratios = [now / then for now, then in zip(*speeds, strict=True)]
    header = ["Steps/s", "Release 0.1.0", "Ratio"]
    return markdown_table(header, [[median_and_range(values) for values in (*speeds, ratios)]])


def large_universe(directory: Path) -> str:
    """Trains the portfolio example on 500 instruments by 5,000 days, from one long table."""
    table = pd.concat(planted_signal(5000, 500, correlation=0.02), names=["ticker"])
    table.to_csv(prices := directory / "prices.csv")
    del table
    settings = {"env.kwargs.data": prices, "env.kwargs.features": "[signal, returns]"}
    run = train(
        EXAMPLES / "portfolio.yaml", directory / "run", settings | {"run.max_env_steps": 10**5}
    )
    started = time.perf_counter()
    command = [sys.executable, "-m", "launcher", "backtest", str(run.directory)]
    printed = subprocess.check_output(command, text=True)
    seconds = time.perf_counter() - started
    prices.unlink()
    first_update = next(row["time"] for row in run.metrics() if row["updates"]) - run.started
    row = [first_update, run.summary()["steps_per_second"], run.peak_megabytes, seconds]
    header = ["First update, s", "Steps/s", "Memory of all processes, MB", "Backtest, s"]
    return markdown_table(header, [[f"{value:,.0f}" for value in row]]) + f"\n```\n{printed}```\n"
