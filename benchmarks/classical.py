"""Holds the classical solvers that the planners are measured against."""

import itertools
from collections.abc import Callable

import numpy as np
from ortools.sat.python import cp_model

from envs.planning.shop import Shop

# A rule takes a job's next duration, remaining work and ready time. The lowest result goes first.
RULES: dict[str, Callable[[int, int, int], int]] = {
    "SPT": lambda duration, work, ready: duration,
    "MWKR": lambda duration, work, ready: -work,
    "FIFO": lambda duration, work, ready: ready,
}


def nearest_neighbour(distances: np.ndarray) -> list[int]:
    tour, left = [0], set(range(1, len(distances)))
    while left:
        tour.append(min(left, key=distances[tour[-1]].__getitem__))
        left.remove(tour[-1])
    return tour


def two_opt(distances: np.ndarray) -> list[int]:
    """Improves the nearest-neighbour tour by the best reversal, until none helps."""
    tour = np.array(nearest_neighbour(distances))
    while True:
        after = np.roll(tour, -1)
        edges = distances[tour, after]
        gains = (
            edges[:, None] + edges - distances[np.ix_(tour, tour)] - distances[np.ix_(after, after)]
        )
        first, last = np.unravel_index(np.triu(gains, 2).argmax(), gains.shape)
        if last <= first or gains[first, last] < 1e-9:
            return tour.tolist()
        tour[first + 1 : last + 1] = tour[last:first:-1].copy()


def shortest_tour(distances: np.ndarray) -> list[int]:
    """Solves a tour with OR-Tools' CP-SAT, optimally to a millionth of the longest edge."""
    model, costs = cp_model.CpModel(), np.rint(distances * 1e6 / distances.max()).astype(int)
    arcs = {pair: model.new_bool_var("") for pair in itertools.permutations(range(len(costs)), 2)}
    model.add_circuit([(*pair, is_used) for pair, is_used in arcs.items()])
    model.minimize(sum(int(costs[pair]) * is_used for pair, is_used in arcs.items()))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.linearization_level = 1, 2
    if solver.solve(model) != cp_model.OPTIMAL:
        raise RuntimeError("CP-SAT proved no tour optimal")
    following = {a: b for (a, b), is_used in arcs.items() if solver.value(is_used)}
    return list(
        itertools.accumulate(range(len(costs) - 1), lambda city, _: following[city], initial=0)
    )


def dispatch(shop: Shop, rule: str) -> list[list[int]]:
    """Schedules by a priority rule. No machine waits while a job is ready for it."""
    jobs, length = shop.durations.shape
    starts: list[list[int]] = [[] for _ in range(jobs)]
    ready, free = [0] * jobs, [0] * length

    def urgency(job: int) -> tuple[int, int]:
        left = shop.durations[job, len(starts[job]) :]
        start = max(ready[job], free[shop.machines[job, len(starts[job])]])
        return start, RULES[rule](left[0], left.sum(), ready[job])

    while waiting := [job for job in range(jobs) if len(starts[job]) < length]:
        job = min(waiting, key=urgency)
        start, step = urgency(job)[0], len(starts[job])
        ready[job] = free[shop.machines[job, step]] = start + shop.durations[job, step]
        starts[job].append(int(start))
    return starts


def best_schedule(shop: Shop, seconds: float) -> list[list[int]]:
    """Solves a job shop with OR-Tools' CP-SAT, within a time limit."""
    model, horizon = cp_model.CpModel(), int(shop.durations.sum())
    starts = [[model.new_int_var(0, horizon, "") for _ in job] for job in shop.durations]
    makespan = model.new_int_var(0, horizon, "")
    for own, durations in zip(starts, shop.durations.tolist(), strict=True):
        for start, duration, following in zip(own, durations, [*own[1:], makespan], strict=True):
            model.add(start + duration <= following)
    for machine in np.unique(shop.machines):
        model.add_no_overlap(
            model.new_fixed_size_interval_var(starts[job][step], int(shop.durations[job, step]), "")
            for job, step in np.argwhere(shop.machines == machine)
        )
    model.minimize(makespan)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = seconds
    solver.solve(model)
    return [[solver.value(start) for start in own] for own in starts]
