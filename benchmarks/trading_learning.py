"""Measures what the trading examples learn where the best result is known."""

import json
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import optima
from benchmarks.commands import EXAMPLES, markdown_table, train
from envs.trading.backtest.baselines import RIDGE, run_baselines
from envs.trading.backtest.playing import play
from envs.trading.backtest.ridge import Ridge
from envs.trading.data.market import load_market
from launcher import backtest
from launcher.trading.saved_run import TradingRun

_SEEDS = (10, 11, 12)  # of the prices and of training. The defaults were tuned on seeds under 10
_FRESH_SEED = 1000


class Task(NamedTuple):
    """Describes made-up prices, and how many fresh bars of them an agent is scored on."""

    example: str
    data: str
    options: dict[str, Any]
    features: list[str]
    fresh_bars: int
    commission: float = 2e-4


def _planted(instruments: int, correlation: float, fresh_bars: int) -> Task:
    options = {"instruments": instruments, "correlation": correlation}
    example = "portfolio" if instruments > 1 else "trading"
    return Task(example, "planted_signal", options, ["signal"], fresh_bars)


_TASKS = {
    "20 planted instruments": _planted(20, 0.06, 20_000),
    "One planted instrument": _planted(1, 0.125, 60_000),
    "Mean reversion": Task("trading", "mean_reverting", {}, ["close"], 200_000),
    "A slow wave": Task("trading", "sine", {"period": 256, "amplitude": 9e-4}, [], 5000, 1e-4),
}
_WITHOUT_SIGNAL = {"20 instruments": _planted(20, 0, 0), "One instrument": _planted(1, 0, 0)}


def run(directory: Path) -> str:
    rows = []
    for name, task in _TASKS.items():
        runs = [_train(task, directory / f"{name}-{seed}", seed) for seed in _SEEDS]
        agent, ridge, best = zip(*(_score(task, path) for path, _ in runs), strict=True)
        shares = [", ".join(f"{one / best[0]:.0%}" for one in own) for own in (agent, ridge)]
        rows.append([name, f"{best[0]:.2f}", *shares, f"{max(s for _, s in runs):.0f} s"])
        print(*rows[-1], sep=" | ", flush=True)
    verdicts = []
    for name, task in _WITHOUT_SIGNAL.items():
        results = [backtest(_train(task, directory / f"{name}-{seed}", seed)[0]) for seed in _SEEDS]
        verdicts.append([name, ", ".join(one.verdict.partition(":")[0] for one in results)])
    header = ["Task", "Reference", "Agent", "Ridge regression", "Longest training"]
    return markdown_table(header, rows) + "\n" + markdown_table(["No signal", "Verdicts"], verdicts)


def _seeded(task: Task, seed: int) -> dict[str, Any]:
    return task.options | ({} if task.data == "sine" else {"seed": seed})


def _train(task: Task, directory: Path, seed: int) -> tuple[Path, float]:
    arguments = {"data": task.data, "data_options": _seeded(task, seed), "features": task.features}
    settings = {f"env.kwargs.{key}": json.dumps(value) for key, value in arguments.items()}
    others = {"env.kwargs.commission": task.commission, "run.seed": seed}
    return directory, train(EXAMPLES / f"{task.example}.yaml", directory, settings | others).seconds


def _score(task: Task, run_dir: Path) -> tuple[float, float, float]:
    """Returns the agent's, the ridge regression's and the reference's result on fresh bars.

    That is a Sharpe ratio for a planted signal, and otherwise the basis points earned in a bar.
    """
    trained = TradingRun.open(run_dir, trust=False)
    options = _seeded(task, _FRESH_SEED) | {"bars": task.fresh_bars}
    fresh = trained.changed({"split": None, "data_options": options})
    with warnings.catch_warnings(action="ignore"):
        fitted = Ridge.fit(trained.dataset(load_market(trained.settings)), trained.settings)
        played = play([fresh.leg(load_market(fresh.settings))], fresh.settings)
    targets = {RIDGE: fitted.targets(played.data, fresh.settings)}
    if task.data == "planted_signal":
        signals = played.data.features[..., 0].T
        is_continuous = fresh.settings.actions == "continuous"
        gross = np.abs(signals).sum(axis=1, keepdims=True)
        targets["rule"] = signals / gross if is_continuous else np.sign(signals)
    records = run_baselines(played, targets) | {"agent": played.record}
    if "rule" in records:
        agent, ridge, rule = (
            records[name].summary()["sharpe"] for name in ("agent", RIDGE, "rule")
        )
        return agent or 0.0, ridge or 0.0, rule

    bars = len(played.span)
    agent, ridge = (
        np.log(records[name].equity[[0, -1]]) @ [-1, 1] / bars for name in ("agent", RIDGE)
    )
    if task.data == "sine":
        best = optima.best_log_return(played.record.closes[:, 0], task.commission) / bars
    else:
        best = optima.best_reverting_return(20, 0.005, task.commission)
    return 1e4 * agent, 1e4 * ridge, 1e4 * best
