"""Measures what PPO learns in a million steps of three MuJoCo tasks."""

from pathlib import Path

from benchmarks.commands import EXAMPLES, SCORED_EPISODES, markdown_table, train


def ppo(directory: Path) -> str:
    rows = []
    for task in ("HalfCheetah", "Hopper", "Walker2d"):
        env = f"{task}-v5"
        runs = [
            train(
                EXAMPLES / ("hopper.yaml" if task == "Hopper" else "mujoco_ppo.yaml"),
                directory / f"{task}-{seed}",
                {"env.id": env, "run.seed": seed},
            )
            for seed in range(3)
        ]
        in_training = [run.summary()["episode_return"] for run in runs]
        greedy = [run.evaluate(SCORED_EPISODES) for run in runs]
        columns = in_training, greedy, [run.seconds for run in runs]
        rows.append([task, *("; ".join(f"{value:,.0f}" for value in own) for own in columns)])
        print(*rows[-1], sep=" | ", flush=True)
    return markdown_table(["Task", "Last 100 training episodes", "Greedy", "Seconds"], rows)
