"""Steps and observes batches of tours, in compiled code."""

import numpy as np

from envs.kernels import in_place, kernel

# A state has a row for each city. Its unit is the mean edge of the instance's spanning tree.
_X, _Y, ORDER, _UNIT = range(4)
_FEATURES = 9


def first_states(points: np.ndarray) -> np.ndarray:
    """Returns the initial states of [B, N, 2] points."""
    states = np.full((*points.shape[:2], 4), -1.0)
    states[..., :2], states[:, 0, ORDER] = points, 0
    _set_units(states)
    return states


@kernel
def _set_units(states: np.ndarray) -> None:
    count = states.shape[1]
    for state in states:
        points = state[:, :2].copy()
        length = _span(
            points, count, np.empty((count, 2)), np.empty((count, 3)), np.empty(count, np.int64)
        )
        state[:, _UNIT] = length / (count - 1) if length else 1.0


@kernel
def step(states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    following = states.copy()
    for index in range(len(states)):
        order = following[index, :, ORDER]
        order[actions[index]] = visited = order.max() + 1
        if visited == len(order) - 2:  # the last city is no choice
            order[order.argmin()] = visited + 1
    return following


@kernel
def lengths(states: np.ndarray) -> np.ndarray:
    totals, path = np.empty(len(states)), np.empty(states.shape[1], np.int64)
    for index in range(len(states)):
        totals[index] = _travelled(states[index], path)[0]
    return totals


@in_place
def _travelled(state: np.ndarray, path: np.ndarray) -> tuple[float, int]:
    """Returns the length so far, with the way home once all are visited, and the last city."""
    visited = 0
    for city in range(len(state)):
        if state[city, ORDER] >= 0:
            path[int(state[city, ORDER])] = city
            visited += 1
    length = 0.0
    for stop in range(1, visited + (visited == len(state))):
        a, b = path[stop - 1], path[stop % visited]
        length += _norm(state[a, _X] - state[b, _X], state[a, _Y] - state[b, _Y])
    return length, path[visited - 1]


@kernel
def observe(states: np.ndarray) -> tuple[np.ndarray, ...]:
    batch, size, _ = states.shape
    items = np.zeros((batch, size, _FEATURES), np.float32)
    vectors, places = np.zeros((batch, size, 4), np.float32), np.zeros((batch, size, 2), np.float32)
    context, estimate = np.zeros((batch, 2), np.float32), np.empty((batch, 1), np.float32)
    cities, scratch = np.empty(size, np.int64), np.empty(size, np.int64)
    points, ends = np.empty((size, 2)), np.empty((size, 2))
    neighbours, links = np.empty((size, 2)), np.empty((size, 3))

    for index in range(batch):
        state, unit = states[index], states[index, 0, _UNIT]
        length, here = _travelled(state, scratch)
        home_x = (state[0, _X] - state[here, _X]) / unit
        home_y = (state[0, _Y] - state[here, _Y]) / unit
        count, nearest, homeward = 0, np.inf, np.inf
        for city in range(size):
            if state[city, ORDER] < 0:
                x = (state[city, _X] - state[here, _X]) / unit
                y = (state[city, _Y] - state[here, _Y]) / unit
                cities[count], points[count, 0], points[count, 1] = city, x, y
                ends[count, 0], ends[count, 1] = _norm(x, y), _norm(x - home_x, y - home_y)
                nearest, homeward = min(nearest, ends[count, 0]), min(homeward, ends[count, 1])
                count += 1
        estimate[index, 0] = length / unit
        if not count:
            continue
        # No way through the rest is shorter than their spanning tree, and a step on and off it.
        estimate[index, 0] += _span(points, count, neighbours, links, scratch) + nearest + homeward
        context[index, 0], context[index, 1] = 2 / (1 + count), _squashed(_norm(home_x, home_y))

        for k in range(count):
            city = cities[k]
            x = points[k, 0]
            y = points[k, 1]
            away = ends[k, 0]
            from_home = ends[k, 1]
            features = items[index, city]
            features[0], features[1] = _squashed(away), _squashed(3 * (away - nearest))
            features[2], features[3] = _squashed(from_home), _squashed(3 * (from_home - homeward))
            features[4], features[5] = _squashed(neighbours[k, 0]), _squashed(neighbours[k, 1])
            features[6] = links[k, 0] <= 1
            features[7] = links[k, 0] > 2
            features[8] = _squashed(links[k, 1])
            places[index, city, 0], places[index, city, 1] = x, y
            shrink, shrink_home = 1 / (1 + away / 3), 1 / (1 + from_home / 3)
            vectors[index, city, 0], vectors[index, city, 1] = x * shrink, y * shrink
            vectors[index, city, 2] = (x - home_x) * shrink_home
            vectors[index, city, 3] = (y - home_y) * shrink_home
    return items, vectors, places, context, estimate


@in_place
def _span(
    points: np.ndarray, count: int, neighbours: np.ndarray, links: np.ndarray, parents: np.ndarray
) -> float:
    """Returns the length of the first `count` points' minimum spanning tree, by Prim's method.

    Writes each point's two shortest distances to `neighbours`, and to `links` the number and the
    total length of its edges.
    """
    far, length, newest = 1e9, 0.0, 0
    neighbours[:count], links[:count, :2], links[:count, 2] = far, 0.0, np.inf
    for _ in range(count - 1):
        links[newest, 2], closest, gap = -1.0, 0, np.inf  # the third column: the way to the tree
        for k in range(count):
            if links[k, 2] >= 0:
                distance = _norm(points[k, 0] - points[newest, 0], points[k, 1] - points[newest, 1])
                for end in (k, newest):
                    neighbours[end, 1] = min(neighbours[end, 1], max(neighbours[end, 0], distance))
                    neighbours[end, 0] = min(neighbours[end, 0], distance)
                if distance < links[k, 2]:
                    links[k, 2], parents[k] = distance, newest
                if links[k, 2] < gap:
                    closest, gap = k, links[k, 2]
        for end in (closest, parents[closest]):
            links[end, 0], links[end, 1] = links[end, 0] + 1, links[end, 1] + gap
        length, newest = length + gap, closest
    return length


@in_place
def _norm(x: float, y: float) -> float:
    return np.sqrt(x * x + y * y)


@in_place
def _squashed(distance: float) -> float:
    """Maps a distance into [-1, 2), so that a larger instance brings no larger numbers."""
    return 3 * distance / (3 + distance) - 1
