"""The tasks of a cluster, and each one's share of its machine."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from launcher.config.schema import Address, Config

CHIEF = "worker 0"
Spec = dict[str, list[str]]  # each job's addresses


@dataclass(frozen=True)
class Task:
    job: str  # "ps", "worker", "evaluator" or "actor"
    index: int
    address: str | None  # None if it has no server: the evaluator, actors, and local mode
    threads: int
    gpu: int | None = None
    cores: tuple[int, ...] = ()  # to be pinned to, if any

    @property
    def name(self) -> str:
        return f"{self.job} {self.index}"

    def entry(self, pid: int | None) -> dict[str, object]:
        """For `processes.json`."""
        return {"job": self.job, "task": self.index, "pid": pid, "address": self.address}


def plan_tasks(config: Config, spec: Spec) -> list[Task]:
    """The shares hold for the tasks of the host that works them out. No spec is local mode."""
    cluster, num_actors = config.cluster, config.actors.count if config.actors else 0
    actors = [Task("actor", index, None, _threads(num_actors + 1)) for index in range(num_actors)]
    gpus: list[int | None] = [*cluster.gpus] or [None]
    if not spec:
        return [Task("worker", 0, None, _threads(num_actors + 1), gpus[0]), *actors]
    hosts = [Address.parse(address).machine for address in spec["worker"]]
    tasks = [
        Task("ps", index, address, _threads(hosts.count(Address.parse(address).machine)))
        for index, address in enumerate(spec["ps"])
    ]
    for index, (address, host) in enumerate(zip(spec["worker"], hosts, strict=True)):
        place, count = hosts[:index].count(host), hosts.count(host)
        cores = _own_cores(place, count) if cluster.pin_cores and not actors else ()
        threads = _threads(count + num_actors * (host == hosts[0]))
        tasks.append(Task("worker", index, address, threads, gpus[place % len(gpus)], cores))
    return tasks + [Task("evaluator", 0, None, 1)] * bool(config.evaluation) + actors


def _threads(workers_on_host: int) -> int:
    return max(1, usable_cores() // max(1, workers_on_host))


def _own_cores(place: int, workers_on_host: int) -> tuple[int, ...]:
    """A worker's threads take turns, and waking one on another core costs more than its work."""
    if not hasattr(os, "sched_getaffinity"):
        return ()
    cores = sorted(os.sched_getaffinity(0))
    share, spare = divmod(len(cores), workers_on_host)
    if spare > len(cores) // 4:  # too many would be left idle
        return ()
    return tuple(cores[place * share : (place + 1) * share])


def usable_cores() -> int:
    """Within the process's affinity and its container's quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, max(1, int(quota) // int(period)))
    return cores
