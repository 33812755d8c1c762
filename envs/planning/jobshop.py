"""Defines the job shop problem.

A move picks a job, whose next operation starts when it and its machine are free.

The legal jobs are those that compete for the machine that could next finish something. That keeps
an optimal schedule within reach (Giffler and Thompson 1960). Moves with no choice are made at once.
"""

from pathlib import Path

import numpy as np

from envs.planning import jobshop_states
from envs.planning.jobshop_files import read_shop
from envs.planning.jobshop_states import DURATION, START, first_states
from envs.planning.shop import Shop

_MOST_OPERATIONS = 100_000


class JobShop:
    """Defines the problem of the shortest schedule.

    New instances are like Taillard's: machines in any order, and times from 1 to 99.

    Args:
        jobs: Jobs in a new instance.
        machines: Its machines, each of which every job visits once.
    """

    def __init__(self, jobs: int = 10, machines: int = 10) -> None:
        if not all(isinstance(count, int) and count >= 1 for count in (jobs, machines)):
            raise ValueError("jobs and machines should be whole numbers from 1")
        if jobs * machines > _MOST_OPERATIONS:
            raise ValueError(f"jobs times machines is over the limit of {_MOST_OPERATIONS:,}")
        self._shape = jobs, machines

    def generate(self, rng: np.random.Generator, count: int) -> np.ndarray:
        shape = (count, *self._shape)
        return first_states(rng.random(shape).argsort(axis=-1), rng.integers(1, 100, shape))

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return jobshop_states.dispatch(states, actions)

    def objective(self, states: np.ndarray) -> np.ndarray:
        starts = states[..., START]
        return np.where(starts >= 0, starts + states[..., DURATION], 0).max(axis=(1, 2))

    def observe(self, states: np.ndarray) -> dict[str, np.ndarray]:
        items, places, context, estimate, legal = jobshop_states.observe(states)
        view = {"items": items, "places": places, "context": context, "estimate": estimate}
        return view | {"legal": legal, "remaining": states[:, :, -1, START] < 0}

    def solution(self, state: np.ndarray) -> list[list[int]]:
        return state[..., START].tolist()

    def read(
        self, path: Path, encoding: str | None = None, instance: str | int | None = None
    ) -> Shop:
        """Reads an instance.

        Args:
            path: A file in OR-Library's layout or Taillard's.
            encoding: The file's encoding, as for `read_bars`.
            instance: Chooses among those of one file, by name or by number from 1.
        """
        return read_shop(path, encoding, instance)
