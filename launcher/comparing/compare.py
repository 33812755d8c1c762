"""Compares any runs, grouped by their settings."""

import difflib
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from a3c.errors import InputError, as_input_error
from a3c.storage.files import write_atomically
from launcher.comparing.groups import Ranking, listed
from launcher.comparing.result import Comparison
from launcher.comparing.runs import Location, find_runs, logged_metrics, read_run
from launcher.runs.directory import RunDirectory


def compare(
    runs: Location | Iterable[Location],
    *,
    metric: str = "episode_return",
    steps: int | None = None,
    out: Location | None = None,
) -> Comparison:
    """Groups the runs whose configs differ only by seed, and ranks each environment's groups.

    Args:
        runs: A run's directory or mirror, a folder with runs at any depth, or a list of those.
        metric: Any name in `metrics.jsonl`, such as `evaluation_return`. Higher ranks first.
        steps: Scores every run at this step, and not at its own end.
        out: A directory for the page and the tables. Without it, nothing is written.

    Returns:
        The groups' scores and curves.

    Raises:
        InputError: A path holds no run, no run has the metric, or `out` cannot be written.
    """
    if steps is not None and not steps >= 1:
        raise InputError("steps must be at least 1")
    directories = find_runs([runs] if isinstance(runs, str | os.PathLike) else runs)
    by_environment, skipped = defaultdict(list), []
    for name, directory in directories.items():
        try:
            run = read_run(name, directory, metric, steps and int(steps))
            by_environment[run.environment].append(run)
        except (InputError, OSError) as error:
            skipped.append(f"Left out {name}: {error}")
    if not by_environment:
        raise InputError(
            f"no run can be read. {skipped[0]}" if skipped else "give at least one run"
        )
    rankings = [Ranking(name, own, metric) for name, own in sorted(by_environment.items())]
    if not any(ranking.scored for ranking in rankings):
        raise InputError(_why_no_scores(directories.values(), metric, steps))

    folder = None if out is None else Path(out).expanduser().absolute()
    comparison = Comparison(rankings, metric, skipped, folder)
    if folder:
        with as_input_error(f"cannot write to {folder}", OSError):
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in comparison.files():
                write_atomically(folder / name, content, durable=False)
    return comparison


def _why_no_scores(directories: Iterable[RunDirectory], metric: str, steps: int | None) -> str:
    known = logged_metrics(directories)
    if metric in known and steps:
        return f"no run has a value of {metric} by step {int(steps):,}"
    if metric == "episode_return" or not known:
        return f"no run has a value of {metric} yet"
    if nearest := difflib.get_close_matches(metric, known, cutoff=0.55):
        return f"no run has a value of {metric}. The nearest names are {listed(nearest)}"
    return f"no run has a value of {metric}. They have {', '.join(known)}"
