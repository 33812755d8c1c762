"""Writes and reads `episodes.jsonl`, the log of every training episode.

The file is only appended to. A line holds a second's episodes as columns, which keeps it small.
"""

import bisect
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from a3c.rollout import Episode
from launcher.runs.files import append_line

_Column = list[float | None]


class RolloutEnd(NamedTuple):
    """Holds the run's counters after a rollout, and the number of episodes that ended in it."""

    env_steps: int
    training_secs: float
    episodes: int


class EpisodeBatch(msgspec.Struct, omit_defaults=True):
    """Holds one line of the log."""

    start_step: int | None = None  # training began here, so episodes logged beyond it are void
    rollouts: list[RolloutEnd] = []
    columns: dict[str, _Column] = {}  # a value for each episode, in the order of `rollouts`

    def __post_init__(self) -> None:
        counts = [rollout.episodes for rollout in self.rollouts]
        if min(counts, default=1) < 1 or {sum(counts)} != set(map(len, self.columns.values())):
            raise ValueError("the columns should have a value for each episode")

    def until(self, step: float) -> "EpisodeBatch":
        """Returns the batch without the episodes that ended after `step`."""
        kept = self.rollouts[: bisect.bisect(self.rollouts, step, key=lambda end: end.env_steps)]
        count = sum(rollout.episodes for rollout in kept)
        columns = {name: values[:count] for name, values in self.columns.items()}
        return EpisodeBatch(self.start_step, kept, columns)


def append_episodes(
    path: Path, start_step: int | None, rollouts: list[RolloutEnd], episodes: Sequence[Episode]
) -> None:
    """Adds a line. `start_step` is given with the first after each start from a checkpoint."""
    names = dict.fromkeys(name for episode in episodes for name in episode.metrics)
    columns = {name: [_short(e.metrics.get(name)) for e in episodes] for name in names}
    columns["episode_return"] = [_short(episode.score) for episode in episodes]
    columns["episode_length"] = [int(episode.length) for episode in episodes]
    append_line(path, msgspec.json.encode(EpisodeBatch(start_step, rollouts, columns)))


def read_batches(path: Path) -> Iterator[EpisodeBatch]:
    """Yields the lines, the last first, less the episodes that going back to a save undid."""
    kept_until = math.inf
    for line in reversed(path.read_bytes().splitlines() if path.is_file() else []):
        try:
            batch = msgspec.json.decode(line, type=EpisodeBatch)
        except msgspec.DecodeError:  # a crash cut it short
            continue
        yield batch.until(kept_until)
        if batch.start_step is not None:
            kept_until = min(kept_until, batch.start_step)


def _short(value: float | None) -> float | None:
    """Rounds to the precision of a float32, and drops the `.0` of a whole number."""
    if value is None:
        return None
    return int(value) if value % 1 == 0 and abs(value) < 1e15 else float(f"{value:.7g}")
