"""Measures what the Pong example learns beside Stable-Baselines3's PPO, and on harder games."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.commands import EXAMPLES, OUTCOME, Measurement, Run, markdown_table, train

_CONFIG = EXAMPLES / "pong.yaml"
_PEER = "Stable-Baselines3's PPO"
_SETTLED = 12  # samples of memory: a minute
_PEER_SECS = 480
_TWENTY_MINUTES = {"run.max_env_steps": "null", "run.max_secs": 1185}  # with start-up
_HARDER_GAMES: dict[str, dict[str, Any]] = {
    "Pong with sticky actions": {"env.kwargs.repeat_action_probability": 0.25},
    "Breakout": {"env.id": "ALE/Breakout-v5"},
}

Curve = list[tuple[float, float]]  # times and scores


def pong(directory: Path) -> str:
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.subplots()
    rows = []
    for seed in range(10, 15):  # lower seeds have been used to choose the settings
        run = train(_CONFIG, directory / f"seed-{seed}", {"run.seed": seed})
        memory = run.memory.values()
        largest = max(max(samples) for samples in memory)
        growth = max(samples[-2] - samples[_SETTLED] for samples in memory)
        rows.append([f"Seed {seed}", *run.outcome().cells(), f"{largest:.0f}", f"{growth:+.0f}"])
        print(*rows[-1], sep=" | ", flush=True)
        _draw(axes, _curve(run), run.started, label=f"a3c-lab, seed {seed}")

    started = time.time()
    outcome, curve = _peer(started)
    rows.append([_PEER, *outcome.cells(), "", ""])
    _draw(axes, curve, started, label=_PEER, color="gray")
    axes.set(title="Pong from pixels, on two cores", ylim=(-21.5, 21.5))
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(directory / "pong.png", dpi=110)
    header = ["Run", *OUTCOME, "Largest process, MB", "Growth after a minute, MB"]
    return markdown_table(header, rows)


def harder_games(directory: Path) -> str:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    rows = []
    for number, (name, settings) in enumerate(_HARDER_GAMES.items(), start=1):
        run = train(_CONFIG, directory / str(number), settings | _TWENTY_MINUTES)
        curve = _curve(run)
        rows.append([name, f"{curve[-1][1]:.1f}", *run.outcome().cells()])
        print(*rows[-1], sep=" | ", flush=True)
        _draw(figure.add_subplot(1, len(_HARDER_GAMES), number, title=name), curve, run.started)
    figure.savefig(directory / "harder-atari.png", dpi=110)
    return markdown_table(["Game", "Last 100 training games", *OUTCOME], rows)


def _peer(started: float) -> tuple[Measurement, Curve]:
    command = [sys.executable, "-m", "benchmarks.sb3_pong", str(started + _PEER_SECS)]
    result = json.loads(subprocess.check_output(command).splitlines()[-1])
    seconds = result["ended"] - started
    return Measurement(result["score"], seconds, result["steps"], result["speed"]), result["curve"]


def _curve(run: Run) -> Curve:
    points = [(row["time"], row["episode_return"]) for row in run.metrics()]
    return [point for point in points if point[1] is not None]


def _draw(axes: Axes, curve: Curve, started: float, **style: str) -> None:
    times, scores = zip(*curve, strict=True)
    axes.plot([(moment - started) / 60 for moment in times], scores)[0].set(**style)
    axes.set(xlabel="minutes from the command", ylabel="training score, last 100 games")
    axes.set_xlim(left=0, auto=None)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(visible=True, alpha=0.25)
