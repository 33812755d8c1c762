"""The tests write the files of /proc and of the cgroups, for a process in /job/step."""

import os
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from launcher.protocol.machine import usable_cores, usable_memory

UNLIMITED = 2**63 - 4096


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=1000))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(total=100))
    monkeypatch.setattr("launcher.protocol.machine._PROCESS", Path())

    def write(files, root="/"):
        Path("cgroup").write_text(
            "5:cpuset:/other\n4:memory:/job/step\n3:cpu,cpuacct:/job/step\n0::/job/step\n"
        )
        Path("mountinfo").write_text(
            "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"21 20 0:31 {root} cpu rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
            f"22 20 0:32 {root} memory rw - cgroup cgroup rw,memory\n"
            f"23 20 0:33 {root} v2 rw shared:4 master:1 - cgroup2  rw\n"
        )
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(f"{content}\n")

    return write


def quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"v2/cpu.max": "200000 100000"}, 2),
        ({"v2/job/step/cpu.max": "max 100000"}, 64),
        ({"v2/job/step/cpu.max": "800000 100000", "v2/job/cpu.max": "125000 50000"}, 2),
        ({"v2/job/step/cpu.max": "50000 100000"}, 1),
        (quota("cpu", 300000), 3),
        (quota("cpu/job/step", -1), 64),
        (quota("cpu/job/step", -1) | quota("cpu/job", 400000) | quota("cpu/other", 100000), 4),
    ],
)
def test_the_least_quota_of_a_group_and_its_parents_limits_the_cores(machine, files, cores):
    machine(files)
    assert usable_cores() == cores


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"v2/job/step/memory.max": "max"}, 1100),
        ({"v2/job/step/memory.max": 500, "v2/job/memory.max": 300}, 400),
        ({"v2/job/step/memory.max": 500, "v2/job/memory.swap.max": 0}, 500),
        ({"memory/job/step/memory.limit_in_bytes": UNLIMITED}, 1100),
        ({"memory/job/memory.limit_in_bytes": 300}, 400),
        ({"memory/memory.limit_in_bytes": 300, "memory/memory.memsw.limit_in_bytes": 320}, 320),
    ],
)
def test_memory_and_swap_are_limited_likewise(machine, files, expected):
    machine(files)
    assert usable_memory() == expected


def test_a_container_sees_its_own_group_at_the_top(machine):
    machine(quota("cpu", 300000) | {"memory/step/memory.limit_in_bytes": 200}, root="/job")
    assert (usable_cores(), usable_memory()) == (3, 300)


def test_a_system_without_cgroups_has_all_of_its_machine(machine):
    assert (usable_cores(), usable_memory()) == (64, 1100)
