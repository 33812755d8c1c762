"""Measures what the CartPole example learns, and how soon."""

from pathlib import Path

from benchmarks.commands import EXAMPLES, OUTCOME, markdown_table, train


def cartpole(directory: Path) -> str:
    rows = []
    for seed in range(5):
        run = train(EXAMPLES / "cartpole.yaml", directory / f"seed-{seed}", {"run.seed": seed})
        rows.append([str(seed), *run.outcome().cells()])
    return markdown_table(["Seed", *OUTCOME], rows)
