"""Measures what the default settings learn on classic control tasks."""

from pathlib import Path

from benchmarks.commands import markdown_table, train

_CLASSIC_CONTROL = ("CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCarContinuous-v0")
_SEEDS = range(5, 10)  # the defaults were chosen on seeds 0 to 4, and from 100 up


def defaults(directory: Path) -> str:
    """Trains from configs that have only an id."""
    rows = []
    for env in _CLASSIC_CONTROL:
        (config := directory / f"{env}.yaml").write_text(f"env: {{id: {env}}}")
        runs = [train(config, directory / f"{env}-{seed}", {"run.seed": seed}) for seed in _SEEDS]
        rows.append([env, "; ".join(f"{run.evaluate(100):.0f}" for run in runs)])
        print(*rows[-1], sep=" | ", flush=True)
    return markdown_table(["Task", "Scores"], rows)
