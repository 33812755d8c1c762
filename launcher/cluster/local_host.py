"""This host's tasks, as child processes."""

import contextlib
import pickle
import queue
import signal
import threading
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Self

import psutil

from launcher.cluster.fork_server import ForkServer
from launcher.cluster.topology import Topology
from launcher.protocol.hosts import Command, Ended, Kill, Start, TaskEvent, Tell
from launcher.protocol.messages import Joined, Message, Plan, Spawned
from launcher.runs.directory import RunDirectory, pickled

_POLL_SECS = 0.1
_DYING_SECS, _LAST_WORDS_SECS = 10.0, 2.0
_BACKLOG = 1000  # events; beyond it, an environment that prints without pause has to wait


class LocalHost:
    def __init__(self, plan: Plan, topology: Topology) -> None:
        self._plan, self._topology = plan, topology
        self._tasks = {task.name: task for task in topology.own}
        self._fork_server: ForkServer | None = None
        self._children: dict[str, _Child] = {}
        self._events: queue.Queue[TaskEvent] = queue.Queue(_BACKLOG)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill_all()
        if self._fork_server:
            self._fork_server.close()

    def has(self, task: str) -> bool:
        return task in self._tasks

    def send(self, command: Command) -> None:
        match command:
            case Start():
                self.send(Kill(command.task))
                self._start(command)
            case Tell() if command.task in self._children:
                self._children[command.task].send(pickle.dumps(command.order))
            case Kill() if command.task in self._children:
                self._children.pop(command.task).kill()

    def receive(self, timeout: float) -> list[TaskEvent]:
        try:
            first = self._events.get(timeout=timeout)
        except queue.Empty:
            return []
        return [first, *(self._events.get() for _ in range(self._events.qsize()))]

    def kill_all(self) -> None:
        for task in reversed(list(self._children)):  # the servers last, or the rest would complain
            self.send(Kill(task))

    def _start(self, start: Start) -> None:
        task, plan = self._tasks[start.task], self._plan
        plan = replace(
            plan,
            config=plan.config.with_run(seed=start.seed),
            start_step=start.saved_step,
            role=start.role,
            attempt=start.attempt,
        )
        content = b"" if task.job == "ps" else pickled(plan)
        if not (self._fork_server and self._fork_server.is_alive()):
            self._fork_server = ForkServer(uses_gpus=bool(plan.config.cluster.gpus))
        network = self._topology.spec, self._topology.interface
        logging = RunDirectory(plan.run_dir).log_path, plan.config.run.log_level
        pipes = self._fork_server.start(task.name, task, *network, *logging)
        self._children[task.name] = child = _Child(start, *pipes, self._events)
        child.send(content)


class _Child:
    """Threads do its talking, so that one frozen in mid-message cannot hold up the launcher."""

    def __init__(
        self, start: Start, pipe: Connection, fate: Connection, events: queue.Queue[TaskEvent]
    ) -> None:
        self._start, self._pipe, self._fate, self._events = start, pipe, fate, events
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._family: list[psutil.Process] = []  # itself first, once it has been forked
        self._is_killed = False
        self._has_ended = threading.Event()
        for talk in (self._watch, self._write):
            threading.Thread(target=talk, daemon=True).start()

    def send(self, content: bytes) -> None:
        self._outbox.put(content)

    def kill(self) -> None:
        """Along with any simulators that it started."""
        self._is_killed = True
        self._outbox.put(None)
        self._note_descendants()
        for process in self._family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        if self._family:
            self._has_ended.wait(_DYING_SECS)

    def _note_descendants(self) -> None:
        with contextlib.suppress(psutil.Error, IndexError):
            self._family = [*self._family, *self._family[0].children(recursive=True)]

    def _write(self) -> None:
        with contextlib.suppress(OSError):  # its end is noticed by `_watch`
            while (content := self._outbox.get()) is not None:
                self._pipe.send_bytes(content)

    def _watch(self) -> None:
        exit_code, reader = None, threading.Thread(target=self._read, daemon=True)
        with self._fate, contextlib.suppress(EOFError, OSError):
            pid = self._fate.recv()
            with contextlib.suppress(psutil.Error):
                self._family = [psutil.Process(pid)]
                if self._is_killed:
                    self._family[0].kill()
            self._report(Spawned(pid))
            reader.start()
            exit_code = self._fate.recv()
        self._has_ended.set()
        if reader.ident:  # for its last words. The pipe may outlive it, in a simulator's fork
            reader.join(_LAST_WORDS_SECS)
        self._report(Ended(_how_it_died(exit_code)))

    def _read(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self._report(message := self._pipe.recv())
                if isinstance(message, Joined):
                    self._note_descendants()  # which cannot be found once it has died

    def _report(self, message: Message | Ended) -> None:
        event = TaskEvent(self._start.task, self._start.start_id, message)
        while not self._is_killed:
            with contextlib.suppress(queue.Full):
                self._events.put(event, timeout=_POLL_SECS)
                break


def _how_it_died(exit_code: int | None) -> str:
    if exit_code is None:
        return "the process that it was forked from has died"
    if exit_code >= 0:
        return f"it exited with status {exit_code}"
    hint = ", perhaps for lack of memory" if -exit_code == signal.SIGKILL else ""
    return f"it was ended by signal {-exit_code} ({signal.strsignal(-exit_code)}){hint}"
