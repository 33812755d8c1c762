"""Measures SAC's updates a second on Pendulum, with one for each step, beside SBX and rl-tools."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import gymnasium
import numpy as np

from benchmarks.commands import EXAMPLES, markdown_table, median_and_range, train

_SIZES = {64: 100, 256: 256}  # the batch for each width
_REPEATS, _SECONDS, _STEPS = 3, 4, 256


def run(directory: Path) -> str:
    rows = []
    for width, batch in _SIZES.items():
        speeds: dict[str, list[float]] = {}
        for repeat in range(_REPEATS):  # in turn, so that the machine's drift affects all alike
            for period in (2, 1):
                folder = directory / f"{width}-{period}-{repeat}"
                speed = _ours(folder, width, batch, period)
                speeds.setdefault(f"a3c-lab, `actor_period: {period}`", []).append(speed)
            for peer in _PEERS:
                command = [sys.executable, "-m", __name__, peer, str(width), str(batch)]
                speed = float(subprocess.check_output(command).splitlines()[-1])
                speeds.setdefault(peer, []).append(speed)
        fastest = max(median(speeds[peer]) for peer in _PEERS)
        for name, own in speeds.items():
            ratio = f"{median(own) / fastest:.2f}"
            rows.append([f"{width}, {batch}", name, median_and_range(own), ratio])
    return markdown_table(["Units, batch", "Library", "Updates/s", "Of the faster peer"], rows)


def _ours(directory: Path, width: int, batch: int, actor_period: int) -> float:
    settings = {
        "policy.hidden_sizes": [width, width],
        "trainer.batch_size": batch,
        "trainer.actor_period": actor_period,
        "run.max_env_steps": "null",
        "run.max_secs": _SECONDS + 8,  # the first seconds go to compiling
        "evaluation": "null",
    }
    rows = train(EXAMPLES / "sac.yaml", directory, settings).metrics()
    first, *_, last = (row for row in rows if row["updates"] > _STEPS)
    return (last["updates"] - first["updates"]) / (last["time"] - first["time"])


def _pendulum() -> gymnasium.Env:
    one = np.ones(1, np.float32)
    return gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -one, one)


def _sbx(width: int, batch: int) -> Callable[[], object]:
    sys.modules["tensorflow"] = None  # type: ignore[assignment]  # or its import asks for Keras 2
    import sbx

    stacks = {"train_freq": 16, "gradient_steps": 16}  # which it compiles as one call
    network = {"net_arch": [width, width]}
    agent = sbx.SAC("MlpPolicy", _pendulum(), batch_size=batch, policy_kwargs=network, **stacks)
    return lambda: agent.learn(_STEPS, reset_num_timesteps=False)


def _rl_tools(width: int, batch: int) -> Callable[[], object]:
    import rltools

    sizes = {
        f"{network}_{name}": size
        for network in ("ACTOR", "CRITIC")
        for name, size in (("HIDDEN_DIM", width), ("BATCH_SIZE", batch))
    }
    options = {"enable_evaluation": False, "STEP_LIMIT": 10**6, "interface_name": f"sac{width}"}
    agent = rltools.SAC(_pendulum, **options, **sizes).State(0)
    return lambda: [agent.step() for _ in range(_STEPS)]


_PEERS = {"SBX": _sbx, "rl-tools": _rl_tools}

if __name__ == "__main__":
    learn = _PEERS[sys.argv[1]](*map(int, sys.argv[2:]))
    for _ in range(3):  # until it has compiled, and has begun to update
        learn()
    steps, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < _SECONDS:
        learn()
        steps += _STEPS
    print(steps / elapsed)
