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
_OVERLAP_SECS = 5.0  # within which different workers' lines may be out of order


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
    worker: int = 0

    def __post_init__(self) -> None:
        counts = [rollout.episodes for rollout in self.rollouts]
        if min(counts, default=1) < 1 or {sum(counts)} != set(map(len, self.columns.values())):
            raise ValueError("the columns should have a value for each episode")

    def until(self, step: float) -> "EpisodeBatch":
        """Returns the batch without the episodes that ended after `step`."""
        kept = self.rollouts[: bisect.bisect(self.rollouts, step, key=lambda end: end.env_steps)]
        count = sum(rollout.episodes for rollout in kept)
        columns = {name: values[:count] for name, values in self.columns.items()}
        return EpisodeBatch(self.start_step, kept, columns, self.worker)


def append_episodes(
    path: Path,
    start_step: int | None,
    rollouts: list[RolloutEnd],
    episodes: Sequence[Episode],
    worker: int = 0,
) -> None:
    """Adds a line. `start_step` is given with the first after each start from a checkpoint."""
    names = dict.fromkeys(name for episode in episodes for name in episode.metrics)
    columns = {name: [_short(e.metrics.get(name)) for e in episodes] for name in names}
    columns["episode_return"] = [_short(episode.score) for episode in episodes]
    columns["episode_length"] = [int(episode.length) for episode in episodes]
    append_line(path, msgspec.json.encode(EpisodeBatch(start_step, rollouts, columns, worker)))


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


def steps_of(rollouts: list[RolloutEnd]) -> list[int]:
    """Returns the step at which each episode of these rollouts ended."""
    return [step for step, _, count in rollouts for _ in range(count)]


def last_batches(path: Path, step: int, episodes: int) -> list[EpisodeBatch]:
    """Returns, in the file's order, enough lines to hold the last `episodes` up to `step`."""
    batches, reached_at = [], -math.inf
    for batch in (batch.until(step) for batch in read_batches(path)):
        if not batch.rollouts:
            continue
        if batch.rollouts[-1].training_secs < reached_at - _OVERLAP_SECS:
            break
        batches.append(batch)
        if episodes > 0 >= (episodes := episodes - len(steps_of(batch.rollouts))):
            reached_at = batch.rollouts[0].training_secs
    return batches[::-1]


def _short(value: float | None) -> float | None:
    """Rounds to the precision of a float32, and drops the `.0` of a whole number."""
    if value is None:
        return None
    return int(value) if value % 1 == 0 and abs(value) < 1e15 else float(f"{value:.7g}")
