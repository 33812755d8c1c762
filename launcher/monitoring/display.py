"""Shows a run's progress: as one live line on a terminal, and as plain lines anywhere else."""

import contextlib
import math
import sys
import time
from collections import deque
from collections.abc import Mapping
from statistics import fmean
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from a3c.config.schedules import Budget
from launcher.protocol.messages import Output
from launcher.runs.result import RunResult

_PLAIN_LINE_SECS = 5.0


class Display:
    """Prints the log's messages, and the progress with an estimate of the time left."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._speeds: deque[float] = deque(maxlen=10)
        self._warnings: set[str] = set()
        self._next_line = 0.0
        self._live: Progress | None = None
        console = Console(force_jupyter=False, highlight=False)
        if sys.stdout.isatty() and not console.is_dumb_terminal:
            text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
            self._live = Progress(
                BarColumn(bar_width=None),
                text,
                console=console,
                transient=True,
                redirect_stdout=False,  # which would come between a debugger and its prompt
                redirect_stderr=False,
                auto_refresh=False,
            )
            self._task = self._live.add_task("starting", total=1)

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.stop()

    def show(self, output: Output) -> None:
        if not output.is_warning:
            self._print(output.text)
        elif output.text not in self._warnings:  # every worker gives the same ones
            self._warnings.add(output.text)
            self._print(f"warning: {output.text}")

    def update(self, row: Mapping[str, Any]) -> None:
        if (speed := row["steps_per_second"]) is not None and (speed or self._speeds):
            self._speeds.append(speed)
        speed = fmean(self._speeds) if self._speeds else None
        line = _status_line(row["env_steps"], speed, row["episode_return"])
        budget = self._budget
        max_steps = budget.max_env_steps or math.inf
        for name, limit in budget.own.items():
            if row.get(name):
                max_steps = min(max_steps, limit * row["env_steps"] / row[name])
        max_secs = budget.max_secs or math.inf
        secs_left = min(
            (max_steps - row["env_steps"]) / speed if speed else math.inf,
            max_secs - row["training_secs"],
        )
        if secs_left < math.inf:
            line += f", {_clock(max(0, secs_left))} left"

        if self._live:
            done = max(row["env_steps"] / max_steps, row["training_secs"] / max_secs)
            with contextlib.suppress(OSError):
                self._live.update(self._task, description=line, completed=done, refresh=True)
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _PLAIN_LINE_SECS
            self._print(line)

    def _print(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed pipe is no reason to lose a run
            if self._live:
                self._live.console.print(text, markup=False, emoji=False, soft_wrap=True)
            else:
                print(text, flush=True)


def format_result(result: RunResult) -> str:
    line = _status_line(result.env_steps, result.steps_per_second, result.episode_return)
    if result.best_return is not None:
        line += f", best evaluation {result.best_return:.6g}"
    return f"{result.status.capitalize()}: {line}"


def format_return(value: float) -> str:
    return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"


def format_profile(phase_secs: Mapping[str, float]) -> str:
    total = sum(phase_secs.values())
    if not total:
        return "Too little was trained to profile."
    rows = [
        f"  {phase:<12}{seconds / total:>7.1%}{seconds:>10.2f} s"
        for phase, seconds in sorted(phase_secs.items(), key=lambda item: -item[1])
    ]
    return "\n".join(["Where the workers' time went, start-up excluded:", *rows])


def _status_line(steps: int, speed: float | None, episode_return: float | None) -> str:
    parts = [f"{steps:,} steps"]
    if speed is not None:
        parts.append(f"{speed:,.0f} steps/s")
    if episode_return is not None:
        parts.append(f"return {format_return(episode_return)}")
    return ", ".join(parts)


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
