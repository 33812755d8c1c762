"""Compares the UNREAL example with the same config less its auxiliary tasks."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.commands import EXAMPLES, markdown_table, train

_SCORE = 0.9
_FIRST_EPISODES = 10_000  # steps, in which only those that are won have ended
_SEEDS = range(3)  # the weights were tuned on seeds from 100 up
_TRAINERS = {
    "A3C": {"trainer": "{algorithm: a3c, rollout_length: 10, learning_rate: 1e-3}"},
    "UNREAL": {},
}


def run(directory: Path) -> str:
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes, table = figure.subplots(), []
    for colour, (name, settings) in enumerate(_TRAINERS.items()):
        firsts = []
        for seed in _SEEDS:
            folder = directory / f"{name}-{seed}"
            rows = train(EXAMPLES / "unreal.yaml", folder, settings | {"run.seed": seed}).metrics()
            rows = [row for row in rows if row["env_steps"] > _FIRST_EPISODES]
            steps, scores = ([row[key] for row in rows] for key in ("env_steps", "episode_return"))
            axes.plot(steps, scores, color=f"C{colour}", linewidth=1, label=None if seed else name)
            first = next((row for row in rows if row["episode_return"] >= _SCORE), None)
            firsts.append(f"{first['env_steps']:,}" if first else f"over {steps[-1]:,}")
        table.append([name, "; ".join(firsts)])
    axes.set(xlabel="environment steps", ylabel="return, last 100 episodes", ylim=(0, 1))
    axes.set(title="MiniGrid from first-person pixels, three seeds each")
    axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(directory / "unreal.png", dpi=110)
    return markdown_table(["Algorithm", f"Steps to {_SCORE}"], table)
