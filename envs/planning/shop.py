"""Holds a user's job shop, and whether a schedule for it holds. Nothing here knows the search."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from envs.planning.jobshop_states import first_states


@dataclass(frozen=True)
class Shop:
    """Holds the machine and the duration of each job's operations."""

    machines: np.ndarray  # [jobs, operations], from 0
    durations: np.ndarray

    @property
    def state(self) -> np.ndarray:
        return first_states(self.machines, self.durations)

    def check(self, schedule: list[list[int]]) -> int:
        """Returns the makespan of each job's start times.

        Raises a ValueError unless they are feasible.
        """
        starts = np.array(schedule)
        if starts.shape != self.durations.shape or starts.min() < 0:
            raise ValueError("it does not give every operation a start")
        ends = starts + self.durations
        if (starts[:, 1:] < ends[:, :-1]).any():
            raise ValueError("an operation starts before its job's last has ended")
        for machine in np.unique(self.machines):
            own = self.machines == machine
            order = np.lexsort((ends[own], starts[own]))
            if (starts[own][order][1:] < ends[own][order][:-1]).any():
                raise ValueError(f"machine {machine} does two things at once")
        return int(ends.max())

    def draw(self, schedule: list[list[int]], axes: Any) -> None:
        """Returns a Gantt chart, with a colour and a number for each job."""
        from matplotlib import colormaps

        narrowest = self.check(schedule) / 50
        for job, (starts, machines, durations) in enumerate(
            zip(schedule, self.machines, self.durations, strict=True)
        ):
            colour = colormaps["tab20"]((2 * job + job // 10 + 1) % 20)
            bars = axes.barh(
                machines, durations, left=starts, color=colour, edgecolor="white", linewidth=0.5
            )
            labels = [job if duration >= narrowest else "" for duration in durations]
            axes.bar_label(bars, labels, label_type="center", fontsize=7)
        axes.set(xlabel="time", ylabel="machine", yticks=np.unique(self.machines))
        axes.invert_yaxis()
