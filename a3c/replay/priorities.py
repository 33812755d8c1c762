"""Draws items in proportion to their priorities, by a sum tree."""

import numpy as np

from a3c.kernels import in_place


class SumTree:
    """Holds a priority for each of `size` items. Node i is the sum of nodes 2i and 2i + 1."""

    def __init__(self, size: int) -> None:
        self._nodes = np.zeros(2 * size)
        self.priorities = self._nodes[size:]

    def set(self, items: np.ndarray, priorities: np.ndarray) -> None:
        _set(self._nodes, items.ravel(), priorities.astype(float).ravel())

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws one item from each of `count` equal parts of the total priority."""
        points = (np.arange(count) + rng.random(count)) * (self._nodes[1] / count)
        _find(self._nodes, points, items := np.empty(count, np.intp))
        return items


@in_place
def _set(nodes: np.ndarray, items: np.ndarray, priorities: np.ndarray) -> None:
    for index in range(len(items)):
        node = len(nodes) // 2 + items[index]
        nodes[node] = priorities[index]
        while node > 1:
            node //= 2
            nodes[node] = nodes[2 * node] + nodes[2 * node + 1]


@in_place
def _find(nodes: np.ndarray, points: np.ndarray, items: np.ndarray) -> None:
    for index in range(len(points)):
        node, point = 1, points[index]
        while node < len(nodes) // 2:
            node *= 2
            if point >= nodes[node] and nodes[node + 1] > 0:  # rounding must not reach a zero
                point -= nodes[node]
                node += 1
        items[index] = node - len(nodes) // 2
