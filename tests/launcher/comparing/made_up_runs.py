"""Run directories with known episodes, written without training."""

from pathlib import Path

import numpy as np

from a3c.rollout import Episode
from launcher.config.schema import Config
from launcher.loading.source import assign_all
from launcher.runs.directory import RunDirectory
from launcher.runs.episodes import RolloutEnd, append_episodes


def write_run(path, level, changes=(), *, seed=0, steps=1000, status="finished", secs=10.0):
    """An episode ends every ten steps. Its return rises to `level` at step 500, and stays there."""
    data = {"env": {"id": "CartPole-v1"}}
    assign_all(data, {"run.seed": seed, "run.log_dir": path, **dict(changes)})
    ends = range(10, steps + 1, 10)
    rollouts = [RolloutEnd(step, secs * step / steps, 1) for step in ends]
    episodes = [
        Episode(level * min(1, step / 500), 10, 0, {}, {"success": step > 950}) for step in ends
    ]
    sections = ("env", "policy", "trainer", "observation_space", "action_space")
    with (directory := RunDirectory(Path(path))).claimed():
        directory.write_config(Config.model_validate(data), {name: {} for name in sections}, {})
    append_episodes(directory.episodes_path, 0, rollouts, episodes)
    row = {"time": 1.0, "env_steps": steps, "training_secs": secs, "entropy": 0.5}
    directory.append_metrics(row | {"episode_return": np.mean([e.score for e in episodes])})
    if status:
        directory.write_summary({"status": status, "env_steps": steps})
    return directory


def write_group(folder, levels, changes=(), **options):
    return [
        write_run(f"{folder}/seed-{seed}", level, changes, seed=seed, **options)
        for seed, level in enumerate(levels)
    ]
