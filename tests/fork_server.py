"""One fork server for all the clusters of a test process, so that TensorFlow is imported once.

Runs that are started as commands, and tests marked `own_fork_server`, have their own.
"""

import os
import sys
from typing import NamedTuple

from launcher.cluster.fork_server import ForkServer


class SharedForkServer(ForkServer):
    def start(self, name, task, *arguments):
        return super().start(name, _AsHere(task), *arguments)

    def close(self):
        """Outlives each run."""


class _AsHere(NamedTuple):
    """Gives the server this test's folder and variables as it unpickles a task, and forks."""

    task: object

    def __reduce__(self):
        return _adopt, (self.task, os.getcwd(), dict(os.environ), sys.path)  # noqa: PTH109


def _adopt(task, folder, variables, path):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.path[:] = path
    return task
