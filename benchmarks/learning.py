"""What the example configs learn, how soon, and in how much memory."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.commands import EXAMPLES, Run, markdown_table, train

_EVALUATION_EPISODES = 20
_OUTCOME = ["Seed", "Evaluation", "Time with start-up", "Steps/s"]
_SETTLED = 12  # samples of memory: a minute


def cartpole(directory: Path) -> str:
    rows = [
        _outcome(
            seed, train(EXAMPLES / "cartpole.yaml", directory / f"seed-{seed}", {"run.seed": seed})
        )
        for seed in range(5)
    ]
    return markdown_table(_OUTCOME, rows)


def pong(directory: Path) -> str:
    runs, rows = [], []
    for seed in range(3):
        runs.append(train(EXAMPLES / "pong.yaml", directory / f"seed-{seed}", {"run.seed": seed}))
        memory = runs[-1].memory.values()
        largest = max(max(samples) for samples in memory)
        growth = max(samples[-2] - samples[_SETTLED] for samples in memory)
        rows.append([*_outcome(seed, runs[-1]), f"{largest:.0f}", f"{growth:+.0f}"])
        print(*rows[-1], sep=" | ", flush=True)
        _plot(runs, directory / "pong.png")
    return markdown_table([*_OUTCOME, "Largest process, MB", "Growth after a minute, MB"], rows)


def _outcome(seed: int, run: Run) -> list[str]:
    minutes, seconds = divmod(round(run.seconds), 60)
    score, speed = run.evaluate(_EVALUATION_EPISODES), run.summary()["steps_per_second"]
    return [str(seed), f"{score:.1f}", f"{minutes}:{seconds:02}", f"{speed:,.0f}"]


def _plot(runs: list[Run], path: Path) -> None:
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.subplots()
    for seed, run in enumerate(runs):
        rows = [row for row in run.metrics() if row["episode_return"] is not None]
        minutes = [(row["time"] - run.started) / 60 for row in rows]
        axes.plot(minutes, [row["episode_return"] for row in rows], label=f"seed {seed}")
    axes.set(xlabel="minutes from the command", ylabel="training score, last 100 games")
    axes.set(
        title="Pong from pixels: 1 ps and 2 workers on two cores", xlim=(0, 20), ylim=(-21, 21)
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)
