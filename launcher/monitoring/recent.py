"""Keeps a run's last hundred episodes, which are the same whichever worker reports first."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Generic, Literal, TypeVar

from a3c.rollout import Episode, mean_parts
from launcher.runs.episodes import last_batches, steps_of

EPISODES = 100
_FROM_THE_LOG = -1  # the `env_index` of an episode that was read back

_Value = TypeVar("_Value")


class Window(Generic[_Value]):
    """Holds a value for each of the last episodes, or the first, by step and then by worker."""

    def __init__(self, *, keeps_first: bool = False) -> None:
        self._kept = slice(EPISODES) if keeps_first else slice(-EPISODES, None)
        self._entries: list[tuple[int, int, int, _Value]] = []
        self._arrivals = itertools.count()

    @property
    def values(self) -> list[_Value]:
        return [value for *_, value in self._entries]

    def add(self, values: Sequence[_Value], steps: Sequence[int], worker: int) -> None:
        """Takes one worker's episodes in its own order, with the step at which each ended."""
        pairs = zip(steps[self._kept], values[self._kept], strict=True)
        new = [(step, worker, next(self._arrivals), value) for step, value in pairs]
        self._entries = sorted(self._entries + new)[self._kept]


class RecentEpisodes:
    """Gives the means of the last episodes. It begins with those that the log has up to `step`."""

    def __init__(self, log_path: Path, step: int) -> None:
        self._episodes: Window[Episode] = Window()
        self._metrics: defaultdict[str, Window[float]] = defaultdict(Window)
        for batch in last_batches(log_path, step, EPISODES):
            columns = batch.columns["episode_return"], batch.columns["episode_length"]
            episodes = [
                Episode(math.nan if score is None else score, int(length or 0), _FROM_THE_LOG)
                for score, length in zip(*columns, strict=True)
            ]
            self._episodes.add(episodes, steps_of(batch.rollouts), batch.worker)

    def add(self, episodes: Sequence[Episode], steps: Sequence[int], worker: int) -> None:
        """Takes one worker's episodes, as `Window.add` does."""
        self._episodes.add(episodes, steps, worker)
        for name in dict.fromkeys(name for episode in episodes for name in episode.metrics):
            having = [index for index, one in enumerate(episodes) if name in one.metrics]
            values = [episodes[index].metrics[name] for index in having]
            self._metrics[name].add(values, [steps[index] for index in having], worker)

    def mean(self, field: Literal["score", "length"]) -> float | None:
        values = [getattr(episode, field) for episode in self._episodes.values]
        return fmean(values) if values else None

    def metrics(self) -> dict[str, float]:
        """Returns the means of the reward's parts and of the episodes' metrics, in this launch."""
        played = [one for one in self._episodes.values if one.env_index != _FROM_THE_LOG]
        parts = {f"reward/{name}": mean for name, mean in mean_parts(played).items()}
        return parts | {name: fmean(window.values) for name, window in self._metrics.items()}
