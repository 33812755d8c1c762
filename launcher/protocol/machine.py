"""Finds the cores and the memory that this process may use, within the limits of its cgroups."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_PROCESS = Path("/proc/self")


def allowed_cores() -> list[int]:
    """Returns the cores in this process's affinity, or none if the platform cannot pin."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def usable_cores() -> int:
    """Returns the number of whole cores within this process's affinity and CPU quotas."""
    cores: float = len(allowed_cores()) or os.cpu_count() or 1
    for group in _cgroups("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            match [number for name in files for number in _numbers(group / name)]:
                case [quota, period]:
                    cores = min(cores, quota / period)
    return max(1, int(cores))


def usable_memory() -> int:
    """Returns the bytes of memory and swap that this process and its children may fill."""

    def limit(*files: str) -> float:
        paths = (group / name for group in _cgroups("memory") for name in files)
        return min((number for path in paths for number in _numbers(path)), default=math.inf)

    memory = min(psutil.virtual_memory().total, limit("memory.max", "memory.limit_in_bytes"))
    swap = min(psutil.swap_memory().total, limit("memory.swap.max"))
    return int(min(memory + swap, limit("memory.memsw.limit_in_bytes")))


def _cgroups(controller: str) -> Iterator[Path]:
    """Yields the folders of this process's cgroups and of their parents, whose limits bind too."""
    for membership in _read(_PROCESS / "cgroup").splitlines():
        _, controllers, name = membership.split(":", 2)  # version 2 lists no controllers
        if controllers and controller not in controllers.split(","):
            continue
        for mount in _read(_PROCESS / "mountinfo").splitlines():
            _, _, _, root, folder, *_, kind, _, options = mount.split(" ")
            is_version_1 = kind == "cgroup" and controller in options.split(",")
            if is_version_1 if controllers else kind == "cgroup2":
                # A container may have only its own part of the tree mounted.
                groups = (g for g in (Path(name), *Path(name).parents) if g.is_relative_to(root))
                yield from (folder / group.relative_to(root) for group in groups)


def _numbers(path: Path) -> list[int]:
    """Returns a file's numbers, without the `max` or -1 that stands for no limit."""
    return [int(word) for word in _read(path).split() if word.isdecimal()]


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):  # each version has its own files, and macOS has none
        return os.fsdecode(path.read_bytes())
    return ""
