"""Simulates a cluster's hosts and tasks on a clock of its own, to drive a real `Supervisor`."""

import heapq
import itertools
import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from a3c.config.schedules import Counters
from a3c.errors import InputError
from launcher.cluster.supervisor import Supervisor
from launcher.domains.base import Domain
from launcher.loading.config import load_config
from launcher.protocol.hosts import Ended, Kill, Start, TaskEvent, Tell
from launcher.protocol.messages import (
    Failure,
    Finished,
    Heartbeat,
    Joined,
    Order,
    Plan,
    Role,
    Stopped,
)
from launcher.protocol.tasks import CHIEF, Task

TICK_SECS = 0.5
SILENCE_SECS = 5
LONGEST_SECS = 3000
ERRORS = {
    "raise": Failure.of("", ValueError("a bug")),
    "bad input": Failure.of("", InputError("a bad observation")),
    "disconnect": Failure.of("", OSError("unavailable"), is_lost_connection=True),
}


@dataclass
class Process:
    start: Start
    program: object = None
    orders: set = field(default_factory=set)
    fault: str | None = None
    progress: int = 0
    is_training: bool = False
    last_arrival: float = 0.0


class FakeMonitor:
    """Keeps what the supervisor tells the monitor and the status board."""

    def __init__(self):
        self.board, self.step, self.has_joined = self, 0, False
        self.failure, self.blamed, self.attributes = None, [], {}

    def handle(self, message, task=CHIEF):
        self.has_joined |= isinstance(message, Joined)
        if isinstance(message, Failure):
            self.failure = self.failure or message

    def note_failure(self, task, cause):
        self.blamed.append((task, cause))

    def rewind(self, step):
        self.step = step


