"""Local mode: the same worker, in the launcher's own process."""

import os
from collections.abc import Callable

from a3c.runtime import start_tensorflow
from launcher.messages import Failure, Plan
from launcher.monitor import Monitor
from launcher.run_directory import RunDirectory
from launcher.tasks import Task


class _DirectChannel:
    def __init__(self, monitor: Monitor, should_stop: Callable[[], bool]) -> None:
        self.send = monitor.handle
        self.should_stop = should_stop

    def wait_for_others(self) -> None:
        """There are none."""


def run_locally(
    plan: Plan, task: Task, monitor: Monitor, should_stop: Callable[[], bool]
) -> Exception | None:
    """A failure is left with the monitor, and its exception returned for a debugger to see."""
    RunDirectory(plan.run_dir).write_processes([task.entry(os.getpid())])
    try:
        start_tensorflow(threads=task.threads, gpu=task.gpu)
        from a3c.parameters.store import Placement
        from launcher.worker import Worker

        Worker(plan, Placement(), _DirectChannel(monitor, should_stop), task.threads).run()
    except Exception as error:
        monitor.handle(Failure.of(task.name, error))
        return error
    return None
