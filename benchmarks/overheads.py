"""Measures what the cluster costs: against the bare emulator, against one worker, and to start."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from ale_py import AtariVectorEnv

from benchmarks.commands import EXAMPLES, markdown_table, median_and_range, train

_ROUNDS, _SECONDS = 3, 15
_PONG = Path(__file__).with_name("pong_small.yaml")


def run(directory: Path) -> str:
    rounds = [_round(directory / str(number)) for number in range(_ROUNDS)]
    bare, two, one, importing, starting = np.transpose(rounds)
    pairs = {
        "Pong steps/s: A3C, and the bare emulator": (two, bare),
        "Pong steps/s: two workers, and one": (two, one),
        "Seconds: to the first update, and `import tensorflow`": (starting, importing),
    }
    rows = [
        [name, *map(median_and_range, (ours, other, ours / other))]
        for name, (ours, other) in pairs.items()
    ]
    return markdown_table(["Work", "Ours", "Against", "Ratio"], rows)


def _round(directory: Path) -> list[float]:
    """Measures each figure once, so that the machine's drift affects all alike."""
    directory.mkdir()
    with ProcessPoolExecutor(2) as pool:
        bare = sum(pool.map(_emulate, [_SECONDS] * 2))
    two = _pong_speed(directory, workers=2)
    with _on_one_core():
        one = _pong_speed(directory, workers=1)

    started = time.time()
    subprocess.run([sys.executable, "-c", "import tensorflow"], capture_output=True, check=True)
    importing = time.time() - started
    first = train(EXAMPLES / "cartpole.yaml", directory / "start", {"run.max_env_steps": 1})
    return [bare, two, one, importing, first.metrics()[0]["time"] - first.started]


def _emulate(seconds: float) -> float:
    options = {"img_height": 42, "img_width": 42, "repeat_action_probability": 0}
    games = AtariVectorEnv("pong", 16, num_threads=1, **options)
    games.reset(seed=0)
    rng, steps, started = np.random.default_rng(0), 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        steps += len(games.step(rng.integers(6, size=16))[1])
    return steps / elapsed


def _pong_speed(directory: Path, workers: int) -> float:
    settings = {
        "trainer.rollout_length": 10,  # as in the example
        "cluster.num_workers": workers,
        "cluster.num_envs": 16,
        "run.max_secs": _SECONDS,
    }
    return train(_PONG, directory / f"workers-{workers}", settings).summary()["steps_per_second"]


@contextlib.contextmanager
def _on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
