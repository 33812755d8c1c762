"""Steps and observes batches of job shops, in compiled code."""

import numpy as np

from envs.kernels import in_place, kernel

MACHINE, DURATION, START = range(3)  # a state has these for each operation of each job
_NEXT, _READY, _WORK = range(3)  # what `_tally` finds for each job
_FREE, _LOAD, _HEAD, _TAIL, _BOUND = range(5)  # and for each machine
_FEATURES = 16


def first_states(machines: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """Returns the initial states of [B, jobs, operations] arrays.

    There are as many machines as operations in a job.
    """
    return np.stack([machines, durations, np.full_like(machines, -1)], axis=-1).astype(np.int32)


@in_place
def _tally(state: np.ndarray, jobs: np.ndarray, machines: np.ndarray) -> None:
    jobs[:], machines[:] = 0, 0
    for job in range(len(state)):
        for step in range(state.shape[1]):
            machine = state[job, step, MACHINE]
            duration = state[job, step, DURATION]
            start = state[job, step, START]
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
    """Returns the machine, the start and the end of a job's next operation."""
    step = jobs[job, _NEXT]
    machine = state[job, step, MACHINE]
    start = max(jobs[job, _READY], machines[machine, _FREE])
    return machine, start, start + state[job, step, DURATION]


@in_place
def _mark_legal(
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
def dispatch(states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    following = states.copy()
    _, num_jobs, length, _ = states.shape
    jobs, machines = np.empty((num_jobs, 3), np.int64), np.empty((length, 5), np.int64)
    legal = np.empty(num_jobs, np.bool_)
    for index in range(len(states)):
        state, job = following[index], actions[index]
        _tally(state, jobs, machines)
        while True:
            machine, start, end = _upcoming(state, jobs, machines, job)
            state[job, jobs[job, _NEXT], START] = start
            jobs[job, _NEXT] += 1
            jobs[job, _READY] = machines[machine, _FREE] = end
            if _mark_legal(state, jobs, machines, legal) != 1:
                break
            job = legal.argmax()
    return following


@in_place
def _bound(state: np.ndarray, jobs: np.ndarray, machines: np.ndarray, finishes: np.ndarray) -> int:
    """Returns a lower bound of the makespan. Writes each job's and each machine's own bound."""
    machines[:, _HEAD], machines[:, _TAIL] = 2**40, 2**40
    bound = 0
    for job in range(len(state)):
        time, work = jobs[job, _READY], jobs[job, _WORK]
        for step in range(jobs[job, _NEXT], state.shape[1]):
            machine, duration = state[job, step, MACHINE], state[job, step, DURATION]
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
def observe(states: np.ndarray) -> tuple[np.ndarray, ...]:
    batch, num_jobs, length, _ = states.shape
    items = np.zeros((batch, num_jobs, _FEATURES), np.float32)
    places = np.zeros((batch, num_jobs, 1), np.float32)
    context, estimate = np.zeros((batch, 3), np.float32), np.empty((batch, 1), np.float32)
    legal, finishes = np.empty((batch, num_jobs), np.bool_), np.empty(num_jobs, np.int64)
    jobs, machines = np.empty((num_jobs, 3), np.int64), np.empty((length, 5), np.int64)

    for index in range(batch):
        state = states[index]
        _tally(state, jobs, machines)
        work = 0
        for job, step in np.ndindex(num_jobs, length):
            work += state[job, step, DURATION]
        unit = max(1, work) / (num_jobs * length)
        bound = _bound(state, jobs, machines, finishes)
        estimate[index, 0] = bound / unit
        if not _mark_legal(state, jobs, machines, legal[index]):
            continue
        now = bound
        for job in range(num_jobs):
            if legal[index, job]:
                now = min(now, _upcoming(state, jobs, machines, job)[1])
        horizon, most_work = max(1, bound - now), max(1, jobs[:, _WORK].max())
        context[index, 0] = _squashed(horizon / unit / 3)
        context[index, 1] = jobs[:, _WORK].sum() / (horizon * length)
        context[index, 2] = most_work / horizon

        for job in range(num_jobs):
            step, features = jobs[job, _NEXT], items[index, job]
            if step == length:
                continue
            machine, start, end = _upcoming(state, jobs, machines, job)
            places[index, job, 0] = 4.0 * machine
            features[0], features[1] = legal[index, job], _squashed(4 * (start - now) / unit)
            features[2] = (end - start) / unit - 1
            features[3] = _squashed((start - machines[machine, _FREE]) / unit)
            features[4] = 2 * jobs[job, _WORK] / most_work - 1
            features[5] = jobs[job, _WORK] / horizon
            features[6] = _squashed((bound - finishes[job]) / unit)
            features[7] = _squashed((length - step) / 3)
            features[8] = _squashed((bound - machines[machine, _BOUND]) / unit)
            features[9] = machines[machine, _LOAD] / horizon
            features[10] = _squashed(jobs[job, _WORK] / unit / 3)
            if step + 1 < length:
                after = machines[state[job, step + 1, MACHINE]]
                features[11] = state[job, step + 1, DURATION] / unit
                features[12] = after[_LOAD] / horizon
                features[13] = _squashed((after[_FREE] - end) / unit)
                features[14] = _squashed((bound - after[_BOUND]) / unit)
                features[15] = _squashed((after[_HEAD] - end) / unit)
    return items, places, context, estimate, legal


@in_place
def _squashed(time: float) -> float:
    """Maps a time into (-2, 2), so that a larger instance brings no larger numbers."""
    return 2 * time / (2 + abs(time))
