"""Reads a run's log of episodes as a table."""

import os

import numpy as np
import pandas as pd

from a3c.errors import InputError
from launcher.runs.directory import RunDirectory
from launcher.runs.episodes import read_batches
from launcher.runs.remote import as_local

_FIRST_COLUMNS = ["env_steps", "training_secs", "episode_return", "episode_length"]


def read_episodes(run_dir: str | os.PathLike[str]) -> pd.DataFrame:
    """Reads a run's log of training episodes, less those whose training was lost in a crash.

    Args:
        run_dir: A run's directory, or the URL of its mirror.

    Returns:
        A row for each episode, ordered by step and then by worker. `env_steps` and `training_secs`
        are the run's totals after training on the rollout in which the episode ended.
        `episode_return` has seven significant digits. Then come `episode_length` and the episode's
        metrics, such as `win_rate` or `info/KEY`, with NaN where it had none.
    """
    directory = RunDirectory(as_local(run_dir, with_logs=True))
    directory.check_format()
    tables = []
    batches = reversed(list(read_batches(directory.episodes_path)))
    for batch in sorted(batches, key=lambda batch: batch.worker):
        steps, secs, counts = np.array(batch.rollouts).reshape(-1, 3).T
        columns = {name: np.array(values, float) for name, values in batch.columns.items()}
        columns["env_steps"] = steps.astype(int).repeat(counts.astype(int))
        columns["training_secs"] = secs.repeat(counts.astype(int))
        tables.append(pd.DataFrame(columns))
    if not tables:
        raise InputError(f"{directory.path} has no episodes.jsonl. Its means are in metrics.jsonl")
    table = pd.concat(tables).sort_values("env_steps", kind="stable", ignore_index=True)
    order = list(dict.fromkeys([*_FIRST_COLUMNS, *table.columns]))
    return table[order].astype({"episode_length": int})
