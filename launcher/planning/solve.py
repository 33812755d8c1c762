"""Solves a user's instance file with a saved run, in the calling process."""

import os
from pathlib import Path
from typing import Any

from a3c.config.limits import MOST_SIMULATIONS
from a3c.errors import InputError, as_input_error
from a3c.storage.files import replacing
from a3c.storage.saved_run import WeightsChoice
from launcher.planning.instances import InstanceSet, Solution
from launcher.planning.saved_run import PlanningRun


def solve(
    run_dir: str | os.PathLike[str],
    file: str | os.PathLike[str],
    *,
    simulations: int = 0,
    picture: str | os.PathLike[str] | None = None,
    weights: WeightsChoice | None = None,
    trust: bool = False,
    instance: str | int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Solution:
    """Solves an instance file with a trained planner.

    Args:
        run_dir: A run's directory, or the URL of its mirror.
        file: An instance, in a format that the problem's `read` takes.
        simulations: Simulations for each move, or 0 for greedy play.
        picture: A `.png`, `.svg` or `.pdf` file for the tour or the Gantt chart.
        weights: "best" or "latest"; see [the default](runs.md#which-weights-are-used).
        trust: Allows unpickling the classes that a notebook or script defined.
        instance: Chooses among the job shops of one file, by name or by number from 1.
        encoding: The file's encoding, as for `read_bars`.
        decimal: The decimal mark of a table of points, as for `read_bars`.

    Returns:
        The solution, whose objective comes from a check against the file, apart from the search.
    """
    if not 0 <= simulations <= MOST_SIMULATIONS:
        raise InputError(f"simulations should be from 0 to {MOST_SIMULATIONS:,}")
    if picture and Path(picture).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{picture} should end in .png, .svg or .pdf")
    saved = PlanningRun(run_dir, weights, trust)
    options: dict[str, Any] = {"instance": instance, "encoding": encoding, "decimal": decimal}
    options = {name: value for name, value in options.items() if value is not None}
    instances = InstanceSet(saved.env, [Path(file).expanduser()], **options)
    if picture and not hasattr(instances.files[0], "draw"):
        raise InputError(f"{saved.env.name} draws no pictures")
    [solution] = saved.solve(instances, simulations)
    if picture:
        _draw(instances.files[0], solution, Path(picture).expanduser())
    return solution


def _draw(instance: Any, solution: Solution, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.subplots()
    instance.draw(solution.solution, axes)
    axes.set_title(f"{Path(solution.instance).name}: {solution.objective:,.10g}", parse_math=False)
    with as_input_error(f"cannot write {path}", OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            figure.savefig(draft, dpi=120)
