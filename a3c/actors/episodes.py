"""Regroups an actor's rollouts into whole episodes."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from a3c.actors.steps import length_of, size_of, window
from a3c.actors.wire import Experience
from a3c.rollout import Episode


class EpisodeAssembler:
    """Makes [length, 1] experiences, each with the version of its first step.

    An episode that outgrows `max_bytes` goes in parts, and a learner bootstraps at their ends.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._unfinished: defaultdict[int, list[Experience]] = defaultdict(list)
        self._scores: list[Episode] = []

    def add(self, rollout: Experience) -> Iterator[Experience]:
        """Takes a rollout, and yields the episodes that it completes."""
        steps = rollout.steps
        self._scores += rollout.episodes
        ended = steps["terminated"] | steps["truncated"]
        for column, valid in enumerate(steps["valid"].T):
            parts = self._unfinished[column]
            stops = sorted({*(np.flatnonzero(ended[:, column]) + 1).tolist(), length_of(steps)})
            for start, stop in zip([0, *stops], stops, strict=False):
                if not valid[start:stop].any():
                    continue
                start += int(valid[start:stop].argmax())
                part = window(steps, start, stop, slice(column, column + 1))
                part = {name: array.copy() for name, array in part.items()}  # frees the rollout
                if parts and size_of(part) + sum(size_of(p.steps) for p in parts) > self._max_bytes:
                    yield self._take(parts)
                parts.append(Experience(rollout.actor, rollout.version, part))
                if ended[stop - 1, column]:
                    yield self._take(parts)

    def _take(self, parts: list[Experience]) -> Experience:
        first, last = parts[0], parts[-1].steps
        earlier, steps = [(part.steps, length_of(part.steps)) for part in parts[:-1]], {}
        for name, tail in last.items():
            # Masks, usage and final observations are left out until there are any.
            absent = np.ones_like(tail[:1])
            heads = (
                np.broadcast_to(part.get(name, absent)[:count], (count, *tail.shape[1:]))
                for part, count in earlier
            )
            steps[name] = np.concatenate([*heads, tail])
        parts.clear()
        scores, self._scores = self._scores, []
        return Experience(first.actor, first.version, steps, scores)
