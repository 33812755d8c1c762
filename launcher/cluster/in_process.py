"""Local mode: the same worker, in the launcher's own process."""

import os
import random
from collections.abc import Callable

import numpy as np

from a3c.errors import InputError
from a3c.runtime import start_tensorflow
from launcher.cluster.local_host import LocalHost
from launcher.cluster.supervisor import Supervisor
from launcher.cluster.topology import Topology
from launcher.monitoring.monitor import Monitor
from launcher.protocol.messages import Failure, Plan, Spawned
from launcher.protocol.tasks import Task


class _DirectChannel:
    def __init__(self, monitor: Monitor, should_stop: Callable[[], bool]) -> None:
        self.send = monitor.handle
        self.should_stop = self.should_hurry = should_stop

    def wait_for_others(self) -> None:
        """There are none."""


def run_locally(
    plan: Plan, topology: Topology, monitor: Monitor, should_stop: Callable[[], bool]
) -> BaseException | None:
    """A failure is left with the monitor, and its exception returned for a debugger to see."""
    worker, *actors = topology.tasks
    if not actors:
        return _work(plan, worker, monitor, should_stop)
    with LocalHost(plan, topology) as host:
        cluster = Supervisor(plan, actors, host, monitor, should_stop)

        def poll_and_ask() -> bool:
            cluster.poll()
            return should_stop()

        cluster.poll()  # so that they load TensorFlow while this process does
        error = _work(plan, worker, monitor, poll_and_ask)
        cluster.stop_actors()
        return error


def _work(
    plan: Plan, task: Task, monitor: Monitor, should_stop: Callable[[], bool]
) -> BaseException | None:
    monitor.handle(Spawned(os.getpid()))
    try:
        start_tensorflow(threads=task.threads, gpu=task.gpu)
    except InputError as error:
        monitor.handle(Failure.of(task.name, error))
        return error
    from a3c.parameters.store import Placement
    from launcher.jobs.worker import Worker

    # The worker seeds the global generators. A caller's random search must not repeat for it.
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        return Worker(plan, Placement(), _DirectChannel(monitor, should_stop), task.threads).run()
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
