"""Forks each task's process from one that has imported TensorFlow, which saves seconds.

That process never runs TensorFlow, since a fork can hang after that.
"""

import contextlib
import gc
import importlib
import multiprocessing
import socket
import sys
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import psutil

from a3c.runtime import import_tensorflow, spare_optional_imports
from envs.spawning import spawning
from launcher.jobs.main import attach_to_parent, run_task

_POLL_SECS = 0.05
_REAPING_SECS = 1.0
_CHECK_SECS = 0.5  # between the launcher's looks at a process that has not answered


class ForkServer:
    """Starts tasks' processes: by forking on Linux without GPUs, and otherwise by spawning."""

    def __init__(self, *, uses_gpus: bool, idle_limit_secs: float) -> None:
        method = "fork" if sys.platform == "linux" and not uses_gpus else "spawn"
        self._requests, theirs = socket.socketpair()
        context = multiprocessing.get_context("spawn")
        self._process = context.Process(target=_serve, args=(theirs, method), name="fork server")
        with theirs, spawning():
            self._process.start()
        self._watched = psutil.Process(self._process.pid)
        self._idle_limit_secs, self._is_frozen = idle_limit_secs, False

    def is_usable(self) -> bool:
        """Returns whether the server's process is running, and has not been found frozen."""
        return not (self._is_frozen or has_exited(self._watched))

    def start(self, name: str, *arguments: Any) -> "Fork":
        """Asks for a process that calls `run_task`, without waiting for the answer."""
        fork = Fork(self)
        with contextlib.suppress(OSError):  # `Fork.receive_pid` will find the server dead
            socket.send_fds(self._requests, [b"."], [end.fileno() for end in fork.sent_ends])
            fork.exit_status_pipe.send((name, arguments))
        return fork

    def wait_for_answer(self, pipe: Connection) -> None:
        """Waits until `pipe` can be read. Raises `EOFError` if the server is dead or frozen.

        An import may take minutes, so it is frozen only if it uses no processor time either.
        """
        used, idle_secs = None, 0.0
        while not pipe.poll(_CHECK_SECS):
            with contextlib.suppress(psutil.Error):
                earlier, used = used, self._watched.cpu_times()
                idle_secs = idle_secs + _CHECK_SECS if used == earlier else 0.0
            self._is_frozen |= idle_secs >= self._idle_limit_secs
            if not self.is_usable():
                raise EOFError

    def close(self) -> None:
        """Kills the server's process. On Linux, the processes that it started die with it."""
        self._requests.close()  # upon which it reaps them, as a container's first process may not
        with contextlib.suppress(psutil.Error):
            psutil.wait_procs(list(filter(has_exited, self._watched.children())), _REAPING_SECS)
        self._process.kill()
        self._process.join()


class Fork:
    """Holds the launcher's pipes to one process that a fork server was asked for."""

    def __init__(self, server: ForkServer) -> None:
        self._server = server
        self.pipe, their_pipe = multiprocessing.Pipe()
        # This one gives the process's pid, and later its exit code.
        self.exit_status_pipe, their_status_end = multiprocessing.Pipe()
        self.sent_ends = their_pipe, their_status_end

    def receive_pid(self) -> int:
        """Waits for the process to exist. Raises `EOFError` if the server is dead or frozen."""
        # They stay open until then: macOS may lose a descriptor closed in transit (bpo-14669).
        with self.sent_ends[0], self.sent_ends[1]:
            self._server.wait_for_answer(self.exit_status_pipe)
        return self.exit_status_pipe.recv()

    def receive_exit_code(self, process: psutil.Process | None) -> int:
        """Waits for the process to end. Raises `EOFError` if the server is dead or frozen."""
        while process and not has_exited(process) and not self.exit_status_pipe.poll(_CHECK_SECS):
            pass
        self._server.wait_for_answer(self.exit_status_pipe)
        return self.exit_status_pipe.recv()


def has_exited(process: psutil.Process) -> bool:
    """Returns whether all of a process's threads have ended, even if its parent has not noticed."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.Error:
        return True


def _serve(requests: socket.socket, method: str) -> None:
    attach_to_parent()
    spare_optional_imports()
    if method == "fork":
        gc.disable()
        with contextlib.suppress(Exception):  # each task will meet the same error, and report it
            import_tensorflow()
            for module in ("launcher.jobs.worker", "a3c.parameters.server"):
                importlib.import_module(module)
        gc.freeze()  # or each task's collector would walk, and so copy, all that it inherits
        gc.enable()
    context: Any = multiprocessing.get_context(method)
    children: dict[BaseProcess, Connection] = {}
    while True:
        if wait([requests], _POLL_SECS):
            if not (descriptors := socket.recv_fds(requests, 1, 2)[1]):
                return
            pipe: Connection = Connection(descriptors[0])
            exit_status_pipe: Connection = Connection(descriptors[1])
            name, arguments = exit_status_pipe.recv()
            if exit_status_pipe.poll():  # closed: the launcher has turned to another server
                pipe.close()
                exit_status_pipe.close()
                continue
            ours = [requests, exit_status_pipe, *children.values()] if method == "fork" else []
            child = context.Process(target=_run_child, args=(ours, *arguments, pipe), name=name)
            with pipe:
                child.start()
            children[child] = exit_status_pipe
            _send_status(exit_status_pipe, child.pid)
        for child in [child for child in children if child.exitcode is not None]:
            with children.pop(child) as exit_status_pipe:
                _send_status(exit_status_pipe, child.exitcode)


def _run_child(inherited: list[Any], *arguments: Any) -> None:
    for connection in inherited:
        connection.close()
    multiprocessing.set_start_method("spawn", force=True)  # for an environment's own processes
    run_task(*arguments)


def _send_status(exit_status_pipe: Connection, number: int | None) -> None:
    with contextlib.suppress(OSError):
        exit_status_pipe.send(number)
