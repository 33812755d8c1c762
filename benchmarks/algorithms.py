"""Measures the seconds until each algorithm reaches a return, beside Stable-Baselines3."""

import contextlib
import functools
import io
import math
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from a3c.storage.yaml import read_yaml
from benchmarks.commands import markdown_table
from launcher import Launcher

_HERE = Path(__file__).parent
_SEEDS = range(3)


class TimeToReach(NamedTuple):
    """Holds how long one run took to reach the target return."""

    seconds: float
    steps: int
    reached: bool  # otherwise the budget ran out first
    compiling_secs: float = 0.0  # before the first update, and not in `seconds`


def run(directory: Path) -> str:
    rows = []
    for name, task in read_yaml(_HERE / "algorithms.yaml").items():
        config, target, peer = task["config"], task["target"], task.get("peer")
        ours, theirs = [], []
        for seed in _SEEDS:  # in turn, so that the machine's drift affects both alike
            ours.append(time_to_reach(config, target, seed, directory / f"{name}-{seed}"))
            if peer:
                theirs.append(_peer(peer, config["env"]["id"], target, seed))
        ratio = _ratio(ours, theirs) if peer else ""
        compiling = f"{median(outcome.compiling_secs for outcome in ours):.1f}"
        rows.append([name, str(target), *_describe(ours), compiling, *_describe(theirs), ratio])
        print(*rows[-1], sep=" | ", flush=True)
    header = ["Task", "Return", "Seconds", "Steps", "Compiling, s"]
    return markdown_table([*header, "Peer's seconds", "Peer's steps", "Ratio"], rows)


def time_to_reach(config: dict[str, Any], target: float, seed: int, directory: Path) -> TimeToReach:
    """Times a run until its last 100 episodes' mean return, checked each second, is on target."""
    rows: list[dict[str, Any]] = []

    def has_reached(row: dict[str, Any]) -> bool:
        return row["episode_return"] is not None and row["episode_return"] >= target

    overrides = {"run.seed": seed, "run.log_dir": directory, "run.picture_secs": None}
    with contextlib.redirect_stdout(io.StringIO()):
        result = Launcher(config, overrides=overrides, callbacks=[rows.append, has_reached]).run()
    row = next(filter(has_reached, rows), rows[-1])
    # The speed is measured from the first update on, so the first rollout is charged at that speed.
    seconds = row["env_steps"] / (result.steps_per_second or math.nan)
    return TimeToReach(seconds, row["env_steps"], has_reached(row), row["training_secs"] - seconds)


@functools.cache  # A2C is the peer of both A3C and IMPALA
def _peer(algorithm: str, env: str, target: float, seed: int) -> TimeToReach:
    script = [sys.executable, str(_HERE / "sb3_learning.py"), "--"]
    output = subprocess.check_output([*script, algorithm, env, str(target), str(seed)])
    seconds, steps, score = map(float, output.splitlines()[-1].split())
    return TimeToReach(seconds, int(steps), score >= target)


def _ratio(ours: list[TimeToReach], theirs: list[TimeToReach]) -> str:
    """Returns the ratio of the median times.

    A miss of ours counts as infinite, and a miss of the peer's as the time that it had.
    """
    our_median = median(o.seconds if o.reached else math.inf for o in ours)
    is_bound = not all(o.reached for o in theirs)
    return f"{'at most ' * is_bound}{our_median / median(o.seconds for o in theirs):.2f}"


def _describe(outcomes: list[TimeToReach]) -> list[str]:
    if not outcomes:
        return ["", ""]
    seconds = ", ".join(f"{'' if o.reached else '>'}{o.seconds:.1f}" for o in outcomes)
    return [seconds, f"{median(outcome.steps for outcome in outcomes):,}"]
