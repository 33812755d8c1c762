import os
from pathlib import Path

import pytest

from launcher.protocol.tasks import usable_cores


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, 3),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores_in_both_versions_of_cgroups(monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr("launcher.protocol.tasks._CGROUPS", Path())
    Path("cpu").mkdir()
    for name, content in files.items():
        Path(name).write_text(f"{content}\n")
    assert usable_cores() == cores
