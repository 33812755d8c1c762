"""Times the engines, training and the reader on EURUSD minute bars, beside their peers."""

import os
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import backtrader as bt
import gymnasium
import numpy as np
import pandas as pd

from benchmarks.commands import EXAMPLES, markdown_table, train
from envs.trading import read_bars

EURUSD = os.environ.get("EURUSD", "../shared/eurusd/*.csv")
_BACKTRADER_BARS = 20_000


def run(directory: Path) -> str:
    bars = read_bars(EURUSD)
    rounds = [  # in turn, so that the machine's drift affects all alike
        (
            bare_backtrader(bars[:_BACKTRADER_BARS]),
            _anytrading(bars),
            _engine(bars, "fast", num_envs=256, steps=10_000, episode_bars=1000),
            _engine(bars, "backtrader", num_envs=1, steps=_BACKTRADER_BARS // 2, episode_bars=1000),
        )
        for _ in range(5)
    ]
    bare, anytrading, fast, real = np.median(rounds, axis=0)
    summary = train(
        EXAMPLES / "trading.yaml", directory / "run", {"env.kwargs.data": EURUSD}
    ).summary()
    share = summary["profile"]["rollout"] / sum(summary["profile"].values())
    engines = [
        ["A bare backtrader loop", f"{bare:,.0f}", ""],
        ["gym-anytrading", f"{anytrading:,.0f}", ""],
        ["fast", f"{fast:,.0f}", f"{fast / bare:.0f}x bare, {fast / anytrading:.0f}x anytrading"],
        ["backtrader", f"{real:,.0f}", f"{real / bare:.2f}x bare"],
        ["Training", f"{summary['steps_per_second']:,.0f}", f"{share:.0%} in rollouts"],
    ]
    reading = [_reading(bars, count, directory / "large.csv") for count in (500_000, 5_000_000)]
    return "\n".join(
        [
            markdown_table(["Work", "Steps/s", ""], engines),
            markdown_table(["Bars", "read_bars, s", "read_csv, s", "Peak MB"], reading),
        ]
    )


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def bare_backtrader(bars: pd.DataFrame) -> float:
    """Times backtrader from its first bar to its last, with no orders, observers or loading."""
    marks = []

    class Idle(bt.Strategy):
        def nextstart(self) -> None:
            marks.append(time.perf_counter())

        stop = nextstart

    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(bt.feeds.PandasData(dataname=bars))
    cerebro.addstrategy(Idle)
    cerebro.run()
    return len(bars) / (marks[1] - marks[0])


def _anytrading(bars: pd.DataFrame) -> float:
    from gym_anytrading.envs import ForexEnv

    env = ForexEnv(bars.rename(columns=str.title), window_size=30, frame_bound=(30, len(bars)))
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(2, size=len(bars) - 40).tolist()
    return len(actions) / _seconds(lambda: [env.step(action) for action in actions])


def _engine(bars: pd.DataFrame, engine: str, *, num_envs: int, steps: int, **options: Any) -> float:
    """Times an engine, with observations and resets. One action in twenty is an order."""
    env = gymnasium.make_vec("envs:Trading-v0", num_envs, data=bars, engine=engine, **options)
    shares = [0.95, 0.02, 0.02, 0.01]
    actions = np.random.default_rng(0).choice(4, (steps, num_envs), p=shares)
    env.reset(seed=0)
    env.step(actions[0])  # compiles

    def play() -> None:
        for batch in actions:
            env.step(batch)

    return actions.size / _seconds(play)


def _reading(bars: pd.DataFrame, count: int, path: Path) -> list[str]:
    """Times the reader on the sample's prices, repeated with increasing times."""
    prices = bars.to_csv(header=False, index=False).splitlines()
    times = np.datetime_as_string(np.datetime64("2010-01-01T00:00:00") + 60 * np.arange(count))
    path.write_text(
        "".join(f"{t},{prices[i % len(prices)]}\n" for i, t in enumerate(times.tolist()))
    )
    told = {"header": None, "index_col": 0, "parse_dates": [0], "date_format": "%Y-%m-%dT%H:%M:%S"}
    readers = (lambda: read_bars(path), lambda: pd.read_csv(path, **told))
    ours, theirs = np.median([list(map(_seconds, readers)) for _ in range(3)], axis=0)
    tracemalloc.start()
    read_bars(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    return [f"{count:,}", f"{ours:.2f}", f"{theirs:.2f}", f"{peak / 1e6:,.0f}"]
