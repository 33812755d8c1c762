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

from a3c.runtime import import_tensorflow
from envs.spawning import spawning
from launcher.jobs.main import attach_to_parent, run_task

_POLL_SECS = 0.05


class ForkServer:
    """Starts tasks' processes: by forking on Linux without GPUs, and otherwise by spawning."""

    def __init__(self, *, uses_gpus: bool) -> None:
        method = "fork" if sys.platform == "linux" and not uses_gpus else "spawn"
        self._requests, theirs = socket.socketpair()
        context = multiprocessing.get_context("spawn")
        self._process = context.Process(target=_serve, args=(theirs, method), name="fork server")
        with theirs, spawning():
            self._process.start()

    def is_alive(self) -> bool:
        """Returns whether the server's process is running."""
        return self._process.is_alive()

    def start(self, name: str, *arguments: Any) -> tuple[Connection, Connection]:
        """Starts `run_task`. Returns its pipe, and one that gives its pid, then its exit code."""
        pipe, their_pipe = multiprocessing.Pipe()
        exit_status_pipe, their_end = multiprocessing.Pipe()
        with their_pipe, their_end, contextlib.suppress(OSError):  # the caller will then read EOF
            socket.send_fds(self._requests, [b"."], [their_pipe.fileno(), their_end.fileno()])
            exit_status_pipe.send((name, arguments))
        return pipe, exit_status_pipe

    def close(self) -> None:
        """Kills the server's process."""
        self._requests.close()
        self._process.kill()
        self._process.join()


def _serve(requests: socket.socket, method: str) -> None:
    attach_to_parent()
    if method == "fork":
        gc.disable()
        with contextlib.suppress(Exception):  # each task will meet the same error, and report it
            import_tensorflow()
            importlib.import_module("launcher.jobs.worker")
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
