"""Holds a user's cities, and the true length of a tour through them.

Nothing here knows the search.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from envs.planning.tsp_states import first_states


def _euclidean(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(a - b).sum(axis=-1))


def _angle(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the angle between points of a sphere, given as latitude and longitude in radians."""
    (north_a, east_a), (north_b, east_b) = np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0)
    across = np.cos(north_a) * np.cos(north_b) * np.sin((east_a - east_b) / 2) ** 2
    return 2 * np.arcsin(np.sqrt(np.clip(np.sin((north_a - north_b) / 2) ** 2 + across, 0, 1)))


def _from_degrees_and_minutes(points: np.ndarray) -> np.ndarray:
    degrees = np.trunc(points)
    return 3.141592 * (degrees + (points - degrees) * 5 / 3) / 180  # TSPLIB's own pi


_TO_RADIANS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "GEO": _from_degrees_and_minutes,
    "globe": np.radians,
}
# The upper-case ones are TSPLIB's (Reinelt 1991), which give whole numbers.
DISTANCES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "EUC_2D": lambda a, b: np.floor(_euclidean(a, b) + 0.5),
    "CEIL_2D": lambda a, b: np.ceil(_euclidean(a, b)),
    "ATT": lambda a, b: np.ceil(np.sqrt(np.square(a - b).sum(axis=-1) / 10)),
    "GEO": lambda a, b: np.floor(6378.388 * _angle(*map(_from_degrees_and_minutes, (a, b))) + 1),
    "plane": _euclidean,
    "globe": lambda a, b: 6371.0 * _angle(np.radians(a), np.radians(b)),
}


@dataclass(frozen=True)
class Cities:
    """Holds the coordinates of cities, and the name of their distance function."""

    points: np.ndarray  # [N, 2]
    metric: str
    matrix: np.ndarray | None = None  # [N, N] distances; the points then only guide the network

    @property
    def state(self) -> np.ndarray:
        return first_states(self._on_a_plane()[np.newaxis])[0]

    def check(self, tour: list[int]) -> float:
        """Returns the tour's length. Raises a ValueError unless it is a tour."""
        if sorted(tour) != list(range(len(self.points))):
            raise ValueError("it does not visit every city once")
        if self.matrix is not None:
            length = float(self.matrix[tour, np.roll(tour, 1)].sum())
            return int(length) if length.is_integer() else length
        stops = self.points[tour]
        length = DISTANCES[self.metric](stops, np.roll(stops, 1, axis=0)).sum()
        return int(length) if self.metric.isupper() else float(length)

    def draw(self, tour: list[int], axes: Any) -> None:
        points = self._on_a_plane()
        axes.plot(*points[[*tour, tour[0]]].T, "o-", markersize=4, linewidth=1.2)
        for city, point in enumerate(points if len(points) <= 100 else ()):
            axes.annotate(city, point, xytext=(3, 3), textcoords="offset points", fontsize=7)
        axes.set_aspect("equal", "datalim")
        if self.metric in _TO_RADIANS:
            axes.set_axis_off()

    def _on_a_plane(self) -> np.ndarray:
        """Projects the points. On a sphere, each keeps its bearing and distance from the centre."""
        if self.metric not in _TO_RADIANS:
            return self.points
        north, east = (radians := _TO_RADIANS[self.metric](self.points)).T
        around = (np.cos(north) * np.exp(1j * east)).mean()
        centre = np.array([np.arctan2(np.sin(north).mean(), abs(around)), np.angle(around)])
        turn = east - centre[1]
        up = np.cos(centre[0]) * np.sin(north) - np.sin(centre[0]) * np.cos(north) * np.cos(turn)
        bearing = np.arctan2(np.sin(turn) * np.cos(north), up)
        return _angle(radians, centre)[:, np.newaxis] * np.stack(
            [np.sin(bearing), np.cos(bearing)], 1
        )
