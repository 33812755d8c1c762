"""The tasks of a cluster, and each one's share of the machine."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from launcher import ports
from launcher.config import Address, ClusterSettings


@dataclass(frozen=True)
class Task:
    job: str  # "ps", "worker" or "evaluator"
    index: int
    address: str | None  # None if it has no server: the evaluator, and local mode
    threads: int
    gpu: int | None = None
    cores: tuple[int, ...] = ()  # to be pinned to, if any

    @property
    def name(self) -> str:
        return f"{self.job} {self.index}"

    def entry(self, pid: int | None) -> dict[str, object]:
        """For `processes.json`."""
        return {"job": self.job, "task": self.index, "pid": pid, "address": self.address}


def plan_tasks(cluster: ClusterSettings, *, evaluates: bool = False) -> list[Task]:
    addresses: list[str | None]
    if cluster.spec:
        addresses = [*cluster.spec.ps, *cluster.spec.worker]
        for address in cluster.spec.ps + cluster.spec.worker:
            ports.check_free(Address.parse(address).port)
    elif cluster.num_ps:
        addresses = [
            f"127.0.0.1:{p}" for p in ports.free_ports(cluster.num_ps + cluster.num_workers)
        ]
    else:
        addresses = [None]

    threads = max(1, usable_cores() // cluster.num_workers)
    gpus: list[int | None] = [*cluster.gpus] or [None]
    servers = [Task("ps", i, a, threads) for i, a in enumerate(addresses[: cluster.num_ps])]
    workers = [
        Task("worker", index, address, threads, gpus[index % len(gpus)], _own_cores(cluster, index))
        for index, address in enumerate(addresses[cluster.num_ps :])
    ]
    evaluators = [Task("evaluator", 0, None, 1)] if evaluates and cluster.num_ps else []
    return servers + workers + evaluators


def _own_cores(cluster: ClusterSettings, worker: int) -> tuple[int, ...]:
    """A worker's threads take turns, and waking one on another core costs more than its work."""
    if not (cluster.pin_cores and hasattr(os, "sched_getaffinity")):
        return ()
    cores = sorted(os.sched_getaffinity(0))
    share, spare = divmod(len(cores), cluster.num_workers)
    if spare > len(cores) // 4:  # too many would be left idle
        return ()
    return tuple(cores[worker * share : (worker + 1) * share])


def usable_cores() -> int:
    """Within the process's affinity and its container's quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, max(1, int(quota) // int(period)))
    return cores
