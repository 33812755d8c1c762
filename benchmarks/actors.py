"""Measures how remote actors scale, what they cost, and what self-play learns."""

import time
from pathlib import Path
from statistics import fmean, median
from typing import Any

from gymnasium.envs.classic_control.cartpole import CartPoleEnv

from a3c.storage.checkpoints import checkpoint_path, saved_steps
from benchmarks.commands import EXAMPLES, Run, markdown_table, train
from launcher import evaluate

_ACTORS, _PONG = EXAMPLES / "actors.yaml", Path(__file__).with_name("pong_small.yaml")
_IMPALA: dict[str, Any] = {"trainer.algorithm": "impala"}


class SleepyCartPole(CartPoleEnv):
    """Sleeps in every step of CartPole, to stand in for a slow simulator."""

    def step(self, action: Any) -> Any:
        time.sleep(0.02)
        return super().step(action)


def run(directory: Path) -> str:
    sleepy = {
        "env.id": "benchmarks.actors:SleepyCartPole",
        "cluster.num_envs": 1,
        "run.max_secs": 40,
    }
    one, many = (
        _steady_speed(train(_ACTORS, directory / f"sleepy-{n}", sleepy | {"actors.count": n}))
        for n in (1, 16)
    )
    remote = _IMPALA | {"actors.count": 2, "cluster.num_workers": 1}
    rounds = [
        [
            _steady_speed(train(_PONG, directory / f"pong-{number}-{name}", settings))
            for name, settings in {"workers": _IMPALA, "actors": remote}.items()
        ]
        for number in range(3)
    ]
    own, by_actors = map(median, zip(*rounds, strict=True))
    rows = [
        ["Sleeping 20 ms: 1 actor, 16 actors", f"{one:,.0f}", f"{many:,.0f}", f"{many / one:.1f}"],
        [
            "Pong: in workers, by actors",
            f"{own:,.0f}",
            f"{by_actors:,.0f}",
            f"{by_actors / own:.2f}",
        ],
    ]
    return markdown_table(["Work", "Steps/s", "Steps/s", "Ratio"], rows) + _flooded(
        directory, remote, own
    )


def self_play(directory: Path) -> str:
    rows = []
    for seed in range(3):
        trained = train(EXAMPLES / "self_play.yaml", directory / str(seed), {"run.seed": seed})
        checkpoints = trained.directory / "checkpoints"
        early = checkpoint_path(checkpoints, saved_steps(checkpoints)[0])
        games = (
            evaluate(trained.directory, episodes=1000, greedy=False, opponent=o)
            for o in (None, early)
        )
        rows.append([str(seed), f"{trained.seconds:.0f} s", *(f"{g.win_rate:.1%}" for g in games)])
    return markdown_table(["Seed", "Time", "Wins against random", "Against its early self"], rows)


def _steady_speed(trained: Run) -> float:
    """Returns the speed over the second half of a run, by when every actor has started."""
    rows = trained.metrics()
    first, last = rows[len(rows) // 2], rows[-1]
    return (last["env_steps"] - first["env_steps"]) / (last["time"] - first["time"])


def _flooded(directory: Path, remote: dict[str, Any], unhindered: float) -> str:
    slow = remote | {"actors.updates_per_rollout": 50, "actors.capacity": 8, "run.max_secs": 120}
    trained = train(_PONG, directory / "flooded", slow)
    rows = [
        [name, f"{fmean(sizes[len(sizes) // 3 :][:3]):,.0f}", f"{fmean(sizes[-4:-1]):,.0f}"]
        for name, sizes in trained.memory.items()
    ]
    heading = f"\nWith a learner {unhindered / _steady_speed(trained):.0f} times too slow:\n\n"
    return heading + markdown_table(["Process", "MB after a third", "MB at the end"], rows)
