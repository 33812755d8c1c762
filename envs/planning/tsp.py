"""Defines the travelling salesman problem. A tour starts at city 0, and a move picks the next."""

from pathlib import Path

import numpy as np

from envs.planning import tsp_states
from envs.planning.cities import Cities
from envs.planning.tsp_files import read_cities
from envs.planning.tsp_states import ORDER, first_states

_MOST_CITIES = 10_000


class TSP:
    """Defines the problem of the shortest tour.

    Args:
        cities: Points in a new instance, which are uniform in the unit square.
    """

    def __init__(self, cities: int = 20) -> None:
        if not (isinstance(cities, int) and 2 <= cities <= _MOST_CITIES):
            limits = f"a whole number from 2 to {_MOST_CITIES:,}"
            raise ValueError(f"cities should be {limits}, not {cities!r}")
        self._cities = cities

    def generate(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return first_states(rng.random((count, self._cities, 2)))

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return tsp_states.step(states, actions)

    def objective(self, states: np.ndarray) -> np.ndarray:
        return tsp_states.lengths(states)

    def observe(self, states: np.ndarray) -> dict[str, np.ndarray]:
        items, vectors, places, context, estimate = tsp_states.observe(states)
        view = {"items": items, "vectors": vectors, "places": places, "context": context}
        return view | {"estimate": estimate, "legal": states[..., ORDER] < 0}

    def solution(self, state: np.ndarray) -> list[int]:
        return np.argsort(state[:, ORDER]).tolist()

    def read(self, path: Path, encoding: str | None = None, decimal: str | None = None) -> Cities:
        """Reads an instance.

        Args:
            path: A TSPLIB file, or a table of points.
            encoding: The file's encoding, as for `read_bars`.
            decimal: A table's decimal mark, as for `read_bars`.
        """
        return read_cities(path, encoding, decimal)
