"""Measures CartPole's steps a second: compiled beside JAX, and in Python beside a bare loop."""

import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import gymnasium
import numpy as np

from benchmarks.commands import markdown_table, median_and_range, train

_REPEATS, _SECONDS = 3, 12
_CONFIG = Path(__file__).with_name("cartpole_speed.yaml")


def against_jax(directory: Path) -> str:
    rows = []
    for num_envs in (64, 256):
        rounds = []
        for repeat in range(_REPEATS):  # in turn, so that the machine's drift affects both alike
            settings = {"cluster.num_envs": num_envs // 2, "run.max_secs": _SECONDS}
            run = train(_CONFIG, directory / f"{num_envs}-{repeat}", settings)
            speed = run.summary()["steps_per_second"]
            rounds.append([speed, run.summary()["episode_return"], *_jax(num_envs)])
        ours, our_returns, theirs, their_returns = np.transpose(rounds)
        ratio = f"{median(ours) / median(theirs):.2f}"
        speeds, returns = (ours, theirs), (our_returns, their_returns)
        rows.append(
            [str(num_envs), *map(median_and_range, speeds), ratio, *map(median_and_range, returns)]
        )
    header = ["Environments", "a3c-lab", "JAX", "Ratio", "Our last return", "Its last return"]
    return markdown_table(header, rows)


def against_bare_environment(directory: Path) -> str:
    settings = {"env.vectorization": "sync", "cluster.num_envs": 8, "run.max_secs": _SECONDS}
    ours, bare = [], []
    for repeat in range(_REPEATS):
        ours.append(train(_CONFIG, directory / str(repeat), settings).summary()["steps_per_second"])
        with ProcessPoolExecutor(2) as pool:
            bare.append(sum(pool.map(_step_bare, [_SECONDS / 2] * 2)))
    row = [median_and_range(ours), median_and_range(bare), f"{median(ours) / median(bare):.2f}"]
    return markdown_table(["A3C", "Bare environments", "Ratio"], [row])


def _jax(num_envs: int) -> list[float]:
    script = Path(__file__).with_name("jax_speed.py")
    output = subprocess.check_output([sys.executable, script, str(num_envs), str(_SECONDS)])
    return list(map(float, output.splitlines()[-1].split()))


def _step_bare(seconds: float) -> float:
    env = gymnasium.make("CartPole-v1").unwrapped
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(2, size=1000).tolist()
    steps, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        for action in actions:
            if env.step(action)[2]:
                env.reset()
        steps += len(actions)
    return steps / elapsed
