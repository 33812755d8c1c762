"""Groups the runs of one environment, ranks the groups, and says what the ranking shows."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from launcher.comparing import statistics
from launcher.comparing.runs import Run
from launcher.comparing.settings import Settings, differing_keys, identity, label_groups
from launcher.comparing.traces import POINTS, Axis

_LENGTH_TOLERANCE = 1.1  # workers overshoot a budget by up to a rollout each
_MOST_NAMED = 3
_REWARDS = ("env.kwargs.reward", "env.kwargs.reward_scale", "env.kwargs.potential")


@dataclass(frozen=True, eq=False)
class Group:
    """Holds the runs whose settings differ only by seed."""

    label: str
    runs: list[Run]
    has_returns: bool  # as its scores, which depend on the reward

    @property
    def settings(self) -> Settings:
        return self.runs[0].settings

    @cached_property
    def scored(self) -> list[Run]:
        """Returns the complete runs, or if there are none, the others. A repeat counts once."""
        candidates = [run for run in self.runs if run.score is not None]
        distinct: dict[object, Run] = {}
        for run in [run for run in candidates if run.is_complete] or candidates:
            distinct.setdefault((run.seed, run.score), run)
        return list(distinct.values())

    @cached_property
    def scores(self) -> list[float]:
        """Returns a score for each seed. Runs that share one are too alike to count separately."""
        by_seed = defaultdict(list)
        for run in self.scored:
            by_seed[run if run.seed is None else run.seed].append(run.score or 0.0)
        return [fmean(own) for own in by_seed.values()]

    @property
    def is_complete(self) -> bool:
        return any(run.is_complete for run in self.scored)

    @cached_property
    def estimate(self) -> tuple[float, float, float]:
        """Returns the interquartile mean of the scores, and the ends of its interval."""
        if not self.scores:
            return np.nan, np.nan, np.nan
        low, high = statistics.interval(self.scores)
        return float(statistics.interquartile_mean(np.array(self.scores))), float(low), float(high)

    def curve(self, axis: Axis) -> np.ndarray:
        """Returns [4, N] positions, interquartile means, and the ends of their intervals.

        Every point is of all the runs, or the longer ones would pass for the whole group.
        """
        curves = [run.trace.curve(axis) for run in self.scored]
        starts, ends = [x[0] for x, _ in curves], [x[-1] for x, _ in curves]
        start, end = max(starts, default=np.inf), min(ends, default=0)
        if axis == "training_secs" and self.is_complete:
            # Seeds differ in speed and in time spent compiling. One that has ended keeps its last
            # value, and one that has yet to start has its untrained value, if that is known.
            is_known = all(run.trace.env_steps[0] <= run.env_steps / 10 for run in self.scored)
            start, end = min(starts) if is_known else start, max(ends)
        if start > end:
            return np.empty((4, 0))
        grid = np.unique(np.linspace(start, end, 2 * POINTS))
        values = np.array([np.interp(grid, *curve) for curve in curves])
        return np.array([grid, statistics.interquartile_mean(values), *statistics.interval(values)])

    def is_higher_than(self, other: "Group") -> bool:
        return not self.why_unfair(other) and statistics.is_higher(self.scores, other.scores)

    def why_unfair(self, other: "Group") -> str | None:
        """Says why a lead of this group over the other would show nothing."""
        if not (self.is_complete and other.is_complete):
            return "not all of them have a complete run"
        counted = {run.seed for run in self.scored} - {None}
        left_out = (run for run in self.runs if run not in self.scored and run.seed not in counted)
        if any(run.status == "failed" for run in left_out):
            return "its failed runs are left out, so resume them or compare without them"
        keys = differing_keys([self.settings, other.settings]) if self.has_returns else []
        if rewards := [key for key in keys if key in _REWARDS]:
            return f"their returns have different scales, since they differ in {listed(rewards)}"
        return None


class Ranking:
    """Holds the groups of one environment, the highest interquartile mean first."""

    def __init__(self, environment: str, runs: Sequence[Run], metric: str) -> None:
        self.environment, self._metric = environment, metric
        alike = defaultdict(list)
        for run in sorted(runs, key=lambda run: run.seed or 0):
            alike[identity(run.settings)].append(run)
        labels, self._unnamed_keys = label_groups([own[0].settings for own in alike.values()])
        groups = map(Group, labels, alike.values(), itertools.repeat(metric.endswith("_return")))
        self.groups = sorted(groups, key=lambda g: -g.estimate[0] if g.scores else np.inf)
        self.scored = [group for group in self.groups if group.scores]
        self.differing_keys = differing_keys([group.settings for group in self.groups])

    @cached_property
    def rivals(self) -> list[Group]:
        """Returns the groups that the first cannot be told from."""
        return [group for group in self.scored[1:] if not self.scored[0].is_higher_than(group)]

    @property
    def best(self) -> Group | None:
        """Returns the group that is higher than every other, if there is one."""
        return self.scored[0] if len(self.scored) > 1 and not self.rivals else None

    @property
    def verdict(self) -> str:
        if not self.scored:
            return f"No run has a value of {self._metric}."
        first = self.scored[0]
        if len(self.scored) == 1:
            return f'Only "{first.label}" has scores, so there is nothing to compare it with.'
        if not self.rivals:
            lead = f'"{first.label}" scores highest, by more than the choice of seeds explains.'
            return lead + "".join(f" But its {doubt}." for doubt in first.runs[0].doubts)
        by_seeds = statistics.why_undecided(len(group.scores) for group in [first, *self.rivals])
        reason = next(filter(None, map(first.why_unfair, self.rivals)), by_seeds)
        others = listed([f'"{group.label}"' for group in self.rivals])
        return f'"{first.label}" is first, but these runs cannot tell it from {others}: {reason}.'

    @cached_property
    def notes(self) -> list[str]:
        """Returns what a reader should know before trusting the ranking."""
        return [*self._notes_on_runs(), *self._notes_on_groups()]

    def _notes_on_runs(self) -> Iterator[str]:
        named = defaultdict(list)
        for group in self.groups:
            for run in group.runs:
                for remark in self._remarks(run, group):
                    named[remark].append(run.name)
        return (f"{remark}: {listed(names)}." for remark, names in named.items())

    def _remarks(self, run: Run, group: Group) -> Iterator[str]:
        if run.score is None:
            yield f"Left out, with no value of {self._metric}"
        elif run in group.scored and not run.is_complete:
            yield "Incomplete, and scored as far as they got (--steps sets a common end)"
        elif run.status == "failed" and not run.is_complete:
            yield "Left out as failed"
        elif not run.is_complete and group.is_complete:
            yield "Left out as incomplete"
        elif run not in group.scored:
            yield "Left out as repeats, with the seed and the score of another run"
        elif sum(other.seed == run.seed for other in group.scored) > 1:
            yield "These share a seed, so their mean counts as one score"
        if run.trace.has_rows and self._metric in ("episode_return", "episode_length"):
            yield "Read from means of 100 episodes, which lag, for want of an episode log"
        for doubt in run.doubts:
            yield f"Trained on the feature {doubt.feature}, which may look ahead"
        if run.changes:
            keys = dict.fromkeys(change.partition(" ")[0] for change in run.changes)
            yield f"Resumed with another {listed(list(keys))}, and grouped by the latest settings"

    def _notes_on_groups(self) -> Iterator[str]:
        lengths = [run.env_steps for group in self.scored for run in group.scored]
        if lengths and max(lengths) > _LENGTH_TOLERANCE * min(lengths):
            yield (
                f"The runs are scored after {min(lengths):,} to {max(lengths):,} steps. "
                f"--steps {min(lengths)} scores them all at the same step."
            )
        task = ("env.kwargs", "env.wrappers")
        if keys := [key for key in self.differing_keys if key.startswith(task)]:
            yield f"The groups differ in {listed(keys)}. Check that their scores have one scale."
        if self._unnamed_keys:
            yield f"Beyond their labels, the groups differ in {listed(self._unnamed_keys)}."


def listed(names: Sequence[str]) -> str:
    """Joins a few names into a phrase, and counts the rest."""
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
