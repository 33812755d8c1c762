"""The job shop. A move picks a job, whose next operation starts when it and its machine are free.

The legal jobs are those that compete for the machine that could next finish something. That keeps
an optimal schedule within reach (Giffler and Thompson 1960). Moves with no choice are made at once.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from envs.kernels import in_place, kernel

if TYPE_CHECKING:
    from envs.planning.shop import Shop

_MACHINE, _DURATION, _START = range(3)  # a state has these for each operation of each job
_NEXT, _READY, _WORK = range(3)  # what `_survey` finds for each job
_FREE, _LOAD, _HEAD, _TAIL, _BOUND = range(5)  # and for each machine
_FEATURES = 16


class JobShop:
    """New instances are like Taillard's: machines in any order, and times from 1 to 99."""

    def __init__(self, jobs: int = 10, machines: int = 10) -> None:
        if not all(isinstance(count, int) and count >= 1 for count in (jobs, machines)):
            raise ValueError("jobs and machines should be whole numbers from 1")
        self._shape = jobs, machines

    def generate(self, rng: np.random.Generator, count: int) -> np.ndarray:
        shape = (count, *self._shape)
        return first_states(rng.random(shape).argsort(axis=-1), rng.integers(1, 100, shape))

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return _step(states, actions)

    def objective(self, states: np.ndarray) -> np.ndarray:
        starts = states[..., _START]
        return np.where(starts >= 0, starts + states[..., _DURATION], 0).max(axis=(1, 2))

    def observe(self, states: np.ndarray) -> dict[str, np.ndarray]:
        items, places, context, estimate, legal = _observe(states)
        view = {"items": items, "places": places, "context": context, "estimate": estimate}
        return view | {"legal": legal, "remaining": states[:, :, -1, _START] < 0}

    def solution(self, state: np.ndarray) -> list[list[int]]:
        return state[..., _START].tolist()

    def read(self, path: Path) -> "Shop":
        from envs.planning.jobshop_files import read_shop

        return read_shop(path)


