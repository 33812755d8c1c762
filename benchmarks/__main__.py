"""Runs the benchmarks, prints their tables and writes their plots."""

import argparse
import time
from pathlib import Path

from benchmarks import (
    actors,
    algorithms,
    any_task,
    atari,
    backtests,
    cheap_steps,
    learning,
    locomotion,
    overheads,
    planning,
    portfolios,
    replay,
    sac_speed,
    server_speed,
    soak,
    speed,
    trading_learning,
    trading_scale,
    trading_speed,
    unreal,
    verdicts,
)

BENCHMARKS = {
    "defaults": learning.defaults,
    "any-task": any_task.run,
    "any-units": any_task.rescaled,
    "features": any_task.features,
    "cartpole-speed": speed.cartpole,
    "jax-speed": cheap_steps.against_jax,
    "python-speed": cheap_steps.against_bare_environment,
    "sac-speed": sac_speed.run,
    "pong-speed": speed.pong,
    "overheads": overheads.run,
    "trading": trading_learning.run,
    "portfolios": portfolios.real_tables,
    "futures": portfolios.futures,
    "shuffled": portfolios.shuffled,
    "large-frame": portfolios.large_frame,
    "trading-training": trading_scale.training_speed,
    "large-universe": trading_scale.large_universe,
    "trading-speed": trading_speed.run,
    "backtest-speed": backtests.speed,
    "eurusd": backtests.eurusd,
    "verdict": verdicts.run,
    "ps-speed": server_speed.run,
    "soak": soak.run,
    "actors": actors.run,
    "self-play": actors.self_play,
    "tsp": planning.tsp,
    "jobshop": planning.jobshop,
    "search-methods": planning.methods,
    "algorithms": algorithms.run,
    "replay": replay.time_to_score,
    "q-values": replay.q_values,
    "sac-mujoco": replay.half_cheetah,
    "ppo-mujoco": locomotion.ppo,
    "unreal": unreal.run,
    "pong": atari.pong,
    "harder-atari": atari.harder_games,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}")
    parser.add_argument(
        "--out", type=Path, default=Path(time.strftime("runs/benchmarks/%F-%H%M%S"))
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    for name in arguments.names or BENCHMARKS:
        directory = arguments.out / name
        directory.mkdir(parents=True)
        table = BENCHMARKS[name](directory)
        (directory / "table.md").write_text(table)
        print(f"## {name}\n\n{table}", flush=True)
    print(f"Results are in {arguments.out}")


main()
