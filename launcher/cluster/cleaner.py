"""Waits for a launcher to die, and then removes its processes and temporary files.

This file runs as a script in a child of the launcher, and imports nothing of the project's.
"""

import contextlib
import os
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import psutil

MARK = "A3C_LAB_LAUNCHER"  # a variable that the processes of a run inherit
_POLL_SECS = 1.0
_SHARE_OF_A_CORE = 0.005  # for listing processes, which is slow on a machine with thousands


def _clean_up_after(launcher_pid: int, identity: str, *temporary: Path) -> None:
    # Ancestry misses a daemon, and the mark misses a process with variables of its own.
    descendants = _follow_descendants(launcher_pid)
    marked = [process for process in psutil.process_iter() if _is_marked(process, identity)]
    for process in _with_descendants([*descendants, *marked]) - {psutil.Process()}:
        with contextlib.suppress(psutil.Error):
            # Python's tracker ends by itself, once it has removed the others' semaphores.
            if "multiprocessing.resource_tracker" not in " ".join(process.cmdline()):
                process.kill()
    for folder in temporary:
        for directory in folder.glob(f"{identity}-*"):
            shutil.rmtree(directory, ignore_errors=True)


def _follow_descendants(launcher_pid: int) -> set[psutil.Process]:
    """Waits for the launcher to die, and returns the descendants that it was seen to have."""
    seen: set[psutil.Process] = set()
    due_at = 0.0
    while os.getppid() == launcher_pid:
        if time.monotonic() >= due_at:
            used = time.process_time()
            with contextlib.suppress(psutil.Error):
                children = psutil.Process(launcher_pid).children()
                seen = _with_descendants([*seen, *filter(_began_during_run, children)])
            due_at = time.monotonic() + (time.process_time() - used) / _SHARE_OF_A_CORE
        time.sleep(_POLL_SECS)
    return seen


def _began_during_run(process: psutil.Process) -> bool:
    return (process.create_time(), process.pid) > (psutil.Process().create_time(), os.getpid())


def _is_marked(process: psutil.Process, identity: str) -> bool:
    with contextlib.suppress(psutil.Error):
        return _began_during_run(process) and process.environ().get(MARK) == identity
    return False


def _with_descendants(roots: Iterable[psutil.Process]) -> set[psutil.Process]:
    """Returns those of `roots` that are still running, and all their descendants."""
    children = defaultdict(list)
    for process in psutil.process_iter(["ppid"]):
        children[process.info["ppid"]].append(process)
    found = [root for root in roots if root.is_running()]  # which sees through a reused id
    for process in found:  # which grows as children are found
        found += children.pop(process.pid, [])
    return set(found)


if __name__ == "__main__":
    _clean_up_after(int(sys.argv[1]), sys.argv[2], *map(Path, sys.argv[3:]))
