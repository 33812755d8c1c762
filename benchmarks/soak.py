"""Kills a training cluster's processes a hundred times at random, and measures the cost."""

import contextlib
import json
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from a3c.runtime import import_tensorflow
from a3c.storage.checkpoints import checkpoint_path, saved_steps
from benchmarks.commands import markdown_table
from launcher import evaluate
from launcher.runs.files import read_json_lines

_KILLS = 100
_SHARED_MEMORY = Path("/dev/shm")


def run(directory: Path, kills: int = _KILLS) -> str:
    rng, memory = random.Random(0), set(_SHARED_MEMORY.iterdir())
    config = Path(__file__).with_name("soak.yaml")
    command = [sys.executable, "-m", "launcher", "--config", str(config)]
    with (
        (directory / "out.txt").open("w") as out,
        subprocess.Popen(
            [*command, "--set", f"run.log_dir={directory}/run"], stdout=out
        ) as launcher,
    ):
        soak = _Soak(directory / "run", launcher)
        try:
            soak.wait_until_training()
            for _ in range(kills):
                time.sleep(rng.uniform(0, 1.5))
                soak.kill(rng.choice(["ps 0", "worker 0", "worker 1"]), mid_save=rng.random() < 0.3)
        finally:
            launcher.send_signal(signal.SIGTERM)

    checkpoints = [checkpoint_path(soak.checkpoints, s) for s in saved_steps(soak.checkpoints)]
    every = [seconds for times in soak.recoveries.values() for seconds in times]
    rows = [
        ["Kills, and of those during a save", f"{len(every)}, {soak.during_saves}"],
        ["Checkpoints that open", f"{sum(map(_opens, checkpoints))} of {len(checkpoints)}"],
        ["Checkpoints set aside as damaged", str(len(list(soak.checkpoints.glob("damaged-*"))))],
        ["Kills that lost more than was unsaved", str(soak.overdrawn)],
        ["Processes left", str(sum(process.is_running() for process in soak.processes))],
        ["Shared memory left", str(len(set(_SHARED_MEMORY.iterdir()) - memory))],
        ["The last weights' return", f"{evaluate(directory / 'run', episodes=20).mean_return:.0f}"],
    ]
    for name, times in {"all": every, **dict(sorted(soak.recoveries.items()))}.items():
        figures = f"{median(times):.1f} ({min(times):.1f} to {max(times):.1f})"
        rows.append([f"Seconds until training again: {name}", figures])
    return markdown_table(["", ""], rows)


class _Soak:
    def __init__(self, run_dir: Path, launcher: subprocess.Popen[bytes]) -> None:
        self.checkpoints = run_dir / "checkpoints"
        self.recoveries: dict[str, list[float]] = {}
        self.processes: set[psutil.Process] = set()
        self.during_saves = self.overdrawn = 0
        self._run_dir, self._launcher = run_dir, launcher

    def kill(self, name: str, *, mid_save: bool) -> None:
        victim = psutil.Process(self._tasks()[name]["pid"])
        self.processes |= set(psutil.Process(self._launcher.pid).children(recursive=True))
        steps_before = self._steps()
        if mid_save:
            self._wait(self._is_saving, pause=0.0005)
        self.during_saves += self._is_saving()
        saved = max(saved_steps(self.checkpoints), default=0)
        victim.kill()
        killed_at = time.monotonic()
        self.wait_until_training(without=victim.pid)
        self.recoveries.setdefault(name, []).append(time.monotonic() - killed_at)
        least = saved if name.startswith("ps") else steps_before[-1]
        self.overdrawn += min(self._steps()[len(steps_before) :], default=least) < least

    def wait_until_training(self, without: int | None = None) -> None:
        """Waits until every worker has reported a speed, which takes a second of updates."""

        def is_training() -> bool:
            tasks = self._tasks().values()
            is_replaced = bool(tasks) and all(task["pid"] != without for task in tasks)
            return is_replaced and all(t["steps_per_second"] for t in tasks if t["job"] == "worker")

        self._wait(lambda: is_training() and bool(self._steps()))

    def _wait(self, condition: Callable[[], bool], pause: float = 0.1) -> None:
        while not condition():
            if self._launcher.poll() is not None:
                raise RuntimeError(f"the run has ended: see {self._run_dir}/train.log")
            time.sleep(pause)

    def _is_saving(self) -> bool:
        """Looks for the hidden folder that a checkpoint is written in."""
        return any(self.checkpoints.glob(".*/"))

    def _tasks(self) -> dict[str, Any]:
        with contextlib.suppress(FileNotFoundError):
            tasks = json.loads((self._run_dir / "status.json").read_text())["tasks"]
            return {f"{task['job']} {task['task']}": task for task in tasks}
        return {}

    def _steps(self) -> list[int]:
        return [row["env_steps"] for row in read_json_lines(self._run_dir / "metrics.jsonl")]


def _opens(checkpoint: Path) -> bool:
    import_tensorflow()
    import tensorflow as tf

    with contextlib.suppress(tf.errors.OpError, ValueError, IndexError):
        reader = tf.train.load_checkpoint(str(checkpoint))
        return bool([reader.get_tensor(name) for name in reader.get_variable_to_shape_map()])
    return False
