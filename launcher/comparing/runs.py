"""Finds the runs under some paths, and reads what a comparison needs of each."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.errors import InputError
from a3c.storage.secrets import without_secrets
from a3c.storage.yaml import read_yaml
from envs.trading.data.doubts import Doubt, untrusted
from launcher.comparing.settings import bears_on, settings_of
from launcher.comparing.traces import Trace, read_rows, read_trace
from launcher.config.schema import is_url
from launcher.runs.directory import RunDirectory
from launcher.runs.history import History
from launcher.runs.remote import as_local

Location = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Run:
    """Holds one run, as far as the step at which it is compared."""

    name: str  # its path, from the one that the user gave
    environment: str
    seed: int | None
    settings: dict[str, Any]  # by dotted key, those that bear on the result
    changes: list[str]  # to those settings, made on resuming
    status: str  # as in summary.json, or "unfinished" if there is none
    env_steps: int
    trace: Trace
    is_complete: bool  # it has ended by itself, or has reached the step asked for
    doubts: list[Doubt]  # about a trading run's features, which the user has not vouched for

    @property
    def score(self) -> float | None:
        return self.trace.score(self.env_steps) if len(self.trace) else None


def find_runs(locations: Iterable[Location]) -> dict[str, RunDirectory]:
    """Returns each run once, by name. A location is a run, or a folder with runs at any depth."""
    found: dict[Path, str] = {}
    for location in locations:
        path = as_local(location, with_logs=True).expanduser()
        shown = without_secrets(str(location))
        if not path.is_dir():
            raise InputError(f"{shown} is not a directory")
        runs = [path] if _is_run(path) else list(_runs_under(path))
        if not runs:
            raise InputError(f"there is no run in {shown}")
        for run in runs:
            found.setdefault(run.resolve(), shown if is_url(location) else str(run))
    return {name: RunDirectory(path) for path, name in found.items()}


def read_run(name: str, directory: RunDirectory, metric: str, steps: int | None) -> Run:
    """Reads a run. It imports and unpickles nothing that the run names."""
    directory.check_format()
    match config := read_yaml(directory.config_path):
        case {"env": {"id": environment}, "run": {"seed": int() | None as seed}, "trainer": {}}:
            pass
        case _:
            raise InputError(f"{directory.config_path} is not a run's config")
    if isinstance(environment, dict):  # a placeholder for a class
        environment = environment.get("python_object")
    trace, result = read_trace(directory, metric), directory.read_result()
    status = str(result.status) if result else "unfinished"
    reached = directory.last_reported_step()
    if not result:  # the log of episodes may be a report ahead of the metrics
        reached = max(reached, int(trace.env_steps.max(initial=0)))
    changes = History(directory).changes_in_training
    trusted = (config["env"].get("kwargs") or {}).get("trusted_features")
    return Run(
        name,
        str(environment),
        seed,
        settings_of(config, directory.read_model().get("data_digest"), metric),
        [change for change in changes if bears_on(change.partition(" ")[0], metric)],
        status,
        min(reached, steps or reached),
        trace.until(steps) if steps else trace,
        is_complete=reached >= steps if steps else status in ("finished", "stopped"),
        doubts=untrusted(stored_doubts(directory.path), trusted or ()),
    )


def stored_doubts(run_dir: Path) -> list[list[str]]:
    """Returns the doubts that training had about a run's features, if it traded."""
    return list((RunDirectory(run_dir).read_data_profile() or {}).get("doubts", []))


def logged_metrics(directories: Iterable[RunDirectory]) -> list[str]:
    """Returns the names of the metrics that have a value in any of the runs."""
    rows = (row for directory in directories for row in read_rows(directory))
    return sorted({name for row in rows for name, value in row.items() if value is not None})


def _is_run(path: Path) -> bool:
    directory = RunDirectory(path)  # a series has a meta.json too, but no config
    return directory.meta_path.is_file() and directory.config_path.is_file()


def _runs_under(folder: Path) -> Iterator[Path]:
    """Follows links last, so that a run is named by its own path, and a circle of links ends."""
    seen, waiting = set(), [folder]
    while waiting:
        for parent, children, _ in os.walk(waiting.pop(0)):
            if (real := Path(parent).resolve()) in seen:
                children.clear()
                continue
            seen.add(real)
            children[:] = sorted(name for name in children if not name.startswith("."))
            waiting += filter(Path.is_symlink, (Path(parent, name) for name in children))
            if _is_run(Path(parent)):
                yield Path(parent)
