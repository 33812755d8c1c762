"""Runs a task inside its own process."""

import contextlib
import ctypes
import io
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from logbook import Logger

from a3c.parameters.links import ServerLost
from a3c.runtime import start_tensorflow
from envs.spawning import STOP_SIGNALS, leave_to_parent
from launcher.protocol.logs import FILE_ONLY, logging_to
from launcher.protocol.messages import Failure, Heartbeat, Message, Order, Output
from launcher.protocol.tasks import Network, Task

log = Logger(__name__)

_HEARTBEAT_SECS = 0.5
_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def attach_to_parent() -> None:
    """Leaves stop signals to the parent, and on Linux dies with it, even when frozen."""
    leave_to_parent(*STOP_SIGNALS)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def run_task(
    task: Task, network: Network, log_path: Path, log_level: str, pipe: Connection
) -> None:
    """Runs the task, reports to the launcher through `pipe`, and exits the process."""
    attach_to_parent()
    _keep_freed_memory()
    if task.cores:
        os.sched_setaffinity(0, task.cores)
    channel = _PipeChannel(pipe)
    # Native code's stderr, such as why it crashed, belongs in the log and not on the screen.
    os.dup2(os.open(log_path, os.O_WRONLY | os.O_APPEND), 2)
    sys.stdout = ForwardedStdout(channel.send)
    with logging_to(log_path, task.name, log_level, channel.send):
        try:
            _run(task, network, channel)
        except BaseException as error:
            is_lost = isinstance(error, ServerLost)
            channel.send(Failure.of(task.name, error, is_lost_connection=is_lost))
    sys.stdout.close()
    os._exit(0)  # a thread that an environment has left would hold up a normal exit


def _keep_freed_memory() -> None:
    """Stops malloc from returning the weights' copies to the kernel after each update.

    They would otherwise be faulted in again for the next one.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TOP_PAD, 64 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def _run(task: Task, network: Network, channel: "_PipeChannel") -> None:
    start_tensorflow(threads=task.threads, gpu=task.gpu)
    from a3c.parameters.server import ParameterServer
    from a3c.parameters.store import Placement

    log.notice("Started as process {}", os.getpid(), extra=FILE_ONLY)
    channel.note_progress()
    if task.job == "ps":
        ParameterServer(network.listening).serve()

    from launcher.jobs.actor import run_actor
    from launcher.jobs.evaluator import run_evaluator
    from launcher.jobs.worker import Worker

    # Unpickled only now, since a user's class may import TensorFlow.
    plan = pickle.loads(channel.pickled_plan.get())
    if task.job == "actor":
        run_actor(plan, task.index, task.threads, channel)
    elif task.job == "worker":
        placement = Placement(network.servers, task.index, plan.config.cluster.num_workers)
        Worker(plan, placement, channel, task.threads).run()
    else:
        run_evaluator(plan, Placement(network.servers, None), channel)


class _PipeChannel:
    """Implements `Channel` over a pipe, with threads that send heartbeats and receive orders."""

    def __init__(self, pipe: Connection) -> None:
        self.attributes: dict[str, Any] = {}
        self._pipe = pipe
        self._sending = threading.RLock()
        self._orders = {order: threading.Event() for order in Order}
        self.pickled_plan: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._progress, self._main_thread = 0, threading.get_ident()
        for loop in (self._receive_orders, self._send_heartbeats):
            threading.Thread(target=loop, daemon=True).start()

    def send(self, message: Message) -> None:
        with self._sending, contextlib.suppress(OSError):  # the receiver sees a lost launcher
            self._pipe.send(message)

    def note_progress(self) -> None:
        if threading.get_ident() == self._main_thread:
            self._progress += 1

    def should_stop(self) -> bool:
        self.note_progress()  # every loop of a task asks, at each step
        return self._orders[Order.STOP].is_set()

    def should_hurry(self) -> bool:
        self.note_progress()
        return self._orders[Order.HURRY].is_set()

    def wait_for_others(self) -> None:
        while not self._orders[Order.OTHERS_STOPPED].wait(_HEARTBEAT_SECS):
            self.note_progress()

    def _send_heartbeats(self) -> None:
        while True:
            self.send(Heartbeat(self._progress))
            time.sleep(_HEARTBEAT_SECS)

    def _receive_orders(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            self.pickled_plan.put(self._pipe.recv_bytes())
            while True:
                if isinstance(order := self._pipe.recv(), Order):
                    self._orders[order].set()
                else:
                    self.attributes = order
        os._exit(1)  # the launcher is gone, and nothing else would end this process


class ForwardedStdout(io.TextIOBase):
    """Sends what a user's code prints to the launcher, which owns the screen."""

    encoding = "utf-8"

    def __init__(self, send: Callable[[Output], None]) -> None:
        self._send = send
        self._unfinished = ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            self._send(Output(line))
        return len(text)

    def fileno(self) -> int:
        return 1

    def close(self) -> None:
        if self._unfinished:
            self.write("\n")
