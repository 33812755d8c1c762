"""Measures the portfolio example on real tables, and the speed of a report on given weights."""

import os
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.commands import EXAMPLES, markdown_table, train
from launcher import Launcher, backtest, walk_forward

_CONFIG = EXAMPLES / "portfolio.yaml"
_COSTS = {"nyse_1962": 5e-4, "futures": 1e-4, "industries": 1e-3, "large_stocks": 5e-4}
_SHUFFLES = 5  # of each table


def real_tables(directory: Path) -> str:
    """Reads wide tables of closes from the folder in `MARKETS`."""
    rows = []
    for name, cost in _COSTS.items():
        settings = {"env.kwargs.data": _path(name), "env.kwargs.commission": cost}
        runs = [
            train(_CONFIG, directory / f"{name}-{seed}", settings | {"run.seed": seed})
            for seed in range(3)
        ]
        with warnings.catch_warnings(action="ignore"):
            results = [backtest(run.directory) for run in runs]
        others = (
            results[0].baselines[key]["sharpe"] for key in ("equal weight", "ridge regression")
        )
        rows.append(
            [
                name,
                "; ".join(f"{one.sharpe:.2f}" for one in results),
                *(f"{sharpe or 0:.2f}" for sharpe in others),
                "; ".join(one.verdict.partition(":")[0] for one in results),
                f"{max(run.summary()['training_secs'] for run in runs):.0f}",
            ]
        )
        print(*rows[-1], sep=" | ", flush=True)
    return markdown_table(["Table", "Sharpe", "Equal weight", "Ridge", "Verdicts", "Seconds"], rows)


def futures(directory: Path) -> str:
    """Walks forward from 2005, beside the sign of a year's return at equal risk."""
    closes = pd.read_csv(_path("futures"), index_col=0, parse_dates=True).ffill()
    trend = np.sign(closes.pct_change(252)) / closes.pct_change().rolling(60).std()
    trend = trend.replace([np.inf, -np.inf], np.nan)
    baselines = {"trend": trend.div(trend.abs().sum(axis=1), axis=0)}
    overrides: dict[str, Any] = {
        "env.kwargs.data": _path("futures"),
        "env.kwargs.commission": _COSTS["futures"],
        "walk_forward": {"train": int((closes.index < "2005").sum()), "expanding": True},
    }
    rows = []
    for seed in range(3):
        own = {"run.seed": seed, "run.log_dir": directory / str(seed)}
        result = walk_forward(_CONFIG, overrides=overrides | own, baselines=baselines)
        others = {name: f"{one['sharpe']:.2f}" for name, one in result.baselines.items()}
        rows.append([f"{result.sharpe:.2f}", *others.values(), result.verdict.partition(":")[0]])
    return markdown_table(["Agent", *others, "Verdict"], rows)


def shuffled(directory: Path) -> str:
    """Counts false edges on the tables rebuilt from their rows of returns in random order."""
    rows = []
    for name, cost in _COSTS.items():
        returns = pd.read_csv(_path(name), index_col=0, parse_dates=True).ffill().pct_change()
        returns, edges = returns.dropna(), 0
        for seed in range(_SHUFFLES):
            prices = (
                (1 + returns.sample(frac=1, random_state=seed)).cumprod().set_axis(returns.index)
            )
            overrides = {"env.kwargs.data": 100 * prices, "env.kwargs.commission": cost}
            overrides |= {"run.log_dir": directory / f"{name}-{seed}/run", "cluster.num_ps": 0}
            with warnings.catch_warnings(action="ignore"):
                edges += backtest(Launcher(_CONFIG, overrides=overrides).run().run_dir).edge
        rows.append([name, f"{edges} of {_SHUFFLES}"])
    return markdown_table(["Table", "False edges"], rows)


def large_frame(directory: Path) -> str:
    """Backtests daily weights for 500 instruments by 5,000 days, and for twice as many."""
    rows = []
    for count in (10, 500, 1000):  # the first compiles the kernels
        moves = np.random.default_rng(0).normal(0, 0.01, (5000, count))
        days = pd.bdate_range("2000-01-03", periods=5000)
        closes = 100 * (1 + pd.DataFrame(moves, days).add_prefix("S")).cumprod()
        weights = -closes.pct_change(20).dropna()
        weights = weights.div(weights.abs().sum(axis=1), axis=0)
        started = time.perf_counter()
        result = backtest(weights, closes, out_dir=directory / str(count))
        seconds = time.perf_counter() - started
        expected = (1 + (weights.shift(2) * closes.pct_change()).sum(axis=1)).prod()
        error = abs((1 + result.total_return) / expected - 1)
        rows.append([str(count), f"{seconds:.1f}", f"{error:.0e}"])
    return markdown_table(["Instruments", "Seconds", "Difference from pandas"], rows[1:])


def _path(name: str) -> str:
    return str(Path(os.environ["MARKETS"], f"{name}.csv").absolute())