def first_states(machines: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """Of [B, jobs, operations] arrays. There are as many machines as operations in a job."""
    return np.stack([machines, durations, np.full_like(machines, -1)], axis=-1).astype(np.int32)


@in_place
def _survey(state: np.ndarray, jobs: np.ndarray, machines: np.ndarray) -> None:
    jobs[:], machines[:] = 0, 0
    for job in range(len(state)):
        for step in range(state.shape[1]):
            machine, duration, start = (
                state[job, step, _MACHINE],
                state[job, step, _DURATION],
                state[job, step, _START],
            )
            if start >= 0:
                jobs[job, _NEXT], jobs[job, _READY] = step + 1, start + duration
                machines[machine, _FREE] = max(machines[machine, _FREE], start + duration)
            else:
                jobs[job, _WORK] += duration
                machines[machine, _LOAD] += duration


@in_place
def _upcoming(
    state: np.ndarray, jobs: np.ndarray, machines: np.ndarray, job: int
) -> tuple[int, int, int]:
    """The machine, the start and the end of a job's next operation."""
    step = jobs[job, _NEXT]
    machine = state[job, step, _MACHINE]
    start = max(jobs[job, _READY], machines[machine, _FREE])
    return machine, start, start + state[job, step, _DURATION]


@in_place
def _find_rivals(
    state: np.ndarray, jobs: np.ndarray, machines: np.ndarray, legal: np.ndarray
) -> int:
    """Marks the legal jobs, and counts them."""
    first, contested, deadline = -1, -1, 2**62
    for job in range(len(state)):
        if jobs[job, _NEXT] < state.shape[1]:
            machine, _, end = _upcoming(state, jobs, machines, job)
            if end < deadline:
                first, contested, deadline = job, machine, end
    legal[:], count = False, 0
    for job in range(len(state)):
        if jobs[job, _NEXT] < state.shape[1]:
            machine, start, _ = _upcoming(state, jobs, machines, job)
            legal[job] = job == first or (machine == contested and start < deadline)
            count += legal[job]
    return count


@kernel
def _step(states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    following = states.copy()
    _, num_jobs, length, _ = states.shape
    jobs, machines = np.empty((num_jobs, 3), np.int64), np.empty((length, 5), np.int64)
    legal = np.empty(num_jobs, np.bool_)
    for index in range(len(states)):
        state, job = following[index], actions[index]
        _survey(state, jobs, machines)
        while True:
            machine, start, end = _upcoming(state, jobs, machines, job)
            state[job, jobs[job, _NEXT], _START] = start
            jobs[job, _NEXT] += 1
            jobs[job, _READY] = machines[machine, _FREE] = end
            if _find_rivals(state, jobs, machines, legal) != 1:
                break
            job = legal.argmax()
    return following


@in_place
def _bound(state: np.ndarray, jobs: np.ndarray, machines: np.ndarray, finishes: np.ndarray) -> int:
    """Below the makespan. Writes each job's and each machine's own bound."""
    machines[:, _HEAD], machines[:, _TAIL] = 2**40, 2**40
    bound = 0
    for job in range(len(state)):
        time, work = jobs[job, _READY], jobs[job, _WORK]
        for step in range(jobs[job, _NEXT], state.shape[1]):
            machine, duration = state[job, step, _MACHINE], state[job, step, _DURATION]
            time = max(time, machines[machine, _FREE])
            machines[machine, _HEAD] = min(machines[machine, _HEAD], time)
            time, work = time + duration, work - duration
            machines[machine, _TAIL] = min(machines[machine, _TAIL], work)
        finishes[job], bound = time, max(bound, time)
    for row in machines:
        row[_BOUND] = row[_HEAD] + row[_LOAD] + row[_TAIL] if row[_LOAD] else row[_FREE]
        bound = max(bound, row[_BOUND])
    return bound


@kernel
def _observe(states: np.ndarray) -> tuple[np.ndarray, ...]:
    batch, num_jobs, length, _ = states.shape
    items, places = (
        np.zeros((batch, num_jobs, _FEATURES), np.float32),
        np.zeros((batch, num_jobs, 1), np.float32),
    )
    context, estimate = np.zeros((batch, 3), np.float32), np.empty((batch, 1), np.float32)
    legal, finishes = np.empty((batch, num_jobs), np.bool_), np.empty(num_jobs, np.int64)
    jobs, machines = np.empty((num_jobs, 3), np.int64), np.empty((length, 5), np.int64)

    for index in range(batch):
        state = states[index]
        _survey(state, jobs, machines)
        work = 0
        for job, step in np.ndindex(num_jobs, length):
            work += state[job, step, _DURATION]
        unit = max(1, work) / (num_jobs * length)
        bound = _bound(state, jobs, machines, finishes)
        estimate[index, 0] = bound / unit
        if not _find_rivals(state, jobs, machines, legal[index]):
            continue
        now = bound
        for job in range(num_jobs):
            if legal[index, job]:
                now = min(now, _upcoming(state, jobs, machines, job)[1])
        horizon, most_work = max(1, bound - now), max(1, jobs[:, _WORK].max())
        context[index, 0] = _squashed(horizon / unit / 3)
        context[index, 1], context[index, 2] = (
            jobs[:, _WORK].sum() / (horizon * length),
            most_work / horizon,
        )

        for job in range(num_jobs):
            step, features = jobs[job, _NEXT], items[index, job]
            if step == length:
                continue
            machine, start, end = _upcoming(state, jobs, machines, job)
            places[index, job, 0] = 4.0 * machine
            features[0], features[1] = legal[index, job], _squashed(4 * (start - now) / unit)
            features[2], features[3] = (
                (end - start) / unit - 1,
                _squashed((start - machines[machine, _FREE]) / unit),
            )
            features[4], features[5] = (
                2 * jobs[job, _WORK] / most_work - 1,
                jobs[job, _WORK] / horizon,
            )
            features[6], features[7] = (
                _squashed((bound - finishes[job]) / unit),
                _squashed((length - step) / 3),
            )
            features[8] = _squashed((bound - machines[machine, _BOUND]) / unit)
            features[9], features[10] = (
                machines[machine, _LOAD] / horizon,
                _squashed(jobs[job, _WORK] / unit / 3),
            )
            if step + 1 < length:
                after = machines[state[job, step + 1, _MACHINE]]
                features[11], features[12] = (
                    state[job, step + 1, _DURATION] / unit,
                    after[_LOAD] / horizon,
                )
                features[13] = _squashed((after[_FREE] - end) / unit)
                features[14] = _squashed((bound - after[_BOUND]) / unit)
                features[15] = _squashed((after[_HEAD] - end) / unit)
    return items, places, context, estimate, legal


@in_place
def _squashed(time: float) -> float:
    """Within 2 of zero, so that a larger instance brings no larger numbers."""
    return 2 * time / (2 + abs(time))
