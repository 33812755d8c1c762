"""Reads how one metric of a run went over its training."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from launcher.runs.directory import RunDirectory
from launcher.runs.episodes import read_batches
from launcher.runs.files import read_json_lines

Axis = Literal["env_steps", "training_secs"]
AXES: tuple[Axis, ...] = ("env_steps", "training_secs")
POINTS = 50  # of a curve
_SCORED_SHARE = 0.1


@dataclass(frozen=True)
class Trace:
    """Holds a metric's values in the order of their steps."""

    env_steps: np.ndarray  # [N]
    training_secs: np.ndarray  # [N]
    values: np.ndarray  # [N] the mean over a rollout's episodes, or a row of metrics.jsonl
    weights: np.ndarray  # [N] the number of those episodes, or 1
    has_rows: bool = False  # whether any value is from metrics.jsonl

    def __len__(self) -> int:
        return len(self.values)

    def until(self, step: float) -> "Trace":
        kept = self.env_steps <= step
        arrays = self.env_steps, self.training_secs, self.values, self.weights
        steps, secs, values, weights = (array[kept] for array in arrays)
        return Trace(steps, secs, values, weights, self.has_rows)

    def score(self, end: int) -> float:
        """Returns the mean over the last tenth of `end` steps, or else the last value."""
        late = self.env_steps > (1 - _SCORED_SHARE) * end
        if not late.any():
            late = self.env_steps == self.env_steps[-1]
        return float(np.average(self.values[late], weights=self.weights[late]))

    def curve(self, axis: Axis) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mean position and the mean value in each of `POINTS` equal stretches."""
        x = getattr(self, axis)
        stretches = np.ceil(x / (x.max() or 1) * POINTS).astype(int)
        weights = np.bincount(stretches, self.weights)
        positions, values = (
            np.bincount(stretches, self.weights * own)[weights > 0] / weights[weights > 0]
            for own in (x, self.values)
        )
        return positions, values


def read_trace(directory: RunDirectory, metric: str) -> Trace:
    """Reads the metric from the log of episodes, and from `metrics.jsonl` where that has none."""
    parts, first_logged = [np.empty((0, 4))], math.inf
    for batch in read_batches(directory.episodes_path):
        if batch.start_step is not None:
            first_logged = min(first_logged, batch.start_step)
        if batch.rollouts and metric in batch.columns:
            parts.append(_by_rollout(np.array(batch.rollouts), batch.columns[metric]))
    rows = _from_rows(read_rows(directory), metric)
    if len(parts) > 1:  # the log of episodes may begin later than the run
        rows = rows[rows[:, 0] <= first_logged] if first_logged < math.inf else rows[:0]
    points = np.concatenate([rows, *parts])
    points = points[np.isfinite(points).all(axis=1) & (points[:, :2] >= 0).all(axis=1)]
    steps, secs, values, weights = points[np.argsort(points[:, 0], kind="stable")].T
    return Trace(steps, secs, values, weights, has_rows=len(rows) > 0)


def read_rows(directory: RunDirectory) -> list[dict[str, Any]]:
    """Returns the rows of `metrics.jsonl`, less those that going back to a checkpoint undid."""
    rows = [
        row
        for row in read_json_lines(directory.metrics_path)
        if isinstance(row, dict) and all(_is_number(row.get(key)) for key in ("time", *AXES))
    ]
    kept: list[dict[str, Any]] = []
    for row in sorted(rows, key=lambda row: row["time"]):  # merging with a mirror may reorder them
        while kept and kept[-1]["env_steps"] > row["env_steps"]:
            kept.pop()
        kept.append(row)
    return kept


def _by_rollout(rollouts: np.ndarray, column: list[float | None]) -> np.ndarray:
    """Returns [rollouts, 4] points, with a NaN value where no episode has the metric."""
    values, counts = np.array(column, float), rollouts[:, 2].astype(int)
    owners, is_known = np.arange(len(counts)).repeat(counts), np.isfinite(values)
    weights = np.bincount(owners, is_known)
    totals = np.bincount(owners, np.where(is_known, values, 0))
    return np.column_stack([rollouts[:, :2], totals / np.where(weights, weights, np.nan), weights])


def _from_rows(rows: list[dict[str, Any]], metric: str) -> np.ndarray:
    # An evaluation is reported some time after the step of its weights.
    step_key = "evaluation_env_steps" if metric.startswith("evaluation") else "env_steps"
    points = [
        (row.get(step_key, row["env_steps"]), row["training_secs"], row[metric], 1)
        for row in rows
        if _is_number(row.get(metric))
    ]
    return np.array(points, float).reshape(-1, 4)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)
