"""Measures steps a second, start-up excluded, beside Stable-Baselines3's A2C on the same work."""

import itertools
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.commands import markdown_table, median_and_range, train
from launcher.protocol.machine import usable_cores

_REPEATS = 3
_HERE = Path(__file__).parent


def cartpole(directory: Path) -> str:
    return _compare("cartpole", directory, seconds=8)


def pong(directory: Path) -> str:
    return _compare("pong", directory, seconds=15)


def _compare(workload: str, directory: Path, seconds: float) -> str:
    settings = itertools.product(["dummy", "subprocess"], range(1, usable_cores() + 1))
    trials = {setting: _peer(workload, *setting, seconds / 2) for setting in settings}
    backend, threads = max(trials, key=trials.__getitem__)

    ours, theirs = [], []
    for repeat in range(_REPEATS):  # in turn, so that the machine's drift affects both alike
        config = _HERE / f"{workload}_speed.yaml"
        run = train(
            config, directory / f"run-{repeat}", {"env.compiled": False, "run.max_secs": seconds}
        )
        ours.append(run.summary()["steps_per_second"])
        theirs.append(_peer(workload, backend, threads, seconds))

    rows = [
        ["a3c-lab", median_and_range(ours)],
        [f"Stable-Baselines3, {backend} backend, {threads} threads", median_and_range(theirs)],
        ["Ratio of the medians", f"{median(ours) / median(theirs):.2f}"],
        *(
            [f"Trial: {b} backend, {t} threads", f"{speed:,.0f}"]
            for (b, t), speed in trials.items()
        ),
    ]
    return markdown_table([workload, "Steps/s"], rows)


def _peer(workload: str, backend: str, threads: int, seconds: float) -> float:
    script = [sys.executable, str(_HERE / "sb3_speed.py")]
    output = subprocess.check_output([*script, workload, backend, str(threads), str(seconds)])
    return float(output.splitlines()[-1])
