"""Runs this host's tasks as child processes."""

import contextlib
import pickle
import queue
import signal
import threading
import time
from dataclasses import replace
from typing import Self

import psutil

from a3c.runtime import private_folder
from launcher.cluster.cleanup import socket_folder
from launcher.cluster.fork_server import Fork, ForkServer, has_exited
from launcher.cluster.topology import Topology
from launcher.protocol.hosts import Command, Ended, Kill, Start, TaskEvent, Tell
from launcher.protocol.messages import Joined, Message, Plan, Spawned
from launcher.runs.directory import RunDirectory, pickled

_POLL_SECS, _EXIT_POLL_SECS = 0.1, 0.01
_KILL_SECS, _DRAIN_SECS = 10.0, 2.0
_BACKLOG = 1000  # events; beyond it, an environment that prints without pause has to wait


class LocalHost:
    """Implements `Hosts` for this machine. On leaving its context, it kills every task."""

    def __init__(self, plan: Plan, topology: Topology) -> None:
        self._plan, self._topology = plan, topology
        self._tasks = {task.name: task for task in topology.own}
        # The last is in use. A frozen one is kept, since its tasks would die with it.
        self._fork_servers: list[ForkServer] = []
        self._children: dict[str, _Child] = {}
        self._events: queue.Queue[TaskEvent] = queue.Queue(_BACKLOG)
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._sockets = self._cleanup.enter_context(private_folder(socket_folder()))
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self.kill_all()
            for fork_server in self._fork_servers:
                fork_server.close()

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
        """Kills every task's process."""
        for task in reversed(list(self._children)):  # the servers last, or the rest log errors
            self.send(Kill(task))

    def _start(self, start: Start) -> None:
        task, config = self._tasks[start.task], self._plan.config.with_run(seed=start.seed)
        plan = replace(self._plan, config=config, start_step=start.saved_step)
        plan = replace(plan, role=start.role, attempt=start.attempt, attributes=start.attributes)
        content = b"" if task.job == "ps" else pickled(plan)
        network = self._topology.network_of(task, self._sockets)
        logging = RunDirectory(plan.run_dir).log_path, plan.config.run.log_level
        fork = self._usable_fork_server().start(task.name, task, network, *logging)
        self._children[task.name] = child = _Child(start, fork, self._events)
        child.send(content)

    def _usable_fork_server(self) -> ForkServer:
        if not (self._fork_servers and self._fork_servers[-1].is_usable()):
            cluster = self._plan.config.cluster
            limit = cluster.silence_secs / 2  # so it is found out before a dead task's restart
            new = ForkServer(uses_gpus=bool(cluster.gpus), idle_limit_secs=limit)
            self._fork_servers.append(new)
        return self._fork_servers[-1]


class _Child:
    """Talks to a task's process from threads, so that a frozen one cannot block the launcher."""

    def __init__(self, start: Start, fork: Fork, events: queue.Queue) -> None:
        self._start, self._pipe, self._events = start, fork.pipe, events
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._processes: list[psutil.Process] = []  # the task's, and then its descendants
        self._is_killed = False
        threading.Thread(target=self._watch, args=(fork,), daemon=True).start()
        threading.Thread(target=self._write, daemon=True).start()

    def send(self, content: bytes) -> None:
        self._outbox.put(content)

    def kill(self) -> None:
        """Kills the process, and any simulators that it started."""
        self._is_killed = True
        self._outbox.put(None)
        self._note_descendants()
        for process in self._processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        deadline = time.monotonic() + _KILL_SECS  # its port must be free for the next one
        while not all(map(has_exited, self._processes[:1])) and time.monotonic() < deadline:
            time.sleep(_EXIT_POLL_SECS)

    def _note_descendants(self) -> None:
        with contextlib.suppress(psutil.Error, IndexError):
            self._processes = [*self._processes, *self._processes[0].children(recursive=True)]

    def _write(self) -> None:
        with contextlib.suppress(OSError):  # its end is noticed by `_watch`
            while (content := self._outbox.get()) is not None:
                self._pipe.send_bytes(content)

    def _watch(self, fork: Fork) -> None:
        exit_code, reader = None, threading.Thread(target=self._read, daemon=True)
        with fork.exit_status_pipe, contextlib.suppress(EOFError, OSError):
            pid = fork.receive_pid()
            with contextlib.suppress(psutil.Error):
                self._processes = [psutil.Process(pid)]
                if self._is_killed:
                    self._processes[0].kill()
            self._report(Spawned(pid))
            reader.start()
            exit_code = fork.receive_exit_code(next(iter(self._processes), None))
        if reader.ident:  # read what is left, but a simulator's fork may hold the pipe open
            reader.join(_DRAIN_SECS)
        self._report(Ended(_describe_exit(exit_code)))

    def _read(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self._report(message := self._pipe.recv())
                if isinstance(message, Joined):
                    self._note_descendants()  # which cannot be found once it has died

    def _report(self, message: Message | Ended) -> None:
        event = TaskEvent(self._start.task, self._start.attempt, message)
        while not self._is_killed:
            with contextlib.suppress(queue.Full):
                self._events.put(event, timeout=_POLL_SECS)
                break


def _describe_exit(exit_code: int | None) -> str:
    if exit_code is None:
        return "the process that it was forked from has died or is frozen"
    if exit_code >= 0:
        return f"it exited with status {exit_code}"
    hint = ", perhaps for lack of memory" if -exit_code == signal.SIGKILL else ""
    return f"it was ended by signal {-exit_code} ({signal.strsignal(-exit_code)}){hint}"
