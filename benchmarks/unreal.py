"""Compares UNREAL with plain A3C, on a pixel task with sparse rewards."""

import contextlib
import io
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from benchmarks.commands import markdown_table
from launcher import Launcher

_STEPS = 400_000
_TRAINERS = {
    "A3C": {},
    "UNREAL": {
        "pixel_control_weight": 0.05,
        "pixel_control_cells": 9,
        "reward_prediction_weight": 1,
        "value_replay_weight": 0.25,
    },
}


def run(directory: Path) -> str:
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes, table = figure.subplots(), []
    for colour, (name, trainer) in enumerate(_TRAINERS.items()):
        curves = [_train(trainer, seed, directory / f"{name}-{seed}") for seed in range(3)]
        for seed, rows in enumerate(curves):
            steps, scores = ([row[key] for row in rows] for key in ("env_steps", "episode_return"))
            label = None if seed else name
            axes.plot(steps, scores, color=f"C{colour}", linewidth=1, label=label)
        finals = [
            fmean(row["episode_return"] for row in rows[-len(rows) // 10 :]) for rows in curves
        ]
        seconds = [f"{rows[-1]['training_secs']:.0f}" for rows in curves]
        table.append([name, ", ".join(f"{final:.0%}" for final in finals), ", ".join(seconds)])
    axes.set(xlabel="environment steps", ylabel="share of goals reached", ylim=(0, 1))
    axes.set(title="Four rooms from pixels, three seeds each", xlim=(0, _STEPS))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(directory / "unreal.png", dpi=110)
    return markdown_table(["Algorithm", "Goals reached in the last tenth", "Seconds"], table)


def _train(trainer: dict[str, Any], seed: int, directory: Path) -> list[dict[str, Any]]:
    config = {
        "env": {"id": "benchmarks.tasks:FourRooms"},
        "trainer": {"rollout_length": 10, "discount": 0.9, "learning_rate": 1e-3} | trainer,
        "run": {"max_env_steps": _STEPS, "max_secs": 600, "seed": seed, "log_dir": directory},
    }
    rows: list[dict[str, Any]] = []
    with contextlib.redirect_stdout(io.StringIO()):
        Launcher(config, callbacks=[rows.append]).run()
    return [row for row in rows if row["episode_return"] is not None]
