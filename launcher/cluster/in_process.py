"""Runs the worker in the launcher's own process, which is local mode."""

import os
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from a3c.errors import InputError
from a3c.runtime import start_tensorflow
from launcher.cluster.local_host import LocalHost
from launcher.cluster.supervisor import Supervisor
from launcher.cluster.topology import Topology
from launcher.cluster.watchdog import Watchdog
from launcher.monitoring.monitor import Monitor
from launcher.protocol.messages import Failure, Message, Plan, Spawned
from launcher.protocol.tasks import Task


class _DirectChannel:
    """Implements `Channel` by calls. As on a cluster, each is a sign of the worker's progress."""

    def __init__(
        self, monitor: Monitor, should_stop: Callable[[], bool], watchdog: Watchdog
    ) -> None:
        self._monitor, self._should_stop, self._watchdog = monitor, should_stop, watchdog

    @property
    def attributes(self) -> dict[str, Any]:
        return self._monitor.attributes

    def send(self, message: Message) -> None:
        self._watchdog.note_progress()
        self._monitor.handle(message)

    def should_stop(self) -> bool:
        self._watchdog.note_progress()
        return self._should_stop()

    should_hurry = should_stop

    def wait_for_others(self) -> None:
        """Returns at once, since there is no other worker."""


def run_locally(
    plan: Plan,
    topology: Topology,
    monitor: Monitor,
    should_stop: Callable[[], bool],
    watchdog: Watchdog,
) -> BaseException | None:
    """Trains. A failure goes to the monitor, and its exception is returned for a debugger."""
    worker, *actors = topology.tasks
    if not actors:
        return _work(plan, worker, monitor, should_stop, watchdog)
    with LocalHost(plan, topology) as host:
        supervisor = Supervisor(plan, actors, host, monitor, should_stop)

        def poll_and_ask() -> bool:
            supervisor.poll()
            return should_stop()

        supervisor.poll()  # so that they load TensorFlow while this process does
        error = _work(plan, worker, monitor, poll_and_ask, watchdog)
        supervisor.stop_actors()
        return error


def _work(
    plan: Plan, task: Task, monitor: Monitor, should_stop: Callable[[], bool], watchdog: Watchdog
) -> BaseException | None:
    monitor.handle(Spawned(os.getpid()))
    try:
        start_tensorflow(threads=task.threads, gpu=task.gpu)
    except InputError as error:
        monitor.handle(Failure.of(task.name, error))
        return error
    from a3c.parameters.store import Placement
    from launcher.jobs.worker import Worker

    # The worker seeds the global generators, which would make a caller's random search repeat.
    python_state, numpy_state = random.getstate(), np.random.get_state()
    worker = Worker(plan, Placement(), _DirectChannel(monitor, should_stop, watchdog), task.threads)
    try:
        with watchdog.watching(worker.save_new_steps):
            return worker.run()
    except KeyboardInterrupt:
        if not should_stop():
            raise
        return None  # the first stop signal is raised once the summary is written
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
