"""Measures the time that a large backtest takes, and what an agent earns on real prices."""

import shutil
import time
from pathlib import Path

from benchmarks.commands import EXAMPLES, markdown_table, train
from benchmarks.trading_speed import EURUSD, bare_backtrader
from envs.trading.generators import mean_reverting
from launcher import backtest

_BARS = 1_000_000
_BARE_BARS = 100_000  # bare backtrader is timed on this many, before and after


def speed(directory: Path) -> str:
    minutes = mean_reverting(_BARS + 100_000, volatility=2e-4)
    minutes.index = minutes.index[0] + (minutes.index - minutes.index[0]) / 60
    minutes[:100_000].to_csv(directory / "past.csv")
    minutes[100_000:].to_csv(large := directory / "large.csv")
    settings = {"env.kwargs.data": directory / "past.csv", "env.kwargs.commission": 1e-5}
    run = train(EXAMPLES / "trading.yaml", directory / "run", settings)

    before = bare_backtrader(minutes[:_BARE_BARS])
    started = time.perf_counter()
    result = backtest(run.directory, large)
    ours = time.perf_counter() - started - result.policy_seconds
    bare = _BARS * 2 / (before + bare_backtrader(minutes[:_BARE_BARS]))
    large.unlink()
    row = [f"{ours:.0f}", f"{bare:.0f}", f"{ours / bare:.1f}", f"{result.policy_seconds:.0f}"]
    row += [f"{result.closed_trades:,}", f"{result.report.stat().st_size / 1e3:,.0f}"]
    header = ["Backtest, s", "Bare backtrader, s", "Ratio", "Policy, s", "Trades", "Report, kB"]
    return markdown_table(header, [row])


def eurusd(directory: Path) -> str:
    run = train(
        Path(__file__).with_name("eurusd.yaml"), directory / "EURUSD", {"env.kwargs.data": EURUSD}
    )
    result = backtest(run.directory)
    shutil.copy(result.report, directory)
    return f"```\n{result}\n```\n"
