"""Starting a cluster's processes, watching them, and ending them in the right order."""

import contextlib
import enum
import multiprocessing
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from logbook import Logger

from envs.spawning import spawning
from launcher.child import run_task
from launcher.messages import Failure, Finished, Joined, Order, Plan, Stopped
from launcher.monitor import Monitor
from launcher.run_directory import RunDirectory, pickled
from launcher.tasks import Task

log = Logger(__name__)

_POLL_SECS = 0.1
_WORKER_GRACE_SECS = 15.0  # to finish a step of its environments, or to close them
_CHIEF_GRACE_SECS = 120.0  # and to save


class _Stage(enum.IntEnum):
    STARTING = enum.auto()
    TRAINING = enum.auto()
    STOPPED = enum.auto()
    FINISHED = enum.auto()
    GONE = enum.auto()


_STAGE_AFTER = {Joined: _Stage.TRAINING, Stopped: _Stage.STOPPED, Finished: _Stage.FINISHED}


@dataclass
class _Child:
    task: Task
    process: BaseProcess
    pipe: Connection
    stage: _Stage = _Stage.STARTING

    def order(self, order: Order) -> None:
        with contextlib.suppress(OSError):  # its end is noticed by reading
            self.pipe.send(order)


class Cluster:
    def __init__(
        self, plan: Plan, tasks: list[Task], monitor: Monitor, should_stop: Callable[[], bool]
    ) -> None:
        self._plan = plan
        self._tasks = tasks
        self._monitor = monitor
        self._should_stop = should_stop
        self._children: list[_Child] = []

    def run(self) -> None:
        """Returns with every process gone. Failures are left with the monitor."""
        try:
            self._start()
            workers = [child for child in self._children if child.task.job == "worker"]
            try:
                self._watch(
                    lambda: self._should_stop() or any(w.stage > _Stage.TRAINING for w in workers)
                )
            except Exception:  # a fault of the launcher's is no reason to lose the model
                self._wind_down(workers)
                raise
            self._wind_down(workers)
            for evaluator in (child for child in self._children if child.task.job == "evaluator"):
                self._finish_evaluating(evaluator)
        finally:
            for child in self._children:
                child.process.kill()
            for child in self._children:
                child.process.join()
                child.pipe.close()

    def _start(self) -> None:
        directory = RunDirectory(self._plan.run_dir)
        spec = {job: [t.address for t in self._tasks if t.job == job] for job in ("ps", "worker")}
        pickled_plan = pickled(self._plan)
        context = multiprocessing.get_context("spawn")  # a fork can hang once TensorFlow has run
        for task in self._tasks:
            ours, theirs = context.Pipe()
            arguments = (task, spec, directory.log_path, self._plan.config.run.log_level, theirs)
            process = context.Process(target=run_task, args=arguments, name=task.name)
            with theirs, spawning():
                process.start()
                self._children.append(_Child(task, process, ours))
        directory.write_processes([c.task.entry(c.process.pid) for c in self._children])
        for started in self._children:
            with contextlib.suppress(OSError):
                started.pipe.send_bytes(pickled_plan if started.task.job != "ps" else b"")

    def _wind_down(self, workers: list[_Child]) -> None:
        """The other workers stop first, so that the chief's last checkpoint has all their work."""
        chief, *others = workers
        for child in self._children:
            if child.task.job != "ps":
                child.order(Order.STOP)
        self._watch(lambda: all(w.stage != _Stage.TRAINING for w in others), _WORKER_GRACE_SECS)
        for worker in others:
            if worker.stage == _Stage.TRAINING and self._has_parameters():
                log.warning("{} did not stop in time, and is being killed", worker.task.name)
            if worker.stage <= _Stage.TRAINING:
                worker.stage = _Stage.GONE
                worker.process.kill()
        if not self._monitor.has_joined:
            return  # nothing was trained

        chief.order(Order.OTHERS_STOPPED)
        self._watch(lambda: chief.stage >= _Stage.FINISHED, _CHIEF_GRACE_SECS)
        if chief.stage < _Stage.FINISHED:
            self._monitor.handle(Failure(chief.task.name, "it did not stop, so it could not save"))
        self._watch(lambda: all(w.stage == _Stage.GONE for w in workers), _WORKER_GRACE_SECS)

    def _finish_evaluating(self, evaluator: _Child) -> None:
        """A run that nothing stopped has its last weights scored, however long that takes."""
        if self._should_stop():
            evaluator.order(Order.HURRY)
        evaluator.order(Order.OTHERS_STOPPED)
        self._watch(lambda: evaluator.stage >= _Stage.FINISHED or self._should_stop())
        evaluator.order(Order.HURRY)
        self._watch(lambda: evaluator.stage in (_Stage.STARTING, _Stage.GONE), _WORKER_GRACE_SECS)

    def _watch(self, until: Callable[[], bool], timeout: float = float("inf")) -> None:
        deadline = time.monotonic() + timeout
        while not until() and self._has_parameters() and time.monotonic() < deadline:
            living = [child for child in self._children if child.stage != _Stage.GONE]
            wait([child.pipe for child in living], _POLL_SECS)
            for child in living:  # the ps first: its death explains the workers' errors
                self._receive(child)

    def _has_parameters(self) -> bool:
        return all(c.stage != _Stage.GONE for c in self._children if c.task.job == "ps")

    def _receive(self, child: _Child) -> None:
        # Checked first, so that whatever it sent before dying is read below. The pipe alone
        # would not tell: a simulator that it forked may hold the other end open.
        is_alive = child.process.is_alive()
        for _ in range(1000):  # an environment that prints without pause must not hold us here
            try:
                if not child.pipe.poll():
                    break
                message = child.pipe.recv()
            except (EOFError, OSError):
                is_alive = False
                break
            child.stage = _STAGE_AFTER.get(type(message), child.stage)
            self._monitor.handle(message)
        else:
            return
        if not is_alive:
            finished, child.stage = child.stage == _Stage.FINISHED, _Stage.GONE
            child.process.join(_WORKER_GRACE_SECS)
            if not finished:
                self._monitor.handle(Failure(child.task.name, _how_it_died(child.process.exitcode)))


def _how_it_died(exit_code: int | None) -> str:
    if exit_code is None or exit_code >= 0:
        return f"it exited with status {exit_code}"
    hint = ", perhaps for lack of memory" if -exit_code == signal.SIGKILL else ""
    return f"it was ended by signal {-exit_code} ({signal.strsignal(-exit_code)}){hint}"
