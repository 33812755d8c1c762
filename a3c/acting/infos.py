"""Reads the batched `info` of a Gymnasium vector environment."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

import numpy as np

from a3c.acting.faults import EnvironmentFault
from a3c.actions import ActionLayout
from a3c.rollout import Episode, mean_metrics, mean_parts

Info = Mapping[Any, Any]

EXCLUDED = "excluded_from_training"  # the key under which a wrapper flags steps not to learn from


def read_masks(info: Info, layout: ActionLayout, will_act: np.ndarray) -> np.ndarray:
    """Returns [B, num_logits] flags, all true where there is no mask or no action to take."""
    masks = np.ones((len(will_act), layout.num_logits), bool)
    _read_flags(info, "action_mask", layout.flat_mask, will_act, masks)
    if empty := layout.find_empty_mask(masks):
        raise EnvironmentFault(empty[0], f'info["action_mask"] {empty[1]}')
    return masks


def read_final_masks(info: Info, layout: ActionLayout, has_ended: np.ndarray) -> np.ndarray:
    """Returns the masks of episodes' last observations. One that allows nothing is left out."""
    masks = np.ones((len(has_ended), layout.num_logits), bool)
    _read_flags(info, "action_mask", layout.flat_mask, has_ended, masks)
    while empty := layout.find_empty_mask(masks):
        masks[empty[0]] = True
    return masks


def read_usage(info: Info, layout: ActionLayout, num_envs: int) -> np.ndarray | None:
    """Returns [B, num_components] flags for the last step, or None if none are reported."""
    reports = _step_reports(info, "action_used", num_envs)
    if not reports:
        return None
    used = np.ones((num_envs, layout.num_components), bool)
    for source, rows in reports:
        _read_flags(source, "action_used", layout.flat_usage, rows, used)
    return used


class EpisodeReader:
    """Reads scores as `RecordEpisodeStatistics` writes them, and adds up the reward's parts.

    Each `team_size` successive rows play one episode together, which has the means of theirs.
    """

    def __init__(self, num_envs: int, team_size: int = 1) -> None:
        self._num_envs, self._team_size = num_envs, team_size
        self._totals: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(num_envs))

    def finished(self, info: Info, valid: np.ndarray) -> list[Episode]:
        for source, rows in _step_reports(info, "reward_parts", self._num_envs):
            self._add(source["reward_parts"], rows & valid)
        if "episode" not in info:
            return []
        scores, lengths = info["episode"]["r"], info["episode"]["l"]
        measured, episodes = info["episode"].get("metrics", {}), []  # NaN where there is none
        for index in info["_episode"].nonzero()[0].tolist():
            parts = {name: float(totals[index]) for name, totals in self._totals.items()}
            own = {name: float(row[index]) for name, row in measured.items()}
            own = {name: value for name, value in own.items() if not math.isnan(value)}
            episodes.append(Episode(float(scores[index]), int(lengths[index]), index, parts, own))
        for totals in self._totals.values():
            totals[info["_episode"]] = 0
        if (size := self._team_size) == 1:
            return episodes
        teams = (episodes[first : first + size] for first in range(0, len(episodes), size))
        return [
            team[0]._replace(
                score=fmean(member.score for member in team),
                parts=mean_parts(team),
                metrics=mean_metrics(team),
            )
            for team in teams
        ]

    def _add(self, parts: Any, rows: np.ndarray) -> None:
        given = rows
        try:
            for name in _names(parts):
                given = rows & parts.get(f"_{name}", True)
                self._totals[str(name)][given] += np.asarray(parts[name])[given].astype(float)
        except (TypeError, ValueError, LookupError, AttributeError):
            problem = 'info["reward_parts"] must be a dict of numbers'
            raise EnvironmentFault(int(given.argmax()), problem) from None


def _step_reports(info: Info, key: str, num_envs: int) -> list[tuple[Info, np.ndarray]]:
    """Finds `key`, and the rows that gave it. A step that resets moves it to "final_info"."""
    final = info.get("final_info")
    if key not in info and not (isinstance(final, dict) and key in final):
        return []
    was_reset = info.get("_final_info", np.zeros(num_envs, bool))
    reports = [(info, ~was_reset), (final or {}, was_reset)]
    return [(source, rows) for source, rows in reports if key in source]


def _read_flags(
    info: Info, key: str, flatten: Callable[[Any], np.ndarray], rows: np.ndarray, out: np.ndarray
) -> None:
    if key not in info:
        return
    batch, rows = info[key], rows & info.get(f"_{key}", True)
    if isinstance(batch, np.ndarray) and batch.shape == out.shape and not batch.dtype.hasobject:
        np.copyto(out, batch, "unsafe", where=rows[:, np.newaxis])
        return
    for index in np.flatnonzero(rows).tolist():
        try:
            out[index] = flatten(entry_of(batch, index))
        except (ValueError, TypeError, IndexError) as error:
            raise EnvironmentFault(index, f'info["{key}"] {error}') from None


def entry_of(batch: Any, index: int) -> Any:
    """Returns one environment's value, out of the batch's."""
    if isinstance(batch, Mapping):
        given = [
            name for name in _names(batch) if f"_{name}" not in batch or batch[f"_{name}"][index]
        ]
        return {name: entry_of(batch[name], index) for name in given}
    if isinstance(batch, tuple):
        return tuple(entry_of(part, index) for part in batch)
    return batch[index]


def _names(batch: Info) -> list[Any]:
    """Lists the entries, less the "_name" flags that say which environments gave each."""
    flags = {f"_{name}" for name in batch.keys()}  # noqa: SIM118  (an array must fail here)
    return [name for name in batch if name not in flags]
