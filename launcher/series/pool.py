"""Does a series' jobs: one at a time in this process, or side by side in processes of their own."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol

from a3c.errors import InputError, describe
from envs.spawning import spawning
from launcher.jobs.main import ForwardedStdout, attach_to_parent
from launcher.monitoring.monitor import Callback, asks_to_stop
from launcher.protocol.machine import allowed_cores
from launcher.protocol.messages import Output
from launcher.protocol.signals import Interruption
from launcher.runs.directory import pickled
from launcher.runs.result import RunError

_POLL_SECS = 0.1


@dataclass(frozen=True)
class Job:
    """Describes work that may be done in another process."""

    name: str
    work: Callable[[list[Callback]], Any]  # gives rows of metrics to the callbacks
    callbacks: list[Callback]  # these and `finish` are always called in the series' own process
    finish: Callable[[Any], None]  # takes the result, or the InputError or RunError
    objects: Sequence[Any] = ()  # of a script or a notebook, which `work` looks up by name


class Pool(Protocol):
    """Takes jobs while it has room."""

    def run(self, next_job: Callable[[], Job | None]) -> None:
        """Does jobs until none is running and `next_job` has none. It is asked again after each."""


class OneAtATime:
    """Does each job in this process."""

    def run(self, next_job: Callable[[], Job | None]) -> None:
        while job := next_job():
            job.finish(_outcome(job.work, job.callbacks))


class SideBySide:
    """Does jobs in `size` processes, each on its own share of the cores if `pin_cores`."""

    def __init__(self, size: int, *, pin_cores: bool) -> None:
        cores = allowed_cores() if pin_cores else []
        share = len(cores) // size
        self._slots = [_Slot(cores[index * share : (index + 1) * share]) for index in range(size)]

    def run(self, next_job: Callable[[], Job | None]) -> None:
        with Interruption() as interruption, self._stopping_at_end():
            while interruption.signal is None:
                for slot in self._slots:
                    if slot.job is None and (job := next_job()):
                        slot.start(job)
                if not (busy := [slot for slot in self._slots if slot.job]):
                    break
                ready = wait([slot.pipe for slot in busy], _POLL_SECS)
                for slot in busy:
                    if slot.pipe in ready and interruption.signal is None:
                        slot.receive()
        interruption.deliver()

    @contextlib.contextmanager
    def _stopping_at_end(self) -> Iterator[None]:
        """Lets the runs save, unless a second Ctrl-C comes."""
        with contextlib.ExitStack() as stack:
            for step in (_Slot.kill, _Slot.wait_for_exit, _Slot.terminate):  # done in reverse
                for slot in self._slots:
                    stack.callback(step, slot)
            yield


class _Slot:
    """Keeps one process for job after job, so that it loads TensorFlow only once."""

    def __init__(self, cores: Sequence[int]) -> None:
        self.job: Job | None = None
        self.pipe: Connection
        self._cores = cores
        self._process: Any = None

    def start(self, job: Job) -> None:
        work = pickled((job.work, job.objects))
        if self._process is None:
            self.pipe, theirs = multiprocessing.Pipe()
            context = multiprocessing.get_context("spawn")
            process = context.Process(target=_serve, args=(theirs, self._cores))
            with theirs, spawning():
                process.start()
            self._process = process
        self.job = job
        with contextlib.suppress(OSError):  # `receive` will find it dead
            self.pipe.send(work)

    def receive(self) -> None:
        job = self.job
        assert job
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            message = RunError(f"the process of {job.name} ended with status {self.kill()}")
        if isinstance(message, Output):
            self._show(message)
            return
        if isinstance(message, dict):
            message = self._call_back(job, message)
        if message is not None:
            self.job = None
            job.finish(message)

    def terminate(self) -> None:
        if self._process:
            self._process.terminate()

    def wait_for_exit(self) -> None:
        while self._process and self._process.is_alive():
            with contextlib.suppress(EOFError, OSError):
                if self.pipe.poll(_POLL_SECS) and isinstance(line := self.pipe.recv(), Output):
                    self._show(line)

    def kill(self) -> int | None:
        """Ends the process, and returns its exit code."""
        process, self._process = self._process, None
        if process is None:
            return None
        process.kill()
        process.join()
        self.pipe.close()
        return process.exitcode

    def _call_back(self, job: Job, row: dict[str, Any]) -> Exception | None:
        """Gives a row to the callbacks. If one raises, it ends the run and returns the error."""
        try:
            answers = [callback(dict(row)) for callback in job.callbacks]
        except (InputError, RunError) as error:
            self.terminate()
            self.wait_for_exit()
            self.kill()
            return error
        if any(map(asks_to_stop, answers)):
            with contextlib.suppress(OSError):
                self.pipe.send(None)
        return None

    def _show(self, output: Output) -> None:
        with contextlib.suppress(OSError):  # a closed pipe is no reason to lose the runs
            print(f"{self.job.name}: {output.text}" if self.job else output.text, flush=True)


class _Parent:
    """Sends a job's output, rows and result to the series' process, from any thread."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._sending = pipe, threading.RLock()

    def send(self, message: object) -> None:
        with self._sending:
            self._pipe.send(message)

    def report(self, row: dict[str, Any]) -> bool:
        """Sends a row without waiting, and returns whether the order to stop has come."""
        self.send(row)
        return self._pipe.poll()


def _serve(pipe: Connection, cores: Sequence[int]) -> None:
    attach_to_parent()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # a run saves first
    if cores:
        os.sched_setaffinity(0, cores)
    parent = _Parent(pipe)
    sys.stdout = ForwardedStdout(parent.send)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            if (work := pipe.recv()) is not None:  # None is the order to stop the last job
                try:
                    parent.send(_outcome(_unpickled(work), [parent.report]))
                except Exception as error:
                    parent.send(RunError(describe(error)))


def _unpickled(content: bytes) -> Callable[[list[Callback]], Any]:
    """Returns a job's work, once its objects have the names that they had in the user's script."""
    work, objects = pickle.loads(content)
    for one in objects:
        if getattr(one, "__module__", None) == "__main__" and hasattr(one, "__qualname__"):
            setattr(sys.modules["__main__"], one.__qualname__, one)
    return work


def _outcome(work: Callable[[list[Callback]], Any], callbacks: list[Callback]) -> Any:
    try:
        return work(callbacks)
    except (InputError, RunError) as error:
        return error
