"""Measures what `train --env` learns with no options, and what its four other features gain."""

import math
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import EXAMPLES, Run, markdown_table, train
from launcher import evaluate

_SEEDS = range(3)  # the rule was tuned on seeds from 100 up
_COMMAND = [sys.executable, "-m", "launcher"]


class Task(NamedTuple):
    """Holds an id, the score to reach, and the seconds allowed from the command."""

    env: str
    score: float
    seconds: int
    enough: float  # a return that stops the run, past the score since its evaluations are noisy
    episodes: int = 100
    settings: tuple[str, ...] = ()
    scale: float = 1


_CLASSIC = [
    Task("CartPole-v1", 475, 60, 499),
    Task("Acrobot-v1", -100, 60, -85),
    Task("Pendulum-v1", -200, 60, -160),
    Task("MountainCarContinuous-v0", 90, 60, 92),
    Task("MountainCar-v0", -130, 60, -115),
]
_OTHERS = [
    Task("FrozenLake-v1", 0.7, 120, 0.74, episodes=3000),
    Task("Taxi", 7, 120, math.inf, episodes=500),
    Task("LunarLander-v3", 200, 120, 240),
    Task("LunarLanderContinuous-v3", 200, 120, 240),
    Task("MiniGrid-DoorKey-5x5-v0", 0.9, 120, 0.95),
    Task("FetchReach-v4", 0.95, 120, -2.5),
    Task("InvertedDoublePendulum-v5", 9000, 300, 9300, episodes=30),
    Task("Hopper-v5", 2000, 300, 2500, episodes=30),
]


def run(directory: Path) -> str:
    return _table(directory, _CLASSIC + _OTHERS)


def rescaled(directory: Path) -> str:
    """Multiplies observations and rewards, and hides the name."""
    tasks = []
    for scale in (1000, 0.001):
        for task in _CLASSIC:
            settings = f"env.kwargs.name={task.env}", f"env.kwargs.scale={scale}"
            tasks.append(
                task._replace(env="benchmarks.tasks:rescaled", settings=settings, scale=scale)
            )
    return _table(directory, tasks)


def features(directory: Path) -> str:
    """Measures a team, hindsight and demonstrations, each beside its absence."""
    from examples.demonstrations import TASK, record

    bits = Task("examples.bit_flipping:BitFlipping", 0.95, 60, -6.6)
    rows = _rows(directory, [bits, bits._replace(settings=("trainer.hindsight=0",))])
    (config := directory / "sac.yaml").write_text(
        f"env: {{id: {TASK}}}\ntrainer: {{algorithm: sac}}"
    )
    scoring = {"evaluation": {"target": 90, "every_secs": 0.2}, "trainer.noise_steps": 100}
    for name, extra in {
        "with": {"trainer.demonstrations": record(directory.absolute())},
        "without": {},
    }.items():
        settings = scoring | extra | {"cluster.num_envs": 4, "run.max_env_steps": 100_000}
        runs = [
            train(config, directory / f"{name}-{s}", settings | {"run.seed": s}) for s in _SEEDS
        ]
        cells = (_steps_to(90, run) for run in runs)
        rows.append([f"SAC's steps {name} demonstrations", "90", "; ".join(cells), ""])
    runs = [train(EXAMPLES / "team.yaml", directory / f"team-{s}", {"run.seed": s}) for s in _SEEDS]
    scores = "; ".join(f"{run.evaluate(200):.1f}" for run in runs)
    untrained = "; ".join(f"{run.metrics()[0]['episode_return']:.1f}" for run in runs)
    rows.append(["simple_spread", f"Above {untrained}", scores, ""])
    return markdown_table(["Task", "Target", "Scores", "Seconds"], rows)


def _steps_to(score: float, run: Run) -> str:
    """Returns the step of the first weights that reached it, since the run stops a little later."""
    rows = (row for row in run.metrics() if (row.get("evaluation_return") or 0) >= score)
    return next((f"{row['evaluation_env_steps']:,}" for row in rows), "never")


def _table(directory: Path, tasks: list[Task]) -> str:
    return markdown_table(["Task", "Target", "Scores", "Seconds"], _rows(directory, tasks))


def _rows(directory: Path, tasks: list[Task]) -> list[list[str]]:
    rows = []
    for number, task in enumerate(tasks):
        scores, times = zip(
            *(_attempt(task, s, directory / f"{number}-{s}") for s in _SEEDS), strict=True
        )
        name = " ".join([task.env, *task.settings])
        rows.append([name, f"{task.score:g}", "; ".join(scores), "; ".join(times)])
        print(*rows[-1], sep=" | ", flush=True)
    return rows


def _attempt(task: Task, seed: int, directory: Path) -> tuple[str, str]:
    """Returns the score, and the seconds. A run that is still going at the limit is interrupted."""
    settings = [f"run.seed={seed}", f"run.log_dir={directory}", *task.settings]
    if math.isfinite(task.enough):
        settings.append(f"evaluation.target={task.enough * task.scale}")
    started = time.monotonic()
    with (
        Path(f"{directory}.out").open("w") as out,
        subprocess.Popen(
            [*_COMMAND, "train", "--env", task.env, "--set", *settings], stdout=out
        ) as process,
    ):
        try:
            process.wait(task.seconds)
            seconds = f"{time.monotonic() - started:.0f}"
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGTERM)
            seconds = f"cut at {task.seconds}"
    result = evaluate(directory, episodes=task.episodes, trust=True)
    return f"{result.info_metrics.get('is_success', result.mean_return / task.scale):.4g}", seconds
