"""Measures what the CartPole example and the default settings learn, and how soon."""

from pathlib import Path
from statistics import median

from benchmarks.commands import EXAMPLES, OUTCOME, markdown_table, train

_CLASSIC_CONTROL = ("CartPole-v1", "Acrobot-v1", "Pendulum-v1")


def cartpole(directory: Path) -> str:
    rows = []
    for seed in range(5):
        run = train(EXAMPLES / "cartpole.yaml", directory / f"seed-{seed}", {"run.seed": seed})
        rows.append([str(seed), *run.outcome().cells()])
    return markdown_table(["Seed", *OUTCOME], rows)


def defaults(directory: Path) -> str:
    """Trains from configs that have only an id."""
    rows = []
    for env in _CLASSIC_CONTROL:
        (config := directory / f"{env}.yaml").write_text(f"env: {{id: {env}}}")
        runs = [train(config, directory / f"{env}-{seed}", {"run.seed": seed}) for seed in range(5)]
        scores = "; ".join(f"{run.evaluate(100):.0f}" for run in runs)
        rows.append([env, scores, f"{median(run.seconds for run in runs):.0f}"])
        print(*rows[-1], sep=" | ", flush=True)
    return markdown_table(["Task", "Scores", "Median seconds"], rows)
