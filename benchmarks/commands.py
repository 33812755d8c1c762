"""Runs the command line as a user would, and measures it from outside."""

import contextlib
import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil

EXAMPLES = Path(__file__).parents[1] / "examples"
_LAUNCHER = [sys.executable, "-m", "launcher"]
_SAMPLE_SECS = 5
SCORED_EPISODES = 20
OUTCOME = ["Score", "Time with start-up", "Steps", "Steps/s"]


class Measurement(NamedTuple):
    """Holds a run's score, time and speed, for a row of a table."""

    score: float
    seconds: float
    steps: int
    steps_per_second: float

    def cells(self) -> list[str]:
        minutes, seconds = divmod(round(self.seconds), 60)
        counts = f"{self.steps:,}", f"{self.steps_per_second:,.0f}"
        return [f"{self.score:.1f}", f"{minutes}:{seconds:02}", *counts]


@dataclass(frozen=True)
class Run:
    """Holds a finished training command's directory, duration and use of memory."""

    directory: Path
    started: float
    seconds: float  # from the command to its exit
    memory: dict[str, list[float]]  # each process's resident megabytes, through the run
    peak_megabytes: float  # of all its processes together, in which a shared page counts once

    def summary(self) -> dict[str, Any]:
        return json.loads((self.directory / "summary.json").read_text())

    def metrics(self) -> list[dict[str, Any]]:
        return list(map(json.loads, (self.directory / "metrics.jsonl").read_text().splitlines()))

    def evaluate(self, episodes: int) -> float:
        command = [*_LAUNCHER, "evaluate", str(self.directory), f"--episodes={episodes}", "--json"]
        return json.loads(subprocess.check_output(command))["mean_return"]

    def outcome(self) -> Measurement:
        score, summary = self.evaluate(SCORED_EPISODES), self.summary()
        return Measurement(score, self.seconds, summary["env_steps"], summary["steps_per_second"])


def train(config: Path, directory: Path, settings: dict[str, Any]) -> Run:
    assignments = [
        f"{key}={value}" for key, value in (settings | {"run.log_dir": directory}).items()
    ]
    command = [*_LAUNCHER, "--config", str(config), "--profile", "--set", *assignments]
    memory, peak = defaultdict(list), 0.0
    started = time.time()
    with (
        Path(f"{directory}.out").open("w") as out,
        subprocess.Popen(command, stdout=out) as process,
    ):
        while process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_SAMPLE_SECS)
            with contextlib.suppress(OSError, psutil.Error):
                family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
                peak = max(peak, sum(one.memory_full_info().pss for one in family) / 1e6)
                launcher = {"job": "launcher", "task": 0, "pid": process.pid}
                for entry in [*json.loads((directory / "processes.json").read_text()), launcher]:
                    if resident := psutil.Process(entry["pid"]).memory_info().rss:
                        memory[f"{entry['job']} {entry['task']}"].append(resident / 1e6)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(directory, started, time.time() - started, dict(memory), peak)


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def median_and_range(values: Iterable[float]) -> str:
    low, *_, high = ordered = sorted(values)
    style = ",.0f" if high >= 100 else ".3g"
    return f"{median(ordered):{style}} ({low:{style}} to {high:{style}})"