class FakeHosts:
    """Runs each task as a generator that follows the real one's protocol.

    `faults` are (when, task, kind), where `when` is a time or a test of these hosts. Each process's
    events arrive in order, up to `delays[job]` late. A broken rule is an AssertionError.
    """

    def __init__(self, faults=(), *, seed=0, stop_at=math.inf, delays=None, **cluster):
        counts = {"ps": 2, "worker": 3, "evaluator": 1, "actor": 1}
        self.tasks = [Task(job, i, None, 1) for job, n in counts.items() for i in range(n)]
        self.servers = {task.name for task in self.tasks if task.job == "ps"}
        cluster = {"silence_secs": SILENCE_SECS, "stall_secs": 12, "host_secs": 40} | cluster
        self.config = load_config(
            {"env": {"id": "CartPole-v1"}, "cluster": cluster, "run": {"seed": 0}}
        )
        self.monitor, self.now = FakeMonitor(), 0.0
        self.running, self.starts, self.suffered = {}, [], Counter()
        self.start_times = defaultdict(list)
        self.steps = None  # of the model on the servers, if they hold one
        self.joined_before_stop = False
        self.saved_steps = self.evaluated_steps = None
        self._faults, self._stop_at, self._delays = list(faults), stop_at, delays or {}
        self._random, self._order, self._in_flight = random.Random(seed), itertools.count(), []
        self._away_until, self._known = {}, set()  # the tasks that the supervisor takes to be up

    def run(self):
        plan = Plan(self.config, Domain(), self.config.env, None, None, Path("run"))
        Supervisor(plan, self.tasks, self, self.monitor, self.should_stop, lambda: self.now).run()
        assert not self.running, "a process is left"
        return self

    def should_stop(self):
        return self.now >= self._stop_at or self.monitor.failure is not None

    def has(self, task):
        return self.now >= self._away_until.get(task, 0)

    def send(self, command):
        task = command.task
        match command:
            case Start():
                assert self.has(task), "a task starts without its host"
                assert task not in self.running, "a task runs twice"
                if task in self.servers:
                    assert self.running.keys() <= self.servers, "a task outlives the servers"
                    self.steps = None
                else:
                    assert self.servers <= self._known, "a task starts without servers"
                self.running[task] = process = Process(command)
                process.program = getattr(self, f"_{task.split()[0]}")(process)
                self.starts.append(command)
                self.start_times[task].append(self.now)
                self._known.add(task)
            case Tell() if task in self.running:
                self.running[task].orders.add(command.order)
            case Kill():
                self.running.pop(task, None)
                self._known.discard(task)

    def receive(self, timeout):
        self.now += TICK_SECS
        assert self.now < LONGEST_SECS, "the supervisor does not end"
        for fault in list(self._faults):
            when, task, kind = fault
            is_due = when(self) if callable(when) else self.now >= when
            if is_due and task in self.running and not self.running[task].fault:
                self._faults.remove(fault)
                self._inflict(self.running[task], kind)
        for process in self._random.sample(list(self.running.values()), len(self.running)):
            if process.fault != "freeze":
                self._emit(process, Heartbeat(process.progress))
            if process.fault not in ("freeze", "hang") and next(process.program, "end") == "end":
                self._end(process, Ended("it exited with status 0"))
        events = []
        while self._in_flight and self._in_flight[0][0] <= self.now:
            events.append(heapq.heappop(self._in_flight)[-1])
        if any(isinstance(e.message, Joined) and e.task.startswith("worker") for e in events):
            self.joined_before_stop |= self.now < self._stop_at
        return events

    def count_starts(self, task):
        return sum(start.task == task and start.role != Role.SAVING for start in self.starts)

    def is_told(self, task, order):
        return task in self.running and order in self.running[task].orders

    def _inflict(self, process, kind):
        task = process.start.task
        self.suffered[task] += 1
        process.fault = kind
        if kind == "kill":
            self._end(process, Ended("it was ended by signal 9"))
        elif kind == "lose host":
            self._away_until[task] = self.now + 8
            self._end(process, Ended("its host has left", is_host_lost=True))

    def _emit(self, process, message):
        task = process.start.task
        delay = self._delays.get(task.split()[0], 0)
        delay = self._random.uniform(*delay) if isinstance(delay, tuple) else delay
        process.last_arrival = max(process.last_arrival, self.now + delay)
        event = TaskEvent(task, process.start.attempt, message)
        heapq.heappush(self._in_flight, (process.last_arrival, next(self._order), event))

    def _end(self, process, ended):
        del self.running[process.start.task]
        self._emit(process, ended)

    def _fail(self, process, kind):
        self._emit(process, replace(ERRORS[kind], process=process.start.task))
        process.fault = "reported"

    def _call_servers(self, process):
        """Blocks while a server is frozen, and returns whether the call succeeded."""
        yield
        while any(self.running[ps].fault for ps in self.servers & self.running.keys()):
            yield
        if process.fault in ERRORS or not self.servers <= self.running.keys():
            self._fail(process, process.fault if process.fault in ERRORS else "disconnect")
            return False
        return True

    def _join(self, process):
        while (yield from self._call_servers(process)):
            if self.steps is None and process.start.task == CHIEF:
                self.steps = 0
            if self.steps is not None:
                self._emit(process, Joined(Counters()))
                return True
        return False

    def _wait_for(self, process, order):
        while order not in process.orders:
            process.progress += 1
            yield

    def _ps(self, process):
        process.progress = 1
        while True:
            yield

    def _worker(self, process):
        has_joined = yield from self._join(process)
        process.is_training = has_joined and process.start.role != Role.SAVING
        while process.is_training and Order.STOP not in process.orders and self.steps < 60:
            if not (yield from self._call_servers(process)):
                break
            process.progress, self.steps = process.progress + 1, self.steps + 1
            self.monitor.step = self.steps
        process.is_training = False
        self._emit(process, Stopped())
        if has_joined and process.start.task == CHIEF:
            yield from self._wait_for(process, Order.OTHERS_STOPPED)
            if (yield from self._call_servers(process)):
                assert not any(p.is_training for p in self.running.values()), "it saves too soon"
                self.saved_steps = self.steps
        self._emit(process, Finished())
        yield

    def _evaluator(self, process):
        if not (yield from self._join(process)):
            return
        while Order.STOP not in process.orders:
            if not (yield from self._call_servers(process)):
                return
            process.progress += 1
        yield from self._wait_for(process, Order.OTHERS_STOPPED)
        if (yield from self._call_servers(process)):
            self.evaluated_steps = None if Order.HURRY in process.orders else self.steps
            self._emit(process, Finished())

    def _actor(self, process):
        while self.steps is None and Order.STOP not in process.orders:
            process.progress += 1
            yield
        if self.steps is not None:
            self._emit(process, Joined(Counters()))
        yield from self._wait_for(process, Order.STOP)
        self._emit(process, Finished())
